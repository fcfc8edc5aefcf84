"""What can be known of the NVIDIA code with no GPU: whether ptxas takes every row with no spills
and no complaint about a wgmma, and how the main loop of a large square compares with Triton's."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from importlib.util import find_spec
from math import prod
from pathlib import Path

from bench.nvidia.compiler import add_options, lanewise
from bench.nvidia.main_loop import Loop, main_loop
from bench.nvidia.shapes import attention_rows, nvidia_rows, shorthand_of
from bench.nvidia.triton_settings import LARGE
from bench.peers import triton_peer
from bench.problem import NVIDIA_CHIPS, Matmul

TARGETS = [*NVIDIA_CHIPS, "sm_90a"]
SQUARES = {
    "sm_80": Matmul(4096, 4096, 4096, "f16", "f16"),
    "sm_90a": Matmul(8192, 8192, 8192, "bf16", "bf16"),
}


def tool(name: str) -> str:
    """CUDA's own, or else the copy that comes with Triton."""
    triton = find_spec("triton")
    bundled = Path(triton.origin).parent / "backends/nvidia/bin" if triton and triton.origin else ""
    found = shutil.which(name) or shutil.which(name, path=bundled)
    if not found:
        raise SystemExit(f"{name} was not found: install CUDA, or run 'make peers'")
    return found


def assemble(ptx: Path, target: str) -> subprocess.CompletedProcess[str]:
    command = [
        tool("ptxas"),
        "-v",
        f"-arch={target}",
        str(ptx),
        "-o",
        str(ptx.with_suffix(".cubin")),
    ]
    return subprocess.run(command, capture_output=True, text=True)


def compile_ptx(program: Path, problem: list[str], target: str, folder: Path) -> list[Path]:
    lanewise(program, "compile", *problem, "-t", target, "-o", folder / "bundle")
    return sorted(folder.glob("bundle/*.ptx"))


def assemble_row(program: Path, problem: list[str], target: str) -> tuple[bool, str]:
    """Whether it is accepted with no spills, and its cell of the table."""
    with tempfile.TemporaryDirectory() as folder:
        runs = [
            assemble(ptx, target) for ptx in compile_ptx(program, problem, target, Path(folder))
        ]
    log = "".join(run.stderr for run in runs)
    if any(run.returncode != 0 for run in runs):
        print(log, file=sys.stderr)
        return False, "REFUSED"
    registers = max(map(int, re.findall(r"Used (\d+) registers", log)))
    # An array in local memory is as bad as a spill, and both lie in the frame.
    frame = max(map(int, re.findall(r"(\d+) bytes stack frame", log)))
    # With one of these, ptxas has added waits or made each wgmma wait for the one before.
    repairs = sorted(set(re.findall(r"\((C75\d+)", log)))
    cell = " ".join([f"{registers}" + (f" +{frame} B" if frame else ""), *repairs])
    return frame == 0 and not repairs, cell


def report_spills(program: Path, rows: dict[str, list[str]], targets: list[str], jobs: int) -> bool:
    print(f"{'Registers + stack frame':32}" + "".join(f"{target:>14}" for target in targets))
    clean = 0
    with ThreadPoolExecutor(jobs) as pool:
        pending = [
            [pool.submit(assemble_row, program, row, t) for t in targets] for row in rows.values()
        ]
        for name, futures in zip(rows, pending, strict=True):
            cells = [future.result() for future in futures]
            clean += sum(is_clean for is_clean, _ in cells)
            print(f"{name:32}" + "".join(f"{text:>14}" for _, text in cells), flush=True)
    print(f"ptxas takes {clean} of {len(rows) * len(targets)} with no spills and no repairs\n")
    return clean == len(rows) * len(targets)


def count_loops(name: str, ptx: Path, target: str, warps: int) -> tuple[Loop, Loop]:
    assemble(ptx, target).check_returncode()
    sass = subprocess.check_output([tool("nvdisasm"), "-c", ptx.with_suffix(".cubin")], text=True)
    loops = main_loop(ptx.read_text(), warps), main_loop(sass, warps)
    mix = ", ".join(f"{count} {opcode}" for opcode, count in loops[1].opcodes.most_common(8))
    print(f"{name:48}{loops[0].per_million:7.0f}{loops[1].per_million:7.0f}  {mix}", flush=True)
    return loops


def triton_kernels(target: str) -> Iterator[tuple[str, bytes, int]]:
    """The name, the PTX and the warps of each of its usual settings."""
    from bench.nvidia import triton_descriptors

    square, chip = SQUARES[target], NVIDIA_CHIPS[target.removesuffix("a")]
    for config in LARGE[:4]:
        tile = f"{config.tile_m}x{config.tile_n}x{config.tile_k}"
        name = f"Triton {version('triton')}, {tile}, {config.waves} warps"
        yield (
            name,
            triton_peer.compile_matmul(square, chip, config).dispatches[0].code,
            config.waves,
        )
        if target == "sm_90a":
            yield f"{name}, descriptors", triton_descriptors.ptx_of(square, config), config.waves


def report_main_loop(program: Path, target: str, folder: Path) -> bool:
    heading = f"Instructions per 2^20 multiply-adds, {target}"
    print(f"{heading:48}{'PTX':>7}{'SASS':>7}  One trip, in SASS")
    (ptx,) = compile_ptx(program, SQUARES[target].arguments, target, folder)
    schedule = lanewise(program, "explain", folder / "bundle")["kernels"][0]["schedule"]
    ours = count_loops("Lanewise", ptx, target, prod(int(schedule[f"waves_{x}"]) for x in "mnk"))
    theirs = []
    for name, code, warps in triton_kernels(target):
        # One ptxas assembles both. Triton may name a later version, but uses nothing of it.
        (folder / "triton.ptx").write_bytes(re.sub(rb"\.version 9\.\d", b".version 8.8", code))
        theirs.append(count_loops(name, folder / "triton.ptx", target, warps))
    ratios = [ours[i].per_million / min(loops[i].per_million for loops in theirs) for i in (0, 1)]
    print(f"{'Lanewise / the least of Triton':48}{ratios[0]:7.2f}{ratios[1]:7.2f}")
    conflicts = lanewise(program, "profile", folder / "bundle")["lds_conflict_cycles"]
    print(f"Lanewise's bank conflict cycles: {conflicts}\n")
    return max(ratios) <= 1 and conflicts == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["spills", "loop"], help="by default, both")
    parser.add_argument("-t", "--target", action="append", choices=TARGETS)
    parser.add_argument("-j", "--jobs", type=int, default=2)
    add_options(parser)
    options = parser.parse_args()
    rows = {row.name: row.matmul.arguments for row in nvidia_rows(options.only)}
    rows |= {shape.name: [shorthand_of(shape)] for shape in attention_rows(options.only)}
    targets = options.target or TARGETS
    if not rows:
        parser.error(f"no row matches '{options.only}'")
    if options.part != "spills" and not find_spec("triton"):
        parser.error("Triton is not installed: run 'make peers'")
    met = True
    if options.part != "loop":
        met &= report_spills(options.program, rows, targets, options.jobs)
    for target in SQUARES:
        if options.part != "spills" and target in targets:
            with tempfile.TemporaryDirectory() as folder:
                met &= report_main_loop(options.program, target, Path(folder))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
