"""Activations are quantised in the launch of the norm or the gate that makes them."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

WORKLOADS = Path(__file__).parents[2] / "bench/workloads"
FP8, BF16 = ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16
LAYERS = [
    "rms_norm_fp8_tokens",
    "rms_norm_fp8_blocks",
    "rms_norm_mxfp4",
    "silu_mul_int8_tokens",
    "silu_mul_fp8_blocks",
]


def text_of(name, rows):
    return (WORKLOADS / f"{name}.mlir").read_text().replace("8192", str(rows))


def write(cli, text):
    (cli.folder / "f.mlir").write_text(text)
    return "f.mlir"


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "gfx1100", "sm_90"])
@pytest.mark.parametrize("name", LAYERS)
def test_codes_and_scales_take_one_launch(cli, name, target):
    report = cli.checks(write(cli, text_of(name, 3)), "-t", target)
    assert len(report["kernels"]) == 1
    assert report["check"]["passed"]


@pytest.mark.parametrize(
    "settings", ["rows_vector=1,rows_loop=on,rows_depth=1", "rows_split=4", "rows_along=m"]
)
@pytest.mark.parametrize("name", ["rms_norm_fp8_blocks", "rms_norm_mxfp4"])
def test_blocks_are_quantised_exactly_as_numpy_does(cli, name, settings):
    # Rows of mean square 1 stay as they are in bf16, so the gains are what is quantised.
    rng = np.random.default_rng(0)
    x = rng.choice(np.float32([-1, 1]), (3, 4096))
    gains = (rng.normal(size=4096) * np.repeat(rng.lognormal(size=128), 32)).astype(BF16)
    gains = gains.astype(np.float32)
    options = ["-t", "gfx942", "--strict", "--fuse=all", "--set", settings]
    codes, scales = cli.run(write(cli, text_of(name, 3)), x, gains, options=options, results=2)
    blocks = (x * gains).reshape(*scales.shape, -1)
    greatest = abs(blocks).max(-1)
    if name == "rms_norm_mxfp4":
        np.testing.assert_array_equal(scales, 2 ** np.floor(np.log2(greatest / 4)))
        nibbles = (blocks / scales[..., None]).clip(-6, 6).astype(ml_dtypes.float4_e2m1fn)
        nibbles = nibbles.view(np.uint8)
        np.testing.assert_array_equal(
            codes.view(np.uint8), nibbles[..., ::2] | nibbles[..., 1::2] << 4
        )
    else:
        np.testing.assert_array_equal(scales, greatest / np.float32(448))
        expected = (blocks / scales[..., None]).clip(-448, 448).astype(FP8)
        np.testing.assert_array_equal(codes, expected.astype(np.float32))


@pytest.mark.parametrize("name", ["mxfp4", "mxfp8", "fp8_block"])
@pytest.mark.parametrize("k", [512, 500])
def test_activations_quantised_on_the_fly_reach_the_narrow_instruction(cli, name, k):
    options = [f"256x256x{k}", "--weights", name, "--quantize-lhs", name, "-t", "mi355x"]
    *before, product = cli.json("explain", *options)["kernels"]
    assert len(before) == (1 if k == 512 and name != "mxfp4" else 2)
    assert re.search("f8f6f4|fp8", product["schedule"]["instruction"])


def test_a_nan_spoils_the_scale_of_its_block_alone(cli):
    x, gains = np.ones((1, 4096), np.float32), np.ones(4096, np.float32)
    gains[130], gains[300] = -np.nan, -np.inf
    problem = write(cli, text_of("rms_norm_fp8_blocks", 1))
    _, [scales] = cli.run(problem, x, gains, options=["-t", "gfx942"], results=2)
    np.testing.assert_array_equal(scales[:4], np.float32([1, np.nan, np.inf, 1]) / np.float32(448))


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "gfx1201"])
@pytest.mark.parametrize(
    ("code", "dtype"), [("f8E4M3FN", FP8), ("f8E4M3FNUZ", ml_dtypes.float8_e4m3fnuz)]
)
def test_the_hardware_rounds_to_fp8_as_the_source_does(cli, code, dtype, target):
    tops = np.arange(2**16, dtype=np.uint32) << 16
    x = np.concatenate([tops, tops + 1, tops - 1]).view(np.float32)
    problem = write(
        cli,
        f"""func.func @f(%x: tensor<?xf32>) -> tensor<?xi8> {{
          %codes = arith.truncf %x : tensor<?xf32> to tensor<?x{code}>
          %bits = arith.bitcast %codes : tensor<?x{code}> to tensor<?xi8>
          return %bits : tensor<?xi8>
        }}""",
    )
    found = cli.run(problem, x, options=["-t", target]).view(dtype)
    with np.errstate(invalid="ignore"):
        expected = x.astype(dtype)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(found), ~numbers)
    np.testing.assert_array_equal(found[numbers].view(np.uint8), expected[numbers].view(np.uint8))


@pytest.mark.parametrize("name", ["rms_norm_fp8_tokens", "rms_norm_fp8_blocks"])
def test_the_product_after_it_reads_the_codes_and_scales(cli, name):
    text = text_of(name, 16)
    codes, scales = re.search(r"-> \((.*), (.*)\) \{", text).groups()
    wide, is_blocked = codes.replace("f8E4M3FN", "f32"), "blocks" in name
    weights = wide.replace("<16x", "<48x")
    m, n = ("m, g, k", "n, g, k") if is_blocked else ("m, k", "n, k")
    loops = "m, n" + m[1:]
    problem = write(
        cli,
        f"""{text.replace("func.func", "func.func private")}
        func.func @layer(%x: tensor<16x4096xbf16>, %gains: tensor<4096xbf16>, %w: {weights})
            -> tensor<16x48xf32> {{
          %codes, %scales = call @{name}(%x, %gains)
              : (tensor<16x4096xbf16>, tensor<4096xbf16>) -> ({codes}, {scales})
          %values = arith.extf %codes : {codes} to {wide}
          %empty = tensor.empty() : {wide}
          %factors = linalg.broadcast ins(%scales : {scales}) outs(%empty : {wide})
              dimensions = [{1 + is_blocked}]
          %real = arith.mulf %values, %factors : {wide}
          %zeros = arith.constant dense<0.0> : tensor<16x48xf32>
          %y = linalg.contract indexing_maps = [affine_map<({loops}) -> ({m})>,
              affine_map<({loops}) -> ({n})>, affine_map<({loops}) -> (m, n)>]
              ins(%real, %w : {wide}, {weights}) outs(%zeros : tensor<16x48xf32>)
              -> tensor<16x48xf32>
          return %y : tensor<16x48xf32>
        }}""",
    )
    assert cli.checks(problem, "-t", "mi300x")["check"]["passed"]
    first, _ = cli.json("profile", problem, "-t", "mi300x", "--set", "rows_split=1")["launches"]
    assert first["counted"]["global_bytes_written"] == 16 * (4096 + 4 * (32 if is_blocked else 1))
