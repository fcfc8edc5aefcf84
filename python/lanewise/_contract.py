"""`matmul` and `einsum`.

A transposed or broadcast view is some dense array with its axes in another order, or fewer. So each
operand's strides are turned into subscripts, and the kernel reads the memory as it lies.
"""

import functools
import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ._arrays import Key, size_of, type_name, view_of
from ._cache import compile_cached
from ._changing_sizes import ChangingSizes
from ._core import Bundle, InputError, View
from ._kernel import CURRENT_DEVICE, Kernel, make_dense, option_words, resolve_target
from ._queue import Queue, is_traced, queue_for

_TERM = r"([a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*)"
_SUBSCRIPTS = re.compile(f"{_TERM},{_TERM}(?:->{_TERM})?")


class _Axis(NamedTuple):
    label: str
    extent: int
    stride: int


@dataclass(frozen=True, slots=True)
class _Operand:
    """How the kernel reads an operand."""

    labels: str
    stored: list[int] | None  # The shape that those give, unless it is the operand's own.
    in_place: bool

    def take(self, view: View, queue: Queue) -> View:
        assert self.stored is not None
        return (view if self.in_place else make_dense(view, queue)).reshaped(self.stored)


@dataclass(frozen=True, slots=True)
class _Plan:
    kernel: Kernel
    lhs: _Operand
    rhs: _Operand


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """The operands' labels and the result's, with letters in place of any ellipsis."""
    if not (match := _SUBSCRIPTS.fullmatch(subscripts.replace(" ", ""))):
        raise InputError(f"'{subscripts}' is not an einsum of two operands, such as 'mk,kn->mn'")
    *terms, output = match.groups()
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    labels, batch = [], ""
    for index, (term, rank) in enumerate(zip(terms, ranks, strict=True)):
        extra = rank - len(term.replace("...", ""))
        if extra < 0 or (extra > 0 and "..." not in term):
            raise InputError(f"operand {index} has {rank} dimensions, which does not fit '{term}'")
        own = spare[:extra][::-1]
        batch = max(batch, own, key=len)
        labels.append(term.replace("...", own))
    if output is None:
        named = "".join(terms).replace(".", "")
        output = "..." + "".join(sorted(label for label in named if named.count(label) == 1))
    if batch and "..." not in output:
        raise InputError(f"the result of '{subscripts}' needs '...', as an operand has one")
    return labels, output.replace("...", batch)


def _extents(labels: Sequence[str], keys: Sequence[Key], strict: str) -> dict[str, int]:
    """Each label's extent. An extent of 1 is broadcast, but not for a label in `strict`."""
    extents: dict[str, int] = {}
    for term, (_, shape, *_) in zip(labels, keys, strict=True):
        for label, extent in zip(term, shape, strict=True):
            known = extents.setdefault(label, extent)
            if known != extent and (label in strict or 1 not in (known, extent)):
                shapes = " and ".join(str(key[1]) for key in keys)
                raise InputError(f"the shapes {shapes} do not match: {known} is not {extent}")
            extents[label] = extent if known == 1 else known
    return extents


def _operand(term: str, key: Key, extents: dict[str, int], optional: str) -> _Operand:
    """Leaves out a broadcast axis, and one in `optional` that the operand does not vary along."""
    type_, shape, strides, *_ = key
    full = [axis for axis in map(_Axis, term, shape, strides) if axis.extent == extents[axis.label]]
    axes = [a for a in full if not (a.label in optional and a.stride == 0 and a.extent > 1)]
    # An axis of one element may have any stride, so it stays where it is.
    moving = iter(sorted((axis for axis in axes if axis.extent != 1), key=lambda a: -a.stride))
    axes = [axis if axis.extent == 1 else next(moving) for axis in axes]

    step, in_place = size_of(type_), True
    for axis in reversed(axes):
        in_place &= axis.extent == 1 or axis.stride == step
        step *= axis.extent
    labels = "".join(axis.label for axis in (axes if in_place else full))
    stored = (
        None if labels == term and not (in_place and axes != full) else [extents[x] for x in labels]
    )
    return _Operand(labels, stored, in_place)


def _matmul_subscripts(lhs_rank: int, rhs_rank: int) -> str:
    if 0 in (lhs_rank, rhs_rank):
        raise InputError("an operand of matmul needs at least one dimension")
    m, n = "m" * (lhs_rank > 1), "n" * (rhs_rank > 1)
    return f"...{m}k,...k{n}->...{m}{n}"


def default_result(lhs: str, rhs: str) -> str:
    if lhs.startswith(("i", "ui")) and rhs.startswith(("i", "ui")):
        return "i64" if "i64" in (lhs, rhs) else "i32"
    if lhs == rhs and size_of(lhs) > 1:
        return lhs
    return "f64" if "f64" in (lhs, rhs) else "f32"


@functools.lru_cache(maxsize=1024)
def _history(rows: frozenset[str], *_alike: object) -> ChangingSizes:
    return ChangingSizes(rows)


@functools.lru_cache(maxsize=1024)
def kernel_of(bundle: Bundle, device: str) -> Kernel:
    """Shapes that share a bundle also share its code on the device."""
    return Kernel(bundle, device)


@functools.lru_cache(maxsize=1024)
def _plan(
    subscripts: str | None,
    keys: tuple[Key, Key],
    epilogue: tuple[str | None, str | None, Any],
    target: str | None,
    device: str,
    options: tuple[str, ...],
    ranged: tuple[str, ...],
) -> _Plan:
    """With no subscripts, it is matmul's. The `ranged` labels are dynamic from the first call."""
    ranks = [len(key[1]) for key in keys]
    labels, output = _parse(_matmul_subscripts(*ranks) if subscripts is None else subscripts, ranks)
    extents = _extents(labels, keys, strict="k" if subscripts is None else "")
    # A label of the result must stay in one operand at least.
    in_rhs = _operand(labels[1], keys[1], extents, "").labels
    lhs = _operand(labels[0], keys[0], extents, "".join(set(in_rhs) & set(output)))
    rhs = _operand(labels[1], keys[1], extents, "".join(set(lhs.labels) & set(output)))

    bias_type, activation, dtype = epilogue
    types = [key[0] for key in keys]
    result = default_result(*types) if dtype is None else type_name(dtype)
    place, ordinal = next((key[3:] for key in keys if key[3] != "cpu"), (device, CURRENT_DEVICE))
    target = resolve_target(target, place, ordinal)
    einsum = f"{lhs.labels},{rhs.labels}->{output}"
    rows = frozenset(lhs.labels) & frozenset(output)
    history = _history(rows, einsum, *types, epilogue[:2], result, target, options)
    fixed = {label: extent for label, extent in extents.items() if label not in ranged}
    dynamic = history.dynamic_labels(fixed).union(ranged)
    problem = {
        "types": [*types, result],
        "size": {label: None if label in dynamic else extents[label] for label in extents},
        "bias": bias_type is not None,
        "bias_type": bias_type,
        "activation": activation,
    }
    bundle = compile_cached(einsum.encode(), target, option_words(problem) + options)
    return _Plan(kernel_of(bundle, device), lhs, rhs)


def contract(
    subscripts: str | None,
    arrays: tuple[Any, Any],
    bias: Any,
    activation: str | None,
    dtype: Any,
    out: Any,
    target: str | None,
    device: str,
    stream: Any,
    options: dict[str, Any],
) -> Any:
    if is_traced():
        from .torch._ops import trace_contract

        return trace_contract(
            subscripts, arrays, bias, activation, dtype, out, target, device, stream, options
        )
    queue = queue_for(stream, arrays)
    a, b = view_of(arrays[0], queue.stream), view_of(arrays[1], queue.stream)
    rest = [] if bias is None else [view_of(bias, queue.stream)]
    words = option_words(options) if options else ()
    if layout := b.layout:
        words += (f"packed-layout={layout}",)
    if dtype is None and out is not None:
        dtype = view_of(out, queue.stream).type
    # The kernel takes the bias in its own type: narrowing it first would change the sum.
    epilogue = (rest[0].type if rest else None, activation, dtype)
    ranged = tuple(ranges) if isinstance(ranges := options.get("range"), Mapping) else ()
    plan = _plan(subscripts, (a.key, b.key), epilogue, target, device, words, ranged)

    views = [
        a if plan.lhs.stored is None else plan.lhs.take(a, queue),
        b if plan.rhs.stored is None else plan.rhs.take(b, queue),
        *rest,
    ]
    if out is not None:
        queue.hold([bias])
    return plan.kernel._invoke(views, arrays, out, queue)


def matmul(
    a: Any,
    b: Any,
    *,
    bias: Any = None,
    activation: str | None = None,
    dtype: Any = None,
    out: Any = None,
    target: str | None = None,
    device: str = "auto",
    stream: Any = None,
    **options: Any,
) -> Any:
    """`activation(a @ b + bias)`, broadcasting as NumPy does.

    Sums are made in f32, i32 or f64. Unless `dtype` says otherwise, the result of two f16, bf16,
    f32 or f64 operands has their type, that of integers is i32, and any other is f32. The other
    options are those of `compile`.

    Once m has taken a few values, one bundle is compiled for all that follow. `range={"m": (1,
    512)}` asks for that bundle at once.
    """
    return contract(None, (a, b), bias, activation, dtype, out, target, device, stream, options)


def einsum(
    subscripts: str,
    a: Any,
    b: Any,
    *,
    bias: Any = None,
    activation: str | None = None,
    dtype: Any = None,
    out: Any = None,
    target: str | None = None,
    device: str = "auto",
    stream: Any = None,
    **options: Any,
) -> Any:
    """`numpy.einsum` of two operands, with the options of `matmul`."""
    return contract(
        subscripts, (a, b), bias, activation, dtype, out, target, device, stream, options
    )
