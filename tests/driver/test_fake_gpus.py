"""The command on GPUs that are emulators behind a stand-in for HIP or CUDA."""

import ctypes.util
import json
import shutil
import sys

import pytest

from built import BUILD, FAKE_DRIVER, ROOT, fake_gpus, run

GPUS = {"hip": "gfx942:sramecc+:xnack-", "cuda": "sm_90"}
SPLIT = ["8x32x1024", "--set", "split_k=2"]
CALLS = [
    "init", "deviceCount", "properties", "memoryInfo", "loadModule", "getFunction", "allocate",
    "allocate:3", "upload", "launch", "launch:3", "synchronize", "synchronize:3", "download",
    "createEvent:2", "recordEvent:2", "waitForEvent", "elapsedMilliseconds", "release",
]  # fmt: skip


def use(monkeypatch, gpus):
    for name, value in fake_gpus(gpus).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(params=GPUS)
def vendor(request, monkeypatch):
    use(monkeypatch, GPUS[request.param])
    return request.param


def test_the_target_is_detected_and_the_time_measured(cli, vendor):
    report = cli.json("run", *SPLIT, "--check")
    assert (report["device"], report["target"]) == (vendor, GPUS[vendor].replace("sm_90", "sm_90a"))
    assert report["check"]["passed"]
    # The stand-in's clock moves 250 us a launch.
    assert report["measured_seconds"] == pytest.approx(250e-6 * len(report["kernels"]))


def test_profile_measures_too(cli, vendor):
    assert cli.json("profile", "64x64x64")["measured_seconds"] == pytest.approx(250e-6)


def test_another_architecture_is_refused_or_else_emulated(cli, vendor):
    message = cli.refuses("run", "16x16x16", "-t", "gfx1100", "--device", vendor)
    assert f"the code is for gfx1100, but the {vendor} device is {GPUS[vendor]}" in message
    assert "on the emulator, as " in cli("run", "16x16x16", "-t", "gfx1100").stdout


def test_every_driver_error_reaches_the_user(cli, vendor, monkeypatch, tmp_path):
    cli("compile", *SPLIT, "-o", "bundle")
    for call in CALLS:
        monkeypatch.setenv("LANEWISE_FAKE_FAIL", call)
        done = cli("run", "bundle", "--device", vendor, "-o", "c.npy", status=3)
        assert "failed with FakeUnknown (injected)" in done.stderr, call
        assert not (tmp_path / "c.npy").exists()


def test_a_problem_too_large_for_the_gpu_is_refused(cli, vendor):
    assert "of device memory" in cli.refuses("run", "32768x16384x64")


@pytest.mark.parametrize(
    ("library", "message"),
    [
        ("./absent.so", "no HIP library could be loaded"),
        ("libm.so.6", "6 or 7, or a driver for CUDA 12.4"),
    ],
)
def test_a_missing_or_old_library_is_named(cli, monkeypatch, library, message):
    monkeypatch.setenv("LANEWISE_HIP_LIBRARY", library)
    assert message in cli("run", "16x16x16", "-t", "gfx942", "--device", "hip", status=3).stderr


@pytest.mark.parametrize(
    ("gpus", "chip"),
    [(each, each) for each in ("mi300a", "mi308x", "mi325x", "mi300x-cpx", "mi300a-tpx")]
    + [("sm_86", "rtx3090"), ("sm_100", "b200"), ("sm_120", "rtx5090")],
)
def test_a_problem_is_scheduled_for_the_chip_that_is_there(cli, monkeypatch, gpus, chip):
    use(monkeypatch, gpus)
    cli("compile", *SPLIT, "-o", "bundle")
    assert json.loads((cli.folder / "bundle/manifest.json").read_text())["chip"] == chip
    report = cli.json("run", "bundle", "--check")
    assert report["device"] != "emulator" and report["check"]["passed"]


def test_a_bundle_that_needs_more_shared_memory_than_the_gpu_has_is_refused(cli, monkeypatch):
    large = "tile_m=128,tile_n=128,tile_k=128,stages=3,split_k=1"
    cli("compile", "128x128x512", "--rhs", "nk", "-t", "sm_80", "--set", large, "-o", "bundle")
    for gpus in ("sm_86", "sm_89"):
        use(monkeypatch, gpus)
        assert f"of shared memory, but this {gpus} has 101376" in cli.refuses("run", "bundle")
    use(monkeypatch, "sm_90")
    assert cli.json("run", "bundle", "--check")["check"]["passed"]


@pytest.mark.parametrize(
    "path",
    [
        "rocm/lib/libamdhip64.so.6",
        "rocm/core/lib/libamdhip64.so.7",
        "rocm/core-7.10/lib/libamdhip64.so.7",
        "venv/lib/python3.12/site-packages/_rocm_sdk_core/lib/libamdhip64.so.7",
    ],
)
def test_hip_is_found_wherever_rocm_installs_it(cli, monkeypatch, tmp_path, path):
    if ctypes.util.find_library("amdhip64"):
        pytest.skip("the loader finds this machine's own HIP first")
    (tmp_path / path).parent.mkdir(parents=True)
    shutil.copy(FAKE_DRIVER, tmp_path / path)
    if path.startswith("rocm"):
        # An older one, which opens but is no HIP.
        (tmp_path / "rocm/core-7.9/lib").mkdir(parents=True)
        shutil.copy(
            BUILD / "lib/liblanewise_runtime.so", tmp_path / "rocm/core-7.9/lib/libamdhip64.so.7"
        )
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    monkeypatch.setenv("LANEWISE_FAKE_GPUS", "gfx942")
    assert cli.json("run", "16x16x16")["device"] == "hip"


def test_the_emulator_says_when_it_stands_in_for_a_gpu_that_was_expected(cli, monkeypatch):
    monkeypatch.setenv("LANEWISE_HIP_LIBRARY", "./absent.so")
    assert "though LANEWISE_HIP_LIBRARY is set" in cli("run", "16x16x16", "-t", "gfx942").stdout


@pytest.mark.parametrize(("failing", "status"), [("", 0), ("download", 1)])
def test_the_hardware_check_writes_its_report(tmp_path, failing, status):
    report = tmp_path / "report.json"
    only = "131x77x1003-i8-i32-mk-kn|square_128"
    run(sys.executable, "-m", "bench.hardware_check", "--only", only, "--output", report,
        "--program", BUILD / "bin/lanewise", status=status, cwd=ROOT,
        LANEWISE_FAKE_FAIL=failing, **fake_gpus("gfx942"))  # fmt: skip
    runs = json.loads(report.read_text())["runs"]
    assert {each["group"] for each in runs} == {"types", "shape"}
    assert all(each["passed"] == (status == 0) for each in runs)
