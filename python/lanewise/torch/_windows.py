"""Ops that slide a window over an image: convolutions, poolings and their gradients."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._linalg import Body, Function, Size, Value, shape_of, size_of
from ._lowering import Call, aten, lowers
from ._reductions import bounds_of
from ._scalars import Number, Scalar, working_type


def for_each_dimension(values: int | Sequence[int], count: int = 2) -> list[int]:
    """One for each of the image's dimensions, where PyTorch takes one for all."""
    return [values] * count if isinstance(values, int) else list(values) * (count // len(values))


def _spread(
    function: Function,
    x: Value,
    starts: Sequence[Size],
    steps: Sequence[int],
    sizes: Sequence[Size],
) -> Value:
    """An image of `sizes`, with zeros between the pixels of `x`. Those outside it are cut off."""
    cuts = [max(-start, 0) for start in starts]
    firsts = [start + cut for start, cut in zip(starts, cuts, strict=True)]
    # Twice the cut also makes room for the pixels past the end.
    room = shape_of([size + 2 * cut for size, cut in zip(sizes, cuts, strict=True)])
    zeros = function.map((*x.shape[:2], *room), lambda body: body.constant(0, x.dtype))
    image = function.insert_at(zeros, x, [0, 0, *firsts], [1, 1, *steps])
    for dim, (cut, size) in enumerate(zip(cuts, sizes, strict=True)):
        image = function.slice(image, 2 + dim, cut, size_of(size))
    return image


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
    """The loops are the image, group, filter and pixel, then the channel and the tap.

    A transposed one is a plain one with its taps reversed, over an image that is spread out.
    """
    function, count, taps = call.function, x.rank - 2, weight.shape[2:]
    stride, padding, dilation = (
        for_each_dimension(each, count) for each in (stride, padding, dilation)
    )
    filters, channels = (size_of(shape[1] // groups) for shape in (call.shape, x.shape))
    channel, *tap = inner = range(3 + count, 4 + 2 * count)
    if transposed:
        taps = tuple(map(call.static, taps))
        reach = [step * (size - 1) for step, size in zip(dilation, taps, strict=True)]
        starts = [far - cut for far, cut in zip(reach, padding, strict=True)]
        sizes = [size + far for size, far in zip(call.shape[2:], reach, strict=True)]
        padded, stride = _spread(function, x, starts, stride, sizes), [1] * count
        kernels = function.reshape(weight, (groups, channels, filters, *taps))
        backwards = [f"{taps[i] - 1} - d{tap[i]}" for i in range(count)]
        in_kernels: list[int | str] = [1, channel, 2, *backwards]
    else:
        padded = function.pad(x, [0, 0, *padding], [0, 0, *padding], 0)
        kernels = function.reshape(weight, (groups, filters, channels, *taps))
        in_kernels = [1, 2, *inner]
    images = function.reshape(padded, (x.shape[0], groups, channels, *padded.shape[2:]))

    def add(body: Body, total: Scalar) -> Scalar:
        at = [f"d{3 + i} * {stride[i]} + d{tap[i]} * {dilation[i]}" for i in range(count)]
        pixel, factor = body.read(images, [0, 1, channel, *at]), body.read(kernels, in_kernels)
        return total + total.like(pixel) * total.like(factor)

    loops = (x.shape[0], groups, filters, *call.shape[2:], channels, *taps)
    sums = function.reshape(
        function.reduce(loops, inner, 0, working_type(x.dtype), add), call.shape
    )
    return call.result(
        lambda body: body.read(sums) if bias is None else body.read(sums) + body.read(bias, [1])
    )


class _Pooling:
    """Windows over the last two dimensions. The taps are the last two loops of a fold."""

    def __init__(
        self, call: Call, x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any = 1
    ) -> None:
        self.call, self.x, self.outer = call, x, x.rank - 2
        given = (kernel, stride or kernel, padding, dilation)
        self.kernel, self.stride, self.padding, self.dilation = map(for_each_dimension, given)

    def fold(
        self, border: Number, start: Number, dtype: Any, update: Callable[..., Scalar]
    ) -> Value:
        """`update` takes the body, the total so far and the pixel."""
        function, outer = self.call.function, self.outer
        loops = (*self.call.shape, *self.kernel)
        # With `ceil_mode`, the last window may reach past the padding.
        after = [each + step - 1 for each, step in zip(self.padding, self.stride, strict=True)]
        padded = function.pad(self.x, [0] * outer + self.padding, [0] * outer + after, border)
        at = [
            f"d{outer + i} * {self.stride[i]} + d{outer + 2 + i} * {self.dilation[i]}"
            for i in range(2)
        ]

        def step(body: Body, total: Scalar) -> Scalar:
            return update(body, total, body.read(padded, [*range(outer), *at]).widened())

        return function.reduce(loops, [outer + 2, outer + 3], start, dtype, step)

    def corner(self, body: Body, i: int) -> Scalar:
        """Where the window starts along the image's dimension `i`."""
        return body.position(self.outer + i) * self.stride[i] - self.padding[i]


@lowers(aten.max_pool2d_with_indices.default)
def _max_pool(
    call: Call,
    x: Value,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    *_: Any,
) -> tuple[Value, Value]:
    """An index counts through one image, and is that of the first of the largest pixels."""
    pooling, least = _Pooling(call, x, kernel, stride, padding, dilation), bounds_of(x.dtype)[0]
    largest = pooling.fold(least, least, working_type(x.dtype), lambda _, a, b: a.maximum(b))
    never = torch.iinfo(torch.int32).max

    def earliest(body: Body, found: Scalar, pixel: Scalar) -> Scalar:
        is_it = pixel.compare("eq", body.read(largest, range(x.rank))) | pixel.compare("ne", pixel)
        place = body.size(0)
        for i, size in enumerate(x.shape[-2:]):
            own = pooling.corner(body, i) + body.position(x.rank + i) * pooling.dilation[i]
            is_it &= own.compare("ge", 0) & own.compare("lt", body.size(size))
            place = place * body.size(size) + own
        return found.minimum(is_it.select(place.to(torch.int32), never))

    places = pooling.fold(least, never, torch.int32, earliest)
    indices = call.function.map(call.shape, lambda body: body.read(places).to(torch.int64))
    return call.result(lambda body: body.read(largest)), indices


@lowers(aten.max_pool2d_with_indices_backward.default)
def _max_pool_gradient(
    call: Call,
    gradient: Value,
    x: Value,
    kernel: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    _: bool,
    indices: Value,
) -> Value:
    """Each pixel sums the gradients of the few windows that may hold it, if they chose it."""
    pooling = _Pooling(call, x, kernel, stride, padding, dilation)
    sizes = zip(pooling.kernel, pooling.dilation, pooling.stride, strict=True)
    counts = [(size - 1) * gap // step + 1 for size, gap, step in sizes]

    def add(body: Body, total: Scalar) -> Scalar:
        *at, row, column = (body.position(dim) for dim in range(x.rank))
        is_chosen = body.constant(True, torch.bool)
        for i, own in enumerate((row, column)):
            window = (own + pooling.padding[i]) / pooling.stride[i] - body.position(x.rank + i)
            at.append(window.maximum(0).minimum(body.size(gradient.shape[i - 2] - 1)))
            is_chosen &= at[-1].compare("eq", window)
        is_chosen &= body.look_up(indices, at).compare("eq", row * body.size(x.shape[-1]) + column)
        return total + is_chosen.select(body.look_up(gradient, at).widened(), 0)

    loops, dtype = (*x.shape, *counts), working_type(x.dtype)
    sums = call.function.reduce(loops, [x.rank, x.rank + 1], 0, dtype, add)
    return call.result(lambda body: body.read(sums))


@lowers(aten.avg_pool2d.default)
def _average_pool(
    call: Call,
    x: Value,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    _: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Value:
    pooling = _Pooling(call, x, kernel, stride, padding)
    sums = pooling.fold(0, 0, working_type(x.dtype), lambda _, total, pixel: total + pixel)

    def counted(body: Body, i: int) -> Scalar:
        start, border = pooling.corner(body, i), pooling.padding[i] * counts_padding
        end = (start + pooling.kernel[i]).minimum(body.size(x.shape[i - 2] + border))
        return end - start.maximum(-border)

    return call.result(
        lambda body: body.read(sums) / (divisor or counted(body, 0) * counted(body, 1))
    )
