"""The kernels that divide a dynamic size's range, and the splits that they settle at launch."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

SERVED = ["?x4096x14336", "--types", "bf16,bf16,bf16", "--rhs", "nk"]
SMALL_TILES = "tile_m=16,tile_n=16,tile_k=32"


def whole(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float16)


def multiplies(cli, problem, m, n, k, *options):
    a, b = whole(m, k), whole(k, n)
    result = cli.run(problem, a, b, options=options)
    np.testing.assert_array_equal(result, a.astype(np.float32) @ b.astype(np.float32))


def guards(cli, *arguments):
    return [kernel["guard"] for kernel in cli.json("explain", *arguments)["kernels"]]


def ends(guard):
    return [int(number) for number in re.findall(r"\d+", guard)]


@pytest.mark.parametrize("target", ["mi300x", "rx9070xt", "sm_90"])
def test_one_kernel_runs_on_each_side_of_every_boundary(cli, target):
    problem = ["?x48x1024", "-t", target, "--range", "m=1..3000"]
    cli("compile", *problem, "-o", "bundle")
    boundaries = {end for guard in guards(cli, *problem) for end in ends(guard)}
    assert len(boundaries) >= 2
    for m in sorted({1, *boundaries}):
        assert len(cli.checks("bundle", "--size", f"m={m}")["kernels"]) == 1
    multiplies(cli, "bundle", 5000, 48, 1024)


@pytest.mark.parametrize("chip", ["mi300x", "mi355x", "rx9070xt"])
def test_no_size_falls_off_a_cliff(cli, chip):
    cli("compile", *SERVED, "-t", chip, "-o", "bundle")
    for m in (17, 129, 700):
        dynamic = cli.json("profile", "bundle", "--size", f"m={m}")
        static = cli.json("profile", f"{m}x4096x14336", *SERVED[1:], "-t", chip)
        assert dynamic["modelled_seconds"] < 1.3 * static["modelled_seconds"]


@pytest.mark.parametrize(
    ("tiles", "workgroups"),
    [(16, 16 * 8), (64, 64 * 4), (200, 200), (304, 304), (368, 304 + 64 * 4), (609, 608 + 8)],
)
def test_the_tiles_left_over_are_cut_to_fill_a_round(cli, tiles, workgroups):
    settings = ["-t", "mi300x", "--set", f"{SMALL_TILES},split_k=8,split_tail=1"]
    for problem in (["?x16x288", "--size", f"m={16 * tiles}"], [f"{16 * tiles}x16x288"]):
        [launch] = cli.json("profile", *problem, *settings)["launches"]
        assert launch["grid"] == [workgroups, 1, 1]
        multiplies(cli, problem[0], 16 * tiles - 3 * ("?" in problem[0]), 16, 288, *settings)


@pytest.mark.parametrize("target", ["mi300x", "gfx1100", "sm_80"])
@pytest.mark.parametrize("k", [0, 5, 300, 700, 1900, 2500])
def test_a_dynamic_depth_gets_as_many_slices_and_groups_as_it_can_use(cli, target, k):
    settings = f"{SMALL_TILES},split_k=9,split_groups=3,split_tail=2"
    multiplies(cli, "?x20x?", 21, 20, k, "-t", target, "--set", settings)


def test_a_group_whose_size_is_known_to_be_above_one_always_meets(cli):
    settings = f"{SMALL_TILES},split_k=4,split_groups=2,split_tail=1"
    multiplies(cli, "20x20x512", 20, 20, 512, "-t", "sm_80", "--set", settings)


@pytest.mark.parametrize("target", ["mi355x", "gfx1151", "sm_86"])
@pytest.mark.parametrize("epilogue", ["promote_result=on", "waves_k=2", "promote_result=off"])
def test_persistent_workgroups_take_every_tile_between_them(cli, target, epilogue):
    options = ["-t", target, "--set", f"tile_m=32,tile_n=32,tile_k=64,{epilogue},persistent=1"]
    rows = 901
    [launch] = cli.json("profile", "?x640x72", "--size", f"m={rows}", *options)["launches"]
    assert launch["grid"][0] < 20 * rows / 32 / 2
    multiplies(cli, "?x640x72", rows, 640, 72, *options)


@pytest.mark.parametrize("target", ["mi300x", "mi355x", "rx7900xtx", "rx9070xt"])
def test_a_tile_waits_for_the_fragments_that_the_last_one_read_ahead(cli, target):
    tile = "tile_m=64,tile_n=32,tile_k=64,waves_m=2,waves_n=1,waves_k=1,promote_result=off"
    pipeline = "stages=2,lds_buffers=2,prefetch_fragments=on,drain=off,lhs_path=registers"
    settings = f"{tile},{pipeline},rhs_path=lds,persistent=1"
    multiplies(cli, "64x9920x384", 64, 9920, 384, "-t", target, "--set", settings, "--sanitize")


def test_persistent_workgroups_do_not_split(cli):
    settings = "split_k=2,persistent=1"
    assert "must be 1" in cli.refuses("explain", "64x64x4096", "-t", "mi300x", "--set", settings)


def test_a_split_tail_cannot_be_drained(cli):
    settings = "split_k=2,split_tail=1,drain=on"
    assert "split_tail" in cli.refuses("explain", "64x64x4096", "-t", "mi300x", "--set", settings)


def test_a_range_keeps_the_kernels_to_it_and_stays_with_the_bundle(cli):
    ranged = [*SERVED, "-t", "mi300x", "--range", "M = 1000..4096"]
    assert all(1000 <= end <= 4096 for guard in guards(cli, *ranged) for end in ends(guard))
    assert min(end for guard in guards(cli, *SERVED, "-t", "mi300x") for end in ends(guard)) < 200
    cli("compile", *ranged, "-o", "bundle")
    assert guards(cli, "bundle") == guards(cli, *ranged)


def test_equal_extents_are_divided_as_one(cli):
    (cli.folder / "f.mlir").write_text("""
    func.func @scores(%x: tensor<?x64xf16>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
      %r = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
          affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
          ins(%x, %x : tensor<?x64xf16>, tensor<?x64xf16>) outs(%c : tensor<?x?xf32>)
          -> tensor<?x?xf32>
      return %r : tensor<?x?xf32>
    }""")
    found = guards(cli, "f.mlir", "-t", "mi300x")
    assert any("m <=" in guard for guard in found)
    assert not any("n <=" in guard for guard in found)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m", "expected a range such as m=1..512"),
        ("m=5", "expected a range such as m=1..512"),
        ("m=1-512", "expected a range such as m=1..512"),
        ("m=-1..4", "expected a range"),
        ("m=9..3", "no size above 0"),
        ("m=1..99999999999", "the limit of a kernel's axis"),
        ("k=1..8", "no dynamic size 'k'"),
    ],
)
def test_a_bad_range_is_refused(cli, text, message):
    assert message in cli.refuses("explain", "?x64x64", "-t", "mi300x", "--range", text)


@pytest.mark.parametrize("text", ["m=7..7", "m=..40", "m=100000..", "m=1..1000000000"])
def test_any_range_gives_a_right_bundle(cli, text):
    multiplies(cli, "?x24x40", 33, 24, 40, "-t", "mi300x", "--range", text)


class TestTuning:
    PROBLEM = ("?x160x256", "-t", "mi300x")

    @pytest.fixture(autouse=True)
    def store(self, tmp_path, monkeypatch):
        monkeypatch.setenv("LANEWISE_TUNING_DIR", str(tmp_path / "store"))
        return tmp_path / "store"

    def test_each_part_of_a_range_is_tuned_at_its_own_sizes(self, cli):
        problem = [*self.PROBLEM, "--range", "m=1..2500"]
        tuned = cli.json("tune", *problem, "--candidates", 2)["kernels"]
        explained = cli.json("explain", *problem)["kernels"]
        assert len(tuned) == len(explained) > 1
        cli("compile", *problem, "-o", "bundle")
        for kernel, part in zip(tuned, explained, strict=True):
            words = kernel["remembered"]["schedule"].split()
            assert part["schedule"] == dict(word.split("=") for word in words)
            assert any("lanewise tune" in note for note in part["notes"])
            for [m] in kernel["sizes"]:
                assert cli.json("run", "bundle", "--size", f"m={m}")["kernels"] == [part["symbol"]]

    def test_a_result_applies_under_another_range(self, cli):
        cli("tune", *self.PROBLEM, "--range", "m=20..30", "--candidates", 1)
        assert "lanewise tune" in cli("explain", *self.PROBLEM).stdout

    def test_a_range_needs_an_end(self, cli):
        assert "no range with an end" in cli.refuses("tune", *self.PROBLEM, "--range", "m=4..")

    def test_a_version_1_result_still_serves_its_whole_class(self, cli, store):
        shutil.copytree(Path(__file__).parent / "tuning-v1-dynamic", store)
        [stored] = [json.loads(file.read_text())["schedule"] for file in store.iterdir()]
        kernels = cli.json("compile", *self.PROBLEM, "-o", "bundle")["kernels"]
        schedules = {kernel["symbol"]: kernel["schedule"] for kernel in kernels}
        for m, applies in ((16, False), (17, True), (128, True), (129, False)):
            [symbol] = cli.checks("bundle", "--size", f"m={m}")["kernels"]
            fields = {f"{name}={value}" for name, value in schedules[symbol].items()}
            assert (set(stored.split()) <= fields) == applies
