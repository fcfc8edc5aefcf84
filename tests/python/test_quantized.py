"""Making a `Quantized`. tests/conformance holds the formats against their own packages."""

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from differential.random_quantised import FORMATS

FP8 = ml_dtypes.float8_e4m3fn
# The most that a value may be off by, over the largest magnitude: half a step, or an MX clamp.
ERRORS = {
    **dict.fromkeys(["gptq", "awq", "int4", "q4_k"], 1 / 14.5),
    **dict.fromkeys(["int8", "q8_0"], 1 / 230),
    **dict.fromkeys(["fp8", "fp8_block"], 1 / 27),
    **{"mxfp4": 1 / 4, "mxfp8": 1 / 8, "nvfp4": 1 / 5.6, "q4_0": 1 / 7.9, "q6_k": 1 / 61},
}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def zeros(dtype, *shape):
    return np.zeros(shape, dtype)


def gptq(**changes):
    layer = {
        "qweight": zeros("i4", 32, 16),
        "qzeros": zeros("i4", 2, 2),
        "scales": zeros("f2", 2, 16),
    }
    return {**layer, **changes}


@pytest.mark.parametrize("format", FORMATS)
def test_rounding_stays_within_half_a_step(format):
    weight = normal(133, 512 if format.startswith("q") else 301)
    weight[1], weight[2] = 0, np.abs(weight[2])
    rounded = lw.quantize(weight, format)
    assert (rounded.format, rounded.shape) == (format, weight.shape)
    error = np.abs(rounded.dequantize() - weight).max() / np.abs(weight).max()
    assert ERRORS[format] / 8 < error <= ERRORS[format]
    assert not rounded.dequantize()[1].any()


@pytest.mark.parametrize(
    ("format", "options", "spelling", "steps"),
    [
        ("gptq", {"asymmetric": True, "group": 32}, "gptq,group=32,scales=f16", 15),
        ("gptq", {"asymmetric": True, "bits": 8}, "gptq,group=row,scales=f16,bits=8", 255),
        ("INT4", {"asymmetric": True, "group": 48}, "int4,group=48,scales=f32,asymmetric", 15),
        (
            "int8",
            {"asymmetric": True, "group": "tensor"},
            "int8,group=tensor,scales=f32,asymmetric",
            255,
        ),
    ],
)
def test_zero_points_spend_every_code_on_the_values_range(format, options, spelling, steps):
    weight = np.abs(normal(9, 100)) - np.float32(0.3) * (np.arange(9) % 2)[:, None].astype("f4")
    rounded = lw.quantize(weight, format, **options)
    assert rounded.spelling == spelling
    assert np.abs(rounded.dequantize() - weight).max() <= 0.63 * np.ptp(weight) / steps


def test_gptq_zero_points_are_stored_less_one_and_borrow():
    layer = gptq(scales=np.ones((2, 16), "f2"))
    layer["qzeros"][:] = 0x77777777
    layer["qzeros"][0, 0] = 0x88888880 - 0x11111111
    values = lw.Quantized.from_tensors("gptq", layer).dequantize()
    assert list(values[:3, 0]) == [0, -8, -8]
    assert lw.Quantized.from_tensors("gptq", layer, v2=True).dequantize()[8, 0] == -7


@pytest.mark.parametrize(
    ("format", "shape", "scales", "group"),
    [
        ("fp8", (8, 4160), (8, 33), "128"),
        ("fp8", (8, 384), (8, 4), "96"),
        ("fp8", (8, 200), (8, 2), "128"),
        ("fp8", (8, 64), (8,), "row"),
        ("fp8", (8, 64), (), "tensor"),
        ("fp8_block", (160, 192), (2, 2), "128x128"),
        ("fp8_block", (256, 256), (4, 4), "64x64"),
    ],
)
def test_the_group_follows_from_the_shapes(format, shape, scales, group):
    tensors = {"weight": zeros(FP8, *shape), "weight_scale": zeros("f4", *scales)}
    assert f"group={group}," in lw.Quantized.from_tensors(format, tensors).spelling


def test_act_order_is_sorted_once_unless_its_groups_are_uneven():
    plain = np.arange(256) // 128
    uneven = (np.arange(256) > 9).astype(int)
    for groups, last in ((plain, "scales"), (plain[::-1], "order"), (uneven, "g_idx")):
        assert list(lw.Quantized.from_tensors("gptq", gptq(g_idx=groups)).tensors)[-1] == last


def test_it_keeps_a_copy_of_its_tensors():
    layer = {"weight": np.ones((2, 4), np.int8), "weight_scale": np.ones(2, ">f4")}
    weight = lw.Quantized.from_tensors("int8", layer)
    layer["weight"][:] = 5
    assert (weight.dequantize() == 1).all()


@pytest.mark.parametrize(
    ("format", "tensors", "message"),
    [
        ("nf4", {}, "no format 'nf4': the formats are gptq, awq"),
        ("int4", gptq(), "int4 needs the tensor 'weight_packed', but there are qweight"),
        ("awq", gptq(), "packed along k, as gptq's is"),
        ("gptq", gptq(qweight=zeros("i4", 256, 2)), "packed along n, as awq's is"),
        ("gptq", gptq(qweight=zeros("f2", 32, 16)), "'qweight' holds float16, but must hold int32"),
        ("gptq", gptq(qzeros=zeros("i4", 3, 2)), r"'qzeros' has the shape \(3, 2\), .* \(2, 2\)"),
        ("gptq", gptq(scales=zeros("f2", 2, 32), qzeros=zeros("i4", 2, 3)), "gptq of 3 bits"),
        (
            "gptq",
            gptq(g_idx=np.arange(256)),
            "names the groups 0 to 255, but there are scales for 2",
        ),
        ("gptq", gptq(qweight=zeros("i4", 24, 16)), "groups of 96 or of 128: say with group="),
        ("gptq", gptq(pre_quant_scale=zeros("f2", 256)), "no use for 'pre_quant_scale'"),
        ("fp8", {"weight": zeros(FP8, 8, 64), "weight_scale": zeros("f4", 3)}, "there are 8 rows"),
        ("mxfp4", {"blocks": zeros("u1", 4, 2, 16), "scales": zeros("u1", 4, 4)}, "'scales' has"),
        ("mxfp4", {"blocks": zeros("u1", 1, 3, 4, 2, 16)}, r"must be \[n, k / 2\]"),
        ("q4_k", {"weight": zeros("u1", 4, 210)}, "210 bytes in a row, but a block has 144"),
    ],
)
def test_tensors_that_do_not_fit_are_refused_with_the_cause(format, tensors, message):
    with pytest.raises(lw.InputError, match=message):
        lw.Quantized.from_tensors(format, tensors)


@pytest.mark.parametrize(
    ("weight", "format", "options", "message"),
    [
        (normal(4, 40), "q8_0", {}, "k is 40, but a row of q8_0 is made of whole blocks of 32"),
        (normal(4, 64), "mxfp4", {"group": 16}, "mxfp4 has groups of 32, not 16"),
        (normal(4, 64), "fp8", {"asymmetric": True}, "no zero points"),
        (normal(4, 64), "awq", {"bits": 8}, "awq has 4 bits, not 8"),
        (normal(4, 64), "int4", {"group": 0}, "the group is 0"),
        (normal(4, 64) * 1e6, "gptq", {}, "past float16"),
        (normal(4, 64) * np.inf, "int8", {}, "an infinity or a NaN"),
        (normal(64), "int8", {}, "must be a matrix"),
    ],
)
def test_a_weight_that_cannot_be_rounded_is_refused(weight, format, options, message):
    with pytest.raises(lw.InputError, match=message):
        lw.quantize(weight, format, **options)
