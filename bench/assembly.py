"""Lanewise against AITER's assembly, on shapes for which AITER's own tuner chose it.

The shapes and the kernels are those of `same_kernel.tsv` in $LANEWISE_SILICON_DIR, and the code is
read from $AITER_DIR. Both sides are timed by today's model. AITER's quantised kernels take weights
that were shuffled beforehand, and so Lanewise's are packed beforehand.
"""

import csv
import os
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from bench.documents import Table, number
from bench.peers.aiter_launch import checkout
from bench.peers.store import Store
from bench.problem import CHIPS, Matmul
from bench.silicon.measurements import measurement_of_product
from bench.tools import Tools

# By the table's `op`: the format of both operands.
FORMATS = {"mx32": "mxfp4", "block128": "fp8_block"}


def _rows() -> list[dict[str, str]]:
    folder = os.environ.get("LANEWISE_SILICON_DIR")
    if not folder or not checkout():
        return []
    with Path(folder, "same_kernel.tsv").open(newline="") as table:
        rows = csv.DictReader(table, delimiter="\t")
        return [row for row in rows if row["op"] in ("plain", *FORMATS) and row["chip"] in CHIPS]


def _our_seconds(tools: Tools, row: dict[str, str]) -> float:
    m, n, k = (int(row[size]) for size in "mnk")
    chip = CHIPS[row["chip"]]
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "bundle")
        if format_ := FORMATS.get(row["op"]):
            options = ["--weights", format_, "--lhs-format", format_, "--data-tiling", "rhs"]
            tools.compile_problem([f"{m}x{n}x{k}", *options], chip, bundle)
        else:
            matmul = Matmul(m, n, k, "bf16", row["types"].split(",")[-1])
            tools.compile(matmul, chip, bundle)
            tools.verify(bundle, matmul)
        return float(tools.profile(bundle)["modelled_seconds"])


def over_assembly(tools: Tools, _: Store) -> Table:
    """Empty without those two folders."""
    ratios: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for row in _rows():
        theirs = measurement_of_product(row)
        seconds = tools.profile(theirs.bundle(tools.cache / "silicon"))["modelled_seconds"]
        name = f"{theirs.shape} to {row['types'].split(',')[-1]}"
        ratios[theirs.chip, theirs.family][name] = _our_seconds(tools, row) / seconds
    table = [["Chip", "AITER's kernels", "Shapes", "Mean", "Slower on", "Worst", "Worst shape"]]
    for group, by_shape in sorted(ratios.items()):
        values = list(by_shape.values())
        table.append(
            [
                *group,
                str(len(values)),
                number(geometric_mean(values)),
                str(sum(value > 1 for value in values)),
                number(max(values)),
                max(by_shape, key=by_shape.__getitem__),
            ]
        )
    return table if ratios else []
