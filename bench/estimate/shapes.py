"""Random products, of the kinds that models have."""

import math
import random
from dataclasses import dataclass

from bench.problem import CHIPS, Chip, Matmul, rows

# The two newest are drawn twice as often.
DRAWN_CHIPS = [*CHIPS.values(), CHIPS["mi300x"], CHIPS["mi355x"]]
# The least and the greatest batch, M, N and K.
KINDS = [
    [(1, 1), (1024, 8192), (1024, 12288), (512, 8192)],
    [(1, 1), (256, 2048), (512, 16384), (512, 12288)],
    [(1, 1), (24, 512), (256, 8192), (256, 8192)],
    [(1, 1), (1, 16), (1024, 32768), (1024, 16384)],
    [(2, 128), (32, 1024), (32, 1024), (32, 1024)],
    [(1, 1), (16, 512), (16, 512), (4096, 65536)],
    [(1, 1), (32, 1024), (32, 1024), (32, 1024)],
    [(1, 1), (1024, 32768), (64, 4096), (64, 1024)],
]


@dataclass(frozen=True)
class Shape:
    matmul: Matmul
    chip: Chip

    def __str__(self) -> str:
        return f"{self.chip.name}-{self.matmul}"

    @property
    def words(self) -> dict[str, str]:
        """As the `reestimate` program takes a problem."""
        matmul = self.matmul
        return {
            "problem": matmul.arguments[0],
            "types": f"{matmul.input_type},{matmul.input_type},{matmul.result_type}",
            "lhs": matmul.lhs,
            "rhs": matmul.rhs,
            "batch": str(matmul.batch) if matmul.batch > 1 else "",
            "chip": self.chip.name,
        }


def draw_extent(draw: random.Random, least: int, most: int, multiple: int = 1) -> int:
    value = math.exp(draw.uniform(math.log(least), math.log(most)))
    while multiple > max(1, value / 2):
        multiple //= 2
    return multiple * round(value / multiple)


def draw_shape(series: str, number: int) -> Shape:
    """The same for the same arguments, and never one of the benchmark's."""
    draw = random.Random(f"{series}-{number}")
    chip = DRAWN_CHIPS[number % len(DRAWN_CHIPS)]
    batches, *extents = KINDS[number % len(KINDS)]
    narrow = [("i8", "i32"), *([(chip.fp8, "bf16")] if chip.fp8 else [])]
    types = draw.choice(
        [("f16", "f16"), ("bf16", "bf16"), ("f16", "f32")] * 3 + narrow + [("f32", "f32")]
    )
    layouts = draw.choices([("mk", "nk"), ("mk", "kn"), ("km", "kn")], [6, 3, 1])[0]
    taken = {(row.matmul.m, row.matmul.n, row.matmul.k) for row in rows()}
    while True:
        multiples = draw.choices([1, 8, 64, 256], [1, 1, 3, 4], k=3)
        m, n, k = (
            draw_extent(draw, *ends, each) for ends, each in zip(extents, multiples, strict=True)
        )
        if (m, n, k) not in taken:
            return Shape(Matmul(m, n, k, *types, *layouts, draw_extent(draw, *batches)), chip)
