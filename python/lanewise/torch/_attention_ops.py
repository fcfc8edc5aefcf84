"""`attention` and `paged_attention` as ops of `torch.library`, and PyTorch's SDPA as the first."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .. import _attention
from .._core import InputError
from ._calls import is_plain, name_of, torch_type, untraced
from ._scalars import working_type
from ._targets import call_keywords

FUSED_TYPES = (torch.float16, torch.bfloat16, torch.float32)


@torch.library.custom_op("lanewise::attention", mutates_args=())  # type: ignore[untyped-decorator]
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float | None = None,
    causal: bool = False,
    window: int | None = None,
    mask: Tensor | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    dtype: str | None = None,
    target: str | None = None,
    device: str = "auto",
) -> tuple[Tensor, Tensor]:
    """The second result is each query's log-sum-exp, which the gradients need."""
    keywords = call_keywords(q, dtype, target, device)
    out, lse = _attention.attention(
        q, k, v, scale, causal, window, mask, softcap, sinks, True, **keywords
    )
    return out, lse


def _results_like(q: Tensor, v: Tensor, dtype: str | None) -> tuple[Tensor, Tensor]:
    out = q.new_empty((*q.shape[:-1], v.size(-1)), dtype=torch_type(dtype) if dtype else q.dtype)
    return out, q.new_empty(q.shape[:-1], dtype=torch.float32)


def _require_same(name: str, one: Any, other: Any) -> None:
    """Tracing learns from it that two symbolic sizes are one."""
    if one != other:
        raise InputError(f"attention's operands differ in their {name}: {one} and {other}")


@attention.register_fake  # type: ignore[untyped-decorator]
def _attention_results(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float | None = None,
    causal: bool = False,
    window: int | None = None,
    mask: Tensor | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    dtype: str | None = None,
    *_: Any,
) -> tuple[Tensor, Tensor]:
    if any(x.dim() != 4 for x in (q, k, v)):
        raise InputError("q, k and v must be [batch, heads, length, size]")
    if (window is not None and window < 1) or (softcap is not None and not softcap > 0):
        raise InputError(f"window and softcap must be above 0, but are {window} and {softcap}")
    # A fused kernel is for one number of heads and one size of them, so those become static.
    heads, kv_heads, *_sizes = (int(x.size(dim)) for dim in (1, 3) for x in (q, k, v))
    if kv_heads == 0 or heads % kv_heads:
        raise InputError(f"heads must be a multiple of kv_heads, not {heads} and {kv_heads}")
    for dim, name in enumerate(("batch", "heads", "length")):
        _require_same(name, k.size(dim), v.size(dim))
    _require_same("batch", q.size(0), k.size(0))
    _require_same("size", q.size(3), k.size(3))
    if mask is not None:
        mask.expand(*q.shape[:3], k.size(2))  # It raises if the mask does not broadcast.
    if sinks is not None:
        _require_same("heads", (heads,), tuple(sinks.shape))
    return _results_like(q, v, dtype)


def _per_query_head(x: Tensor, q: Tensor) -> Tensor:
    return x if x.size(-3) == q.size(-3) else x.repeat_interleave(q.size(-3) // x.size(-3), -3)


def _scale_of(q: Tensor, scale: float | None) -> float:
    return 1 / math.sqrt(q.size(-1)) if scale is None else scale


def _capped_scores(q: Tensor, k: Tensor, scale: float | None, softcap: float | None) -> Tensor:
    wide = working_type(q.dtype)
    scores = q.to(wide) @ k.to(wide).mT * _scale_of(q, scale)
    return scores if softcap is None else (scores / softcap).tanh() * softcap


def _masked(scores: Tensor, causal: bool, window: int | None, mask: Tensor | None) -> Tensor:
    if mask is not None:
        is_bool = mask.dtype == torch.bool
        scores = torch.where(mask, scores, -math.inf) if is_bool else scores + mask
    if not causal and window is None:
        return scores
    queries, keys = scores.shape[-2:]
    own = torch.arange(keys - queries, keys, device=scores.device)[:, None]
    key = torch.arange(keys, device=scores.device)
    is_seen = key <= own if window is None else (key <= own) & (key > own - window)
    return torch.where(is_seen, scores, -math.inf)


def attention_in_aten(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float | None = None,
    causal: bool = False,
    window: int | None = None,
    mask: Tensor | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    dtype: str | None = None,
    *_: Any,
    dropout: float = 0,
) -> tuple[Tensor, Tensor]:
    """The op in PyTorch's own, which also allows dropout, f64 and other ranks."""
    if q.dim() > 2 and k.dim() > 2 and q.size(-3) > k.size(-3):
        k, v = _per_query_head(k, q), _per_query_head(v, q)
    scores = _masked(_capped_scores(q, k, scale, softcap), causal, window, mask)
    if sinks is not None:
        column = sinks.to(scores.dtype)[:, None, None].expand(*scores.shape[:-1], 1)
        scores = torch.cat([scores, column], -1)
    weights = torch.ops.aten._safe_softmax(scores, -1)[..., : k.size(-2)]
    out = torch.dropout(weights, dropout, train=True).to(q.dtype) @ v.to(q.dtype)
    return out.to(torch_type(dtype)) if dtype else out, scores.logsumexp(-1)


def _save_operands(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    q, k, v, ctx.scale, ctx.causal, ctx.window, mask, ctx.softcap, sinks, *_ = inputs
    ctx.save_for_backward(q, k, v, mask, sinks, *output)


def _gradients(ctx: Any, d_out: Tensor, d_lse: Tensor) -> tuple[Tensor | None, ...]:
    """The weights are computed again, from the scores and the saved log-sum-exp."""
    q, k, v, mask, sinks, out, lse = ctx.saved_tensors
    keys, values = _per_query_head(k, q).to(q.dtype), _per_query_head(v, q)
    capped = _capped_scores(q, keys, ctx.scale, ctx.softcap)
    # Any finite shift gives weights of zero to a query that sees no key.
    shift = lse.masked_fill(lse == -math.inf, 0)[..., None]
    weights = (_masked(capped, ctx.causal, ctx.window, mask) - shift).exp()
    mean = (d_out.float() * out.float()).sum(-1, keepdim=True) - d_lse[..., None]
    d_scores = weights * (d_out.float() @ values.float().mT - mean)
    slope = 1 if ctx.softcap is None else 1 - (capped / ctx.softcap) ** 2
    d_products = (d_scores * slope * _scale_of(q, ctx.scale)).to(q.dtype)

    def over_groups(factors: Tensor, rows: Tensor, like: Tensor) -> Tensor:
        """Sums over the queries of all the heads that share a KV head, in one product."""
        factors, rows = (x.unflatten(1, (k.size(1), -1)).flatten(2, 3) for x in (factors, rows))
        return (factors.mT @ rows).to(like.dtype)

    d_k = over_groups(d_products, q, k)
    d_v = over_groups(weights.to(d_out.dtype), d_out, v)
    d_mask = d_sinks = None
    if mask is not None and mask.requires_grad:
        d_mask = d_scores.sum_to_size(mask.shape).to(mask.dtype)
    if sinks is not None:
        d_sinks = -((sinks[:, None, None] - shift).exp() * mean).sum((0, 2, 3)).to(sinks.dtype)
    return d_products @ keys, d_k, d_v, None, None, None, d_mask, None, d_sinks, None, None, None


attention.register_autograd(_gradients, setup_context=_save_operands)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """PyTorch's function, which lines the first query up with the first key if it is causal."""
    queries, keys = query.size(-2), key.size(-2)
    if is_causal and not statically_known_true(queries == keys):
        rows, columns = (torch.arange(size, device=query.device) for size in (queries, keys))
        is_seen, is_causal = columns <= rows[:, None], False
        if attn_mask is None or attn_mask.dtype == torch.bool:
            attn_mask = is_seen if attn_mask is None else is_seen & attn_mask
        else:
            attn_mask = torch.where(is_seen, attn_mask, -math.inf)
    operands = (query, key, value, scale, is_causal, None, attn_mask)
    fits = (
        all(x.dim() == 4 and x.dtype in FUSED_TYPES and x.numel() > 0 for x in (query, key, value))
        and query.size(0) == key.size(0) == value.size(0)
        and query.size(1) >= key.size(1) == value.size(1)
    )
    if fits and dropout_p == 0:
        return attention(*operands)[0]
    if enable_gqa:
        operands = (
            query,
            _per_query_head(key, query),
            _per_query_head(value, query),
            *operands[3:],
        )
    with torch._C._DisableAutocast():  # It would round the scores.
        return attention_in_aten(*operands, dropout=dropout_p)[0]


@torch.library.custom_op("lanewise::paged_attention", mutates_args=())  # type: ignore[untyped-decorator]
def paged_attention(
    q: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    block_table: Tensor,
    query_starts: Tensor,
    kv_lengths: Tensor,
    scale: float | None = None,
    causal: bool = False,
    window: int | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    dtype: str | None = None,
    target: str | None = None,
    device: str = "auto",
) -> tuple[Tensor, Tensor]:
    """The second result is each query's log-sum-exp. It has no gradient."""
    tensors = (q, key_cache, value_cache, block_table, query_starts, kv_lengths)
    keywords = call_keywords(q, dtype, target, device)
    out, lse = _attention.paged_attention(
        *tensors, scale, causal, window, softcap, sinks, True, **keywords
    )
    return out, lse


@paged_attention.register_fake  # type: ignore[untyped-decorator]
def _paged_results(q: Tensor, _: Tensor, value_cache: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    dtype = rest[8] if len(rest) > 8 else None
    return _results_like(q, value_cache, dtype)


def trace_attention(
    is_paged: bool, operands: tuple[Any, ...], return_lse: bool, keywords: dict[str, Any]
) -> Any:
    """Either function, while it is traced. The operands are its parameters up to `sinks`."""
    options = dict(keywords)
    dtype, out, target, device, stream = (
        options.pop(name) for name in ("dtype", "out", "target", "device", "stream")
    )
    arrays = tuple(x for x in operands if not isinstance(x, (bool, int, float)))
    if not is_plain(arrays, out, stream, options):
        return _UNTRACED[is_paged](*operands, return_lse, **keywords)
    op = paged_attention if is_paged else attention
    results = op(*operands, name_of(dtype), target, device)
    return results if return_lse else results[0]


_UNTRACED = (untraced(_attention.attention), untraced(_attention.paged_attention))
