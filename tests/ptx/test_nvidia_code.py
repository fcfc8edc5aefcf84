"""The shape of the main loop that ptxas is given."""

import re
import shutil

import pytest

from bench.nvidia.code_quality import assemble_row
from bench.nvidia.main_loop import main_loop
from bench.nvidia.shapes import attention_rows, nvidia_rows, shorthand_of


def copying(buffers):
    fields = ["tile_m=64", "tile_n=64", "tile_k=32", "lhs_path=async", "rhs_path=async"]
    return [word for field in [*fields, f"lds_buffers={buffers}"] for word in ("--set", field)]


@pytest.mark.parametrize("buffers", [3, 4])
@pytest.mark.parametrize("split", [1, 2])
def test_lds_buffers_rotate_with_no_division(cli, buffers, split):
    options = ["--rhs", "nk", "-t", "sm_80", "--set", f"split_k={split}", *copying(buffers)]
    cli("compile", "64x64x736", *options, "-o", "bundle")
    cli("run", "bundle", "--check", "--sanitize")
    (ptx,) = (cli.folder / "bundle").glob("*.ptx")
    loop = main_loop(ptx.read_text())
    assert not {"rem", "cvt"} & loop.opcodes.keys()
    assert buffers == 4 or "mul" not in loop.opcodes


def test_a_trips_copies_stay_together(cli):
    cli("compile", "64x64x736", "--rhs", "nk", "-t", "sm_80", *copying(3), "-o", "bundle")
    (ptx,) = (cli.folder / "bundle").glob("*.ptx")
    loop = re.search(r"(\$\w+):(.*)bra\s+\1;", ptx.read_text(), re.DOTALL)[2]
    order = "".join(word[0] for word in re.findall(r"cp\.async\.c[ag]|ldmatrix", loop))
    assert re.fullmatch("l*cc+l+", order)


@pytest.mark.parametrize("size", ["4096x4096x4096", "4x4096x14336"])
def test_plain_operands_are_copied_asynchronously(cli, size):
    (kernel,) = cli.json("compile", size, "--rhs", "nk", "-t", "sm_80", "-o", "bundle")["kernels"]
    assert kernel["schedule"]["lhs_path"] == kernel["schedule"]["rhs_path"] == "async"


@pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not installed")
@pytest.mark.parametrize("row", nvidia_rows("577_attn|prefill_down_f8"), ids=lambda row: row.name)
def test_ptxas_does_not_spill_masked_loads_or_hoppers_fp8(cli, row):
    is_clean, registers = assemble_row(cli.program, row.matmul.arguments, "sm_90")
    assert is_clean, registers


ON_HOPPER = {row.name: row.matmul.arguments for row in nvidia_rows("square_8192|input_grad")}
ON_HOPPER |= {shape.name: [shorthand_of(shape)] for shape in attention_rows("8b_1k|ragged_fp8")}


@pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not installed")
@pytest.mark.parametrize("name", ON_HOPPER)
def test_ptxas_neither_spills_nor_repairs_hoppers_kernels(cli, name):
    is_clean, registers = assemble_row(cli.program, ON_HOPPER[name], "sm_90a")
    assert is_clean, registers
