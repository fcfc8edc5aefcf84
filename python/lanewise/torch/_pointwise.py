"""Ops on single elements, and those that make a tensor from nothing."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from ._linalg import Body, Value
from ._lowering import Call, aten, lowers, prims, scalar_of
from ._scalars import Scalar, Unsupported, working_type

Formula = Callable[..., Scalar]


def _overloads(name: str) -> list[Any]:
    """Those of an op whose operands are tensors or numbers, and which make a new tensor."""
    packet = getattr(aten, name)
    wanted = {"default", "Tensor", "Scalar"} & set(packet.overloads())
    ops = [getattr(packet, overload) for overload in sorted(wanted)]
    return [op for op in ops if torch.Tag.pointwise in op.tags]


def _pointwise(name: str, formula: Formula, operands: int) -> None:
    """The first `operands` arguments are brought to the type that the result is computed in."""

    @lowers(*_overloads(name))
    def lower(call: Call, *arguments: Any, **options: Any) -> Value:
        def compute(body: Body) -> Scalar:
            dtype = working_type(call.dtype)
            given = [x if x is None else scalar_of(body, x, dtype) for x in arguments[:operands]]
            return formula(*given, *arguments[operands:], **options)

        return call.result(compute)


def _math(op: str, x: Scalar, *others: Scalar) -> Scalar:
    return x.apply(f"math.{op}", *others)


def _rounding(op: str, x: Scalar) -> Scalar:
    return _math(op, x) if x.is_float else x


def _times(x: Scalar, factor: Any) -> Scalar:
    return x if factor == 1 else x * scalar_of(x.ops, factor, x.dtype)  # type: ignore[arg-type]


def _absolute(x: Scalar) -> Scalar:
    return x if x.is_unsigned else _math("absf" if x.is_float else "absi", x)


def _truncated_remainder(x: Scalar, y: Scalar) -> Scalar:
    return x.arith("remf", "remsi", "remui", y)


def _rounds_up(remainder: Scalar, y: Scalar) -> Scalar:
    """Whether a division by `y` that rounded towards zero, and left this, rounded upwards."""
    return remainder.compare("ne", 0) & (remainder.compare("lt", 0) ^ y.compare("lt", 0))


def _remainder(x: Scalar, y: Scalar) -> Scalar:
    left = _truncated_remainder(x, y)
    return _rounds_up(left, y).select(left + y, left)


def _floor_divide(x: Scalar, y: Scalar) -> Scalar:
    # From the remainder, as a quotient that was rounded first may be whole when it should not be.
    left = _truncated_remainder(x, y)
    whole = _rounding("round", (x - left) / y)
    lowered = _rounds_up(left, y).select(whole - 1, whole)
    return y.compare("eq", 0).select(x / y, lowered) if x.is_float else lowered


def _clamp(x: Scalar, least: Scalar | None = None, most: Scalar | None = None) -> Scalar:
    raised = x if least is None else x.maximum(least)
    return raised if most is None else raised.minimum(most)


def _gelu(x: Scalar, approximate: str = "none") -> Scalar:
    if approximate == "none":
        return x * 0.5 * (_math("erf", x * math.sqrt(0.5)) + 1)
    return x * 0.5 * (_math("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)


_FUNCTIONS = """exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan asin acos atan sinh cosh
    tanh asinh acosh atanh erf erfc"""
_UNARY: dict[str, Formula] = {
    **{name: functools.partial(_math, name) for name in _FUNCTIONS.split()},
    **{name: functools.partial(_rounding, name) for name in ("floor", "ceil", "trunc")},
    "round": functools.partial(_rounding, "roundeven"),
    "abs": _absolute,
    "neg": operator.neg,
    "sign": lambda x: x.like(x.compare("gt", 0)) - x.like(x.compare("lt", 0)),
    "reciprocal": lambda x: x.like(1) / x,
    "sigmoid": lambda x: x.like(1) / (_math("exp", -x) + 1),
    "silu": lambda x: x / (_math("exp", -x) + 1),
    "relu": lambda x: x.maximum(0),
    "gelu": _gelu,
    "bitwise_not": operator.invert,
    "logical_not": operator.invert,
}
_BINARY: dict[str, Formula] = {
    "add": lambda x, y, alpha=1: x + _times(y, alpha),
    "sub": lambda x, y, alpha=1: x - _times(y, alpha),
    "mul": operator.mul,
    "div": operator.truediv,
    "fmod": _truncated_remainder,
    "remainder": _remainder,
    "maximum": Scalar.maximum,
    "minimum": Scalar.minimum,
    "atan2": functools.partial(_math, "atan2"),
    **{f"{kind}_and": operator.and_ for kind in ("bitwise", "logical")},
    **{f"{kind}_or": operator.or_ for kind in ("bitwise", "logical")},
    **{f"{kind}_xor": operator.xor for kind in ("bitwise", "logical")},
}
for _count, _formulas in ((1, _UNARY), (2, _BINARY), (3, {"clamp": _clamp})):
    for _name, _formula in _formulas.items():
        _pointwise(_name, _formula, _count)


@lowers(aten.div.Tensor_mode, aten.div.Scalar_mode)
def _rounded_quotient(call: Call, *operands: Any, rounding_mode: str | None = None) -> Value:
    def compute(body: Body) -> Scalar:
        x, y = (scalar_of(body, each, working_type(call.dtype)) for each in operands)
        if rounding_mode == "floor":
            return _floor_divide(x, y)
        quotient = (x / y).to(call.dtype).widened()
        return quotient if rounding_mode is None else _rounding("trunc", quotient)

    return call.result(compute)


def _comparison(relation: str) -> None:
    @lowers(*_overloads(relation))
    def lower(call: Call, *operands: Any) -> Value:
        examples = [getattr(x, "meta", {"val": x})["val"] for x in call.node.args]
        common = torch.result_type(*(0 if isinstance(x, torch.SymInt) else x for x in examples))

        def compute(body: Body) -> Scalar:
            x, y = (scalar_of(body, each, common).widened() for each in operands)
            return x.compare(relation, y)

        return call.result(compute)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _comparison(_name)


@lowers(aten.isnan.default, aten.isinf.default)
def _classify(call: Call, x: Value) -> Value:
    def compute(body: Body) -> Scalar:
        value = body.read(x).widened()
        if call.node.target == aten.isnan.default or not value.is_float:
            return value.compare("ne", value)
        return _absolute(value).compare("eq", math.inf)

    return call.result(compute)


@lowers(aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor, aten.pow.Scalar)
def _power(call: Call, base: Any, exponent: Any) -> Value:
    def compute(body: Body) -> Scalar:
        x = scalar_of(body, base, working_type(call.dtype))
        if exponent in (0, 1, 2, 3, 4):
            return functools.reduce(operator.mul, [x] * int(exponent) or [x.like(1)])
        if not x.is_float:
            raise Unsupported("it is a power of integers")
        if exponent in (0.5, -0.5):
            return _math("sqrt" if exponent > 0 else "rsqrt", x)
        return _math("powf", x, scalar_of(body, exponent, x.dtype))

    return call.result(compute)


@lowers(aten.where.self)
def _where(call: Call, condition: Value, *choices: Value) -> Value:
    def compute(body: Body) -> Scalar:
        x, y = (scalar_of(body, each, call.dtype) for each in choices)
        return scalar_of(body, condition, torch.bool).select(x, y)

    return call.result(compute)


@lowers(aten._to_copy.default, prims.convert_element_type.default)
@lowers(aten.clone.default, aten.lift_fresh_copy.default)
def _convert(call: Call, x: Value, *_: Any, **__: Any) -> Value:
    return x if x.dtype == call.dtype else call.result(lambda body: body.read(x))


@lowers(aten.copy.default)
def _copy(call: Call, _: Value, source: Value, *__: Any) -> Value:
    return call.result(lambda body: body.read(source))


@lowers(aten.full.default, aten.full_like.default, aten.fill.Scalar)
def _full(call: Call, _: Any, fill: Any, **__: Any) -> Value:
    return call.result(lambda body: scalar_of(body, fill, call.dtype))


@lowers(aten.scalar_tensor.default)
def _scalar_tensor(call: Call, fill: Any, **_: Any) -> Value:
    return _full(call, None, fill)


@lowers(aten.empty.memory_format, aten.empty_strided.default, aten.empty_permuted.default)
def _empty(call: Call, *_: Any, **__: Any) -> Value:
    return _full(call, None, 0)


@lowers(aten.arange.start_step)
def _arange(call: Call, start: Any, _: Any, step: Any = 1, **__: Any) -> Value:
    def compute(body: Body) -> Scalar:
        is_whole = not any(isinstance(each, float) for each in (start, step))
        dtype = torch.int64 if is_whole else torch.float64
        return _times(body.position(0).to(dtype), step) + scalar_of(body, start, dtype)

    return call.result(compute)
