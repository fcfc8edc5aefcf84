"""The rows of attention-shapes.tsv."""

import csv
import itertools
from dataclasses import dataclass
from pathlib import Path

from bench.problem import ELEMENT_BYTES

PAGE_SIZE = 16


@dataclass(frozen=True)
class Shape:
    name: str
    kind: str
    heads: int
    kv_heads: int
    lengths: tuple[tuple[int, int], ...]  # The queries and the keys of each sequence.
    size: int
    value_size: int
    type: str
    cache: str
    causal: bool = False
    window: int = 0
    softcap: float = 0
    sinks: bool = False

    @property
    def is_ragged(self) -> bool:
        return len(set(self.lengths)) > 1

    def starts(self, which: int) -> list[int]:
        """Of each sequence's queries (0) or keys (1), and then their end."""
        return [0, *itertools.accumulate(each[which] for each in self.lengths)]

    @property
    def cache_bytes(self) -> int:
        """That some query sees. Each of the keys and the values is a tensor of its own."""
        seen = sum(min(k, self.window + q - 1) if self.window else k for q, k in self.lengths)
        return seen * self.kv_heads * (self.size + self.value_size) * ELEMENT_BYTES[self.cache]

    @property
    def fields(self) -> str:
        """Those of a shorthand, but for the lengths."""
        given = [f"heads={self.heads}", f"kv_heads={self.kv_heads}", f"batch={len(self.lengths)}"]
        given += [f"size={self.size}", f"value_size={self.value_size}"]
        given += [f"type={self.type}", f"cache={self.cache}"]
        given += ["causal"] * self.causal + ["sinks"] * self.sinks
        given += [f"window={self.window}"] * (self.window > 0)
        given += [f"softcap={self.softcap}"] * (self.softcap > 0)
        return ",".join(given)


def _shape(row: dict[str, str]) -> Shape:
    batch = int(row["batch"])
    queries, keys = ([int(x) for x in row[name].split(",")] for name in ("q_len", "kv_len"))
    mask = dict(part.partition(":")[::2] for part in row["mask"].split("+"))
    types = row["type"].split(",")
    return Shape(
        row["name"],
        row["class"],
        int(row["q_heads"]),
        int(row["kv_heads"]),
        tuple((queries[i % len(queries)], keys[i % len(keys)]) for i in range(batch)),
        int(row["head_dim"]),
        int(row["v_head_dim"]),
        types[0],
        types[-1],
        causal="causal" in mask or "window" in mask,
        window=int(mask.get("window", 0)),
        softcap=float(mask.get("softcap", 0)),
        sinks="sinks" in mask,
    )


def shapes() -> list[Shape]:
    with Path(__file__).with_name("attention-shapes.tsv").open() as file:
        return [_shape(row) for row in csv.DictReader(file, delimiter="\t")]
