"""Random attention, of the kinds that models have."""

import random
from dataclasses import dataclass

from bench.estimate.shapes import DRAWN_CHIPS, draw_extent
from bench.problem import Chip

SIZES = [(64, 64)] * 3 + [(128, 128)] * 5 + [(80, 80), (96, 96), (192, 128), (256, 256), (576, 512)]
# The least and the greatest batch, queries and keys. With no keys, they are the queries.
KINDS: list[list[tuple[int, int] | None]] = [
    [(1, 4), (1024, 6144), None],
    [(1, 16), (128, 1024), None],
    [(1, 64), (1, 1), (1024, 32768)],
    [(1, 2), (2048, 8192), None],
    [(1, 32), (2, 8), (1024, 16384)],
    [(1, 4), (128, 2048), (64, 8192)],
    [(1, 8), (512, 3072), None],
    [(1, 8), (1, 1), (2048, 65536)],
]
# More would take long to model.
MOST_CACHE_ELEMENTS, MOST_MULTIPLY_ADDS = 2**28, 2**38


@dataclass(frozen=True)
class AttentionShape:
    fields: str
    chip: Chip

    def __str__(self) -> str:
        return f"{self.chip.name}-{self.fields}"

    @property
    def words(self) -> dict[str, str]:
        return {"problem": f"attention:{self.fields}", "chip": self.chip.name}


def draw_attention(series: str, number: int) -> AttentionShape:
    """The same for the same arguments."""
    draw = random.Random(f"attention-{series}-{number}")
    while True:
        batch, queries, keys = (
            draw_extent(draw, *ends, draw.choice([1, 64, 256])) if ends else 0
            for ends in KINDS[number % len(KINDS)]
        )
        keys = keys or queries
        size, value_size = draw.choice(SIZES)
        kv_heads, group = draw.choice([1, 2, 4, 8, 12, 16]), draw.choice([1, 1, 2, 4, 4, 8, 16])
        cache = batch * kv_heads * keys * (size + value_size)
        if cache <= MOST_CACHE_ELEMENTS and cache * group * queries <= MOST_MULTIPLY_ADDS:
            break
    fields = [f"batch={batch},heads={kv_heads * group},kv_heads={kv_heads}"]
    fields += [f"queries={queries},keys={keys},size={size},value_size={value_size}"]
    fields += [f"type={draw.choice(['f16', 'bf16', 'bf16'])}"]
    fields += (
        draw.choices([[], ["causal"], ["window=256"]], [4, 5, 1])[0] if keys >= queries else []
    )
    fields += ["cache=f8E4M3FN"] if queries <= 8 and draw.random() < 0.2 else []
    return AttentionShape(",".join(fields), DRAWN_CHIPS[number % len(DRAWN_CHIPS)])
