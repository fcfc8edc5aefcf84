"""Flash attention in Triton, with what the best published kernels do on AMD.

Exponentials are in base 2. Tiles that a mask hides are skipped, only those at its edges are masked,
and the longest start first. A KV head stays on one die. In decode, a group's heads share a tile and
the keys are split. A head size that is no power of two is taken in two parts.

Tensors are [tokens, heads, size], with the sequences end to end.
"""

# mypy: ignore-errors
import triton
import triton.language as tl


@triton.jit
def _steps(
    sums, total, top, q, q_rest, k, v, first, end, own, keys,
    KV_HEADS: tl.constexpr, SIZE: tl.constexpr, MAIN: tl.constexpr, REST: tl.constexpr,
    COLUMNS: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr, SCALE: tl.constexpr,
    SOFTCAP: tl.constexpr, CAUSAL: tl.constexpr, WINDOW: tl.constexpr, MASKED: tl.constexpr,
):  # fmt: skip
    along, columns = tl.arange(0, MAIN), tl.arange(0, TILE_N)
    for start in range(first, end, TILE_K):
        key = start + tl.arange(0, TILE_K)
        real = (key < keys) if MASKED else tl.full((TILE_K,), True, tl.int1)
        rows = k + key[None, :] * (KV_HEADS * SIZE)
        scores = tl.dot(q, tl.load(rows + along[:, None], real[None, :], 0.0).to(q.dtype))
        if REST > 0:
            further = MAIN + tl.arange(0, REST)[:, None]
            rest = tl.load(rows + further, real[None, :] & (further < SIZE), 0.0)
            scores = tl.dot(q_rest, rest.to(q.dtype), scores)
        factor: tl.constexpr = 1.4426950408889634 * (SOFTCAP if SOFTCAP > 0 else SCALE)
        if SOFTCAP > 0:
            scores = 1 - 2 / (tl.exp2(scores * (2.8853900817779268 * SCALE / SOFTCAP)) + 1)
        if MASKED:
            seen = real[None, :]
            if CAUSAL:
                seen &= key[None, :] <= own[:, None]
            if WINDOW > 0:
                seen &= key[None, :] > own[:, None] - WINDOW
            scores = tl.where(seen, scores, float("-inf"))
        higher = tl.maximum(top, tl.max(scores, 1) * factor)
        shift = tl.where(higher == float("-inf"), 0.0, higher) if MASKED else higher
        weights = tl.exp2(scores * factor - shift[:, None])
        correction = tl.exp2(top - shift)
        total = total * correction + tl.sum(weights, 1)
        wanted = real[:, None] & (columns[None, :] < COLUMNS)
        values = tl.load(v + key[:, None] * (KV_HEADS * COLUMNS) + columns[None, :], wanted, 0.0)
        sums = tl.dot(weights.to(q.dtype), values.to(q.dtype), sums * correction[:, None])
        top = higher
    return sums, total, top


@triton.jit
def attend(
    q, k, v, sinks, query_starts, key_starts, out, lse,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
    SIZE: tl.constexpr, MAIN: tl.constexpr, REST: tl.constexpr, COLUMNS: tl.constexpr,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr, PACK: tl.constexpr,
    SPLIT: tl.constexpr, SCALE: tl.constexpr, SOFTCAP: tl.constexpr, CAUSAL: tl.constexpr,
    WINDOW: tl.constexpr, SINKS: tl.constexpr, RAGGED: tl.constexpr,
):  # fmt: skip
    """`PACK` heads share a tile. With a split, `out` and `lse` have a part for each slice."""
    packs: tl.constexpr = HEADS // KV_HEADS // PACK
    tiles: tl.constexpr = (QUERIES * PACK + TILE_M - 1) // TILE_M
    number = tl.program_id(0)
    kv_head, number = number % KV_HEADS, number // KV_HEADS
    pack, number = number % packs, number // packs
    part, number = number % SPLIT, number // SPLIT
    tile, sequence = tiles - 1 - number % tiles, number // tiles
    first_query, queries, first_key, keys = sequence * QUERIES, QUERIES, sequence * KEYS, KEYS
    if RAGGED:
        first_query, first_key = tl.load(query_starts + sequence), tl.load(key_starts + sequence)
        queries = tl.load(query_starts + sequence + 1) - first_query
        keys = tl.load(key_starts + sequence + 1) - first_key
        if tile * TILE_M >= queries * PACK:
            return

    rows = tile * TILE_M + tl.arange(0, TILE_M)
    query, head = rows // PACK, (kv_head * packs + pack) * PACK + rows % PACK
    place, exists = (first_query + query) * HEADS + head, (query < queries)[:, None]
    main = tl.load(q + place[:, None] * SIZE + tl.arange(0, MAIN)[None, :], exists, 0.0)
    rest = main
    if REST > 0:
        further = MAIN + tl.arange(0, REST)[None, :]
        rest = tl.load(q + place[:, None] * SIZE + further, exists & (further < SIZE), 0.0)
    k += (first_key * KV_HEADS + kv_head).to(tl.int64) * SIZE
    v += (first_key * KV_HEADS + kv_head).to(tl.int64) * COLUMNS

    # The keys that some query sees, and within them those that all do.
    earliest = tile * TILE_M // PACK + keys - queries
    latest = tl.minimum((tile * TILE_M + TILE_M - 1) // PACK + keys - queries, keys - 1)
    first = tl.maximum(earliest - WINDOW + 1, 0) // TILE_K * TILE_K if WINDOW > 0 else 0
    end = latest + 1 if CAUSAL else keys
    if SPLIT > 1:
        share = tl.cdiv(tl.cdiv(end - first, TILE_K), SPLIT) * TILE_K
        first += part * share
        end = tl.minimum(end, first + share)
    whole_from = first
    if WINDOW > 0:
        edge = tl.cdiv(tl.maximum(latest - WINDOW + 1, 0), TILE_K) * TILE_K
        whole_from = tl.minimum(tl.maximum(first, edge), end)
    whole_to = tl.minimum(earliest + 1, end) if CAUSAL else end
    whole_to = tl.maximum(whole_to // TILE_K * TILE_K, whole_from)

    sums, total = tl.zeros((TILE_M, TILE_N), tl.float32), tl.zeros((TILE_M,), tl.float32)
    top = tl.full((TILE_M,), float("-inf"), tl.float32)
    if SINKS:
        top = tl.where(part == 0, tl.load(sinks + head) * 1.4426950408889634, top)
        total = tl.where(part == 0, 1.0, total)
    own = query + keys - queries
    for stretch in tl.static_range(0 if WINDOW > 0 else 1, 3):
        if stretch < 2 or CAUSAL or RAGGED or KEYS % TILE_K != 0:
            sums, total, top = _steps(
                sums, total, top, main, rest, k, v,
                first if stretch == 0 else whole_from if stretch == 1 else whole_to,
                whole_from if stretch == 0 else whole_to if stretch == 1 else end,
                own, keys, KV_HEADS, SIZE, MAIN, REST, COLUMNS, TILE_N, TILE_K, SCALE, SOFTCAP,
                CAUSAL, WINDOW, stretch != 1,
            )  # fmt: skip

    columns = tl.arange(0, TILE_N)[None, :]
    sums *= tl.where(total == 0, 0.0, 1 / total)[:, None]
    place = place * SPLIT + part
    tl.store(out + place[:, None] * COLUMNS + columns, sums, exists & (columns < COLUMNS))
    if SPLIT > 1:
        tl.store(lse + place, top + tl.log2(total), query < queries)


@triton.jit
def merge(
    parts, lse, out, COLUMNS: tl.constexpr, TILE_N: tl.constexpr, SPLIT: tl.constexpr
):  # fmt: skip
    slices = tl.program_id(0) * SPLIT + tl.arange(0, SPLIT)
    columns = tl.arange(0, TILE_N)
    real = columns < COLUMNS
    sums = tl.load(parts + slices[:, None] * COLUMNS + columns[None, :], real[None, :], 0.0)
    logarithms = tl.load(lse + slices)
    weights = tl.exp2(logarithms - tl.max(logarithms))
    result = tl.sum(sums * weights[:, None], 0) / tl.sum(weights)
    tl.store(out + tl.program_id(0) * COLUMNS + columns, result, real)
