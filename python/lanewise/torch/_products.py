"""Matrix products. A bias is added before the sum is rounded."""

from typing import Any

from ._linalg import Body, Value
from ._lowering import Call, aten, lowers, scalar_of
from ._scalars import Scalar, working_type


def _sums(call: Call, a: Value, b: Value) -> Value:
    """The loops are any batch, then m, n and k."""
    *batch, m, n, k = range(a.rank + 1)

    def add(body: Body, total: Scalar) -> Scalar:
        x, y = body.read(a, [*batch, m, k]), body.read(b, [*batch, k, n])
        return total + total.like(x) * total.like(y)

    return call.function.reduce((*call.shape, a.shape[-1]), [k], 0, working_type(call.dtype), add)


@lowers(aten.mm.default, aten.bmm.default, aten._int_mm.default)
def _product(call: Call, a: Value, b: Value) -> Value:
    sums = _sums(call, a, b)
    return call.result(lambda body: body.read(sums))


@lowers(aten.addmm.default)
def _product_plus(call: Call, c: Value, a: Value, b: Value, beta: Any = 1, alpha: Any = 1) -> Value:
    sums = _sums(call, a, b)

    def compute(body: Body) -> Scalar:
        total = body.read(sums) if alpha == 1 else body.read(sums) * alpha
        if beta == 0:  # Not even a NaN of `c` counts then.
            return total
        addend = scalar_of(body, c, sums.dtype)
        return total + (addend if beta == 1 else addend * beta)

    return call.result(compute)
