import json

import numpy as np
import pytest


@pytest.mark.parametrize(
    "options",
    [
        "--weights gptq,group=64 --bias --activation gelu",
        "--weights Q6_K --types bf16,f32",
        "--weights mxfp4 --lhs-format mxfp4",
        "--weights nvfp4,modelopt --quantize-lhs nvfp4",
    ],
)
def test_random_arguments_give_finite_results_that_pass_the_check(cli, tmp_path, options):
    cli.checks("5x24x256", *options.split(), "-t", "mi355x", "-o", "y.npy")
    y = np.load(tmp_path / "y.npy")
    assert np.isfinite(y).all() and len(np.unique(y)) > 40


def test_random_bytes_follow_their_pattern(cli, tmp_path):
    source = """func.func @copy(%x: tensor<512xi16> {lanewise.random = "PATTERN"})
        -> tensor<512xi16> {
      return %x : tensor<512xi16>
    }"""
    cli("run", "-", "-t", "gfx942", "-o", "y.npy", stdin=source.replace("PATTERN", "?a7?"))
    y = np.load(tmp_path / "y.npy")
    assert set(y.view(np.uint16) & 0xF00F) == {0x700A} and len(set(y)) > 200
    done = cli("run", "-", "-t", "gfx942", stdin=source.replace("PATTERN", "7"), status=2)
    assert "must be pairs" in done.stderr


def test_explain_profile_and_tune_take_the_shorthand(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_TUNING_DIR", str(tmp_path / "tuned"))
    problem = ["8x64x256", "--weights", "awq,group=64", "-t", "mi300x"]
    assert cli.json("explain", *problem)["kernels"]
    assert cli.json("profile", *problem)["modelled_seconds"] > 0
    cli("tune", *problem, "--candidates", 2)
    assert list((tmp_path / "tuned").glob("*.json"))
    cli("compile", *problem, "-o", "layer")
    arguments = json.loads((tmp_path / "layer/manifest.json").read_text())["arguments"]
    assert [(each["name"], each["shape"]) for each in arguments] == [
        ("input", [8, 256]),
        ("qweight", [256, 8]),
        ("qzeros", [4, 8]),
        ("scales", [4, 64]),
    ]


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ("8x8x64 --weights nf4", "no format 'nf4' for weights"),
        ("8x8x64 --weights awq,v2", "awq has no option 'v2'\nnote: its options are group, scales"),
        ("8x8x64 --weights gptq,bits=3", "may have 2, 4 or 8 bits"),
        ("8x8x64 --weights gptq,group=-1", "must be a length such as 128"),
        ("8x8x64 --weights int4,group=4x4", "lies in one row"),
        ("8x8x64 --weights fp8,codes=f16", "must have an fp8 type"),
        ("8x8x64 --weights q4_k", "K is 64, but a row of q4_k is made of whole blocks of 256"),
        ("8x?x64 --weights fp8", "only M may be '?'"),
        ("8x8x64 --weights fp8 --types f16,f16,f32", "LHS,RESULT"),
        ("8x8x64 --weights fp8 --rhs nk", "do not go with --weights"),
        ("8x8x64 --quantize-lhs fp8", "give --weights too"),
        ("8x8x64 --weights fp8 --quantize-lhs fp8,group=tensor", "write fp8,static"),
        ("8x8x64 --weights fp8 --quantize-lhs fp8 --lhs-format fp8", "cannot both be given"),
        ("mk,nk->mn --weights fp8", "only to a size"),
    ],
)
def test_a_shorthand_that_cannot_work_says_why(cli, problem, message):
    assert message in cli.refuses("explain", *problem.split(), "-t", "mi300x")
