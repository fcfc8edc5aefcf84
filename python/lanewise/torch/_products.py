"""Matrix products and convolutions. A bias is added before the sum is rounded."""

from collections.abc import Sequence
from typing import Any

from ._linalg import Body, Value, size_of
from ._lowering import Call, aten, lowers, scalar_of
from ._scalars import Scalar, Unsupported, working_type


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


@lowers(aten.convolution.default)
def _convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    _: Any,
    groups: int,
) -> Value:
    """The loops are the image, group, filter and pixel, then the channel and the tap."""
    if transposed:
        raise Unsupported("it is transposed")
    function, count = call.function, x.rank - 2
    stride, padding, dilation = (
        list(each) * (count // len(each)) for each in (stride, padding, dilation)
    )
    filters, channels, *taps = size_of(weight.shape[0] // groups), *weight.shape[1:]
    padded = function.pad(x, [0, 0, *padding], [0, 0, *padding], 0)
    images = function.reshape(padded, (x.shape[0], groups, channels, *padded.shape[2:]))
    kernels = function.reshape(weight, (groups, filters, channels, *taps))
    channel, *tap = inner = range(3 + count, 4 + 2 * count)

    def add(body: Body, total: Scalar) -> Scalar:
        at = [f"d{3 + i} * {stride[i]} + d{tap[i]} * {dilation[i]}" for i in range(count)]
        pixel, factor = body.read(images, [0, 1, channel, *at]), body.read(kernels, [1, 2, *inner])
        return total + total.like(pixel) * total.like(factor)

    loops = (x.shape[0], groups, filters, *call.shape[2:], channels, *taps)
    sums = function.reshape(
        function.reduce(loops, inner, 0, working_type(x.dtype), add), call.shape
    )
    return call.result(
        lambda body: body.read(sums) if bias is None else body.read(sums) + body.read(bias, [1])
    )
