"""One bundle with a dynamic size, against a static compile at each of many values of that size."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

from bench.documents import Table, number
from bench.peers.store import Store
from bench.problem import CHIPS, Chip
from bench.tools import Tools

MEAN_LIMIT, WORST_LIMIT, COMPILE_LIMIT = 1.10, 1.3, 8
TYPES = ["--types", "bf16,bf16,bf16", "--rhs", "nk"]


@dataclass(frozen=True)
class Case:
    size: str
    problem: str  # With {} where the size goes.
    most: int

    def words(self, value: int | str) -> list[str]:
        return [*self.problem.format(value).split(), *TYPES]

    def values(self) -> list[int]:
        """Each power of two, the size just past it, where tiles fit worst, and one in between."""
        powers = [1 << bit for bit in range(self.most.bit_length())]
        values = {each for p in powers for each in (p, p + 1 if p > 4 else p, p * 10 // 7)}
        return sorted(value for value in values if value <= self.most)


CASES = [
    Case("m", "{}x4096x14336", 16384),
    Case("n", "512x{}x4096", 16384),
    Case("k", "512x1024x{}", 16384),
    Case("b", "256x256x512 --batch {}", 1024),
]


def ratios(tools: Tools, case: Case, chip: Chip) -> Iterator[tuple[int, float]]:
    """Modelled time, dynamic over static, at each value."""
    with tempfile.TemporaryDirectory() as folder:
        dynamic, static = Path(folder, "dynamic"), Path(folder, "static")
        tools.compile_problem(case.words("?"), chip, dynamic)
        for value in case.values():
            tools.compile_problem(case.words(value), chip, static)
            size = ["--size", f"{case.size}={value}"]
            profile = tools.lanewise("profile", dynamic, *size, "--device", "emulator")
            yield value, profile["modelled_seconds"] / tools.profile(static)["modelled_seconds"]


def compile_ratio(tools: Tools, case: Case, chip: Chip) -> float:
    """CPU time of the dynamic compile, over the median of the static ones."""
    with tempfile.TemporaryDirectory() as folder:

        def seconds(value: int | str) -> float:
            return tools.compile_problem(case.words(value), chip, Path(folder, "b")).cpu_seconds

        return median(seconds("?") for _ in range(3)) / median(map(seconds, case.values()[::3]))


def _cell(value: float, limit: float) -> str:
    return number(value) if value <= limit else f"**{number(value)}**"


def dynamic(tools: Tools, _: Store) -> Table:
    """What misses its limit is bold."""
    table = [["Problem", "Chip", "Sizes", "Mean", "Worst", "At", "Measured compile time"]]
    for case in CASES:
        for chip in CHIPS.values():
            found = dict(ratios(tools, case, chip))
            worst = max(found, key=found.__getitem__)
            table.append(
                [
                    f"`{case.problem.format('?')}`",
                    chip.name,
                    str(len(found)),
                    _cell(geometric_mean(found.values()), MEAN_LIMIT),
                    _cell(found[worst], WORST_LIMIT),
                    str(worst),
                    _cell(compile_ratio(tools, case, chip), COMPILE_LIMIT),
                ]
            )
    return table
