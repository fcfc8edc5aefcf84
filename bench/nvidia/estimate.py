"""Holds the scheduler's estimate of its own best kernel against vendor libraries' published times.

The times are those of `others.tsv` in $LANEWISE_SILICON_DIR. They are of other kernels than ours,
so this shows whether the estimate is of the right size, and not how fast our kernels are.
"""

import argparse
import csv
import os
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median

from bench.nvidia.compiler import add_options, lanewise
from bench.problem import Matmul

CHIPS = ("a100", "h100", "h200")
FEW_ROWS = 64


def ratios(program: Path, table: Path) -> dict[tuple[str, str], list[float]]:
    """The estimate over the published time, by chip and by class."""
    found = defaultdict(list)
    with table.open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if row["chip"] not in CHIPS or row["op"] != "plain":
                continue
            element, _, result = row["types"].split(",")
            m, n, k, batch = (int(row[name]) for name in ("m", "n", "k", "batch"))
            matmul = Matmul(m, n, k, element, result, rhs=row["weights"], batch=batch)
            report = lanewise(program, "explain", *matmul.arguments, "-t", row["chip"])
            seconds = sum(each["estimated_seconds"] for each in report["kernels"])
            kind = f"M up to {FEW_ROWS}" if m <= FEW_ROWS else f"M over {FEW_ROWS}"
            found[row["chip"], kind].append(seconds * 1e6 / float(row["us"]))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--measurements", type=Path, default=os.environ.get("LANEWISE_SILICON_DIR"), metavar="DIR"
    )
    add_options(parser)
    options = parser.parse_args()
    if not options.measurements or not (options.measurements / "others.tsv").exists():
        parser.error("name the folder that holds others.tsv, with --measurements")
    print("| Chip | Shapes | Count | Geometric mean | Least | Greatest | Median error |")
    print("| --- " * 7 + "|")
    for (chip, kind), each in ratios(options.program, options.measurements / "others.tsv").items():
        figures = " | ".join(f"{x:.2f}" for x in (geometric_mean(each), min(each), max(each)))
        error = median(abs(ratio - 1) for ratio in each)
        print(f"| {chip} | {kind} | {len(each)} | {figures} | {error:.0%} |")


if __name__ == "__main__":
    main()
