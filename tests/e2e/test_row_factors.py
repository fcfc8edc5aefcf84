"""An RMS norm's factor is applied after the product, whose K loop adds up the squares."""

import json

import numpy as np
import pytest

from differential.linalg_text import Function
from differential.random_norm_fusions import NormOps

MOVED = "each row's factor is applied after the product"


def layer(cli, rows, depth, widths, *, element="bf16", gains=True, epsilon=1e-6, **traits):
    """Writes a norm and its products. Two of one width are multiplied, as a gate's are."""
    f = Function()
    ops = NormOps(f, f.label(rows, traits.get("dynamic", False)))
    k = f.label(depth)
    x = ops.cast(f.argument(ops.rows + k, element), "f32")
    squares = ops.fold("arith.addf", ops.op("arith.mulf", x, x), k)
    mean = ops.op("arith.divf", squares, number=depth)
    raised = ops.op("arith.addf", mean, number=f.body.op(f"arith.constant {epsilon:.1e} : f32"))
    y = ops.cast(ops.op("arith.mulf", x, ops.op("math.rsqrt", raised)), element)
    if gains:
        y = ops.op("arith.mulf", y, f.argument(k, element))
    labels = {width: f.label(width) for width in dict.fromkeys(widths)}
    results = [ops.linear(y, labels[width]) for width in widths]
    if len(widths) == 2 and len(labels) == 1:
        results = [ops.op("arith.mulf", *results)]
    (cli.folder / "f.mlir").write_text(f.text(results))
    return "f.mlir"


def moves_factor(cli, *problem):
    kernels = cli.json("explain", *problem)["kernels"]
    return any(MOVED in note for kernel in kernels for note in kernel["notes"])


@pytest.mark.parametrize(
    ("widths", "target", "settings"),
    [
        ([80], "gfx942", "split_k=3"),
        ([80], "gfx950", "waves_k=2"),
        ([80], "gfx1100", "split_k=1"),
        ([80], "sm_90", "split_k=4,split_tail=1"),
        ([48, 48], "gfx942", "split_k=2"),
        ([48, 48], "gfx1201", "persistent=1"),
        ([96, 32, 32], "gfx950", "split_k=2"),
        ([96, 32, 32], "gfx90a", "pad_k=on"),
    ],
)
def test_a_norm_and_its_products_are_one_launch(cli, widths, target, settings):
    problem = [layer(cli, 37, 528, widths), "-t", target, "--fuse=all", "--set", settings]
    report = cli.checks(*problem)
    assert len(report["kernels"]) == 1
    assert report["check"]["passed"]


def test_it_moves_by_cost_and_never_if_strict(cli):
    assert moves_factor(cli, layer(cli, 16, 4096, [4096]), "-t", "mi355x")
    assert not moves_factor(cli, "f.mlir", "-t", "mi355x", "--strict", "--fuse=all")
    assert not moves_factor(cli, layer(cli, 2048, 4096, [4096]), "-t", "mi355x")


def test_with_dynamic_rows_it_goes_by_their_range(cli):
    problem = [layer(cli, 1, 4096, [4096], dynamic=True), "-t", "mi355x"]
    assert moves_factor(cli, *problem, "--range", "a=1..16")
    assert not moves_factor(cli, *problem, "--range", "a=512..")


def test_a_bundle_of_dynamic_rows_is_right_for_few_and_for_many(cli):
    problem = layer(cli, 1, 256, [48], dynamic=True)
    cli("compile", problem, "-t", "mi300x", "--fuse=all", "--range", "a=1..64", "-o", "out")
    for rows in (1, 19, 200):
        assert cli.checks("out", f"--size=a={rows}")["check"]["passed"]


def test_the_check_is_conclusive_for_long_rows_and_needs_its_licence(cli):
    cli("compile", layer(cli, 9, 14336, [16]), "-t", "mi300x", "--fuse=all", "-o", "out")
    assert cli.checks("out")["check"]["passed"]
    path = cli.folder / "out/manifest.json"
    manifest = json.loads(path.read_text())
    [launch] = manifest["variants"][0]["launches"]
    assert launch.pop("moved_roundings")["rounded_to"] == "bf16"
    path.write_text(json.dumps(manifest))
    cli("run", "out", "--check", status=1)


def test_an_f16_is_not_multiplied_before_it_is_normalised(cli):
    options = ["-t", "mi300x", "--fuse=all"]
    assert moves_factor(cli, layer(cli, 16, 64, [16], element="f16", gains=False), *options)
    x, weights = np.full((16, 64), 60000, np.float16), np.ones((16, 64), np.float16)
    np.testing.assert_allclose(cli.run("f.mlir", x, weights, options=options), 64, rtol=1e-5)
    layer(cli, 16, 64, [16], element="f16")
    found = cli.run("f.mlir", x, np.full(64, 8, np.float16), weights, options=options)
    np.testing.assert_array_equal(found, 512)


def test_a_factor_that_may_be_infinite_stays(cli):
    assert not moves_factor(cli, layer(cli, 16, 64, [16], epsilon=0), "-t", "mi300x", "--fuse=all")


def test_infinities_and_nans_come_out_as_the_source_has_them(cli):
    problem = layer(cli, 16, 64, [16])
    rng = np.random.default_rng(0)
    x, gains, weights = (rng.normal(size=s).astype(np.float32) for s in [(16, 64), 64, (16, 64)])
    x[0, 3], x[1, 5], x[2], x[3, 7], weights[4, 9] = np.inf, np.nan, 0, 1e30, -np.inf
    moved, strict = (
        cli.run(problem, x, gains, weights, options=["-t", "mi300x", "--fuse=all", *more])
        for more in ([], ["--strict"])
    )
    assert np.isnan(strict[:2]).all() and np.isinf(strict[4:, 4]).all()
    np.testing.assert_allclose(moved, strict, atol=0.2)
