"""Gives Hugging Face's Transformers "lanewise" as its attention and its experts."""

import math
from typing import Any

import torch

from ._attention_ops import FUSED_TYPES, attention, attention_in_aten
from ._expert_ops import moe

# By the names of their modules' classes.
_ACTIVATIONS = {
    "SiLU": "silu",
    "SiLUActivation": "silu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "ReLU": "relu",
}


def _attend(
    module: Any,
    q: Any,
    k: Any,
    v: Any,
    attention_mask: Any,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    s_aux: Any = None,
    position_bias: Any = None,
    **_: Any,
) -> tuple[Any, None]:
    """Gives [batch, length, heads, size]. A mask has the padding, and any window, already in it."""
    mask, queries = attention_mask, q.size(2)
    causal = False
    if mask is None and queries > 1:
        causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    if causal and k.size(2) > queries:  # A prompt at the start of an empty static cache.
        k, v = k[:, :, :queries], v[:, :, :queries]
    if position_bias is not None:
        bias = position_bias[..., : k.size(2)]
        if mask is not None and mask.dtype == torch.bool:
            mask = torch.where(mask, bias, -math.inf)
        else:
            mask = bias if mask is None else bias + mask
    q, k = q.to(v.dtype), k.to(v.dtype)  # Under autocast, a rotation has widened them.
    operands = (q, k, v, scaling, bool(causal), None, mask, softcap, s_aux)
    if dropout > 0 or q.dtype not in FUSED_TYPES:
        out, _lse = attention_in_aten(*operands, dropout=dropout)
    else:
        out, _lse = attention(*operands)
    return out.transpose(1, 2).contiguous(), None


def _experts(module: Any, x: Any, expert_ids: Any, expert_weights: Any) -> Any:
    """Experts that are not of `moe`'s form take Transformers' grouped products instead."""
    from transformers.integrations import moe as theirs

    activation = _ACTIVATIONS.get(type(getattr(module, "act_fn", None)).__name__)
    is_gated = module.has_gate and type(module)._apply_gate is theirs._default_apply_gate
    is_bare = not (module.has_bias or module.is_transposed or module.has_post_expert_norm)
    if not (activation and is_gated and is_bare and module.down_proj.dtype in FUSED_TYPES):
        return theirs.grouped_mm_experts_forward(module, x, expert_ids, expert_weights)
    weights = (module.gate_up_proj, module.down_proj)
    return moe(x.to(weights[0].dtype), *weights, expert_ids, expert_weights, activation).to(x.dtype)


def register() -> None:
    """Does nothing unless Transformers is installed, in a version with these interfaces."""
    try:
        from transformers import AttentionInterface, AttentionMaskInterface
        from transformers.integrations.moe import ExpertsInterface
        from transformers.masking_utils import sdpa_mask
    except ImportError:
        return
    AttentionInterface.register("lanewise", _attend)
    # Without this the mask would always be None, and padding would be ignored.
    AttentionMaskInterface.register("lanewise", sdpa_mask)
    ExpertsInterface.register("lanewise", _experts)
