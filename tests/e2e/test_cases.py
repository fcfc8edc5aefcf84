"""Inputs with the traits of bugs that users of other compilers have reported."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

CASES = Path(__file__).parent / "cases"
TARGETS = [
    "gfx908",
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx1100",
    "gfx1151",
    "gfx1201",
    "sm_80",
    "sm_89",
    "sm_90",
    "h100",
]
# Only compiled, as a rule. large_test.cpp runs the workgroups of the second that matter.
LARGE = {"f32_shared_memory_budget", "lhs_over_2g_elements"}


def pytest_generate_tests(metafunc):
    """Each case on its own target and on two more in turn, or with --thorough on all."""
    if "case" not in metafunc.fixturenames:
        return
    pairs = []
    for number, path in enumerate(sorted(CASES.glob("*.mlir"))):
        own = re.search(r"Target: (\w+)", path.read_text())[1]
        some = dict.fromkeys([own, TARGETS[4 + number % 3], TARGETS[7 + number % 4]])
        pairs += [
            (path.stem, target)
            for target in (TARGETS if metafunc.config.getoption("thorough") else some)
        ]
    metafunc.parametrize(("case", "target"), pairs)


def test_a_case_passes_on_the_emulator(cli, request, case, target):
    path = CASES / f"{case}.mlir"
    thorough = request.config.getoption("thorough")
    if case == "lhs_over_2g_elements" or (case in LARGE and not thorough):
        kernels = cli.json("compile", path, "-t", target, "-o", "out")["kernels"]
        assert all(kernel["resources"].get("spills", 0) == 0 for kernel in kernels)
    elif shapes := re.findall(r"Arguments: (.*)", path.read_text()):
        cli("compile", path, "-t", target, "-o", "out")
        manifest = json.loads((cli.folder / "out/manifest.json").read_text())
        for line in shapes:
            sizes = {
                extent: given
                for argument, shape in zip(manifest["arguments"], line.split(", "), strict=True)
                for extent, given in zip(argument["shape"], shape.split("x"), strict=True)
                if extent in manifest["sizes"]
            }
            cli.checks("out", *(f"--size={name}={size}" for name, size in sizes.items()))
    else:
        cli.checks(path, "-t", target)


@pytest.mark.parametrize("target", ["gfx950", "gfx1100", "sm_80"])
def test_i8_sums_past_2_to_the_24_stay_exact(cli, target):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(64, 128, shape, np.int8) for shape in [(64, 4610), (4610, 96)])
    expected = a.astype(np.int64) @ b
    assert expected.min() > 2**24
    np.testing.assert_array_equal(
        cli.run(CASES / "i8_exact_ragged_k.mlir", a, b, options=["-t", target]), expected
    )


@pytest.mark.parametrize("target", ["gfx942", "gfx1100", "sm_80"])
def test_an_unsigned_operand_keeps_its_top_bit(cli, target):
    rng = np.random.default_rng(0)
    a, b = rng.integers(128, 256, (96, 256), np.uint8), rng.integers(-128, 0, (80, 256), np.int8)
    result = cli.run(CASES / "u8_times_s8.mlir", a, b, options=["-t", target])
    np.testing.assert_array_equal(result, a.astype(np.int64) @ b.T)
