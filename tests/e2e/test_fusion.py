"""What shares a launch: producers, gates, and products of one lhs."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from differential.mirrored import MirroredFunction, mirrored_files

WORKLOADS = Path(__file__).parents[2] / "bench/workloads"
TARGETS = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "sm_90"]


def layer(cli, name, rows, hidden=4096, width=14336):
    """One of the benchmark's layers, at other sizes."""
    sizes = {"2048": rows, "4096": hidden, "14336": width, "28672": 2 * width}
    text = (WORKLOADS / f"{name}_m2048.mlir").read_text()
    text = re.sub(r"(?<![\d.])(2048|4096|14336|28672)(?!\d)", lambda x: str(sizes[x[0]]), text)
    (cli.folder / "layer.mlir").write_text(text)
    return "layer.mlir"


def kernels(cli, *arguments):
    return cli.json("explain", *arguments)["kernels"]


def notes(found):
    return " ".join(note for kernel in found for note in kernel["notes"])


class Linears:
    """Products of one lhs, with NumPy's results."""

    def __init__(self, rows, depth, dynamic=False):
        self.f, self.numbers = MirroredFunction(), np.random.default_rng(0)
        self.x = self.argument(rows, depth, dynamic=dynamic)

    def argument(self, *shape, dynamic=False):
        return self.f.argument(self.numbers.integers(-3, 4, shape), [dynamic, False], "f16")

    def linear(self, width, x=None):
        x = x or self.x
        (rows, depth), f = x.shape, self.f
        init = f.fill([rows, width], [f.size(x, 0), width], "f32", 0)
        sides = [(x, "mk", False), (self.argument(width, depth), "nk", False)]
        return f.contract(sides, init, "mnk", {"m": rows, "n": width, "k": depth})

    def difference(self, first, second):
        def compute(body, *pair):
            return body("arith.subf", "f32", *pair)

        return self.f.map([first, second], "f32", first.value - second.value, compute)

    def launches(self, cli, results, *options):
        """Runs them, and holds the results to NumPy's."""
        (cli.folder / "f.mlir").write_text(self.f.text(results))
        with mirrored_files(cli.folder, self.f.arguments, results) as files:
            return len(cli.checks("f.mlir", *files, *options)["kernels"])


@pytest.mark.parametrize("chip", ["mi300x", "mi355x", "rx9070xt"])
def test_an_activation_is_not_computed_again_for_each_column_of_tiles(cli, chip):
    problem = [layer(cli, "activation_linear", 2048), "-t", chip]
    found = kernels(cli, *problem)
    assert len(found) == 2
    assert re.search(r"the lhs is computed beforehand.*\d us.*--fuse all", notes(found))
    assert len(kernels(cli, *problem, "--fuse", "all")) == 1


def test_a_producer_stays_in_the_loop_of_a_narrow_product(cli):
    problem = [layer(cli, "activation_linear", 4096, hidden=64), "-t", "mi300x"]
    found = kernels(cli, *problem)
    assert len(found) == 1
    assert "the lhs is computed in the K loop" in notes(found)
    assert len(kernels(cli, *problem, "--fuse", "none")) == 2


def test_weights_are_not_dequantised_beforehand_for_a_few_rows(cli):
    (cli.folder / "f.mlir").write_text("""
    func.func @f(%x: tensor<?x4096xf16>, %q: tensor<4096x4096xi8>, %c: tensor<?x4096xf32>)
        -> tensor<?x4096xf32> {
      %scale = arith.constant dense<0.3> : tensor<4096x4096xf16>
      %whole = arith.sitofp %q : tensor<4096x4096xi8> to tensor<4096x4096xf16>
      %w = arith.mulf %whole, %scale : tensor<4096x4096xf16>
      %r = linalg.matmul ins(%x, %w : tensor<?x4096xf16>, tensor<4096x4096xf16>)
          outs(%c : tensor<?x4096xf32>) -> tensor<?x4096xf32>
      return %r : tensor<?x4096xf32>
    }""")
    found = kernels(cli, "f.mlir", "-t", "mi300x")
    assert all("the rhs is computed in the K loop" in notes([kernel]) for kernel in found)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["gated_mlp", "merged_gated_mlp"])
def test_a_gated_layer_takes_two_launches(cli, name, target):
    problem = [layer(cli, name, 37, hidden=256, width=80), "-t", target]
    assert len(cli.checks(*problem)["kernels"]) == 2


@pytest.mark.parametrize("rows", [1, 2048])
@pytest.mark.parametrize("name", ["gated_mlp", "merged_gated_mlp"])
def test_gate_and_up_are_one_kernel_that_writes_only_their_product(cli, name, rows):
    problem = [layer(cli, name, rows), "-t", "mi300x"]
    first, _ = cli.json("profile", *problem, "--set", "split_k=1,persistent=off")["launches"]
    assert first["counted"]["global_bytes_written"] == rows * 14336 * 2
    assert len(kernels(cli, *problem)) == 2
    assert len(kernels(cli, *problem, "--fuse", "none")) == 3


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("rows", "hidden"), [(1, 512), (3, 300), (8, 96)])
@pytest.mark.parametrize("name", ["rms_norm_linear", "layer_norm_linear"])
def test_a_norm_of_a_few_rows_is_folded_in_its_products_launch(cli, name, rows, hidden, target):
    report = cli.checks(layer(cli, name, rows, hidden), "-t", target, "--fuse", "all")
    assert len(report["kernels"]) == 1
    assert report["check"]["passed"]


def test_a_norm_joins_its_product_only_for_a_few_rows(cli):
    assert len(kernels(cli, layer(cli, "rms_norm_linear", 1), "-t", "mi355x")) == 1
    assert len(kernels(cli, layer(cli, "rms_norm_linear", 2048), "-t", "mi355x")) == 2


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_q_k_and_v_share_a_launch(cli, target, dynamic):
    drawn = Linears(21, 256, dynamic)
    assert drawn.launches(cli, [drawn.linear(n) for n in (192, 64, 64)], "-t", target) == 1


@pytest.mark.parametrize(
    "settings", ["split_k=3", "split_k=4,split_tail=1", "waves_k=2", "promote_result=on"]
)
def test_joined_products_go_with_other_schedules(cli, settings):
    options = ["-t", "mi300x", "--fuse", "all", "--set", settings]
    drawn = Linears(40, 512)
    assert drawn.launches(cli, [drawn.linear(n) for n in (96, 32)], *options) == 1
    drawn = Linears(40, 512)
    gated = drawn.difference(drawn.linear(50), drawn.linear(50))
    assert drawn.launches(cli, [gated], *options) == 1


def test_a_result_that_is_also_combined_is_still_stored(cli):
    drawn = Linears(9, 64)
    gate = drawn.linear(32)
    assert (
        drawn.launches(cli, [drawn.difference(gate, drawn.linear(32)), gate], "-t", "mi300x") == 1
    )


def test_a_product_that_needs_all_of_another_waits_for_it(cli):
    drawn = Linears(32, 64)
    turned = drawn.f.transpose(drawn.linear(32), [1, 0])
    result = drawn.difference(turned, drawn.linear(32))
    assert drawn.launches(cli, [result], "-t", "mi300x", "--fuse", "all") == 2


@pytest.mark.parametrize(("offsets", "step"), [((48, 0), 1), ((0, 1), 2)])
def test_halves_and_alternate_columns_are_combined_in_the_epilogue(cli, offsets, step):
    drawn = Linears(21, 64)
    both = drawn.linear(96)
    runs = [drawn.f.extract(both, [0, first], [21, 48], [1, step]) for first in offsets]
    assert drawn.launches(cli, [drawn.difference(*runs)], "-t", "mi300x") == 1


def test_a_tile_too_narrow_for_two_products_keeps_them_apart(cli):
    drawn = Linears(16, 64)
    gated = drawn.difference(drawn.linear(32), drawn.linear(32))
    assert drawn.launches(cli, [gated], "-t", "mi300x", "--set", "tile_n=16") == 2


def test_packed_weights_keep_a_launch_each(cli):
    problem = [layer(cli, "gated_mlp", 37, hidden=256, width=80), "-t", "mi300x"]
    cli("compile", *problem, "--data-tiling", "rhs", "-o", "bundle")
    arguments = json.loads((cli.folder / "bundle/manifest.json").read_text())["arguments"]
    assert ["packed" in argument for argument in arguments] == [False, True, True, True]


@pytest.mark.parametrize(("name", "launches"), [("gated_mlp", 3), ("activation_linear", 1)])
def test_results_that_were_tuned_with_version_1_still_apply(cli, monkeypatch, name, launches):
    store = shutil.copytree(Path(__file__).parent / "tuning-v1-layers", cli.folder / "store")
    problem = [layer(cli, name, 1024, hidden=1024, width=512), "-t", "mi300x"]
    assert len(kernels(cli, *problem)) == 2
    monkeypatch.setenv("LANEWISE_TUNING_DIR", str(store))
    found = kernels(cli, *problem)
    assert ["lanewise tune" in notes([kernel]) for kernel in found] == [True] * launches
