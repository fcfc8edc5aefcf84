"""Layers that each format's own package wrote, loaded and run, against that package's values.

The weights are multiplied by an identity in f32, so the result is each value as the kernel read it.
GGUF needs no PyTorch, so its test is with the package's others, in tests/python.
"""

import importlib.util
import json

import numpy as np
import pytest
import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import (
    QuantizationArgs,
    QuantizationConfig,
    preset_name_to_scheme,
)
from compressed_tensors.quantization.lifecycle.forward import fake_quantize
from compressed_tensors.quantization.utils import (
    calculate_qparams,
    compute_dynamic_scales_and_zp,
    generate_gparam,
)
from safetensors.torch import save_file

import lanewise as lw
from built import BUILD

N, K = 64, 256
ON = {"target": "mi300x", "device": "emulator"}


def load_file_of(package_path):
    """By its path, since the packages around these files need a GPU's libraries."""
    spec = importlib.util.spec_from_file_location("writer", BUILD / "format-writers" / package_path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("LANEWISE_KERNEL_CACHE", "")


@pytest.fixture
def holds(tmp_path):
    def check(tensors, config, expected, error=0.0, joint=".", **options):
        """`error` is relative, for a package that rounds its own values."""
        named = {f"layer{joint}{name}": each.contiguous() for name, each in tensors.items()}
        save_file(named, tmp_path / "model.safetensors")
        (tmp_path / "config.json").write_text(json.dumps({"quantization_config": config}))
        weight = lw.Quantized.load(tmp_path, "layer", **options)
        on_device = lw.linear(torch.eye(weight.shape[1]), weight, quantize_lhs=False, **ON)
        for values in (weight.dequantize(), on_device.numpy().T):
            np.testing.assert_allclose(values, expected.float().numpy(), rtol=error)
        return weight

    return check


@pytest.mark.parametrize(("bits", "act_order"), [(4, False), (4, True), (8, False), (2, True)])
def test_gptq(holds, bits, act_order):
    import transformers.pytorch_utils  # noqa: F401  (the file expects it to be loaded)

    writer = load_file_of("auto_gptq/nn_modules/qlinear/qlinear_cuda.py")
    groups = (torch.randperm(K) if act_order else torch.arange(K)).int() // 64
    scales = (torch.rand(N, K // 64) + 0.5).half().float()
    zeros = torch.randint(1, 2**bits, scales.shape).float()
    plain = torch.nn.Linear(K, N, bias=False)
    plain.weight.data = (torch.randint(2**bits, (N, K)) - zeros[:, groups]) * scales[:, groups]
    layer = writer.QuantLinear(bits, 64, K, N, bias=False)
    layer.pack(plain, scales, zeros, groups)
    config = {"quant_method": "gptq", "bits": bits, "group_size": 64, "desc_act": act_order}
    weight = holds(layer.state_dict(), config, layer(torch.eye(K)).T)
    assert lw.Quantized.from_tensors("gptq", layer.state_dict()).spelling == weight.spelling


def test_awq(holds):
    writer = load_file_of("awq/utils/packing_utils.py")
    words, zeros = (torch.randint(-(2**31), 2**31, (rows, N // 8)).int() for rows in (K, K // 128))
    scales = torch.randn(K // 128, N).half()
    expected = writer.dequantize_gemm(words, zeros, scales.float(), 4, 128).T
    config = {"quant_method": "awq", "bits": 4, "group_size": 128, "version": "gemm"}
    holds({"qweight": words, "qzeros": zeros, "scales": scales}, config, expected)


def observed(weight, arguments):
    """The scales and zero points that a calibration by least and greatest values gives."""
    rows, length = {
        "tensor": weight.shape,
        "channel": (1, K),
        "block": arguments.block_structure,
    }.get(arguments.strategy, (1, arguments.group_size))
    padded = torch.nn.functional.pad(weight, (0, 0, 0, -len(weight) % rows))
    blocks = padded.reshape(-1, rows, K // length, length)
    low, high = blocks.amin((1, 3)), blocks.amax((1, 3))
    if arguments.strategy == "tensor":
        low, high = low[0], high[0]
    state = {}
    if arguments.strategy == "tensor_group":
        state["weight_global_scale"] = generate_gparam(weight.min(), weight.max())
    scale, zero = calculate_qparams(low, high, arguments, state.get("weight_global_scale"))
    return {**state, "weight": weight, "weight_scale": scale, "weight_zero_point": zero}


@pytest.mark.parametrize(
    ("preset", "layout", "format", "lhs"),
    [
        ("W4A16", "pack-quantized", "int4", None),
        ("W4A16_ASYM", "pack-quantized", "int4", None),
        ("W8A16", "pack-quantized", "int8", None),
        ("W8A8", "int-quantized", "int8", "int8"),
        ("W4A8", "int-quantized", "int8", "int8"),
        ("FP8", "float-quantized", "fp8", "fp8,static"),
        ("FP8_DYNAMIC", "float-quantized", "fp8", "fp8"),
        ("FP8_BLOCK", "float-quantized", "fp8_block", "fp8,group=128"),
        ("MXFP4A16", "mxfp4-pack-quantized", "mxfp4", None),
        ("MXFP4", "mxfp4-pack-quantized", "mxfp4", "mxfp4"),
        ("MXFP8", "mxfp8-quantized", "mxfp8", "mxfp8"),
        ("NVFP4", "nvfp4-pack-quantized", "nvfp4", "nvfp4"),
    ],
)
def test_compressed_tensors(holds, preset, layout, format, lhs):
    scheme = preset_name_to_scheme(preset, ["Linear"])
    compressor = BaseCompressor.get_value_from_registry(layout)
    tensors = compressor.compress(observed(torch.randn(164, K), scheme.weights), scheme)
    expected = compressor.decompress(tensors, scheme)["weight"]
    config = QuantizationConfig(config_groups={"group_0": scheme}, format=layout)
    error = 2.0**-7 if format == "nvfp4" else 0  # Its values come in bf16.
    weight = holds(tensors, config.model_dump(mode="json"), expected, error)
    assert (weight.format, weight.quantize_lhs) == (format, lhs)


@pytest.mark.parametrize("preset", ["FP8_DYNAMIC", "FP8_BLOCK", "NVFP4"])
def test_activations_are_quantised_as_compressed_tensors_does(preset):
    arguments: QuantizationArgs = preset_name_to_scheme(preset, ["Linear"]).input_activations
    x, tensors, whole = torch.randn(1, 8, K), {}, None
    if preset == "NVFP4":
        whole = tensors["input_global_scale"] = generate_gparam(x.min(), x.max())
    scale, zero = compute_dynamic_scales_and_zp(x, arguments, None, whole)
    expected = fake_quantize(x, scale, zero, arguments, global_scale=whole)
    tensors |= {"weight": torch.eye(K).to(torch.int8), "weight_scale": torch.ones(1)}
    lhs = {"FP8_DYNAMIC": "fp8", "FP8_BLOCK": "fp8_block", "NVFP4": "nvfp4"}[preset]
    y = lw.linear(x, lw.Quantized.from_tensors("int8", tensors, quantize_lhs=lhs), **ON)
    torch.testing.assert_close(y, expected, rtol=1e-6, atol=0)


def test_block_fp8_of_transformers(holds):
    from transformers import FineGrainedFP8Config
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize

    codes, scales = (torch.randn(256, K) * 100).clamp(-448, 448), torch.rand(2, 2)
    tensors = {"weight": codes.to(torch.float8_e4m3fn), "weight_scale_inv": scales}
    expected = Fp8Dequantize(None)._dequantize_one(*tensors.values())
    weight = holds(tensors, FineGrainedFP8Config().to_dict(), expected)
    assert weight.quantize_lhs == "fp8_block,group=128"


def test_mxfp4_of_transformers(holds):
    from transformers import Mxfp4Config
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    blocks = torch.randint(256, (3, N, K // 32, 16), dtype=torch.uint8)
    scales = torch.randint(100, 150, blocks.shape[:3], dtype=torch.uint8)
    expected = convert_moe_packed_tensors(blocks, scales)[2].T
    tensors = {"blocks": blocks, "scales": scales}
    holds(tensors, Mxfp4Config().to_dict(), expected, joint="_", expert=2)
