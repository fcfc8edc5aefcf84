"""Measurements apart from the side-by-side rows. Each gives one table of the docs."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median

from bench import attention, experts
from bench.assembly import over_assembly
from bench.convolutions import beside_iree
from bench.documents import Table, number
from bench.dynamic import dynamic
from bench.layers import FOLDER, layers, workloads
from bench.models import llama
from bench.peers.store import Store
from bench.peers.triton_peer import Config
from bench.problem import CHIPS, Chip, Matmul, rows
from bench.side_by_side import TRITON_TILES, Contest, triton_command
from bench.tables import mean
from bench.tools import Json, Tools, Usage, usage_of

SQUARE = Matmul(4096, 4096, 4096)
MI300X = CHIPS["mi300x"]
LARGE_TILE, SMALL_TILE = Config(256, 256, 64, 8), Config(64, 64, 64, kpack=2, waves_per_simd=2)


def _profile(tools: Tools, matmul: Matmul, chip: Chip, *options: str) -> Json:
    return tools.lanewise(
        "profile", *matmul.arguments, "-t", chip.name, "--device", "emulator", *options
    )


def _typical(measure: Callable[[], Usage]) -> Usage:
    runs = [measure() for _ in range(7)]
    return Usage(median(run.cpu_seconds for run in runs), max(run.mebibytes for run in runs))


def _compiling(tools: Tools, matmul: Matmul, *options: str) -> Usage:
    with tempfile.TemporaryDirectory() as folder:
        return _typical(lambda: tools.compile(matmul, MI300X, Path(folder, "bundle"), *options))


def main_loops(tools: Tools, store: Store) -> Table:
    cases = [
        (SQUARE, CHIPS["mi210"], LARGE_TILE),
        (SQUARE, MI300X, LARGE_TILE),
        (SQUARE, CHIPS["mi355x"], LARGE_TILE),
        (SQUARE, CHIPS["rx7900xtx"], Config(128, 128, 32)),
        (SQUARE, CHIPS["rx9070xt"], Config(128, 128, 64)),
        (Matmul(577, 1025, 1031), MI300X, SMALL_TILE),
    ]
    table = [
        [
            "Problem",
            "Target",
            "Lanewise",
            "Triton",
            "Bytes a load",
            "Conflict cycles",
            "Scratch bytes",
        ]
    ]
    for matmul, chip, config in cases:
        (ours,) = _profile(tools, matmul, chip)["launches"]
        (theirs,) = tools.profile(store.bundle(matmul, chip, config))["launches"]
        loops = [launch["main_loop"] or {} for launch in (ours, theirs)]
        # Over the whole kernel, should the loop have been unrolled away.
        loads = ours["main_loop"] or ours["counted"]
        width = loads["global_bytes_read"] / loads["instructions_by_class"]["global_load"]
        table.append(
            [
                matmul.arguments[0],
                chip.architecture,
                *(number(loop.get("overhead")) for loop in loops),
                number(width / chip.wave_size),
                str(ours["counted"]["lds_conflict_cycles"]),
                str(ours["scratch_bytes_per_lane"]),
            ]
        )
    return table


def _compiling_equal_products(tools: Tools, count: int) -> Usage:
    """Each has an rhs of its own, and is a result of the function."""
    square, sums = "tensor<4096x4096xf16>", "tensor<4096x4096xf32>"
    arguments = ", ".join(f"%w{i}: {square}" for i in range(count))
    types = ", ".join([sums] * count)
    lines = [f"func.func @many(%x: {square}, {arguments}) -> ({types}) {{"]
    lines.append(f"%zeros = arith.constant dense<0.0> : {sums}")
    lines += [
        f"%y{i} = linalg.matmul ins(%x, %w{i} : {square}, {square}) outs(%zeros : {sums}) -> {sums}"
        for i in range(count)
    ]
    lines.append(f"return {', '.join(f'%y{i}' for i in range(count))} : {types} }}")
    with tempfile.TemporaryDirectory() as folder:
        source, bundle = Path(folder, "many.mlir"), Path(folder, "bundle")
        source.write_text("\n".join(lines))
        return _typical(lambda: tools.compile_problem([str(source)], MI300X, bundle))


def _slowest_quantised(tools: Tools) -> float:
    with tempfile.TemporaryDirectory() as folder:

        def seconds(row: dict[str, str]) -> float:
            words = [str(FOLDER / f"{row['name']}.mlir"), "--data-tiling", "rhs"]
            return _typical(
                lambda: tools.compile_problem(words, MI300X, Path(folder, "bundle"))
            ).cpu_seconds

        return max(map(seconds, workloads("quantised")))


def compile_cost(tools: Tools, _: Store) -> Table:
    ours = _compiling(tools, SQUARE)
    theirs = _typical(lambda: usage_of(triton_command(SQUARE, MI300X, LARGE_TILE)))
    # With the schedule held, so that only the extents differ.
    huge = Matmul(40960, 40960, 40960)
    (kernel,) = tools.lanewise("explain", *huge.arguments, "-t", MI300X.name)["kernels"]
    fields = [field for field in kernel["schedule"].items() if not field[0].startswith("pad_")]
    schedule = ["--set", ",".join(map("=".join, fields))]
    small, large = (_compiling(tools, matmul, *schedule) for matmul in (SQUARE, huge))
    one, many = (_compiling_equal_products(tools, count) for count in (1, 64))
    comparisons = [
        ("Lanewise over Triton, CPU seconds", ours.cpu_seconds, theirs.cpu_seconds),
        ("Lanewise over Triton, MiB", ours.mebibytes, theirs.mebibytes),
        ("Ten times each extent, one schedule, CPU seconds", large.cpu_seconds, small.cpu_seconds),
        (
            "The slowest quantised layer over Triton's product, CPU seconds",
            _slowest_quantised(tools),
            theirs.cpu_seconds,
        ),
        ("64 equal products over one, CPU seconds", many.cpu_seconds, one.cpu_seconds),
    ]
    return [["Figure", "This", "Over", "Ratio"]] + [
        [name, *map(number, [this, over, this / over])] for name, this, over in comparisons
    ]


def sparse(tools: Tools, _: Store) -> Table:
    table = [["`--virtual-dense`", "Matrix cycles", "Modelled, µs"]]
    for setting in ("off", "on"):
        profile = _profile(tools, Matmul(8, 13312, 16384), MI300X, "--virtual-dense", setting)
        cycles = profile["counted"]["matrix_cycles"]
        table.append([setting, str(cycles), number(1e6 * profile["modelled_seconds"])])
    return table


def packed(tools: Tools, _: Store) -> Table:
    def seconds(matmul: Matmul, mode: str) -> float:
        return float(_profile(tools, matmul, MI300X, "--data-tiling", mode)["modelled_seconds"])

    table = [["Weights stored", "Rows", "Packed over plain", "Best", "Worst"]]
    for layout, name in [("nk", "N by K"), ("kn", "K by N")]:
        matmuls = [row.on(MI300X) for row in rows() if row.matmul.rhs == layout]
        ratios = [seconds(each, "rhs") / seconds(each, "off") for each in matmuls]
        table.append(
            [name, str(len(ratios)), mean(ratios), number(min(ratios)), number(max(ratios))]
        )
    return table


# TFLOP/s that libraries were measured at. docs/timing-model.md names the sources.
MEASURED = [
    ("mi210", Matmul(4096, 4096, 4096, "f16", "f16"), [117]),
    ("mi210", Matmul(8192, 8192, 8192, "f16", "f16"), [120]),
    ("mi300x", Matmul(6144, 4864, 8192, "bf16", "bf16"), [634]),
    ("mi300x", Matmul(10240, 15360, 8192, "bf16", "bf16"), [668]),
    ("mi325x", Matmul(4096, 4096, 4096, "bf16", "bf16"), [753]),
    ("mi325x", Matmul(8192, 8192, 8192, "bf16", "bf16"), [785]),
    ("mi355x", Matmul(4096, 4096, 4096, "bf16", "bf16"), [1139, 1413]),
    ("mi355x", Matmul(8192, 8192, 8192, "bf16", "bf16"), [1521, 1610]),
    ("rx7900xtx", Matmul(4096, 4096, 4096, "f16", "f16"), [105, 95]),
    ("rx7900xtx", Matmul(8192, 8192, 8192, "f16", "f16"), [96, 88]),
]


def calibration(tools: Tools, store: Store) -> Table:
    table = [["Chip", "Problem", "Type", "Measured", "Triton, modelled", "Ratio"]]
    for name, matmul, measured in MEASURED:
        chip = CHIPS.get(name) or replace(MI300X, name=name)
        contest = Contest(tools, store, matmul, chip)
        seconds = contest.triton(time_compiler=False, wanted=TRITON_TILES)["seconds"]
        modelled = 2e-12 * matmul.multiply_adds / seconds
        ratios = ", ".join(number(modelled / each) for each in measured)
        problem = [name, matmul.arguments[0], matmul.input_type]
        table.append([*problem, ", ".join(map(str, measured)), number(modelled), ratios])
    return table


SECTIONS: dict[str, Callable[[Tools, Store], Table]] = {
    "main-loops": main_loops,
    "compile-cost": compile_cost,
    "assembly": over_assembly,
    "sparse": sparse,
    "packed": packed,
    "layers": layers("rows"),
    "fused": layers("fused"),
    "quantising": layers("quantising"),
    "quantised": layers("quantised", "--data-tiling", "rhs"),
    "dynamic": dynamic,
    "convolutions": layers("convolution"),
    "convolutions-beside-iree": beside_iree,
    "attention-prefill": attention.prefill,
    "attention-decode": attention.decode,
    "attention-triton": attention.beside_triton,
    "experts": experts.layer,
    "llama": llama,
    "calibration": calibration,
}
