"""A ragged batch on a paged cache, as a shorthand and in NumPy."""

from dataclasses import dataclass
from itertools import accumulate
from math import ceil

import numpy as np

from differential.random_attention import DTYPES, Attention

SPARE_PAGES = 3


@dataclass
class Pages:
    lengths: list[tuple[int, int]]  # The queries and the keys of each sequence.
    kv_heads: int = 2
    group: int = 2
    size: int = 32
    page_size: int = 16
    element: str = "f16"
    cache: str = "f16"
    causal: bool = True
    window: int | None = None
    sinks: bool = False
    block: int = 1
    spare_tokens: int = 0  # After the last sequence, as in a batch that is padded for a graph.
    dynamic: bool = False

    @property
    def counts(self):
        return [ceil(keys / self.page_size) for _, keys in self.lengths]

    @property
    def starts(self):
        return [0, *accumulate(queries for queries, _ in self.lengths)]

    def shorthand(self):
        sizes = [self.starts[-1] + self.spare_tokens, len(self.lengths), max(self.counts) + 1]
        tokens, batch, width = "???" if self.dynamic else sizes
        return (
            f"paged_attention:queries={tokens},batch={batch},table_width={width},"
            f"heads={self.kv_heads * self.group},kv_heads={self.kv_heads},size={self.size},"
            f"pages={sum(self.counts) + SPARE_PAGES},page_size={self.page_size},"
            f"type={self.element},cache={self.cache},block={self.block},lse"
            + ",causal" * self.causal
            + ",sinks" * self.sinks
            + (f",window={self.window}" if self.window else "")
        )

    def seen(self, queries, keys):
        """The keys that some query of a sequence sees."""
        first = max(keys - queries - self.window + 1, 0) if self.window else 0
        return np.arange(first, keys if queries else 0)

    def arguments(self, rng):
        """Every slot that no query sees holds NaN, and every such entry of the table is wild."""
        heads, count = self.kv_heads * self.group, sum(self.counts) + SPARE_PAGES
        caches = np.full((2, count, self.page_size, self.kv_heads, self.size), np.nan)
        table = np.full((len(self.lengths), max(self.counts) + 1), 2**30, np.int32)
        free = iter(rng.permutation(count))
        for row, lengths in zip(table, self.lengths, strict=True):
            entries, slots = np.divmod(self.seen(*lengths), self.page_size)
            for entry in np.unique(entries):
                row[entry] = next(free)
            caches[:, row[entries], slots] = rng.normal(size=(2, len(slots), *caches.shape[3:]))
        queries = rng.normal(size=(self.starts[-1] + self.spare_tokens, heads, self.size))
        return {
            "q": queries.astype(DTYPES[self.element]),
            "key_cache": caches[0].astype(DTYPES[self.cache]),
            "value_cache": caches[1].astype(DTYPES[self.cache]),
            "block_table": table,
            "query_starts": np.array(self.starts, np.int32),
            "kv_lengths": np.array([keys for _, keys in self.lengths], np.int32),
            **({"sinks": rng.normal(size=heads).astype(np.float32)} if self.sinks else {}),
        }

    def exact(self, given):
        """The results and the log-sum-exps of the sequences' tokens, in f64."""
        results, lses = [], []
        for start, row, (queries, keys) in zip(
            self.starts, given["block_table"], self.lengths, strict=False
        ):
            own = {"q": given["q"][start : start + queries], "sinks": given.get("sinks")}
            seen = self.seen(queries, keys)
            for name, cache in ("k", "key_cache"), ("v", "value_cache"):
                own[name] = np.zeros((keys, self.kv_heads, self.size))
                own[name][seen] = given[cache][row[seen // self.page_size], seen % self.page_size]
            own |= {name: own[name].swapaxes(0, 1)[None] for name in "qkv"}
            attention = Attention(queries, keys, self.size, group=self.group, window=self.window)
            attention.causal, attention.sinks = self.causal, self.sinks
            result, lse = attention.exact(own)
            results.append(result[0].swapaxes(0, 1))
            lses.append(lse[0].T)
        return np.concatenate(results), np.concatenate(lses)


def draw_pages(rng):
    most = rng.choice([1, 1, 4, 40])
    counts = [1] + [rng.randint(0, most) for _ in range(rng.randint(0, 4))]
    rng.shuffle(counts)
    element, causal = rng.choice(["f16", "bf16"]), rng.random() < 0.8
    return Pages(
        [(queries, queries + rng.randint(0, rng.choice([200, 200, 900]))) for queries in counts],
        kv_heads=rng.choice([1, 2]),
        group=rng.choice([1, 3, 4]),
        size=rng.choice([32, 64, 72]),
        page_size=rng.choice([1, 7, 16, 16, 64]),
        element=element,
        cache=rng.choice([element, element, "f8E4M3FN"]),
        causal=causal,
        window=rng.randint(1, 80) if causal and rng.random() < 0.3 else None,
        sinks=rng.random() < 0.2,
        block=rng.choice([1, 1, 4, 16]),
        spare_tokens=rng.choice([0, 0, 3]),
        dynamic=rng.random() < 0.2,
    )
