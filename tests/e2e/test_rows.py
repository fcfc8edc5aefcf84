"""Softmaxes, norms, argmaxes and poolings against NumPy, and the launches that they take."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from differential.linalg_text import Function

STORED = Path(__file__).parent / "tuning-v1-sum"
TARGETS = ["gfx942", "gfx1201", "sm_90"]


class Rows:
    """A function of an m by k tensor, `x`."""

    def __init__(self, m, k, element="f32", dynamic=False):
        self.f = Function()
        self.m, self.k = self.f.label(m, dynamic), self.f.label(k, dynamic)
        self.x = self.f.argument(self.m + self.k, element)

    def op(self, name, *inputs, number=None):
        labels = max((x.labels for x in inputs), key=len)
        last = [] if number is None else [number]
        return self.f.map(inputs, labels, "f32", lambda body, *x: body(name, "f32", *x, *last))

    def cast(self, x, element):
        return self.f.map([x], x.labels, element, lambda body, a: body.cast(a, x.element, element))

    def fold(self, name, x, start=0):
        init = self.f.fill(self.m, x.element, start)
        return self.f.generic([x], init, lambda body, *y: body(name, x.element, *y), self.k)

    def mean(self, x):
        return self.op("arith.divf", self.fold("arith.addf", x), number=self.f.extents[self.k])

    def softmax(self, x):
        return self.f.structured("linalg.softmax dimension(1)", [x], self.f.empty(x.labels, "f32"))

    def layer_norm(self, x):
        deviations = self.op("arith.subf", x, self.mean(x))
        variance = self.mean(self.op("arith.mulf", deviations, deviations))
        return self.op("arith.mulf", deviations, self.op("math.rsqrt", variance))

    def text(self, *results):
        return self.f.text(results)


def build(cli, source, *options, target="gfx942"):
    """Makes "bundle", and gives its kernels."""
    (cli.folder / "f.mlir").write_text(source)
    return cli.json("compile", "f.mlir", "-t", target, "-o", "bundle", *options)["kernels"]


def normal(*shape, scale=1.0):
    return np.random.default_rng(0).normal(0, scale, shape).astype(np.float32)


def softmax(x):
    with np.errstate(invalid="ignore"):
        powers = np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("target", TARGETS)
def test_a_softmax_is_one_launch_that_reads_its_rows_once(cli, target):
    rows = Rows(37, 1001)
    assert len(build(cli, rows.text(rows.softmax(rows.x)), target=target)) == 1
    assert "is read once" in cli("explain", "f.mlir", "-t", target).stdout
    x = normal(37, 1001, scale=10)
    x[1, 100:] = -np.inf  # Masked.
    x[2] = -np.inf
    x[3, 7] = np.nan
    x[4] += 1e4
    np.testing.assert_allclose(cli.run("bundle", x), softmax(x), rtol=2e-5, atol=1e-37)


@pytest.mark.parametrize(("options", "launches"), [([], 2), (["--strict"], 3)])
def test_the_slices_of_a_split_softmax_may_be_wholly_masked(cli, options, launches):
    rows = Rows(3, 9000)
    source = rows.text(rows.softmax(rows.x))
    assert len(build(cli, source, "--set=rows_split=5", *options)) == launches
    x = normal(3, 9000, scale=10)
    x[0, 50:] = -np.inf
    x[1, :8000] = -np.inf
    np.testing.assert_allclose(cli.run("bundle", x), softmax(x), rtol=2e-5, atol=1e-37)


def test_a_large_input_that_is_read_once_is_streamed(cli):
    source = Path(__file__).parents[2] / "bench/workloads/rms_norm.mlir"
    for chip, streams in (("mi300x", True), ("mi210", False)):
        cli("compile", source, "-t", chip, "-o", chip, "--emit", "mlir")
        [listing] = (cli.folder / chip).glob("*_0.mlir")
        assert ("lw.non_temporal" in listing.read_text()) == streams


def test_a_printed_schedule_can_be_set(cli):
    rows = Rows(37, 1001)
    source = rows.text(rows.softmax(rows.x))
    [first] = build(cli, source, "--set=rows_waves_k=2,rows_loop=on")
    [again] = build(cli, source, *(f"--set={key}={x}" for key, x in first["schedule"].items()))
    assert again["schedule"] == first["schedule"]


def test_few_long_rows_are_split_unasked(cli):
    rows = Rows(2, 500_000)
    [kernel] = build(cli, rows.text(rows.fold("arith.addf", rows.x)))
    assert int(kernel["schedule"]["rows_split"]) > 8


def test_a_dynamic_softmax_takes_any_shape(cli):
    rows = Rows(1, 1, dynamic=True)
    build(cli, rows.text(rows.softmax(rows.x)))
    for shape in [(1, 1), (5, 128), (3, 129), (2, 4096), (2, 4097), (70, 4100)]:
        x = normal(*shape, scale=5)
        np.testing.assert_allclose(cli.run("bundle", x), softmax(x), rtol=2e-5)
    assert cli.run("bundle", normal(0, 7)).shape == (0, 7)
    assert cli.run("bundle", normal(7, 0)).shape == (7, 0)


@pytest.mark.parametrize("split", [1, 6])
def test_a_variance_survives_a_large_mean(cli, split):
    """In f32, E[x^2] - mean^2 would keep none of this variance's digits."""
    rows = Rows(4, 3000)
    build(cli, rows.text(rows.layer_norm(rows.x)), f"--set=rows_split={split}")
    x = normal(4, 3000) + 10_000
    wide = x.astype(np.float64)
    expected = (wide - wide.mean(axis=1, keepdims=True)) / wide.std(axis=1, keepdims=True)
    np.testing.assert_allclose(cli.run("bundle", x), expected, atol=5e-3)


def test_a_norm_also_writes_the_residual_sum_that_it_starts_from(cli):
    rows = Rows(33, 768)
    total = rows.op("arith.addf", rows.x, rows.f.argument(rows.x.labels, "f32"))
    assert len(build(cli, rows.text(total, rows.layer_norm(total)))) == 1
    cli.checks("bundle")


def test_moved_roundings_are_listed_and_strict_has_none(cli):
    rows = Rows(8, 300, "f16")
    build(cli, rows.text(rows.cast(rows.softmax(rows.cast(rows.x, "f32")), "f16")))

    def notes(*options):
        return cli.json("explain", "f.mlir", "-t", "gfx942", *options)["kernels"][0]["notes"]

    assert [note.partition(",")[0] for note in notes()] == [
        "a division by a row's value is a multiplication by its reciprocal",
        "an exponential is the hardware's own",
    ]
    assert notes("--strict") == []
    cli.checks("f.mlir", "-t", "gfx942")
    cli.checks("f.mlir", "-t", "gfx942", "--strict")


ARGMAX = """
func.func @f(%x: tensor<6x5000xf32>) -> tensor<6xi32> {
  %least = arith.constant dense<0xFF800000> : tensor<6xf32>
  %zeros = arith.constant dense<0> : tensor<6xi32>
  %r:2 = linalg.generic {iterator_types = ["parallel", "reduction"], indexing_maps = [
      affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m)>, affine_map<(m, k) -> (m)>]}
      ins(%x : tensor<6x5000xf32>) outs(%least, %zeros : tensor<6xf32>, tensor<6xi32>) {
  ^bb0(%in: f32, %best: f32, %at: i32):
    %k = linalg.index 1 : index
    %here = arith.index_cast %k : index to i32
    %wins = arith.cmpf PREDICATE, %in, %best : f32
    %larger = arith.maximumf %in, %best : f32
    %where = arith.select %wins, %here, %at : i32
    linalg.yield %larger, %where : f32, i32
  } -> (tensor<6xf32>, tensor<6xi32>)
  return %r#1 : tensor<6xi32>
}"""


@pytest.mark.parametrize("split", [1, 4])
@pytest.mark.parametrize("predicate", ["ogt", "oge"])
def test_an_argmax_breaks_ties_as_its_source_does(cli, predicate, split):
    assert len(build(cli, ARGMAX.replace("PREDICATE", predicate), f"--set=rows_split={split}")) == 1
    x = normal(6, 5000).round().clip(-2, 2)
    x[0] = -np.inf
    expected = x.argmax(axis=1) if predicate == "ogt" else 4999 - x[:, ::-1].argmax(axis=1)
    np.testing.assert_array_equal(cli.run("bundle", x), expected)


def test_one_results_dynamic_dimension_may_be_anothers_unit_one(cli):
    source = """
    func.func @f(%in3: tensor<?x?x9xf32>, %a: tensor<1xf32>, %b: tensor<?x?xf32>)
        -> (tensor<1xf32>, tensor<?xf32>) {
      %x = tensor.collapse_shape %in3 [[0, 1], [2]] : tensor<?x?x9xf32> into tensor<?x9xf32>
      %flat = tensor.collapse_shape %b [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
      %r:2 = linalg.generic {iterator_types = ["parallel", "reduction"], indexing_maps = [
          affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m)>, affine_map<(m, k) -> (m)>]}
          ins(%x : tensor<?x9xf32>) outs(%a, %flat : tensor<1xf32>, tensor<?xf32>) {
      ^bb0(%in: f32, %sum: f32, %most: f32):
        %more = arith.addf %sum, %in : f32
        %larger = arith.maximumf %most, %in : f32
        linalg.yield %more, %larger : f32, f32
      } -> (tensor<1xf32>, tensor<?xf32>)
      return %r#0, %r#1 : tensor<1xf32>, tensor<?xf32>
    }"""
    build(cli, source)
    x, zero = np.arange(9, dtype=np.float32)[None, None], np.zeros(1, np.float32)
    np.testing.assert_array_equal(cli.run("bundle", x, zero, zero[None], results=2), [[36], [8]])


def test_an_update_that_is_not_associative_runs_in_order(cli):
    rows = Rows(70, 90, "i32")

    def update(body, x, before):
        return body("arith.xori", "i32", body("arith.muli", "i32", before, 31), x)

    build(cli, rows.text(rows.f.generic([rows.x], rows.f.fill(rows.m, "i32", 7), update, rows.k)))
    x = np.random.default_rng(0).integers(0, 1000, (70, 90), np.int32)
    expected = np.full(70, 7, np.int32)
    for column in x.T:
        expected = expected * 31 ^ column
    np.testing.assert_array_equal(cli.run("bundle", x), expected)


WINDOWS = """
func.func @f(%x: tensor<2x11x13x24xf32>, %w: WINDOW) -> tensor<2x5x6x24xf32> {
  %init = arith.constant dense<-1.0> : tensor<2x5x6x24xf32>
  %y = linalg.OP {strides = dense<2> : vector<2xi64>}
      ins(%x, %w : tensor<2x11x13x24xf32>, WINDOW) outs(%init : tensor<2x5x6x24xf32>)
      -> tensor<2x5x6x24xf32>
  return %y : tensor<2x5x6x24xf32>
}"""


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("op", "window", "judge"),
    [
        ("pooling_nhwc_max", (3, 3), lambda x, w: np.maximum(x.max(axis=(4, 5)), -1)),
        ("pooling_nhwc_sum", (3, 3), lambda x, w: x.sum(axis=(4, 5)) - 1),
        (
            "depthwise_conv_2d_nhwc_hwc",
            (3, 3, 24),
            lambda x, w: np.einsum("nyxcij,ijc->nyxc", x, w) - 1,
        ),
    ],
)
def test_windows_take_no_matrix_instructions(cli, target, op, window, judge):
    type_ = f"tensor<{'x'.join(map(str, window))}xf32>"
    assert len(build(cli, WINDOWS.replace("OP", op).replace("WINDOW", type_), target=target)) == 1
    assert cli.json("profile", "bundle", "--device=emulator")["matrix_instructions"] == 0
    x, w = normal(2, 11, 13, 24, scale=4).round(), normal(*window, scale=4).round()
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(1, 2))[:, ::2, ::2]
    np.testing.assert_array_equal(cli.run("bundle", x, w), judge(windows, w))


def test_the_check_sees_one_element_dropped_from_a_long_row(cli):
    def source(kept):
        return f"""
        func.func @f(%x: tensor<16x100000xf32>) -> tensor<16xf32> {{
          %zeros = arith.constant dense<0.0> : tensor<16xf32>
          %part = tensor.extract_slice %x[0, 0] [16, {kept}] [1, 1]
              : tensor<16x100000xf32> to tensor<16x{kept}xf32>
          %sum = linalg.reduce {{ arith.addf }} ins(%part : tensor<16x{kept}xf32>)
              outs(%zeros : tensor<16xf32>) dimensions = [1]
          return %sum : tensor<16xf32>
        }}"""

    build(cli, source(100_000))
    assert cli.checks("bundle")["check"]["verdict"] == "passed"
    build(cli, source(99_999))
    (cli.folder / "bundle/source.mlir").write_text(source(100_000))
    assert cli.json("run", "bundle", "--check", status=1)["check"]["wrong"] >= 12


class TestASumThatWasAProduct:
    """A release compiled a dot product of rows as a product, and users have stored such choices."""

    PROBLEM = ("mk,mk->m", "--size", "m=40,k=512", "-t", "mi300x")

    def schedule(self, cli, *options):
        return cli.json("compile", *self.PROBLEM, "-o", "bundle", *options)["kernels"][-1][
            "schedule"
        ]

    def test_it_is_rows_unless_a_products_field_is_set(self, cli):
        assert self.schedule(cli)["instruction"] == "none"
        assert self.schedule(cli, "--set=split_k=2")["split_k"] == "2"
        cli.checks("bundle")

    def test_its_tuning_result_still_applies(self, cli, monkeypatch):
        monkeypatch.setenv(
            "LANEWISE_TUNING_DIR", str(shutil.copytree(STORED, cli.folder / "store"))
        )
        [entry] = STORED.iterdir()
        stored = dict(word.split("=") for word in json.loads(entry.read_text())["schedule"].split())
        assert stored.items() <= self.schedule(cli).items()
        cli.checks("bundle")
