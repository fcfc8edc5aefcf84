"""Attention's modelled times on attention-shapes.tsv, beside Triton, AITER and the memory's speed.

`python -m bench.attention ROW...` prints Triton's table for any rows.
"""

import argparse
import hashlib
import os
import tempfile
import time
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from math import ceil
from pathlib import Path
from statistics import geometric_mean

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from bench.attention_shapes import PAGE_SIZE, Shape, shapes
from bench.documents import Table, markdown, number
from bench.peers import aiter_attention, aiter_launch, triton_attention
from bench.peers.program import CompileError
from bench.peers.store import Store
from bench.problem import CHIPS
from bench.tools import ROOT, Failure, Json, Tools

NAMES = ["mi300x", "mi355x", "rx9070xt"]
DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
}


def zeros(kind: str, *extents: int) -> NDArray[np.generic]:
    return np.zeros(extents, DTYPES[kind])


def modelled(tools: Tools, *words: str | Path, inputs: Sequence[NDArray[np.generic]] = ()) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.npy") for index in range(len(inputs))]
        for file, array in zip(files, inputs, strict=True):
            np.save(file, array)
        given = (f"--input={file}" for file in files)
        return tools.lanewise("profile", *words, *given, "--device", "emulator")


def _seconds(tools: Tools, *words: str | Path, inputs: Sequence[NDArray[np.generic]] = ()) -> float:
    return float(modelled(tools, *words, inputs=inputs)["modelled_seconds"])


def _dense(shape: Shape) -> str:
    queries, keys = shape.lengths[0]
    return f"attention:{shape.fields},queries={queries},keys={keys}"


def _page_counts(shape: Shape) -> list[int]:
    return [ceil(keys / PAGE_SIZE) for _, keys in shape.lengths]


def _paged(shape: Shape) -> str:
    """With blocks as `lw.paged_attention` takes them."""
    counts, tokens = _page_counts(shape), shape.starts(0)[-1]
    block = min(tokens // len(counts), 128 * shape.kv_heads // shape.heads)
    return (
        f"paged_attention:{shape.fields},queries={tokens},pages={sum(counts)},"
        f"page_size={PAGE_SIZE},table_width={max(counts)},block={1 << block.bit_length() - 1}"
    )


def paged_seconds(tools: Tools, shape: Shape, chip: str) -> float:
    """With the pages of all sequences shuffled."""
    counts, tokens = _page_counts(shape), shape.starts(0)[-1]
    pages = iter(np.random.default_rng(0).permutation(sum(counts)))
    table = np.zeros((len(counts), max(counts)), np.int32)
    for row, count in zip(table, counts, strict=True):
        row[:count] = [next(pages) for _ in range(count)]
    cache = (shape.cache, sum(counts), PAGE_SIZE, shape.kv_heads)
    inputs = [zeros(shape.type, tokens, shape.heads, shape.size)]
    inputs += [zeros(*cache, shape.size), zeros(*cache, shape.value_size), table]
    inputs += [np.array(x, np.int32) for x in (shape.starts(0), [k for _, k in shape.lengths])]
    inputs += [zeros("f32", shape.heads)] * shape.sinks
    return _seconds(tools, _paged(shape), "-t", chip, inputs=inputs)


def own_seconds(tools: Tools, shape: Shape, chip: str) -> float:
    if shape.is_ragged:
        return paged_seconds(tools, shape, chip)
    return _seconds(tools, _dense(shape), "-t", chip)


def _aiter_seconds(tools: Tools, shape: Shape, chip: str) -> float | None:
    """Nothing where it has no kernel."""
    plain = not (shape.window or shape.softcap or shape.sinks or shape.is_ragged)
    fits = shape.type == "bf16" and shape.value_size == aiter_attention.VALUE_SIZE
    if not (os.environ.get("AITER_DIR") and chip in aiter_launch.ARCHITECTURES and plain and fits):
        return None
    bundle = tools.cache / "aiter-attention" / chip / shape.name
    if not bundle.exists():
        architecture = aiter_launch.ARCHITECTURES[chip]
        kernel = aiter_attention.find_attention_kernel(architecture, shape.size, shape.causal)
        problem = aiter_attention.Attention(shape.heads, shape.kv_heads, shape.lengths)
        aiter_launch.save_bundle(aiter_attention.attention_launch(kernel, problem), chip, bundle)
    return float(tools.profile(bundle)["modelled_seconds"])


def reading_seconds(tools: Tools, count: int, chip: str, launches: int = 1) -> float:
    """The roofline of so many bytes, and empty launches."""
    empty = tools.lanewise("profile", "1x1x1", "-t", chip, "--device", "emulator")
    its_bytes = 2 + 2 + 4
    per_byte = empty["roofline_memory_seconds"] / its_bytes
    return float(count * per_byte + launches * empty["modelled_seconds"])


def cell(seconds: float, against: float | None) -> str:
    ratio = f" ({number(seconds / against)})" if against else ""
    return f"{1e6 * seconds:,.1f}{ratio}"


def prefill(tools: Tools, _: Store) -> Table:
    table = [["Shape", *NAMES]]
    for shape in (each for each in shapes() if each.kind != "decode"):
        times = ((own_seconds(tools, shape, c), _aiter_seconds(tools, shape, c)) for c in NAMES)
        table.append([shape.name, *(cell(*each) for each in times)])
    return table


def decode(tools: Tools, _: Store) -> Table:
    table = [["Shape", *NAMES]]
    for shape in (each for each in shapes() if each.kind == "decode"):
        ways = {} if shape.is_ragged else {shape.name: own_seconds}
        if shape.is_ragged or shape.cache_bytes < 2**28:
            ways[f"{shape.name}, paged"] = paged_seconds
        for name, seconds in ways.items():
            cells = (
                cell(seconds(tools, shape, c), reading_seconds(tools, shape.cache_bytes, c))
                for c in NAMES
            )
            table.append([name, *cells])
    return table


def _try_triton(tools: Tools, shape: Shape, chip: str, setting: triton_attention.Setting) -> Json:
    """Its modelled seconds, and the CPU seconds of its compiler. Empty if it cannot be compiled."""
    tables = [np.array(shape.starts(which), np.int32) for which in (0, 1)]
    with tempfile.TemporaryDirectory() as folder:
        bundle, started = Path(folder, "bundle"), time.process_time()
        try:
            triton_attention.save_attention(shape, CHIPS[chip], setting, bundle)
            compiling = time.process_time() - started
            tensors = triton_attention.tensors_of(shape)[:4] if shape.is_ragged else []
            inputs = [zeros(kind, *extents) for _, kind, extents in tensors]
            seconds = _seconds(tools, bundle, inputs=inputs and inputs + tables)
        except (CompileError, Failure):
            return {}
    return {"seconds": seconds, "compiling": compiling}


def _best_triton(tools: Tools, shape: Shape, chip: str) -> Json:
    source = Path(triton_attention.__file__).with_name("triton_attention_kernels.py").read_bytes()
    edition = f"{version('triton')} {hashlib.sha256(source).hexdigest()} {tools.model_version}"
    trials = [
        tools.remembered(
            "triton-attention",
            f"{edition} {shape} {chip} {setting}",
            lambda setting=setting: _try_triton(tools, shape, chip, setting),  # type: ignore[misc]
        )
        for setting in triton_attention.settings(shape, CHIPS[chip])
    ]
    return min(filter(None, trials), key=lambda trial: float(trial["seconds"]))


def _beside_triton(tools: Tools, rows: Iterable[Shape], chips: Sequence[str]) -> Table:
    ratios = {}
    for shape in rows:
        theirs = {chip: _best_triton(tools, shape, chip) for chip in chips}
        times = (own_seconds(tools, shape, chip) / best["seconds"] for chip, best in theirs.items())
        problem = _paged(shape) if shape.is_ragged else _dense(shape)
        with tempfile.TemporaryDirectory() as folder:
            ours = tools.compile_problem([problem], CHIPS[chips[0]], Path(folder, "bundle"))
        ratios[shape.name] = [*times, ours.cpu_seconds / theirs[chips[0]]["compiling"]]
    columns = list(zip(*ratios.values(), strict=True))
    ratios["**Geometric mean**"] = list(map(geometric_mean, columns))
    ratios["**Worst**"] = list(map(max, columns))
    header = ["Shape", *chips, "Compile time"]
    return [header, *([name, *map(number, row)] for name, row in ratios.items())]


def beside_triton(tools: Tools, _: Store) -> Table:
    """Triton's side takes about a minute for each row and chip, and is kept in the cache."""
    return _beside_triton(tools, shapes(), NAMES)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.attention", description=__doc__)
    parser.add_argument(
        "rows", nargs="+", choices=[shape.name for shape in shapes()], metavar="ROW"
    )
    parser.add_argument("--chip", action="append", choices=NAMES, help="may be repeated")
    arguments = parser.parse_args()
    tools = Tools(ROOT / "build/bin", ROOT / "build/bench-cache")
    rows = [shape for shape in shapes() if shape.name in arguments.rows]
    print(markdown(_beside_triton(tools, rows, arguments.chip or NAMES)))


if __name__ == "__main__":
    main()
