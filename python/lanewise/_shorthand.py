"""Runs a problem that is spelt as a shorthand with fields, as attention and expert layers are."""

import functools
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ._arrays import type_name, view_of
from ._cache import compile_cached
from ._changing_sizes import ChangingSizes
from ._core import Bundle, InputError, View
from ._kernel import CURRENT_DEVICE, Kernel, option_words, resolve_target
from ._queue import Queue

# A shorthand's fields. True stands for one with no value, and None for one that is left out.
Fields = dict[str, object]
#: While it is set, a call gives the static kernel for its shapes, and does not run it.
ONLY_COMPILING = ContextVar("only_compiling", default=False)


@dataclass(frozen=True)
class Call:
    """What such functions take besides their tensors."""

    arrays: Sequence[Any]
    queue: Queue
    dtype: Any
    out: Any
    target: str | None
    device: str
    options: Mapping[str, Any]

    def run(self, kind: str, fields: Fields, lengths: dict[str, int], views: list[View]) -> Any:
        """`lengths` are the fields that become dynamic if they keep changing."""
        dtype = self.dtype
        if dtype is None and self.out is not None:
            first = self.out[0] if isinstance(self.out, (tuple, list)) else self.out
            dtype = view_of(first, self.queue.stream).type
        fields = {**fields, "result": None if dtype is None else type_name(dtype)}
        on_gpus = ((view.place, view.ordinal) for view in views if view.place != "cpu")
        target = resolve_target(self.target, *next(on_gpus, (self.device, CURRENT_DEVICE)))
        words = option_words(self.options)
        history = _history(frozenset(lengths), kind, _spelled(fields), target, words)
        dynamic = frozenset() if ONLY_COMPILING.get() else history.dynamic_labels(lengths)
        fields |= {name: "?" if name in dynamic else value for name, value in lengths.items()}
        bundle = compile_cached(f"{kind}:{_spelled(fields)}".encode(), target, words)
        kernel = _kernel(bundle, self.device)
        if ONLY_COMPILING.get():
            return kernel
        return kernel._invoke(views, self.arrays, self.out, self.queue)


@functools.lru_cache(maxsize=1024)
def _history(lengths: frozenset[str], *_alike: object) -> ChangingSizes:
    return ChangingSizes(lengths)


@functools.lru_cache(maxsize=1024)
def _kernel(bundle: Bundle, device: str) -> Kernel:
    return Kernel(bundle, device)


def _spelled(fields: Fields) -> str:
    given = {name: value for name, value in fields.items() if value is not None}
    return ",".join(name if value is True else f"{name}={value}" for name, value in given.items())


def extents_of(**tensors: tuple[View, str]) -> dict[str, int]:
    """The extent of each name in the tensors' descriptions, such as "batch, heads"."""
    found: dict[str, tuple[int, str]] = {}
    for tensor, (view, description) in tensors.items():
        names = description.split(", ")
        if len(view.shape) != len(names):
            raise InputError(f"{tensor} must be [{description}], but its shape is {view.shape}")
        for name, extent in zip(names, view.shape, strict=True):
            known, owner = found.setdefault(name, (extent, tensor))
            if known != extent:
                raise InputError(f"{name} is {known} in {owner}, but {extent} in {tensor}")
    return {name: extent for name, (extent, _) in found.items()}
