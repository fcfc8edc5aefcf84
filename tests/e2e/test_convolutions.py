"""The ways that a convolution goes. tests/differential holds their results to NumPy's."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

STORED = Path(__file__).parent / "tuning-v1-convolutions"
TARGETS = ["gfx942", "gfx1201", "sm_90"]


def tensor(shape, element="f16"):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def layer(op, image, weights, result, spatial, border, spread=1):
    """A named op of a bordered image. With a `spread`, zeros lie between its elements too."""
    low = [border * (axis in spatial) for axis in range(len(image))]
    strides = [spread if axis in spatial else 1 for axis in range(len(image))]
    padded = [(n - 1) * s + 1 + 2 * b for n, s, b in zip(image, strides, low, strict=True)]
    sums = tensor(result, "f32")
    return f"""
    func.func @layer(%x: {tensor(image)}, %w: {tensor(weights)}) -> {sums} {{
      %zeros = arith.constant dense<0.0> : {tensor(padded)}
      %padded = tensor.insert_slice %x into %zeros{low} {image} {strides}
          : {tensor(image)} into {tensor(padded)}
      %start = arith.constant dense<0.0> : {sums}
      %y = linalg.{op} ins(%padded, %w : {tensor(padded)}, {tensor(weights)})
          outs(%start : {sums}) -> {sums}
      return %y : {sums}
    }}"""


def nchw(batch, channels, size, outputs):
    image, result = ([batch, c, size, size] for c in (channels, outputs))
    return layer("conv_2d_nchw_fchw", image, [outputs, channels, 3, 3], result, (2, 3), 1)


def transposed(window, size=5):
    """With a stride of 2, from 16 channels to 8."""
    result = [2, *[2 * size + window - 2] * 2, 8]
    image, weights = [2, size, size, 16], [8, window, window, 16]
    return layer("conv_2d_nhwc_fhwc", image, weights, result, (1, 2), window - 1, spread=2)


DEPTHWISE = {
    "nhwc": layer(
        "depthwise_conv_2d_nhwc_hwc", *[[2, 8, 16, 8], [3, 3, 8], [2, 8, 16, 8]], (1, 2), 1
    ),
    "nchw": layer(
        "depthwise_conv_2d_nchw_chw", *[[2, 8, 8, 16], [8, 3, 3], [2, 8, 8, 16]], (2, 3), 1
    ),
}
# The blocks of 4 by 2 pixels by 8 channels, and of 4 by 8 pixels.
BLOCKS = {
    "nhwc": "--set=rows_block_0=8,rows_block_1=2,rows_block_2=4",
    "nchw": "--set=rows_block_0=8,rows_block_1=4,rows_block_2=1",
}


def write(cli, source):
    (cli.folder / "layer.mlir").write_text(source)
    return "layer.mlir"


def kernels(cli, source, *options):
    return cli.json("explain", write(cli, source), "-t", "mi300x", *options)["kernels"]


def launches(cli, source, *options):
    cli("compile", write(cli, source), "-t", "mi300x", "-o", "bundle", *options)
    return json.loads((cli.folder / "bundle/manifest.json").read_text())["variants"][0]["launches"]


def is_product(kernel):
    return dict(kernel["schedule"])["instruction"] != "none"


class TestBlocksOfRows:
    @pytest.mark.parametrize(("layout", "loads"), [("nhwc", 6 * 4 + 9), ("nchw", 6 * 3 + 2)])
    def test_a_lane_loads_each_element_once_and_in_vectors(self, cli, layout, loads):
        launches(cli, DEPTHWISE[layout], BLOCKS[layout], "--emit=asm")
        assert (cli.folder / "bundle/layer_0.s").read_text().count("buffer_load") == loads

    @pytest.mark.parametrize("target", TARGETS)
    @pytest.mark.parametrize("layout", DEPTHWISE)
    def test_blocks_that_hang_over_every_edge_pass_the_check(self, cli, layout, target):
        ragged = "--set=rows_block_0=3,rows_block_1=3,rows_block_2=3"
        cli.checks(write(cli, DEPTHWISE[layout]), "-t", target, ragged)

    def test_an_infinite_weight_times_the_border_is_a_nan(self, cli):
        weights = np.ones((8, 3, 3), np.float16)
        weights[:, 1, 0] = np.inf
        options = ["-t", "gfx942", "--set=rows_block_0=16"]
        image = np.ones((2, 8, 8, 16), np.float16)
        y = cli.run(write(cli, DEPTHWISE["nchw"]), image, weights, options=options)
        assert np.isnan(y[..., 0]).all()
        assert np.isposinf(y[..., 1:]).all()

    def test_a_field_of_shared_rows_turns_them_off(self, cli):
        [kernel] = kernels(cli, DEPTHWISE["nhwc"], "--set=rows_vector=8")
        assert kernel["schedule"]["rows_blocks"] == "off"

    def test_fields_of_both_kinds_are_refused(self, cli):
        source = write(cli, DEPTHWISE["nhwc"])
        message = cli.refuses(
            "explain", source, "-t", "gfx942", "--set=rows_depth=2,rows_block_0=2"
        )
        assert "no schedule with blocks" in message


class TestTheChoiceOfAWay:
    def test_a_large_nchw_layer_copies_its_operands_and_says_why(self, cli):
        *copies, product = kernels(cli, nchw(32, 256, 14, 256))
        assert [is_product(each) for each in copies] == [False, False]
        assert any("copying its operands" in x and "where they lie" in x for x in product["notes"])

    def test_a_small_one_is_not_worth_a_launch(self, cli):
        assert len(kernels(cli, nchw(1, 8, 8, 16))) == 1

    def test_a_product_writes_the_copy_that_the_next_one_reads(self, cli):
        first = nchw(1, 16, 8, 16).replace("@layer", "private @first")
        shape, sums = tensor([1, 16, 8, 8]), tensor([1, 16, 8, 8], "f32")
        call = f"func.call @first(%{{}}, %w) : ({shape}, {tensor([16, 16, 3, 3])}) -> {sums}"
        source = f"""{first}
        func.func @two(%x: {shape}, %w: {tensor([16, 16, 3, 3])}) -> {sums} {{
          %wide = {call.format("x")}
          %y = arith.truncf %wide : {sums} to {shape}
          %z = {call.format("y")}
          return %z : {sums}
        }}"""
        # The two copies of the weights, one of x, and the two products.
        assert len(launches(cli, source, "--set=rows_blocks=on")) == 5
        cli.checks("bundle")

    def test_constant_weights_are_transposed_when_compiling(self, cli):
        weights = np.random.default_rng(0).integers(-3, 4, (16, 8, 3, 3)).astype(np.float16)
        constant = (
            f'%w = arith.constant dense<"0x{weights.tobytes().hex()}"> : {tensor(weights.shape)}'
        )
        source = nchw(1, 8, 8, 16).replace(f", %w: {tensor(weights.shape)}", "")
        source = source.replace("%zeros =", f"{constant}\n%zeros =")
        assert len(launches(cli, source, "--set=rows_blocks=on")) == 2
        cli.checks("bundle")

    def test_narrow_groups_use_no_matrix_instructions(self, cli):
        image = [32, 56, 56, 32, 4]
        source = layer("conv_2d_nhwgc_gfhwc", image, [32, 4, 3, 3, 4], image, (1, 2), 1)
        assert [is_product(each) for each in kernels(cli, source)] == [False]


class TestPhases:
    @pytest.mark.parametrize(("window", "count"), [(2, 1), (3, 4), (4, 1)])
    def test_no_inserted_zero_is_multiplied(self, cli, window, count):
        found = launches(cli, transposed(window, size=40), "--set=split_k=1")
        assert len(found) == count
        useful = 2 * 40 * 40 * window * window * 16 * 8
        # What is left is the border.
        assert useful <= sum(each["multiply_adds"] for each in found) < 1.06 * useful

    def test_a_depthwise_layer_takes_one_launch_and_misses_no_infinity(self, cli):
        shapes = [1, 3, 3, 8], [3, 3, 8], [1, 5, 5, 8]
        source = layer("depthwise_conv_2d_nhwc_hwc", *shapes, (1, 2), 1, spread=2)
        assert len(launches(cli, source)) == 1
        image = np.ones(shapes[0], np.float16)
        image[0, 1, 1] = np.inf
        y = cli.run("bundle", image, np.ones(shapes[1], np.float16))
        assert np.isposinf(y[0, 1:4, 1:4]).all()
        assert np.isfinite(y).sum() == (25 - 9) * 8

    @pytest.mark.parametrize("target", TARGETS)
    def test_they_pass_the_check(self, cli, target):
        cli.checks(write(cli, transposed(3)), "-t", target, "--set=split_k=1")

    def test_strict_keeps_the_nan_of_an_inserted_zero(self, cli):
        image, weights = np.ones((2, 5, 5, 16), np.float16), np.ones((8, 2, 2, 16), np.float16)
        weights[:, 0, 0] = np.inf
        source = write(cli, transposed(2))
        skipped = cli.run(source, image, weights, options=["-t", "gfx942"])
        strict = cli.run(source, image, weights, options=["-t", "gfx942", "--strict"])
        assert (skipped[:, ::2, ::2] == 16).all()
        assert np.isnan(strict[:, ::2, ::2]).all()
        assert np.isposinf(skipped[:, 1::2, 1::2]).all()
        assert np.isposinf(strict[:, 1::2, 1::2]).all()


class TestWhatAReleaseStored:
    """It compiled each convolution as one product, as it is written."""

    @pytest.mark.parametrize(
        "source", [nchw(32, 256, 14, 256), transposed(3)], ids=["nchw", "phases"]
    )
    def test_its_tuning_result_still_applies(self, cli, monkeypatch, source):
        monkeypatch.setenv(
            "LANEWISE_TUNING_DIR", str(shutil.copytree(STORED, cli.folder / "store"))
        )
        [product] = filter(is_product, kernels(cli, source))
        assert "the schedule was found by `lanewise tune`" in product["notes"]
