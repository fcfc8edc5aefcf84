"""Every instruction of the tables compiles to code with no hazard on any path, at sizes too large
to run. test_shapes.py does the same for the benchmark's shapes."""

import re
from pathlib import Path

import pytest

SOURCES = Path(__file__).parent / "sources"
# One for each table.
TARGETS = ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]
# How soon a result is used depends on what follows the loop: a store, arithmetic or a branch.
PROBLEMS = [
    "2048x2048x2048 --rhs nk --activation relu",
    "1000x1001x1002 --lhs km --bias --activation silu",
    "2048x2048x2048 --rhs nk",
    "77x133x4100",
]
MX = {"fp4": "mxfp4", "f8E4M3FN": "mxfp8", "f8E5M2": "mxfp8,codes=f8E5M2"}


def compiles_clean(cli, *arguments):
    cli("compile", *arguments, "-o", "out")
    assert cli.json("hazards", "out")["findings"] == []


@pytest.mark.parametrize("target", TARGETS)
def test_no_instruction_leaves_a_hazard(cli, instructions, request, subtests, target):
    """Each instruction on one problem in turn, or with --thorough on all."""
    thorough = request.config.getoption("thorough")
    for number, row in enumerate(instructions[target]):
        for problem in PROBLEMS if thorough else [PROBLEMS[number % len(PROBLEMS)]]:
            if row["accumulator"].startswith("i"):
                problem = problem.replace("silu", "relu")
            types = "{lhs},{rhs},{accumulator}".format(**row)
            options = ["-t", target, "--set", f"instruction={row['mnemonic']}"]
            if "fp4" in types:
                lhs, rhs = (MX[row[side]] for side in ("lhs", "rhs"))
                problem = re.sub(" --[lr]hs ..", "", problem)
                options += ["--lhs-format", lhs, "--weights", rhs, "--fuse=all"]
            else:
                options += ["--types", types]
            with subtests.test(f"{row['mnemonic']} of {types} in {problem}"):
                compiles_clean(cli, *problem.split(), *options)


def test_the_longest_fp8_product_is_not_read_one_wait_state_early(cli):
    """LLVM 22 alone leaves 19 of the 20."""
    compiles_clean(cli, *PROBLEMS[0].split(), "--types", "f8E4M3FN,f8E4M3FN,f32", "-t", "mi355x")


def test_a_write_to_one_half_of_vcc_does_not_hide_the_wait_for_the_other(cli):
    source = SOURCES / "many_dynamic_sizes.mlir"
    schedule = "tile_k=32,tile_n=32,rhs_path=lds,split_groups=3,pad_k=on,lds_buffers=1"
    compiles_clean(cli, source, "-t", "gfx1201", "--set", schedule, "--emit", "asm")
    assert any("vcc_hi" in listing.read_text() for listing in (cli.folder / "out").glob("*.s"))


def test_a_read_of_a_trap_register_does_not_hide_a_wait(cli):
    source = SOURCES / "late_workgroup_number.mlir"
    compiles_clean(cli, source, "-t", "gfx1201", "--data-tiling", "rhs")
