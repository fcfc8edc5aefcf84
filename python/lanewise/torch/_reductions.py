"""Sums, extremes and softmaxes."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._linalg import Body, Function, Value
from ._lowering import Call, aten, dim_of, lowers
from ._scalars import DType, Number, Scalar, working_type

Combine = Callable[[Scalar, Scalar], Scalar]


class Rows:
    """A tensor as rows along some of its dimensions, each of which is folded into one value."""

    def __init__(self, function: Function, x: Value, dims: int | Sequence[int] | None) -> None:
        """No dimensions, or an empty list of them, means all."""
        listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
        self.function, self.x = function, x
        self.dims = {dim_of(dim, x.rank) for dim in listed if x.rank > 0}
        self.length = math.prod(x.shape[dim] for dim in self.dims)
        self._kept = [dim for dim in range(x.rank) if dim not in self.dims]

    def fold(
        self, combine: Combine, start: Number, dtype: DType, term: Callable[[Body], Scalar]
    ) -> Value:
        return self.function.reduce(
            self.x.shape, self.dims, start, dtype, lambda body, total: combine(total, term(body))
        )

    def element(self, body: Body) -> Scalar:
        return body.read(self.x).widened()

    def of_row(self, body: Body, folded: Value) -> Scalar:
        """In a body over the whole tensor: what the element's row was folded into."""
        return body.read(folded, self._kept)

    def sum(self, dtype: DType, term: Callable[[Body], Scalar] | None = None) -> Value:
        return self.fold(
            operator.add, 0, dtype, lambda body: (term or self.element)(body).to(dtype)
        )

    def mean(self, dtype: DType, term: Any = None, correction: float = 0) -> Value:
        total = self.sum(dtype, term)

        def divide(body: Body) -> Scalar:
            if isinstance(self.length, int):
                return body.read(total) / max(self.length - correction, 0)
            return body.read(total) / (body.size(self.length).to(dtype) - correction).maximum(0)

        return self.function.map(total.shape, divide)

    def extreme(self, is_largest: bool) -> Value:
        dtype = working_type(self.x.dtype)
        combine = Scalar.maximum if is_largest else Scalar.minimum
        return self.fold(combine, bounds_of(dtype)[not is_largest], dtype, self.element)

    def first_place_of(self, extreme: Value) -> Value:
        """Counted through the row's dimensions. A NaN is the extreme of a row that has one."""
        never = torch.iinfo(torch.int32).max

        def place(body: Body) -> Scalar:
            flat, value = body.size(0), self.element(body)
            for dim in sorted(self.dims):
                flat = flat * body.size(self.x.shape[dim]) + body.position(dim)
            is_it = value.compare("eq", self.of_row(body, extreme)) | value.compare("ne", value)
            return is_it.select(flat.to(torch.int32), never)

        return self.fold(Scalar.minimum, never, torch.int32, place)


def bounds_of(dtype: DType) -> tuple[Number, Number]:
    if dtype.is_floating_point:
        return -math.inf, math.inf
    return (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def _as_result(call: Call, folded: Value, dtype: DType = None) -> Value:
    """With any dimensions that were kept as ones."""
    converted = call.function.map(
        folded.shape, lambda body: body.read(folded).to(dtype or call.dtype)
    )
    return call.function.reshape(converted, call.shape)


def _in_result_type(call: Call, x: Value) -> Callable[[Body], Scalar]:
    """An op that is given a `dtype` converts its operand first."""
    return lambda body: body.read(x).to(call.dtype).widened()


@lowers(aten.sum.dim_IntList, aten.sum.default)
def _sum(call: Call, x: Value, dims: Any = None, *_: Any, **__: Any) -> Value:
    rows = Rows(call.function, x, dims)
    return _as_result(call, rows.sum(working_type(call.dtype), _in_result_type(call, x)))


@lowers(aten.mean.dim, aten.mean.default)
def _mean(call: Call, x: Value, dims: Any = None, *_: Any, **__: Any) -> Value:
    return _as_result(call, Rows(call.function, x, dims).mean(working_type(call.dtype)))


@lowers(aten.prod.default, aten.prod.dim_int)
def _product(call: Call, x: Value, dim: int | None = None, *_: Any, **__: Any) -> Value:
    rows, dtype = Rows(call.function, x, dim), working_type(call.dtype)
    return _as_result(call, rows.fold(operator.mul, 1, dtype, _in_result_type(call, x)))


@lowers(aten.any.default, aten.any.dim, aten.any.dims)
def _any(call: Call, x: Value, dims: Any = None, *_: Any) -> Value:
    if dims in ([], ()):  # Unlike a sum, this then folds nothing.
        return call.result(lambda body: body.read(x).to(torch.bool))
    rows = Rows(call.function, x, dims)
    return _as_result(
        call, rows.fold(operator.or_, False, torch.bool, lambda body: body.read(x).to(torch.bool))
    )


@lowers(aten.var.correction, aten.var_mean.correction)
def _variance(call: Call, x: Value, dims: Any = None, correction: Any = None, **_: Any) -> Any:
    rows, dtype = Rows(call.function, x, dims), working_type(call.dtype)
    mean = rows.mean(dtype)

    def square(body: Body) -> Scalar:
        deviation = rows.element(body) - rows.of_row(body, mean)
        return deviation * deviation

    variance = _as_result(call, rows.mean(dtype, square, 1 if correction is None else correction))
    is_alone = call.node.target == aten.var.correction
    return variance if is_alone else (variance, _as_result(call, mean))


@lowers(aten.amax.default, aten.amin.default, aten.max.default, aten.min.default)
@lowers(aten.argmax.default, aten.argmin.default, aten.max.dim, aten.min.dim)
def _extreme(call: Call, x: Value, dims: Any = None, *_: Any) -> Any:
    op, rows = call.node.target, Rows(call.function, x, dims)
    extreme = rows.extreme("max" in op.name())
    if op in (aten.argmax.default, aten.argmin.default):
        return _as_result(call, rows.first_place_of(extreme))
    if op in (aten.max.dim, aten.min.dim):
        places = rows.first_place_of(extreme)
        return _as_result(call, extreme), _as_result(call, places, torch.int64)
    return _as_result(call, extreme)


@lowers(aten._softmax.default, aten._log_softmax.default, aten._safe_softmax.default)
def _softmax(call: Call, x: Value, dim: int, *_: Any, **__: Any) -> Value:
    """The safe one gives zeros, and not NaNs, for a row in which all is masked."""
    op, rows = call.node.target, Rows(call.function, x, dim)
    largest = rows.extreme(is_largest=True)
    below = call.function.map(x.shape, lambda body: rows.element(body) - rows.of_row(body, largest))
    powers = call.function.map(x.shape, lambda body: body.read(below).apply("math.exp"))
    total = rows.sum(powers.dtype, lambda body: body.read(powers))

    def compute(body: Body) -> Scalar:
        if op == aten._log_softmax.default:
            return body.read(below) - rows.of_row(body, total).apply("math.log")
        share = body.read(powers) / rows.of_row(body, total)
        if op == aten._softmax.default:
            return share
        return rows.of_row(body, largest).compare("eq", -math.inf).select(share.like(0), share)

    return call.result(compute)
