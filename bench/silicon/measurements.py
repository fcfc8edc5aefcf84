"""Published times of AITER's assembly kernels, each with the launch that was timed."""

import csv
import hashlib
from dataclasses import dataclass
from pathlib import Path

from bench.peers.aiter_attention import attention_launch_of_row
from bench.peers.aiter_launch import Launch, save_bundle
from bench.peers.aiter_peer import gemm_launch_of_row

ATTENTION = "attention"


@dataclass(frozen=True)
class Measurement:
    chip: str
    family: str
    shape: str
    kernel: str
    seconds: float
    launch: Launch

    @property
    def is_fitted(self) -> bool:
        """Half of the products are. A shape is on one side, whatever its kernel, type or chip."""
        return self.family != ATTENTION and hashlib.sha256(self.shape.encode()).digest()[0] % 2 == 0

    def bundle(self, cache: Path) -> Path:
        folder = cache / self.chip / self.kernel / self.shape
        if not folder.exists():
            save_bundle(self.launch, self.chip, folder)
        return folder


def _family(row: dict[str, str]) -> str:
    scaled = {"token": "int8", "block128": "fp8, block-scaled", "mx32": "MXFP4"}
    if row["op"] in scaled:
        return scaled[row["op"]]
    if int(row["split_k"]) > 1:
        return "bf16, split K"
    return "bf16, 256x256" if row["kernel"].startswith("256x256") else "bf16, small tiles"


def measurement_of_product(row: dict[str, str]) -> Measurement:
    return Measurement(
        row["chip"],
        _family(row),
        "x".join(row[size] for size in "mnk"),
        "-".join(row[column] for column in ("op", "types", "kernel", "split_k")),
        1e-6 * float(row["us"]),
        gemm_launch_of_row(row),
    )


def _attention(row: dict[str, str]) -> Measurement:
    return Measurement(
        row["chip"],
        ATTENTION,
        "x".join(row[size] for size in ("batch", "heads", "kv_heads", "queries", "keys")),
        "causal" if row["causal"] == "1" else "unmasked",
        1e-6 * float(row["us"]),
        attention_launch_of_row(row),
    )


def _rows(path: Path, library: str) -> list[dict[str, str]]:
    with path.open(newline="") as table:
        return [row for row in csv.DictReader(table, delimiter="\t") if row["library"] == library]


def read_measurements(folder: Path) -> list[Measurement]:
    """Every row whose kernel can be run. docs/timing-model.md gives the files' columns."""
    products = map(measurement_of_product, _rows(folder / "measured.tsv", "asm"))
    return [*products, *map(_attention, _rows(folder / "attention.tsv", "aiter"))]
