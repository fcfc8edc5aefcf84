"""`matmul`, `einsum` and `linear` as ops of `torch.library`, which any back end can trace."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.nn import functional

from .._arrays import type_name
from .._contract import contract, default_result
from .._core import InputError
from .._linear import linear
from .._quantized import Quantized, by_handle
from ._calls import is_plain, name_of, torch_type, untraced
from ._targets import target_for

_ACTIVATIONS = {
    "relu": torch.relu,
    "gelu": functional.gelu,
    "gelutanh": functools.partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "swish": functional.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}


def _result_type(dtype: str | None, a: Tensor, b: Tensor) -> Any:
    return torch_type(dtype or default_result(type_name(a.dtype), type_name(b.dtype)))


def activated(x: Tensor, activation: str) -> Tensor:
    name = activation.lower().replace("_", "").replace("-", "")
    if name not in _ACTIVATIONS:
        raise InputError(f"there is no activation '{activation}'")
    return _ACTIVATIONS[name](x)


def in_aten(
    subscripts: str | None,
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    activation: str | None = None,
    dtype: str | None = None,
    *_: Any,
) -> Tensor:
    """`einsum` in PyTorch's own ops: for its shape, for its gradients, and to be fused."""
    result = _result_type(dtype, a, b)
    is_wide = any(each.itemsize == 8 for each in (a.dtype, b.dtype, result))
    if a.is_floating_point() or b.is_floating_point():
        a, b = (each.to(torch.float64 if is_wide else torch.float32) for each in (a, b))
    else:
        a, b = (each.to(torch.int64 if is_wide else torch.int32) for each in (a, b))
    total = a @ b if subscripts is None else torch.einsum(subscripts, a, b)
    if result.is_floating_point and not total.is_floating_point():
        total = total.to(torch.float64 if is_wide else torch.float32)
    if bias is not None:
        total = total + bias
    total = total if activation is None else activated(total, activation)
    return total.to(result).contiguous()


@torch.library.custom_op("lanewise::einsum", mutates_args=())  # type: ignore[untyped-decorator]
def einsum(
    subscripts: str | None,
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    activation: str | None = None,
    dtype: str | None = None,
    target: str | None = None,
    device: str = "auto",
) -> Tensor:
    """With no subscripts, it is `matmul`."""
    target = target_for(target, device, [a, b])
    return contract(subscripts, (a, b), bias, activation, dtype, None, target, device, None, {})


def _save_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.subscripts, a, b, bias, ctx.activation, ctx.dtype, *_ = inputs
    ctx.save_for_backward(a, b, bias)


def _gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    operands = dict(enumerate(ctx.saved_tensors))
    varying = {i: x for i, x in operands.items() if x is not None and ctx.needs_input_grad[1 + i]}

    def forward(varied: dict[int, Tensor]) -> Tensor:
        a, b, bias = {**operands, **varied}.values()
        return in_aten(ctx.subscripts, a, b, bias, ctx.activation, ctx.dtype)

    (found,) = torch.func.vjp(forward, varying)[1](gradient)
    return None, *map(found.get, operands), None, None, None, None


einsum.register_fake(in_aten)
einsum.register_autograd(_gradients, setup_context=_save_operands)


@torch.library.custom_op("lanewise::quantized_linear", mutates_args=())  # type: ignore[untyped-decorator]
def quantized_linear(
    x: Tensor,
    weight: int,
    bias: Tensor | None = None,
    activation: str | None = None,
    dtype: str | None = None,
    quantize_lhs: str | None = None,
    target: str | None = None,
    device: str = "auto",
) -> Tensor:
    """An op takes no objects, so `weight` is a `Quantized`'s handle. It has no gradient."""
    target = target_for(target, device, [x])
    options: dict[str, Any] = {"dtype": dtype, "target": target, "device": device}
    lhs: Any = quantize_lhs or False
    return linear(x, by_handle(weight), bias, activation, quantize_lhs=lhs, **options)


def dequantized_linear(
    x: Tensor,
    weight: int,
    bias: Tensor | None = None,
    activation: str | None = None,
    dtype: str | None = None,
    *_: Any,
) -> Tensor:
    """Near enough the same in PyTorch's own ops, or just its shape for a tensor with no values."""
    quantized = by_handle(int(weight))
    if is_fake(x) or x.is_meta:
        return x.new_empty((*x.shape[:-1], quantized.shape[0]), dtype=_result_type(dtype, x, x))
    values = torch.from_numpy(quantized.dequantize()).to(x)
    return in_aten(None, x, values.T, bias, activation, dtype)


quantized_linear.register_fake(dequantized_linear)


def trace_contract(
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
    """`contract`, while it is traced. A call that no op can make ends the graph."""
    if is_plain((*arrays, bias), out, stream, options):
        name = name_of(dtype)
        return einsum(subscripts, *arrays, bias, activation, name, target, device)
    return _untraced_contract(
        subscripts, arrays, bias, activation, dtype, out, target, device, stream, options
    )


def trace_linear(
    x: Any, weight: Quantized, bias: Any, activation: str | None, keywords: dict[str, Any]
) -> Any:
    """`linear` with a quantised weight, likewise."""
    options = dict(keywords)
    lhs, dtype, out, target, device, stream = (
        options.pop(name) for name in ("quantize_lhs", "dtype", "out", "target", "device", "stream")
    )
    if not is_plain((x, bias), out, stream, options):
        return _untraced_linear(x, weight, bias, activation, **keywords)
    name = name_of(dtype)
    lhs = weight.quantize_lhs if lhs is None else lhs or None
    x, bias = x.detach(), None if bias is None else bias.detach()
    return quantized_linear(x, weight._handle, bias, activation, name, lhs, target, device)


_untraced_contract, _untraced_linear = untraced(contract), untraced(linear)
