import copy
import json
import random

import ml_dtypes
import numpy as np
import pytest
from arrays import assert_equal, product, whole
from safetensors.numpy import save_file

import lanewise as lw
from differential.random_quantised import FORMATS, draw_weight
from lanewise import _core

ON = {"target": "mi300x", "device": "emulator"}


def int4(n, k):
    """Whole numbers, which are exact in it."""
    values = whole(n, k)
    values[:, ::32] = -7.5
    return lw.quantize(values, "int4", group=32)


def test_a_plain_weight_is_transposed():
    x, w, bias = whole(2, 3, 40), whole(24, 40), whole(24)
    assert_equal(lw.linear(x, w, bias, "relu", **ON), np.maximum(product(x, w.T) + bias, 0))
    assert_equal(lw.linear(x[0, 0], w, **ON), product(x[0, 0], w.T))


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_gives_the_product_with_its_values(format):
    k = 256 if format.startswith("q") else 200
    weight, x = draw_weight(random.Random(format), format, 37, k), whole(3, k)
    assert (weight.format, weight.shape) == (format, (37, k))
    y = lw.linear(x, weight, dtype="f32", **ON)
    assert_equal(y, product(x, weight.dequantize().T))


def test_leading_dimensions_are_kept_and_any_view_is_taken():
    weight, x, bias = int4(24, 64), whole(3, 2, 128)[:, :, ::2], whole(24, dtype=np.float32)
    expected = np.maximum(product(x, weight.dequantize().T) + bias, 0)
    y = lw.linear(x, weight, bias, "relu", **ON)
    assert y.dtype == np.float16
    assert_equal(y, expected)
    out = np.zeros((2, 3, 24), np.float16).transpose(1, 0, 2)
    assert lw.linear(x, weight, bias, "relu", out=out, **ON) is out
    assert_equal(out, expected)
    assert_equal(lw.linear(x[0, 0], weight, bias, "relu", **ON), expected[0, 0])
    assert lw.linear(x[:0], weight, bias, "relu", **ON).shape == (0, 2, 24)


def test_weights_are_packed_and_uploaded_once_whatever_the_rows(gpu, monkeypatch):
    weight, compiled, packed = int4(48, 128), [], []
    compile_, pack = _core.compile, lw.Kernel._pack
    monkeypatch.setattr(_core, "compile", lambda *args: compiled.append(args[0]) or compile_(*args))
    monkeypatch.setattr(lw.Kernel, "_pack", lambda *args: packed.append(args[1]) or pack(*args))
    x = gpu.put(whole(5, 128))
    gpu.calls()
    lw.linear(x, weight)
    assert gpu.calls().count("upload") == len(weight.tensors)
    packed.clear()
    for m in (5, 1, 70, 9, 33):
        x = gpu.put(whole(1, m, 128))
        gpu.calls()
        y = lw.linear(x, weight)
        assert not [call for call in gpu.calls() if "upload" in call.lower()]
        assert_equal(y, product(whole(1, m, 128), weight.dequantize().T))
    assert compiled == [b"5x48x128", b"1x48x128", b"?x48x128"]
    assert not packed
    assert_equal(lw.linear(x, copy.deepcopy(weight)), np.asarray(y, np.float64))


def test_a_graph_captures_a_call_once_the_weights_are_on_the_device(gpu):
    weight, x = int4(32, 64), gpu.put(whole(2, 2, 64))
    out = gpu.put(np.zeros((2, 2, 32), np.float16))
    with gpu.capture(7), pytest.raises(lw.InputError, match="once before the capture"):
        lw.linear(x, weight, out=out, stream=7)
    lw.linear(x, weight)
    with gpu.capture(7) as graph:
        lw.linear(x, weight, out=out, stream=7)
    graph.replay(7)
    assert_equal(out, product(whole(2, 2, 64), weight.dequantize().T))


@pytest.mark.parametrize("format", ["fp8", "fp8_block", "mxfp4", "mxfp8"])
def test_activations_are_rounded_on_the_fly_as_they_are_on_the_host(format):
    """Against an identity, the result is the activations as they were quantised."""
    x = np.random.default_rng(0).standard_normal((4, 136), np.float32)
    x *= np.float32([[1], [1e-3], [300], [0]])
    x[0, :8] = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -7]  # Ties in fp4, and a value to be clamped.
    identity = lw.Quantized.from_tensors(
        "fp8",
        {"weight": np.eye(136).astype(ml_dtypes.float8_e4m3fn), "weight_scale": np.float32(1)},
    )
    rounded = lw.quantize(x, format, group=128 if format == "fp8_block" else None)
    expected = rounded.dequantize()
    assert not np.array_equal(expected, x)
    np.testing.assert_allclose(lw.linear(x, identity, quantize_lhs=format, **ON), expected, 3e-7)
    np.testing.assert_allclose(lw.linear(rounded, identity, dtype="f32", **ON), expected, 3e-7)


def test_a_layer_with_an_input_scale_quantises_its_activations_unless_told_not_to():
    tensors = {"weight": np.eye(32, dtype=np.int8), "weight_scale": np.float32(2)}
    weight = lw.Quantized.from_tensors("int8", {**tensors, "input_scale": np.float32(0.5)})
    x = np.zeros((1, 32), np.float32)
    x[0, :5] = [0.3, 0.25, 0.75, 100, -100]
    assert_equal(lw.linear(x, weight, **ON)[0, :5], np.float64([1, 0, 2, 127, -128]))
    assert_equal(lw.linear(x, weight, quantize_lhs=False, **ON), 2 * np.float64(x))
    x[0, :5] = [254, 1, 3, -5, 2.9]
    y = lw.linear(x, weight, quantize_lhs="int8", **ON)
    assert_equal(y[0, :5], np.float64([508, 0, 8, -8, 4]))


def test_the_ends_of_an_exponent_are_the_least_scale_and_nan():
    codes = np.full((3, 32), 0x22, np.uint8)  # Ones.
    scales = np.uint8([[0, 0], [254, 0], [255, 127]])
    weight = lw.Quantized.from_tensors("mxfp4", {"weight_packed": codes, "weight_scale": scales})
    y = lw.linear(np.eye(1, 64, dtype=np.float32), weight, **ON)
    assert_equal(y, np.float64([[2.0**-127, 2.0**127, np.nan]]))


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (whole(3, 32), {}, r"x has the shape \(3, 32\), .* last extent to be 64"),
        (whole(3, 64, dtype=np.int8), {}, "activations of f16, bf16 or f32, not i8"),
        (whole(3, 64), {"quantize_lhs": "awq"}, "no format 'awq' for activations"),
        (whole(3, 64), {"quantize_lhs": "fp8,static"}, "needs the layer's 'input_scale'"),
        (whole(3, 64), {"dtype": "i32"}, "needs a float result"),
        (whole(3, 1, 64), {"out": np.zeros((3, 24))}, r"of shape \(3, 1, 24\)"),
    ],
)
def test_a_call_that_cannot_work_says_why(x, options, message):
    with pytest.raises(lw.InputError, match=message):
        lw.linear(x, int4(24, 64), **options, **ON)


def test_the_command_line_takes_a_weights_spelling_and_tensors(cli, tmp_path):
    weight, x = int4(32, 128), whole(4, 128)
    save_file(dict(weight.tensors), tmp_path / "w.safetensors")
    options = ["--weights", weight.spelling, "--types", "f16", "-t", "gfx1201"]
    cli("compile", "?x32x128", *options, "--data-tiling", "rhs", "-o", "layer")
    specs = json.loads((tmp_path / "layer/manifest.json").read_text())["arguments"]
    assert [spec["name"] for spec in specs] == ["input", *weight.tensors]
    files = []
    for index, spec in list(enumerate(specs))[1:]:
        files.append(f"w.safetensors:{spec['name']}")
        if "packed" in spec:
            cli("pack", "layer", "--arg", index, "-i", files[-1], "-o", f"{index}.safetensors")
            files[-1] = f"{index}.safetensors"
    assert_equal(cli.run("layer", x, *files), product(x, weight.dequantize().T))
