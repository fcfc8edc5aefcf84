"""Ops that move elements: views, joins, padding and lookups."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._sympy.functions import Max

from ._linalg import Body, Size, Value, size_of
from ._lowering import Call, aten, dim_of, lowers
from ._scalars import Scalar, Unsupported


@lowers(aten.view.default, aten._unsafe_view.default, aten.alias.default, is_view=True)
@lowers(aten.unsqueeze.default, aten.squeeze.dim, aten.squeeze.dims, is_view=True)
@lowers(aten.squeeze.default, aten.detach.default, is_view=True)
def _reshape(call: Call, x: Value, *_: Any) -> Value:
    return call.function.reshape(x, call.shape)


@lowers(aten.permute.default, is_view=True)
def _permute(call: Call, x: Value, order: Sequence[int]) -> Value:
    return call.function.permute(x, [dim_of(dim, x.rank) for dim in order])


@lowers(aten.expand.default, is_view=True)
def _expand(call: Call, x: Value, *_: Any, **__: Any) -> Value:
    return x if x.shape == call.shape else call.result(lambda body: body.read(x))


def _start(start: Size | None, extent: Size) -> Size:
    """Of a slice that is not empty, counted from the front."""
    if start is None:
        return 0
    is_negative = start < 0 if isinstance(start, int) else start.is_negative
    if not isinstance(start, int) and not (is_negative or start.is_nonnegative):
        raise Unsupported(f"the sign of its start, {start}, is not known")
    return size_of(Max(start + extent, 0) if is_negative else start)


@lowers(aten.slice.Tensor, is_view=True)
def _slice(
    call: Call, x: Value, dim: int = 0, start: Size = None, _: Size = None, step: int = 1
) -> Value:
    dim = dim_of(dim, x.rank)
    return call.function.slice(x, dim, _start(start, x.shape[dim]), call.shape[dim], step)


@lowers(aten.select.int, is_view=True)
def _select(call: Call, x: Value, dim: int, index: Size) -> Value:
    dim = dim_of(dim, x.rank)
    part = call.function.slice(x, dim, _start(index, x.shape[dim]), 1)
    return call.function.reshape(part, call.shape)


@lowers(aten.split_with_sizes.default, is_view=True)
def _split(call: Call, x: Value, lengths: Sequence[Size], dim: int = 0) -> tuple[Value, ...]:
    starts = itertools.accumulate(lengths, initial=0)
    parts = zip(starts, lengths, strict=False)
    return tuple(call.function.slice(x, dim_of(dim, x.rank), *part) for part in parts)


def _converted(call: Call, x: Value) -> Value:
    if x.dtype == call.dtype:
        return x
    return call.function.map(x.shape, lambda body: body.read(x).to(call.dtype))


@lowers(aten.slice_scatter.default)
def _slice_scatter(
    call: Call,
    x: Value,
    part: Value,
    dim: int = 0,
    start: Size = None,
    _: Size = None,
    step: int = 1,
) -> Value:
    if 0 in part.shape:
        return x
    dim = dim_of(dim, x.rank)
    return call.function.insert(x, _converted(call, part), dim, _start(start, x.shape[dim]), step)


@lowers(aten.select_scatter.default)
def _select_scatter(call: Call, x: Value, part: Value, dim: int, index: Size) -> Value:
    dim = dim_of(dim, x.rank)
    layer = call.function.reshape(part, (*x.shape[:dim], 1, *x.shape[dim + 1 :]))
    return _slice_scatter(call, x, layer, dim, index)


@lowers(aten.cat.default)
def _concatenate(call: Call, tensors: Sequence[Value], dim: int = 0) -> Value:
    parts = [_converted(call, each) for each in tensors if 0 not in each.shape]
    if len(parts) == 1:
        return parts[0]
    return call.function.concatenate(parts, dim_of(dim, parts[0].rank), call.shape)


@lowers(aten.constant_pad_nd.default)
def _pad(call: Call, x: Value, amounts: Sequence[Size], value: Any = 0) -> Value:
    """The amounts are in pairs, from the last dimension back. A negative one cuts."""
    ends = [*amounts, *[0] * (2 * x.rank - len(amounts))]
    low, high = ends[0::2][::-1], ends[1::2][::-1]
    if not all(isinstance(end, int) or end.is_nonnegative for end in ends):
        raise Unsupported("the sign of an amount is not known")
    for dim in range(x.rank):
        front, back = (
            max(-each[dim], 0) if isinstance(each[dim], int) else 0 for each in (low, high)
        )
        x = call.function.slice(x, dim, front, size_of(x.shape[dim] - front - back))
        low[dim], high[dim] = low[dim] + front, high[dim] + back
    return call.function.pad(x, low, high, value)


@lowers(aten.repeat.default)
def _repeat(call: Call, x: Value, counts: Sequence[Size]) -> Value:
    x = call.function.reshape(x, (1,) * (len(counts) - x.rank) + x.shape)
    pairs = tuple(itertools.chain(*zip(counts, x.shape, strict=True)))
    copies = call.function.map(pairs, lambda body: body.read(x, range(1, len(pairs), 2)))
    return call.function.reshape(copies, call.shape)


@lowers(aten.flip.default)
def _flip(call: Call, x: Value, dims: Sequence[int]) -> Value:
    flipped = {dim_of(dim, x.rank) for dim in dims}

    def compute(body: Body) -> Scalar:
        at = [body.position(dim) for dim in range(x.rank)]
        ends = [body.size(size - 1) for size in x.shape]
        return body.look_up(x, [ends[i] - at[i] if i in flipped else at[i] for i in range(x.rank)])

    return call.result(compute)


def from_front(body: Body, index: Scalar, extent: Size) -> Scalar:
    return index.compare("lt", 0).select(index + body.size(extent), index)


@lowers(aten.embedding.default)
def _embedding(call: Call, table: Value, ids: Value, *_: Any) -> Value:
    return call.result(
        lambda body: body.look_up(table, [body.read(ids, range(ids.rank)), body.position(ids.rank)])
    )


@lowers(aten.gather.default, aten.index_select.default)
def _gather(call: Call, x: Value, dim: int, index: Value, **_: Any) -> Value:
    if x.rank == 0:
        return call.result(lambda body: body.read(x))
    dim = dim_of(dim, x.rank)
    is_vector = call.node.target == aten.index_select.default

    def compute(body: Body) -> Scalar:
        chosen = body.read(index, [dim] * index.rank if is_vector else None)
        at = [body.position(i) if i < len(call.shape) else body.size(0) for i in range(x.rank)]
        return body.look_up(x, [*at[:dim], chosen, *at[dim + 1 :]])

    return call.result(compute)


def integer_indices(indices: Sequence[Value | None]) -> dict[int, Value]:
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
        raise Unsupported("it takes a mask for an index")
    return given


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(call: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    """The indices' dimensions take the place of those that they index, if those are adjacent."""
    given = integer_indices(indices)
    count = max(index.rank for index in given.values())
    first = min(given) if max(given) - min(given) + 1 == len(given) else 0
    shared = range(first, first + count)

    def compute(body: Body) -> Scalar:
        others = (loop for loop in range(len(call.shape)) if loop not in shared)
        at = [
            from_front(body, body.read(given[dim], body.broadcast(given[dim].shape, shared)), size)
            if dim in given
            else body.position(next(others))
            for dim, size in enumerate(x.shape)
        ]
        return body.look_up(x, at)

    return call.result(compute)
