"""`grouped_matmul` and `moe`. Each checks its shapes, and spells out a shorthand."""

from typing import Any

from ._arrays import size_of, view_of
from ._contract import matmul
from ._core import InputError, View
from ._gpu import gpu_at
from ._quantized import Quantized
from ._queue import Queue, is_traced, queue_for
from ._shorthand import Call, Fields, extents_of

# By the ranks of a and b: the axis that the offsets cut, and each one's dimensions.
_FORMS = {
    (2, 3): ("m", "m, k", "groups, k, n"),
    (3, 2): ("n", "groups, m, k", "k, n"),
    (2, 2): ("k", "m, k", "k, n"),
}


def _with_last_two_exchanged(view: View) -> View | None:
    """The dense stack that `view` is with each matrix transposed, if it is one."""
    groups, rows, columns = view.shape
    size = size_of(view.type)
    strides = (rows * columns * size, size, rows * size)
    fits = all(n == 1 or x == y for n, x, y in zip(view.shape, view.strides, strides, strict=True))
    return view.reshaped([groups, columns, rows]) if fits and not view.dense else None


def _stack_views(weights: Quantized, beside: View, queue: Queue) -> list[View]:
    """The experts' tensors, where the activations are. They are uploaded only once."""
    where = beside.key[3:] if beside.place != "cpu" else ("cpu", 0)
    if (known := weights._prepared.get(where)) is not None:
        return known
    views = [view_of(tensor) for tensor in weights.tensors.values()]
    if beside.place != "cpu":
        gpu = gpu_at(*where)
        if queue.is_capturing(gpu):
            raise InputError(
                "quantised weights cannot be uploaded while a graph is being captured: "
                "make one call with them before the capture"
            )
        views = [gpu.upload(view) for view in views]
    return weights._prepared.setdefault(where, views)


def _check_types(first: tuple[str, View], **others: Any) -> None:
    for name, other in others.items():
        if isinstance(other, View) and other.type != first[1].type:
            raise InputError(f"{first[0]} is {first[1].type}, but {name} is {other.type}")


def grouped_matmul(
    a: Any,
    b: Any,
    offsets: Any = None,
    *,
    dtype: Any = None,
    out: Any = None,
    target: str | None = None,
    device: str = "auto",
    stream: Any = None,
    **options: Any,
) -> Any:
    """A product for each group, as `torch.nn.functional.grouped_mm` has it.

    `offsets` is int32, has each group's end, and only the device reads it. It cuts m if `a` is
    [m, k] and `b` is [groups, k, n]; n if `a` is [groups, m, k] and `b` is [k, n]; and k if both
    are matrices, which gives [groups, m, n]. Past the last offset, the result is zero. In the first
    form `b` may be a `Quantized` [groups, n, k]. The other options are those of `matmul`.
    """
    if is_traced():
        from .torch._expert_ops import trace_grouped_matmul

        place = {"out": out, "target": target, "device": device, "stream": stream}
        return trace_grouped_matmul(a, b, offsets, {"dtype": dtype, **place, **options})
    is_quantised = isinstance(b, Quantized)
    arrays = [x for x in (a, None if is_quantised else b, offsets) if x is not None]
    queue = queue_for(stream, arrays)
    lhs, rhs = view_of(a, queue.stream), b if is_quantised else view_of(b, queue.stream)
    ranks = (len(lhs.shape), len(rhs.shape))
    if ranks == (3, 3) and offsets is None and not is_quantised:
        place = {"target": target, "device": device, "stream": stream}
        return matmul(
            a, b, dtype=dtype or (lhs.type if out is None else None), out=out, **place, **options
        )
    if offsets is None or ranks not in _FORMS or (is_quantised and ranks != (2, 3)):
        raise InputError(
            f"a has the shape {lhs.shape} and b {rhs.shape}: offsets go with a matrix and a stack "
            "of matrices, or with two matrices, and two stacks take none"
        )
    cut, of_a, of_b = _FORMS[ranks]
    ends = view_of(offsets, queue.stream)
    if ends.type != "i32":
        raise InputError(f"offsets must be int32, not {ends.type}")
    of_b = "groups, n, k" if is_quantised else of_b
    extents = extents_of(a=(lhs, of_a), b=(rhs, of_b), offsets=(ends, "groups"))
    _check_types(("a", lhs), b=rhs)
    lengths = {cut: extents.pop(cut)}
    fields: Fields = {**extents, "cut": cut, "type": lhs.type}
    if is_quantised:
        options = {**options, "weights": b.spelling}
        weights = _stack_views(b, lhs, queue)
    elif cut == "m" and (turned := _with_last_two_exchanged(rhs)) is not None:
        fields["rhs"], weights = "nk", [turned]
    else:
        weights = [rhs]
    if cut != "k":
        fields["expect"] = _rounded_up(lengths[cut])
    call = Call(arrays, queue, dtype, out, target, device, options)
    return call.run("grouped_matmul", fields, lengths, [lhs, *weights, ends])


def _rounded_up(length: int) -> int:
    """To a power of two. Lengths that agree in it can share a bundle, as they suit one block."""
    return 1 << max(length - 1, 0).bit_length()


def moe(
    x: Any,
    gate_up: Any,
    down: Any,
    expert_ids: Any,
    expert_weights: Any,
    activation: str = "silu",
    *,
    dtype: Any = None,
    out: Any = None,
    target: str | None = None,
    device: str = "auto",
    stream: Any = None,
    **options: Any,
) -> Any:
    """A layer of gated experts: the sum over j of `expert_weights[t, j]` times what expert
    `expert_ids[t, j]` makes of token `x[t]`.

    `x` is [tokens, hidden], `gate_up` [experts, 2 * width, hidden] with the gate first, and `down`
    [experts, hidden, width]. Those two may be `Quantized`. Only the device reads the
    ids, and one that is out of range adds nothing. The other options are those of `matmul`.
    """
    if is_traced():
        from .torch._expert_ops import trace_moe

        operands = (x, gate_up, down, expert_ids, expert_weights)
        place = {"out": out, "target": target, "device": device, "stream": stream}
        return trace_moe(operands, activation, {"dtype": dtype, **place, **options})
    arrays = [x, *(w for w in (gate_up, down) if not isinstance(w, Quantized))]
    arrays += [expert_ids, expert_weights]
    queue = queue_for(stream, arrays)
    x, ids, factors = (view_of(each, queue.stream) for each in (x, expert_ids, expert_weights))
    gate_up, down = (
        w if isinstance(w, Quantized) else view_of(w, queue.stream) for w in (gate_up, down)
    )
    extents = extents_of(
        x=(x, "tokens, hidden"),
        gate_up=(gate_up, "experts, 2 * width, hidden"),
        down=(down, "experts, hidden, width"),
        expert_ids=(ids, "tokens, top"),
        expert_weights=(factors, "tokens, top"),
    )
    if (both := extents.pop("2 * width")) != 2 * extents["width"]:
        raise InputError(f"width is {extents['width']} in down, but 2 * width is {both} in gate_up")
    _check_types(("x", x), gate_up=gate_up, down=down)
    tokens = extents.pop("tokens")
    fields: Fields = {**extents, "type": x.type, "expect": _rounded_up(tokens)}
    fields |= {"expert_ids": ids.type, "expert_weights": factors.type}
    stacks, spellings = list[View](), list[str]()
    for weights in (gate_up, down):
        is_quantised = isinstance(weights, Quantized)
        stacks += _stack_views(weights, x, queue) if is_quantised else [weights]
        spellings.append(weights.spelling if is_quantised else "")
    formats = "/".join(spellings) if any(spellings) else None
    options = {**options, "activation": activation, "weights": formats}
    call = Call(arrays, queue, dtype, out, target, device, options)
    return call.run("moe", fields, {"tokens": tokens}, [x, *stacks, ids, factors])
