"""Quantised operands reach the quick paths however they are spelt, and stay exact there."""

import json
import re
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from differential.coded_operands import E2M1, NIBBLES, Coded, CodedProduct, as_saved

TARGETS = ["gfx90a", "gfx942", "gfx950", "gfx1201", "sm_90"]
MXFP4 = Coded("choice", "table", scale="shifts", type="f32")
MXFP8 = Coded("f8E4M3FN", scale="powf", type="f32")
BLOCK_FP8 = Coded("f8E4M3FN", scale="f32", group=128, type="f32")


def plain(kind):
    return Coded("plain", scale="", type=kind)


def assembly(cli, product, *options):
    cli("compile", product.write(cli), *options, "--emit", "asm", "-o", "bundle")
    return "".join(path.read_text() for path in (cli.folder / "bundle").glob("*.s"))


def is_exact(cli, product, *options):
    np.testing.assert_array_equal(product.run(cli, *options), product.expected)


@pytest.mark.parametrize("storage", NIBBLES)
def test_every_spelling_of_packed_nibbles_is_decoded_by_the_word(cli, storage):
    product = CodedProduct(plain("f16"), Coded(storage, zero="integer"), (5, 40, 160))
    options = ["-t", "gfx942", "--data-tiling=rhs"]
    assert "4-bit unsigned codes" in product.notes(cli, *options)
    is_exact(cli, product, *options)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", ["f16", "bf16"])
@pytest.mark.parametrize("stored", ["f8E4M3FN", "f8E5M2"])
def test_every_fp8_code_keeps_its_value(cli, target, kind, stored):
    product = CodedProduct(plain(kind), Coded(stored, scale="", type=kind), (1, 256, 32))
    x, weights = product.arguments
    codes = np.zeros((256, 32), np.uint8)
    codes[range(256), np.arange(256) % 32] = range(256)
    weights = codes.view(weights.dtype)
    result = product.run(cli, "-t", target, arguments=[np.ones_like(x), weights])
    np.testing.assert_array_equal(result[0], weights.astype(np.float32).sum(1))


@pytest.mark.parametrize("tiling", ["off", "rhs"])
def test_ocp_fp8_takes_the_fp8_instruction_of_gfx942_with_minus_zero_and_nan(cli, tiling):
    fp8 = Coded("f8E4M3FN", scale="", type="f32")
    product = CodedProduct(fp8, fp8, (256, 256, 32))
    codes = np.full((256, 32), 0x80, np.uint8)
    codes[:, 5] = range(256)
    both = codes.view(ml_dtypes.float8_e4m3fn)
    options = ["-t", "gfx942", "--data-tiling", tiling, "--strict"]
    values = both.astype(np.float64)
    np.testing.assert_array_equal(
        product.run(cli, *options, arguments=[both, both]), values @ values.T
    )
    assert "_fp8_fp8" in assembly(cli, product, *options)


@pytest.mark.parametrize(
    ("lhs", "rhs"), [(MXFP4, MXFP4), (MXFP8, MXFP4), (MXFP4, MXFP8), (MXFP8, MXFP8)]
)
@pytest.mark.parametrize("shape", [(3, 50, 352), (256, 128, 512)])
def test_gfx950_applies_mx_scales_in_the_instruction(cli, lhs, rhs, shape):
    product = CodedProduct(lhs, rhs, shape)
    options = ["-t", "gfx950"] + ["--set=instruction=v_mfma_f32_16x16x128_f8f6f4"] * (shape[0] < 16)
    is_exact(cli, product, *options)
    multiply = re.search("v_mfma_scale_f32.*", assembly(cli, product, *options))[0]
    assert len(re.findall("(cbsz|blgp):4", multiply)) == [lhs, rhs].count(MXFP4)


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "gfx1201", "sm_89"])
def test_block_scales_keep_the_fp8_instruction_unless_it_is_strict(cli, target):
    product = CodedProduct(BLOCK_FP8, replace(BLOCK_FP8, shared_by=128), (70, 160, 320))
    is_exact(cli, product, "-t", target)

    def instruction(*options):
        kernels = cli.json("explain", "coded.mlir", "-t", target, *options)["kernels"]
        return kernels[-1]["schedule"]["instruction"]

    assert re.search("fp8|f8|e4m3", instruction())
    assert not re.search("fp8|f8|e4m3", instruction("--strict"))
    options = ["-t", target, "--fuse=all", "--set=scale_sums=off"]
    assert "--strict" in cli.refuses("explain", "coded.mlir", *options)


@pytest.mark.parametrize("scale_sums", ["on", "off"])
@pytest.mark.parametrize("path", ["lds", "async", "registers"])
@pytest.mark.parametrize("target", ["gfx950", "sm_80"])
def test_codes_and_scales_take_every_path(cli, target, path, scale_sums):
    weights = Coded(zero="integer", group=64, type="bf16")
    product = CodedProduct(plain("bf16"), weights, (40, 70, 416))
    options = ["-t", target, f"--set=rhs_path={path},scale_sums={scale_sums}", "--fuse=all"]
    is_exact(cli, product, *options)
    assert ("each sum of" in product.notes(cli, *options)) == (scale_sums == "on")
    assert cli.checks("coded.mlir", *options)["check"]["passed"]


@pytest.mark.parametrize("weights", ["gptq", "int4", "q4_0"])
@pytest.mark.parametrize("path", ["lds", "registers"])
def test_decoded_pairs_reach_the_matrix_instruction_with_no_move(cli, weights, path):
    options = ["--weights", weights, "--data-tiling=rhs", "-t", "gfx950", "--emit=asm"]
    settings = f"tile_m=64,tile_n=64,tile_k=128,waves_k=1,split_k=1,stages=2,rhs_path={path}"
    cli("compile", "64x64x2048", *options, f"--set={settings},scale_sums=off,drain=off", "-o", "b")
    [listing] = (cli.folder / "b").glob("*.s")
    loop = re.search(
        r"(?ms)^(\.LBB\w+):(?:(?!^\.LBB).)*v_mfma.*?branch\w+ \1$", listing.read_text()
    )[0]
    assert loop.count("v_mov_b32") + loop.count("v_perm_b32") <= 2
    assert ("v_pk_mul_f16" in loop) == (weights != "int4")


def test_a_bf16_scale_is_rounded_as_the_source_rounds_it(cli):
    product = CodedProduct(plain("bf16"), Coded(zero="constant", type="bf16"), (32, 256, 32))
    x, words, scales = product.arguments
    scales = np.random.default_rng(0).normal(size=scales.shape).astype(scales.dtype)
    codes = (words[:, :, None] >> np.arange(0, 32, 4) & 15).reshape(256, 32).astype(np.float32) - 8
    rounded = (codes * scales.astype(np.float32)).astype(scales.dtype).astype(np.float32)
    arguments = [np.eye(32).astype(x.dtype), words, scales]
    result = product.run(cli, "-t", "gfx942", "--strict", "--fuse=all", arguments=arguments)
    np.testing.assert_array_equal(result, rounded.T)


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "sm_90"])
def test_every_finite_e8m0_scales_every_e2m1(cli, target):
    product = CodedProduct(plain("bf16"), replace(MXFP4, scale="powf", type="bf16"), (32, 253, 32))
    x, _, _ = product.arguments
    codes = np.tile((np.arange(16) * 0x11).astype(np.uint8), (253, 1))
    exponents = np.arange(253, dtype=np.uint8)[:, None]
    arguments = [np.eye(32).astype(x.dtype), codes, exponents]
    result = product.run(cli, "-t", target, "--fuse=all", arguments=arguments)
    np.testing.assert_array_equal(result.T, E2M1.repeat(2) * 2.0 ** (exponents - 127.0))


def test_the_next_rows_nan_scale_stays_out_of_a_ragged_step(cli):
    product = CodedProduct(MXFP4, MXFP4, (256, 256, 160))
    arguments = product.arguments
    arguments[1][1::2] = 255
    settings = "--set=tile_m=256,tile_n=128,tile_k=256,waves_k=1"
    result = product.run(cli, "-t", "gfx950", settings, arguments=arguments)
    np.testing.assert_array_equal(result[::2], product.expected[::2])
    assert np.isnan(result[1::2]).all()


def test_a_table_that_is_no_known_type_is_looked_up_in_registers(cli):
    product = CodedProduct(plain("f16"), Coded("shift", "table"), (4, 32, 64))
    (cli.folder / "other.mlir").write_text(
        product.text().replace("dense<[0.0, 0.5,", "dense<[0.0, 7.0,")
    )
    report = cli.checks("other.mlir", "-t", "gfx942", "--fuse=all")
    assert report["check"]["passed"]
    assert len(cli.json("explain", "other.mlir", "-t", "gfx942", "--fuse=all")["kernels"]) == 1


class TestPacking:
    def pack(self, cli, product, target):
        """Packs every argument that the bundle takes packed, and gives the files to pass."""
        cli("compile", product.write(cli), "-t", target, "--data-tiling=rhs", "-o", "layer")
        manifest = json.loads((cli.folder / "layer/manifest.json").read_text())
        assert len(manifest["variants"][0]["launches"]) == 1
        files, sizes = [], {}
        for number, (array, spec) in enumerate(
            zip(product.arguments, manifest["arguments"], strict=True)
        ):
            files.append(f"{number}.npy")
            np.save(cli.folder / files[-1], as_saved(array))
            if "packed" in spec:
                files[-1] = f"{number}.safetensors"
                report = cli.json(
                    "pack", "layer", "--arg", number, "-i", f"{number}.npy", "-o", files[-1]
                )
                sizes[number] = report["bytes"] / array.nbytes
        return files, sizes

    def test_it_keeps_their_width_and_takes_scales_and_zero_points(self, cli):
        product = CodedProduct(
            plain("f16"), Coded("columns", zero="integer", group=64), (8, 256, 512)
        )
        files, sizes = self.pack(cli, product, "gfx942")
        assert sizes == {1: 1, 2: 1, 3: 1}
        np.testing.assert_array_equal(cli.run("layer", *files), product.expected)

    @pytest.mark.parametrize(
        "weights",
        [Coded("k_by_n", zero="integer"), Coded("f8E4M3FN", group=0), replace(MXFP4, type="f16")],
    )
    @pytest.mark.parametrize(("first", "second"), [("gfx942", "gfx950"), ("gfx950", "gfx1100")])
    def test_what_is_packed_for_one_target_serves_another(self, cli, weights, first, second):
        product = CodedProduct(plain("f16"), weights, (3, 50, 160))
        files, _ = self.pack(cli, product, first)
        result = cli.run("coded.mlir", *files, options=["-t", second, "--packed-like", files[1]])
        np.testing.assert_array_equal(result, product.expected)

    @pytest.mark.parametrize(
        "weights", [Coded("halves", zero="constant"), Coded("f8E4M3FN", group=0)]
    )
    def test_constants_are_packed_as_they_are_compiled(self, cli, weights):
        product = CodedProduct(plain("f16"), weights, (3, 50, 160), constant_rhs=True)
        assert "stored packed" in product.notes(cli, "-t", "gfx942")
        is_exact(cli, product, "-t", "gfx942")
