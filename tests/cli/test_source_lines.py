"""Our own kernels carry the lines of their MLIR source."""

import re
import subprocess

import pytest

from built import ROOT

MLP = ROOT / "examples/mlp.mlir"


def instructions_in(bundle):
    found = []
    for path in sorted(bundle.glob("*.hsaco")):
        listing = subprocess.check_output(["llvm-objdump-22", "-d", path], text=True)
        found += re.findall(r"^\t(.*?)\s*//", listing, re.MULTILINE)
    for path in sorted(bundle.glob("*.ptx")):
        found += re.findall(r"^(?:\.target.*|\t[@a-z].*;)", path.read_text(), re.MULTILINE)
    return found


@pytest.mark.parametrize("target", ["gfx942", "gfx1201", "sm_80"])
def test_a_line_table_changes_no_instruction_and_names_the_ops(cli, target):
    cli("compile", MLP, "-t", target, "-o", "plain")
    cli("compile", MLP, "-t", target, "-o", "lined", "--emit", "lines")
    plain = instructions_in(cli.folder / "plain")
    assert len(plain) > 100
    assert instructions_in(cli.folder / "lined") == plain

    assert cli.json("profile", "plain")["launches"][0]["lines"] == []
    source = MLP.read_text().splitlines()
    for problem in (["lined"], [MLP, "-t", target]):
        lines = cli.json("profile", *problem)["launches"][0]["lines"]
        assert {each["file"] for each in lines} - {None} == {str(MLP)}
        named = [source[each["line"] - 1] for each in lines if each["line"]]
        assert any("linalg.matmul" in text for text in named)
        assert any("arith." in text for text in named)
