"""Files written by the first release of each format. They are never made again: they must load."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

STORED = sorted(Path(__file__).parent.glob("version-*"))


@pytest.mark.parametrize("m", [3, 70])
def test_a_stored_bundle_and_its_packed_weights_still_run(cli, tmp_path, m):
    folder = STORED[0]
    x = np.random.default_rng(m).integers(-128, 128, (m, 256), np.int8)
    w = (np.arange(256 * 24) % 251 - 125).reshape(256, 24)
    np.save(tmp_path / "x.npy", x)
    inputs = ["-i", "x.npy", "-i", folder / "weights.safetensors"]
    cli("run", folder, *inputs, "-o", "y.npy", "--check", "--sanitize")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x @ w)


def test_a_stored_bundle_with_tensor_maps_still_runs(cli):
    a, b = (
        np.arange(2 * 70 * 96).reshape(2, 70, 96) % 7,
        np.arange(2 * 96 * 8).reshape(2, 96, 8) % 5,
    )
    found = cli.run(STORED[1], a.astype(np.float16), b.astype(np.float16))
    np.testing.assert_array_equal(found, a @ b)


def test_a_bundle_has_the_oldest_version_that_holds_it(cli, tmp_path):
    cli("compile", "16x16x16", "-t", "gfx942", "-o", "old")
    assert json.loads((tmp_path / "old/manifest.json").read_text())["version"] == 1


def test_today_s_version_has_a_stored_bundle(cli, tmp_path):
    cli("compile", "64x64x64", "-t", "h100", "--set", "lhs_path=tensor", "-o", "new")
    version = json.loads((tmp_path / "new/manifest.json").read_text())["version"]
    assert [folder.name for folder in STORED] == [f"version-{n + 1}" for n in range(version)]


def test_pack_repacks_for_another_kernel_and_refuses_what_it_cannot_pack(cli, tmp_path):
    problem = ["4x24x256", "--types", "i8,i8,i32", "-t", "gfx1100"]
    cli("compile", *problem, "--data-tiling", "rhs", "-o", "other")
    shutil.copy(STORED[0] / "weights.safetensors", tmp_path / "old.safetensors")
    x = np.ones((4, 256), np.int8)
    np.save(tmp_path / "x.npy", x)
    assert "another layout" in cli.refuses("run", "other", "-i", "x.npy", "-i", "old.safetensors")
    cli("pack", "other", "--arg", 1, "-i", "old.safetensors", "-o", "new.safetensors")
    cli("run", "other", "-i", "x.npy", "-i", "new.safetensors", "-o", "y.npy")
    w = (np.arange(256 * 24) % 251 - 125).reshape(256, 24)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x @ w)

    pack = ["pack", "other", "-i", "x.npy", "-o", "never.safetensors"]
    assert "argument 1 is packed" in cli.refuses(*pack, "--arg", 0)
    assert "the tensor is 4x256xi8" in cli.refuses(*pack, "--arg", 1)
