"""Layers of real models, each against a limit on its modelled time. They are in bench/workloads."""

import csv
import functools
from collections.abc import Callable

from bench import problem
from bench.documents import Table, number
from bench.peers.store import Store
from bench.tools import ROOT, Json, Tools

FOLDER = ROOT / "bench/workloads"
CHIPS = ["mi300x", "mi355x", "rx9070xt"]


@functools.cache
def _profile(tools: Tools, chip: str, *words: str) -> Json:
    return tools.lanewise("profile", *words, "-t", chip, "--device", "emulator")


def _yardstick(tools: Tools, chip: str, against: str, profile: Json) -> float:
    """The layer's bytes and one launch, or plain products such as `1x64x64:bf16+2x8x8:f16`.

    `fp8` is the chip's own encoding, with a result of bf16.
    """
    if against == "memory":
        launch = _profile(tools, chip, "1x1x1")
        return float(profile["roofline_memory_seconds"] + launch["modelled_seconds"])
    seconds = 0.0
    for product in against.split("+"):
        shape, kind = product.split(":")
        operands, result = (problem.CHIPS[chip].fp8, "bf16") if kind == "fp8" else (kind, kind)
        options = ["--types", f"{operands},{operands},{result}", "--rhs", "nk"]
        seconds += _profile(tools, chip, shape, *options)["modelled_seconds"]
    return seconds


def workloads(kind: str) -> list[dict[str, str]]:
    with (FOLDER / "workloads.tsv").open() as file:
        return [row for row in csv.DictReader(file, delimiter="\t") if row["kind"] == kind]


def layers(kind: str, *options: str) -> Callable[[Tools, Store], Table]:
    """The table of one kind of layer, under these options. What misses its limit is bold."""

    def measure(tools: Tools, _: Store) -> Table:
        table = [["Layer", "Limit", *CHIPS]]
        for row in workloads(kind):
            cells = [row["name"], f"{row['limit']} in {row['launches']}"]
            for chip in CHIPS:
                profile = _profile(tools, chip, str(FOLDER / f"{row['name']}.mlir"), *options)
                floor = _yardstick(tools, chip, row["against"], profile)
                ratio, launches = profile["modelled_seconds"] / floor, len(profile["launches"])
                cell = f"{number(ratio)} in {launches}"
                holds = ratio <= float(row["limit"]) and launches <= int(row["launches"])
                cells.append(cell if holds else f"**{cell}**")
            table.append(cells)
        return table

    return measure
