"""`grouped_matmul` and `moe` as ops of `torch.library`, and PyTorch's `grouped_mm` as the first."""

from typing import Any

import torch
from torch import Tensor

from .. import _experts
from .._core import InputError
from .._quantized import Quantized, by_handle
from ._calls import is_plain, name_of, torch_type, untraced
from ._ops import activated, einsum
from ._targets import call_keywords


def _result(like: Tensor, shape: tuple[Any, ...], dtype: str | None) -> Tensor:
    return like.new_empty(shape, dtype=torch_type(dtype) if dtype else like.dtype)


@torch.library.custom_op("lanewise::grouped_matmul", mutates_args=())  # type: ignore[untyped-decorator]
def grouped_matmul(
    a: Tensor,
    b: Tensor,
    offsets: Tensor,
    dtype: str | None = None,
    target: str | None = None,
    device: str = "auto",
) -> Tensor:
    return _experts.grouped_matmul(a, b, offsets, **call_keywords(a, dtype, target, device))


@grouped_matmul.register_fake  # type: ignore[untyped-decorator]
def _grouped_result(
    a: Tensor, b: Tensor, offsets: Tensor, dtype: str | None = None, *_: Any
) -> Any:
    if (a.dim(), b.dim()) not in ((2, 3), (3, 2), (2, 2)) or offsets.dim() != 1:
        raise InputError("offsets go with a matrix and a stack of matrices, or with two matrices")
    groups = offsets.shape if a.dim() == b.dim() else ()
    return _result(a, (*groups, a.size(-2), b.size(-1)), dtype)


def _save_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.place = inputs[-2:]
    ctx.save_for_backward(*inputs[:3])


def _both_gradients(a: Tensor, b: Tensor, offsets: Tensor, gradient: Tensor, *place: Any) -> Any:
    """Whichever axis the offsets cut, the ranks of these products say so again."""
    gradient = gradient.to(a.dtype)
    pairs = ((gradient, b.mT), (a.mT, gradient))
    return tuple(grouped_matmul(*pair, offsets, None, *place) for pair in pairs)


def _grouped_gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    a, b, offsets = ctx.saved_tensors
    return *_both_gradients(a, b, offsets, gradient, *ctx.place), None, None, None, None


grouped_matmul.register_autograd(_grouped_gradients, setup_context=_save_operands)


def _from_aten(a: Any, b: Any, offs: Any = None, bias: Any = None, out_dtype: Any = None) -> Any:
    if bias is not None:
        return NotImplemented
    if offs is None:
        return torch.bmm(a, b).to(out_dtype or a.dtype)
    return grouped_matmul(a, b, offs.to(torch.int32), name_of(out_dtype))


def grouped_decompositions() -> dict[Any, Any]:
    """Transformers has an op of its own for the types that PyTorch's does not take."""
    table: dict[Any, Any] = {torch.ops.aten._grouped_mm.default: _from_aten}
    theirs = torch.ops.transformers
    if hasattr(theirs, "grouped_mm_fallback"):
        table[theirs.grouped_mm_fallback.default] = _from_aten
    if hasattr(theirs, "grouped_mm_fallback_backward"):
        table[theirs.grouped_mm_fallback_backward.default] = _both_gradients
    return table


@torch.library.custom_op("lanewise::moe", mutates_args=())  # type: ignore[untyped-decorator]
def moe(
    x: Tensor,
    gate_up: Tensor,
    down: Tensor,
    expert_ids: Tensor,
    expert_weights: Tensor,
    activation: str = "silu",
    dtype: str | None = None,
    target: str | None = None,
    device: str = "auto",
) -> Tensor:
    keywords = call_keywords(x, dtype, target, device)
    return _experts.moe(x, gate_up, down, expert_ids, expert_weights, activation, **keywords)


@moe.register_fake  # type: ignore[untyped-decorator]
def _moe_result(x: Tensor, *rest: Any) -> Tensor:
    return _result(x, x.shape, rest[5] if len(rest) > 5 else None)


def _save_layer(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.activation, _, *ctx.place = inputs[5:]
    ctx.save_for_backward(*inputs[:5])


def _moe_gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """The layer is run again as two grouped products, over rows that are sorted by expert."""
    x, gate_up, down, ids, factors = ctx.saved_tensors
    count, top = gate_up.size(0), ids.size(1)
    # An id that is out of range sorts past the last offset, where the products give zeros.
    experts, order = torch.where(ids < 0, count, ids).flatten().sort(stable=True)
    offsets = (experts <= torch.arange(count, device=x.device)[:, None]).sum(1, dtype=torch.int32)
    tokens = order.div(top, rounding_mode="floor")
    with torch.enable_grad():
        varied = [each.detach().requires_grad_() for each in (x, gate_up, down, factors)]
        x, gate_up, down, factors = varied
        both = grouped_matmul(x[tokens], gate_up.mT, offsets, "f32", *ctx.place)
        gate, up = both.chunk(2, -1)
        hidden = (activated(gate, ctx.activation) * up).to(x.dtype)
        rows = grouped_matmul(hidden, down.mT, offsets, "f32", *ctx.place)
        terms = rows * factors.flatten()[order, None]
    *of_tensors, of_factors = torch.autograd.grad(terms, varied, gradient[tokens].to(terms.dtype))
    return *of_tensors, None, of_factors, None, None, None, None


moe.register_autograd(_moe_gradients, setup_context=_save_layer)


@torch.library.custom_op("lanewise::quantized_grouped_matmul", mutates_args=())  # type: ignore[untyped-decorator]
def quantized_grouped_matmul(
    a: Tensor,
    b: int,
    offsets: Tensor,
    dtype: str | None = None,
    target: str | None = None,
    device: str = "auto",
) -> Tensor:
    """`b` is a `Quantized`'s handle."""
    return _experts.grouped_matmul(
        a, by_handle(b), offsets, **call_keywords(a, dtype, target, device)
    )


@quantized_grouped_matmul.register_fake  # type: ignore[untyped-decorator]
def _quantized_result(a: Tensor, b: int, _: Tensor, dtype: str | None = None, *__: Any) -> Tensor:
    return _result(a, (a.size(0), by_handle(int(b)).shape[1]), dtype)


@torch.library.custom_op("lanewise::quantized_moe", mutates_args=())  # type: ignore[untyped-decorator]
def quantized_moe(
    x: Tensor,
    gate_up: int,
    down: int,
    expert_ids: Tensor,
    expert_weights: Tensor,
    activation: str = "silu",
    dtype: str | None = None,
    target: str | None = None,
    device: str = "auto",
) -> Tensor:
    """`gate_up` and `down` are handles too."""
    operands = (x, by_handle(gate_up), by_handle(down), expert_ids, expert_weights)
    return _experts.moe(*operands, activation, **call_keywords(x, dtype, target, device))


quantized_moe.register_fake(_moe_result)


def _given(keywords: dict[str, Any], tensors: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """An op's last arguments, or None if no op can make the call."""
    options = dict(keywords)
    dtype, out, target, device, stream = (
        options.pop(name) for name in ("dtype", "out", "target", "device", "stream")
    )
    return (name_of(dtype), target, device) if is_plain(tensors, out, stream, options) else None


def trace_grouped_matmul(a: Any, b: Any, offsets: Any, keywords: dict[str, Any]) -> Any:
    """`grouped_matmul`, while it is traced."""
    is_quantised = isinstance(b, Quantized)
    if (last := _given(keywords, (a, None if is_quantised else b, offsets))) is None:
        return _untraced_grouped_matmul(a, b, offsets, **keywords)
    if offsets is None:
        if is_quantised or (a.dim(), b.dim()) != (3, 3):
            raise InputError("only two stacks of matrices take no offsets")
        return einsum(None, a, b, None, None, last[0] or name_of(a.dtype), *last[1:])
    if is_quantised:
        return quantized_grouped_matmul(a.detach(), b._handle, offsets, *last)
    return grouped_matmul(a, b, offsets, *last)


def trace_moe(operands: tuple[Any, ...], activation: str, keywords: dict[str, Any]) -> Any:
    """`moe`, likewise."""
    x, gate_up, down, ids, factors = operands
    is_quantised = isinstance(gate_up, Quantized) and isinstance(down, Quantized)
    if (last := _given(keywords, (x, ids, factors) if is_quantised else operands)) is None:
        return _untraced_moe(*operands, activation, **keywords)
    if is_quantised:
        handles = (gate_up._handle, down._handle)
        return quantized_moe(x.detach(), *handles, ids, factors.detach(), activation, *last)
    return moe(*operands, activation, *last)


_untraced_grouped_matmul, _untraced_moe = untraced(_experts.grouped_matmul), untraced(_experts.moe)
