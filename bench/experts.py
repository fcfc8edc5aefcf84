"""A mixture of experts' modelled times: a quarter of Qwen3-235B's layer, in bf16."""

import numpy as np

from bench.attention import NAMES, cell, modelled, reading_seconds, zeros
from bench.documents import Table
from bench.peers.store import Store
from bench.tools import Tools

EXPERTS, TOP, HIDDEN, WIDTH = 128, 8, 4096, 384
FEW, MANY = [1, 16, 128], [4096, 16384]


def _problem(tokens: int) -> str:
    return (
        f"moe:tokens={tokens},experts={EXPERTS},top={TOP},hidden={HIDDEN},width={WIDTH},type=bf16"
    )


def _over_reading(tools: Tools, tokens: int, chip: str) -> str:
    draws = np.random.default_rng(0).random((tokens, EXPERTS))
    ids = np.argsort(draws)[:, :TOP].astype(np.int32)
    shapes = [(tokens, HIDDEN), (EXPERTS, 2 * WIDTH, HIDDEN), (EXPERTS, HIDDEN, WIDTH)]
    inputs = [*(zeros("bf16", *shape) for shape in shapes), ids, zeros("f32", tokens, TOP)]
    profile = modelled(tools, _problem(tokens), "-t", chip, inputs=inputs)
    used_bytes = len(np.unique(ids)) * 3 * WIDTH * HIDDEN * 2
    floor = reading_seconds(tools, used_bytes, chip, len(profile["launches"]))
    return cell(profile["modelled_seconds"], floor)


def _over_dense(tools: Tools, tokens: int, chip: str) -> str:
    def seconds(*words: str) -> float:
        return float(modelled(tools, *words, "-t", chip)["modelled_seconds"])

    sizes = [f"{tokens * TOP}x{2 * WIDTH}x{HIDDEN}", f"{tokens * TOP}x{HIDDEN}x{WIDTH}"]
    dense = sum(seconds(size, "--types=bf16,bf16,bf16", "--rhs=nk") for size in sizes)
    return cell(seconds(_problem(tokens)), dense)


def layer(tools: Tools, _: Store) -> Table:
    table = [["Tokens", "In brackets, over", *NAMES]]
    for counts, against, measure in [
        (FEW, "Reading the experts that are used, and the launches", _over_reading),
        (MANY, "Two dense products of the same work", _over_dense),
    ]:
        table += [[f"{n:,}", against, *(measure(tools, n, chip) for chip in NAMES)] for n in counts]
    return table
