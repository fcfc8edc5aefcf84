"""The ops that are written in terms of others while a graph is traced."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.nn import functional

from . import _segment  # noqa: F401  (it fills the table of lowerings)
from ._attention_ops import scaled_dot_product_attention
from ._expert_ops import grouped_decompositions
from ._lowering import LOWERINGS, aten
from ._ops import in_aten
from ._windows import for_each_dimension

# Beyond PyTorch's own Core table.
_DECOMPOSED = """native_layer_norm native_group_norm native_batch_norm _native_batch_norm_legit
    _native_batch_norm_legit_functional _native_batch_norm_legit_no_training leaky_relu hardtanh elu
    addmv dot reflection_pad1d reflection_pad2d replication_pad2d upsample_nearest2d
    native_layer_norm_backward native_group_norm_backward linalg_vector_norm
    native_batch_norm_backward embedding_dense_backward _adaptive_avg_pool2d"""


@functools.cache
def decompositions() -> dict[Any, Any]:
    more = get_decompositions([getattr(aten, name) for name in _DECOMPOSED.split()])
    table = {
        **core_aten_decompositions(),
        **more,
        **grouped_decompositions(),
        torch.ops.lanewise.einsum.default: in_aten,
        aten.convolution_backward.default: _convolution_gradients,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    }
    return {op: function for op, function in table.items() if op not in LOWERINGS}


def _convolution_gradients(
    gradient: Any,
    x: Any,
    weight: Any,
    _: Any,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    __: Any,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Any, Any, Any]:
    """Both gradients are convolutions themselves."""
    count = x.dim() - 2
    stride, padding, dilation = (
        for_each_dimension(each, count) for each in (stride, padding, dilation)
    )
    none = [0] * count

    def cut_to(y: Any, like: Any) -> Any:
        return y[(..., *(slice(size) for size in like.shape[2:]))]

    def of_input() -> Any:
        # The most pixels at the far end that no window may have reached.
        rest = none if transposed else [step - 1 for step in stride]
        window = (stride, padding, dilation, not transposed, rest, groups)
        return cut_to(aten.convolution(gradient, weight, None, *window), x)

    def of_weight() -> Any:
        """The batch is summed over, so it takes the channels' place."""
        image, taps = (gradient, x) if transposed else (x, gradient)
        image = image.unflatten(1, (groups, -1)).transpose(0, 2).flatten(1, 2)
        window = (dilation, padding, stride, False, none, groups)
        sums = aten.convolution(image, taps.transpose(0, 1), None, *window)
        return cut_to(sums, weight).transpose(0, 1)

    makers: tuple[Any, ...] = (of_input, of_weight, lambda: gradient.sum([0, *range(2, x.dim())]))
    first, second, third = (
        make().contiguous() if is_wanted else None
        for make, is_wanted in zip(makers, wanted, strict=True)
    )
    return first, second, third


def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    """What `torch.nn.TransformerEncoderLayer` calls when it needs no gradients."""
    inward, outward, (use_gelu, norm_first, eps) = rest[0:2], rest[2:4], rest[4:7]
    first_norm, second_norm, up, down = (rest[start : start + 2] for start in range(7, 15, 2))
    mask, mask_type = (*rest[15:], None, None)[:2]
    if mask is not None:  # Any value but zero hides a key. Type 1 is padding, [batch, keys].
        mask = (mask[:, None, None] if mask_type == 1 else mask) == 0

    def attend(x: Any) -> Any:
        qkv = functional.linear(x, *inward).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        out = scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], mask)
        return functional.linear(out.transpose(1, 2).flatten(2), *outward)

    def feed_forward(x: Any) -> Any:
        activation = functional.gelu if use_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, *up)), *down)

    for step, (weight, bias) in ((attend, first_norm), (feed_forward, second_norm)):
        if norm_first:
            x = x + step(functional.layer_norm(x, [width], weight, bias, eps))
        else:
            x = functional.layer_norm(x + step(x), [width], weight, bias, eps)
    return x
