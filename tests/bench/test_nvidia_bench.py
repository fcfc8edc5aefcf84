"""Rehearses both steps of the NVIDIA benchmark, so that they work when a GPU is at hand."""

import json
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import lanewise
from bench.attention_shapes import Shape
from bench.nvidia import prepare
from bench.nvidia.main_loop import main_loop
from bench.nvidia.shapes import nvidia_rows
from bench.nvidia.triton_settings import settings
from bench.problem import Matmul, Row
from built import BUILD, ROOT, fake_gpus, run

# One of each type and layout among the shapes, small enough to emulate.
ROWS = [
    Row("f16", "square", Matmul(64, 64, 64, "f16", "f16")),
    Row("fp8", "square", Matmul(32, 64, 128, "f8E4M3FN", "bf16")),
    Row("f32", "square", Matmul(40, 32, 32, "f32", "f32", rhs="kn")),
    Row("f64", "square", Matmul(32, 32, 32, "f64", "f64", rhs="kn")),
    Row("i8", "llm-decode", Matmul(2, 64, 256, "i8", "i32")),
    Row("ragged", "batch", Matmul(37, 24, 37, "f16", "f16", rhs="kn", batch=2)),
    Row("gradient", "deep-k", Matmul(16, 16, 4096, "f16", "f32", "km", "kn")),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("nvidia") / "prepared"
    prepare.prepare(made, "h100", ROWS, BUILD / "bin/lanewise")
    return made


def rehearse(folder, *options, status=0):
    script = Path(__file__).with_name("nvidia_rehearsal.py")
    compiler = "ccache c++" if shutil.which("ccache") else "c++"
    done = run(
        sys.executable,
        script,
        *options,
        cwd=folder,
        status=status,
        CXX=compiler,
        PYTHONPATH=Path(lanewise.__file__).parents[1],
        **fake_gpus("sm_90"),
    )
    rows = json.loads((folder / "results.json").read_text())["rows"]
    return done.stdout, {row["row"]["name"]: row for row in rows}


def test_the_second_step_checks_and_times_every_row(folder):
    printed, rows = rehearse(folder)
    for row in ROWS:
        assert rows[row.name]["right"]
        # A replay takes a millisecond, and holds a call for each of two copies.
        assert rows[row.name]["seconds"]["lanewise"] == pytest.approx(500e-6)
        if "PyTorch stand-in" in printed:  # On a CPU, the real one lacks some types.
            assert re.search(
                rf"{row.name} +right( +500\.00){{3}} +1\.00 +1\.00 +(\d)/\2\n", printed
            )
            assert not rows[row.name]["notes"]
    assert "-split1-" not in rows["gradient"]["triton_setting"]
    assert "llm-decode (geometric mean)" in printed


def test_attention_and_a_model_are_checked_and_timed_beside_pytorch(folder, tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("triton")
    causal = Shape("causal", "prefill", 4, 2, ((130, 130),), 64, 64, "bf16", "bf16", causal=True)
    shapes = [causal, replace(causal, name="wrong")]
    made = tmp_path / "prepared"
    prepare.prepare(made, "h100", [], BUILD / "bin/lanewise", attention=shapes, model=True)
    plan = json.loads((made / "plan.json").read_text())
    plan["attention"][1]["causal"] = False
    (made / "plan.json").write_text(json.dumps(plan))
    for library in folder.glob("*.so"):
        shutil.copy(library, made)

    printed, _ = rehearse(made, status=1)
    right, wrong, model = json.loads((made / "results.json").read_text())["layers"]
    assert (right["right"], wrong["right"], model["right"]) == (True, False, True), printed
    assert right["seconds"].keys() >= {"lanewise", "flash"}
    assert "lanewise" not in wrong["seconds"]
    assert list(model["seconds"]) == ["lanewise", "eager", "aot_eager"]


def test_a_wrong_or_missing_bundle_fails_and_is_not_timed(folder, tmp_path, cli):
    copy = shutil.copytree(folder, tmp_path / "copy")
    shutil.rmtree(copy / "bundles/fp8")
    shutil.rmtree(copy / "bundles/f16")
    cli(
        "compile",
        "64x64x64",
        "--types",
        "f16,f16,f16",
        "--rhs",
        "kn",
        "-t",
        "sm_90",
        "-o",
        "copy/bundles/f16",
    )
    printed, rows = rehearse(copy, "--seconds", 0, status=1)
    assert [name for name, row in rows.items() if not row["right"]] == ["f16", "fp8"]
    assert re.search(r"f16 +WRONG +- ", printed)
    assert re.search(r"note: f16: lanewise: \d+ elements are wrong", printed)
    assert "note: i8: no time was left" in printed


def test_the_first_step_keeps_what_is_there_and_leaves_nothing_on_failure(tmp_path):
    command = [sys.executable, "-m", "bench.nvidia.prepare", "--only", "square_128"]
    assert "must be a new name" in run(*command, tmp_path, status=2, cwd=ROOT).stderr
    done = run(*command, tmp_path / "new", "-t", "mi300x", status=1, cwd=ROOT)
    assert "mi300x is not an NVIDIA target" in done.stderr
    assert not list(tmp_path.iterdir())


def test_triton_has_settings_for_every_row_that_leave_no_split_empty():
    for row in nvidia_rows():
        assert "FNUZ" not in row.matmul.input_type
        assert settings(row.matmul, 132)
        for setting in settings(row.matmul, 132):
            steps = row.matmul.k // setting.tile_k
            assert (setting.split - 1) * -(-steps // setting.split) < steps


PTX = """
    .reg .b32 %r<9>;
    mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%r1}, {%r2};
$L__BB0_1:   // the outer loop
    add.s32 %r1, %r1, 1;
$L__BB0_2:
    .pragma "nounroll";
    // begin inline asm
    @!%p1 mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
        {%r1, %r2},
        {%r3};
    bar.sync 0;
    @%p2 bra $L__BB0_2;
    bra.uni $L__BB0_1;
"""
SASS = """
.L_x_1:
        /*0a10*/              @!P1 HMMA.16816.F32 R4, R8, R12, R4 ;
        /*0a20*/                   BAR.SYNC.DEFER_BLOCKING 0x0 ;
        /*0a30*/               @P0 BRA `(.L_x_1) ;
.L_x_2:
        /*0a40*/                   BRA `(.L_x_2);
"""


@pytest.mark.parametrize("listing", [PTX, SASS])
def test_a_main_loop_is_counted_alike_in_ptx_and_sass(listing):
    loop = main_loop(listing)
    assert (loop.opcodes.total(), loop.multiply_adds, loop.per_million) == (3, 2048, 1536)


WITH_A_LOADER = """
.L_x_1:
        /*0100*/                   UTMALDG.2D [UR8], [UR4] ;
        /*0110*/               @P0 BRA `(.L_x_1) ;
        /*0120*/                   EXIT ;
.L_x_2:
        /*0200*/              @!P1 BRA `(.L_x_4) ;
.L_x_3:
        /*0210*/                   HGMMA.64x256x16.F32.BF16 R24, gdesc[UR4], R24, gsb0 ;
        /*0220*/               @P0 BRA `(.L_x_2) ;
        /*0230*/                   HGMMA.64x256x16.F32.BF16 R24, gdesc[UR4], R24, gsb0 ;
        /*0240*/                   EXIT ;
.L_x_4:
        /*0250*/                   BRA `(.L_x_3) ;
"""


def test_a_loaders_loop_is_shared_out_and_a_waits_retries_are_no_loop():
    loop = main_loop(WITH_A_LOADER, warps=2)
    assert (loop.opcodes.total(), loop.loader, loop.per_million) == (3, 1, 64)
