"""`attention` and `paged_attention`. Each checks its shapes, and spells out a shorthand."""

import numbers
from collections.abc import Sequence
from typing import Any

from ._arrays import size_of, view_of
from ._core import InputError, View
from ._kernel import make_dense
from ._queue import Queue, is_traced, queue_for
from ._shorthand import Call, Fields, extents_of

# A block of a ragged batch has about so many queries, those of a group of heads counted apart.
_ROWS_PER_BLOCK = 128


def _number(name: str, value: Any, kind: Any = numbers.Real) -> float | None:
    if value is None:
        return None
    if not isinstance(value, kind) or isinstance(value, bool):
        what = "a whole number" if kind is numbers.Integral else "a number"
        raise InputError(f"{name} must be {what} or None, not {value!r}")
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _common_fields(extents: dict[str, int], q: View, k: View, v: View, **given: Any) -> Fields:
    if k.type != v.type:
        raise InputError(f"the keys and the values must have one type, not {k.type} and {v.type}")
    return {
        **{name: extents[name] for name in ("heads", "kv_heads", "size", "value_size")},
        "type": q.type,
        "cache": k.type,
        "scale": _number("scale", given["scale"]),
        "causal": bool(given["causal"]) or None,
        "window": _number("window", given["window"], numbers.Integral),
        "softcap": _number("softcap", given["softcap"]),
        "sinks": None if given["sinks"] is None else given["sinks"].type,
        "lse": bool(given["return_lse"]) or None,
    }


def _lies_length_first(view: View) -> bool:
    """Whether it is a dense [batch, length, heads, size] with the middle two exchanged."""
    step = size_of(view.type)
    for axis in (3, 1, 2, 0):
        if view.shape[axis] != 1 and view.strides[axis] != step:
            return False
        step *= view.shape[axis]
    return not view.dense


def _mask(view: View, scores: Sequence[int], queue: Queue) -> tuple[View, str]:
    """The mask without the axes that it is broadcast along, and the letters of the others."""
    shape = (1,) * (len(scores) - len(view.shape)) + view.shape
    if len(shape) > len(scores) or any(x not in (1, y) for x, y in zip(shape, scores, strict=True)):
        raise InputError(
            f"mask has the shape {view.shape}, which does not broadcast to "
            f"[batch, heads, queries, keys] = {tuple(scores)}"
        )
    kept = [axis for axis, extent in enumerate(shape) if extent != 1]
    dense = view if view.dense else make_dense(view, queue)
    return dense.reshaped([shape[axis] for axis in kept]), "".join("bhqk"[axis] for axis in kept)


def attention(
    q: Any,
    k: Any,
    v: Any,
    scale: float | None = None,
    causal: bool = False,
    window: int | None = None,
    mask: Any = None,
    softcap: float | None = None,
    sinks: Any = None,
    return_lse: bool = False,
    *,
    dtype: Any = None,
    out: Any = None,
    target: str | None = None,
    device: str = "auto",
    stream: Any = None,
    **options: Any,
) -> Any:
    """`softmax(scale * q @ k.T) @ v` in one launch, on arrays of [batch, heads, length, size].

    `k` and `v` may have fewer heads, each of which serves a run of `q`'s. `causal` lines the last
    query up with the last key, and `window` is causal over so many keys. A boolean `mask` is true
    where a key is seen, and any other is added. `softcap` turns a score s into
    `softcap * tanh(s / softcap)`, before the masks. `sinks` has a further score for each head,
    whose value is zero. A query that sees no key gives zeros. With `return_lse`, the second result
    is each query's log-sum-exp, in f32. The other options are those of `matmul`.
    """
    if is_traced():
        from .torch._attention_ops import trace_attention

        operands = (q, k, v, scale, causal, window, mask, softcap, sinks)
        place = {"out": out, "target": target, "device": device, "stream": stream}
        return trace_attention(False, operands, return_lse, {"dtype": dtype, **place, **options})
    arrays = [x for x in (q, k, v, mask, sinks) if x is not None]
    queue = queue_for(stream, arrays)
    q, k, v = (view_of(x, queue.stream) for x in (q, k, v))
    sinks = None if sinks is None else view_of(sinks, queue.stream)
    extents = extents_of(
        q=(q, "batch, heads, queries, size"),
        k=(k, "batch, kv_heads, keys, size"),
        v=(v, "batch, kv_heads, keys, value_size"),
        **({} if sinks is None else {"sinks": (sinks, "heads")}),
    )
    given = {"scale": scale, "causal": causal, "window": window, "softcap": softcap}
    fields = _common_fields(extents, q, k, v, **given, sinks=sinks, return_lse=return_lse)

    views, turned = [q, k, v], ""
    for number, view in enumerate(views):
        if _lies_length_first(view):
            views[number] = view.reshaped([view.shape[axis] for axis in (0, 2, 1, 3)])
            turned += "qkv"[number]
    fields["length_first"] = turned or None
    if mask is not None:
        scores = [extents[name] for name in ("batch", "heads", "queries", "keys")]
        mask, axes = _mask(view_of(mask, queue.stream), scores, queue)
        fields |= {"mask": mask.type, "mask_axes": axes}
    views += [x for x in (mask, sinks) if x is not None]
    lengths = {name: extents[name] for name in ("batch", "queries", "keys")}
    call = Call(arrays, queue, dtype, out, target, device, options)
    return call.run("attention", fields, lengths, views)


def paged_attention(
    q: Any,
    key_cache: Any,
    value_cache: Any,
    block_table: Any,
    query_starts: Any,
    kv_lengths: Any,
    scale: float | None = None,
    causal: bool = False,
    window: int | None = None,
    softcap: float | None = None,
    sinks: Any = None,
    return_lse: bool = False,
    *,
    dtype: Any = None,
    out: Any = None,
    target: str | None = None,
    device: str = "auto",
    stream: Any = None,
    **options: Any,
) -> Any:
    """`attention` for sequences of different lengths, whose keys and values lie in pages.

    `q` is [tokens, heads, size], and sequence s has the tokens from `query_starts[s]` up to
    `query_starts[s + 1]`. They are the last of its `kv_lengths[s]` keys. The caches are [pages,
    page_size, kv_heads, size], and key j of that sequence is in page `block_table[s, j //
    page_size]`. The three tables are int32, and only the device reads them. Slots and entries that
    no query sees may hold anything.
    """
    tables = {"block_table": block_table, "query_starts": query_starts, "kv_lengths": kv_lengths}
    if is_traced():
        from .torch._attention_ops import trace_attention

        operands = (
            q,
            key_cache,
            value_cache,
            *tables.values(),
            scale,
            causal,
            window,
            softcap,
            sinks,
        )
        place = {"out": out, "target": target, "device": device, "stream": stream}
        return trace_attention(True, operands, return_lse, {"dtype": dtype, **place, **options})
    arrays = [x for x in (q, key_cache, value_cache, *tables.values(), sinks) if x is not None]
    queue = queue_for(stream, arrays)
    views = [view_of(x, queue.stream) for x in arrays]
    q, k, v, table, starts, kv_lengths = views[:6]
    sinks = None if sinks is None else views[6]
    extents = extents_of(
        q=(q, "tokens, heads, size"),
        key_cache=(k, "pages, page_size, kv_heads, size"),
        value_cache=(v, "pages, page_size, kv_heads, value_size"),
        block_table=(table, "sequences, table_width"),
        kv_lengths=(kv_lengths, "sequences"),
        **({} if sinks is None else {"sinks": (sinks, "heads")}),
    )
    tokens, sequences = extents["tokens"], extents["sequences"]
    if starts.shape != (sequences + 1,):
        raise InputError(
            f"query_starts must be [sequences + 1] = ({sequences + 1},), not {starts.shape}"
        )
    for name, view in zip(tables, views[3:6], strict=True):
        if view.type != "i32":
            raise InputError(f"{name} must be int32, not {view.type}")
    given = {"scale": scale, "causal": causal, "window": window, "softcap": softcap}
    fields = _common_fields(extents, q, k, v, **given, sinks=sinks, return_lse=return_lse)
    fields |= {name: extents[name] for name in ("pages", "page_size")}
    fields["block"] = _block(tokens, sequences, extents["heads"] // max(extents["kv_heads"], 1))
    lengths = {"queries": tokens, "batch": sequences, "table_width": extents["table_width"]}
    call = Call(arrays, queue, dtype, out, target, device, options)
    return call.run("paged_attention", fields, lengths, views)


def _block(tokens: int, sequences: int, group: int) -> int:
    """How many queries of a sequence to take together: 1, 4, 16 and so on, up to about as many as
    a sequence has in the mean."""
    most = max(_ROWS_PER_BLOCK // max(group, 1), 1)
    block = 1
    while 2 * block * sequences <= tokens and block < most:
        block *= 4
    return min(block, 1 << most.bit_length() - 1)
