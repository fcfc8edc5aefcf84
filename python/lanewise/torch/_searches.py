"""Ops that send elements to places which the data names: scatters, sorts and histograms.

Kernels have no scatter, so each place searches for the elements that come to it:

    index = [2, 0, 2]       place 0 finds element 1, place 1 none, and place 2 elements 0 and 2

That needs no atomics and gives the same bits on every run, but its work is the places times the
elements. So a long search is left to PyTorch.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._linalg import Body, Shape, Size, Value, shape_of
from ._lowering import Call, aten, dim_of, lowers, scalar_of
from ._scalars import Scalar, Unsupported, working_type
from ._views import from_front, integer_indices

# About a millisecond of a large GPU's vector units.
_MOST_STEPS = 1 << 32


def limit_work(call: Call, *loops: Size) -> None:
    """A dynamic size counts as what it was when the graph was traced."""
    steps = math.prod(map(call.traced, loops))
    if steps > _MOST_STEPS:
        raise Unsupported(f"it would take a search of {steps:.1e} steps")


def _last_where(call: Call, loops: Shape, holds: Callable[[Body], Scalar]) -> Value:
    """Along the last loop, or -1 if it holds nowhere."""
    limit_work(call, *loops)
    last = len(loops) - 1

    def update(body: Body, found: Scalar) -> Scalar:
        return found.maximum(holds(body).select(body.position(last).to(torch.int32), -1))

    return call.function.reduce(loops, [last], -1, torch.int32, update)


def _add_where(call: Call, x: Value, count: Size, term: Callable[[Body], Scalar]) -> Value:
    """`x`, plus the sum of a term along one more loop."""
    limit_work(call, *x.shape, count)
    sums = call.function.reduce(
        (*x.shape, count), [x.rank], 0, working_type(x.dtype), lambda at, total: total + term(at)
    )
    return call.function.map(x.shape, lambda at: (at.read(sums) + at.read(x)).to(x.dtype))


@lowers(aten.index_put.default, aten._unsafe_index_put.default)
def _index_put(
    call: Call, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False
) -> Value:
    """The indexed dimensions are taken as one, and so are those of the indices."""
    function, given = call.function, integer_indices(indices)
    first, end = min(given), max(given) + 1
    if end - first != len(given):
        raise Unsupported("its indices are not adjacent")
    examples = [each.meta["val"].shape for each in call.node.args[1] if each is not None]
    named = shape_of(torch.broadcast_shapes(*examples))
    before, after, count = x.shape[:first], x.shape[end:], math.prod(named)
    if count == 0:
        return x

    def place_of(body: Body) -> Scalar:
        place = body.size(0)
        for dim, index in given.items():
            own = from_front(body, body.read(index).to(torch.int64), x.shape[dim])
            place = place * body.size(x.shape[dim]) + own
        return place

    places = function.reshape(function.map(named, place_of), (count,))
    whole = (*before, *named, *after)
    values = function.reshape(values, values.shape[max(values.rank - len(whole), 0) :])
    stored = function.map(whole, lambda body: body.read(values).to(x.dtype))
    stored = function.reshape(stored, (*before, count, *after))
    flat = function.reshape(x, (*before, math.prod(x.shape[first:end]), *after))

    def term(body: Body) -> Scalar:
        value = body.read(stored, [flat.rank if i == first else i for i in range(flat.rank)])
        is_here = body.read(places, [flat.rank]).compare("eq", body.position(first))
        return is_here.select(value.widened(), 0)

    if accumulate:
        return function.reshape(_add_where(call, flat, count, term), x.shape)
    sources = _last_where(
        call,
        (flat.shape[first], count),
        lambda body: body.read(places, [1]).compare("eq", body.position(0)),
    )

    def choose(body: Body) -> Scalar:
        source = body.read(sources, [first])
        found = body.look_up_along(stored, first, source.maximum(0))
        return source.compare("ge", 0).select(found, body.read(flat))

    return function.reshape(function.map(flat.shape, choose), x.shape)


@lowers(aten.scatter.src, aten.scatter.value, aten.scatter_add.default)
def _scatter(call: Call, x: Value, dim: int, index: Value, source: Any) -> Value:
    if 0 in index.shape:
        return x
    function, shape = call.function, x.shape or (1,)
    dim = dim_of(dim, x.rank)
    x, index = function.reshape(x, shape), function.reshape(index, index.shape or (1,))
    if isinstance(source, Value):
        source = function.reshape(source, source.shape or (1,))
        for each, size in enumerate(index.shape):
            source = function.slice(source, each, 0, size)
    sent = function.map(index.shape, lambda body: scalar_of(body, source, x.dtype))
    # Along the other dimensions the index may be shorter than `x`, and -1 names no place.
    short = [0 if i == dim else size - index.shape[i] for i, size in enumerate(shape)]
    index, sent = (function.pad(y, [0] * x.rank, short, no) for y, no in ((index, -1), (sent, 0)))
    along = [x.rank if i == dim else i for i in range(x.rank)]

    def is_here(body: Body) -> Scalar:
        return body.position(dim).compare("eq", body.read(index, along))

    def term(body: Body) -> Scalar:
        return is_here(body).select(body.read(sent, along).widened(), 0)

    if call.node.target == aten.scatter_add.default:
        return function.reshape(_add_where(call, x, index.shape[dim], term), call.shape)
    sources = _last_where(call, (*shape, index.shape[dim]), is_here)

    def choose(body: Body) -> Scalar:
        found = body.look_up_along(sent, dim, body.read(sources).maximum(0))
        return body.read(sources).compare("ge", 0).select(found, body.read(x))

    return function.reshape(function.map(shape, choose), call.shape)


def _sorted(call: Call, x: Value, dim: int, descending: bool) -> tuple[Value, Value]:
    """As many of each row as the result has. An element's rank is how many come before it."""
    function = call.function
    if x.rank == 0:
        return x, function.map((), lambda body: body.size(0))
    dim = dim_of(dim, x.rank)
    along = [x.rank if i == dim else i for i in range(x.rank)]
    limit_work(call, *x.shape, x.shape[dim])

    def is_before(a: Scalar, b: Scalar) -> Scalar:
        """A NaN is the greatest."""
        a, b = (b, a) if descending else (a, b)
        return a.compare("lt", b) | (a.compare("eq", a) & b.compare("ne", b))

    def count(body: Body, total: Scalar) -> Scalar:
        own, other = body.read(x, range(x.rank)).widened(), body.read(x, along).widened()
        is_earlier = body.position(x.rank).compare("lt", body.position(dim))
        return total + (is_before(other, own) | (is_earlier & ~is_before(own, other)))

    ranks = function.reduce((*x.shape, x.shape[dim]), [x.rank], 0, torch.int32, count)
    places = _last_where(
        call,
        (*call.shape, x.shape[dim]),
        lambda body: body.read(ranks, along).compare("eq", body.position(dim)),
    )
    values = call.result(lambda body: body.look_up_along(x, dim, body.read(places)))
    return values, function.map(call.shape, lambda body: body.read(places).to(torch.int64))


@lowers(aten.sort.default, aten.sort.stable)
def _sort(call: Call, x: Value, dim: int = -1, descending: bool = False, **_: Any) -> Any:
    return _sorted(call, x, dim, descending)


@lowers(aten.topk.default)
def _top(call: Call, x: Value, _: Size, dim: int = -1, largest: bool = True, *__: Any) -> Any:
    return _sorted(call, x, dim, largest)


@lowers(aten.histc.default)
def _histogram(call: Call, x: Value, bins: int = 100, least: float = 0, most: float = 0) -> Value:
    if least == most:
        raise Unsupported("its range is that of the data")
    if working_type(x.dtype) != x.dtype:
        raise Unsupported("PyTorch rounds the bins of so narrow a type")
    flat = call.function.reshape(x, (math.prod(x.shape),))
    limit_work(call, bins, *flat.shape)

    def count(body: Body, total: Scalar) -> Scalar:
        value = body.read(flat, [1])
        value = value.widened() if value.is_float else value.to(torch.float64)
        own = ((value - least) * bins / (most - least)).minimum(bins - 1).apply("math.floor")
        is_inside = value.compare("ge", least) & value.compare("le", most)
        return total + (is_inside & own.compare("eq", body.position(0)))

    counts = call.function.reduce((bins, *flat.shape), [1], 0, torch.int32, count)
    return call.result(lambda body: body.read(counts))


@lowers(aten.cumsum.default)
def _cumulative_sum(call: Call, x: Value, dim: int, **_: Any) -> Value:
    """Each element sums its row up to itself."""
    if x.rank == 0:
        return call.result(lambda body: body.read(x))
    dim = dim_of(dim, x.rank)

    def add(body: Body, total: Scalar) -> Scalar:
        at = [x.rank if each == dim else each for each in range(x.rank)]
        term = body.read(x, at).to(call.dtype).widened()
        return total + body.position(x.rank).compare("le", body.position(dim)).select(term, 0)

    loops = (*x.shape, x.shape[dim])
    limit_work(call, *loops)
    sums = call.function.reduce(loops, [x.rank], 0, working_type(call.dtype), add)
    return call.result(lambda body: body.read(sums))
