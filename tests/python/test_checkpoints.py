import json

import gguf
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import lanewise as lw

LAYER = "model.layers.0.mlp.up_proj"
WEIGHT = np.random.default_rng(0).standard_normal((16, 256), np.float32)
TYPES = gguf.GGMLQuantizationType


def write(folder, tensors, config, file="config.json"):
    """Each tensor is a shard of its own."""
    shards = {f"{LAYER}.{name}": f"model-{i}.safetensors" for i, name in enumerate(tensors)}
    for (key, shard), tensor in zip(shards.items(), tensors.values(), strict=True):
        save_file({key: tensor}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    nested = {"quantization_config": config} if file == "config.json" else config
    (folder / file).write_text(json.dumps(nested))


def compressed(weights, lhs=None, **others):
    scheme = {"targets": ["Linear"], "weights": weights, "input_activations": lhs}
    method = {"quant_method": "compressed-tensors", "format": "pack-quantized"}
    return {**method, "config_groups": {"group_0": scheme}, **others}


def write_gguf(path, tensors, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    for name, (data, type_) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=type_)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128}
INT4 = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 128}


@pytest.mark.parametrize(
    ("format", "config", "file", "added", "lhs"),
    [
        ("gptq", GPTQ, "config.json", "", None),
        ("gptq", {**GPTQ, "checkpoint_format": "gptq_v2"}, "config.json", ",v2", None),
        ("gptq", {**GPTQ, "bits": 8, "dynamic": {"+:.*up_": {"bits": 4}}}, "config.json", "", None),
        ("gptq", {"bits": 4, "group_size": 128}, "quantize_config.json", "", None),
        (
            "awq",
            {"w_bit": 4, "q_group_size": 128, "version": "GEMM"},
            "quant_config.json",
            "",
            None,
        ),
        ("int4", compressed(INT4), "config.json", "", None),
        ("fp8", {"quant_method": "fp8"}, "config.json", "", "fp8"),
        (
            "fp8_block",
            {"quant_method": "fp8", "weight_block_size": [128, 128]},
            "config.json",
            "",
            "fp8_block,group=128",
        ),
        ("nvfp4", {"quantization": {"quant_algo": "NVFP4"}}, "hf_quant_config.json", "", "nvfp4"),
    ],
)
def test_the_format_comes_from_the_configuration(tmp_path, format, config, file, added, lhs):
    saved = lw.quantize(WEIGHT, format)
    write(tmp_path, {**saved.tensors, "bias": WEIGHT[0, :16]}, config, file)
    for path in (tmp_path, tmp_path / "model-1.safetensors"):
        loaded = lw.Quantized.load(path, LAYER)
        assert (loaded.spelling, loaded.quantize_lhs) == (saved.spelling + added, lhs)
        assert {name: each.tobytes() for name, each in loaded.tensors.items()} == {
            name: each.tobytes() for name, each in saved.tensors.items()
        }
        np.testing.assert_array_equal(loaded.bias, WEIGHT[0, :16])


def test_a_layer_takes_the_scheme_that_names_it_most_exactly(tmp_path):
    config = compressed({**INT4, "num_bits": 8})
    config["config_groups"]["group_1"] = {"targets": ["re:.*up_proj$"], "weights": INT4}
    write(tmp_path, lw.quantize(WEIGHT, "int4").tensors, config)
    assert lw.Quantized.load(tmp_path, f"{LAYER}.weight_packed").shape == (16, 256)


def test_one_expert_is_read_from_a_tensor_of_several(tmp_path):
    experts = [lw.quantize(WEIGHT * scale, "mxfp4") for scale in (1, -3)]
    blocks, scales = (np.stack([x.tensors[name] for x in experts]) for name in experts[0].tensors)
    tensors = {
        "experts.down_proj_blocks": blocks.reshape(2, 16, 8, 16),
        "experts.down_proj_scales": scales.view(ml_dtypes.float8_e8m0fnu),
    }
    save_file(tensors, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text('{"quantization_config": {"quant_method": "mxfp4"}}')
    loaded = lw.Quantized.load(tmp_path, "experts.down_proj", expert=1)
    np.testing.assert_array_equal(loaded.dequantize(), experts[1].dequantize())
    with pytest.raises(lw.InputError, match="holds 2 experts: choose one with expert="):
        lw.Quantized.load(tmp_path, "experts.down_proj")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (None, "no config.json with a quantization_config"),
        ({"quant_method": "bitsandbytes"}, "the quant_method 'bitsandbytes' is unsupported"),
        ({**GPTQ, "checkpoint_format": "marlin"}, "GPTQ in the layout 'marlin'"),
        ({**GPTQ, "desc_act": True}, "has no 'g_idx', which its configuration needs"),
        (compressed({**INT4, "symmetric": False}), "has no 'weight_zero_point'"),
        ({**GPTQ, "bits": 3}, "gptq of 3 bits"),
        ({**GPTQ, "bits": "four"}, "'bits' cannot be \"four\""),
        ({**GPTQ, "group_size": 64}, r"'qzeros' has the shape \(2, 2\), but .* \(4, 2\)"),
        ({"quant_method": "awq", "version": "gemv"}, "AWQ in the layout 'gemv'"),
        (compressed({**INT4, "num_bits": 6}), "int6 codes"),
        (compressed(INT4, format="marlin-24"), "format 'marlin-24'"),
        (compressed(INT4, transform_config={"config_groups": {"v": {}}}), "rotates"),
        (compressed(INT4, {"symmetric": False}), "zero points are unsupported: quantize_lhs=False"),
    ],
)
def test_a_variant_that_is_lacking_is_named(tmp_path, config, message):
    write(tmp_path, lw.quantize(WEIGHT, "gptq").tensors, config)
    with pytest.raises(lw.InputError, match=message):
        lw.Quantized.load(tmp_path, LAYER)


def test_a_missing_or_damaged_part_is_named(tmp_path):
    def refuses(message, name=LAYER):
        with pytest.raises(lw.InputError, match=message):
            lw.Quantized.load(tmp_path, name)

    write(tmp_path, {"weight": WEIGHT}, GPTQ)
    refuses("is not quantised")
    write(tmp_path, lw.quantize(WEIGHT, "gptq").tensors, GPTQ)
    refuses(f"no layer 'layers.0.mlp.up_proj': it has {LAYER}", "layers.0.mlp.up_proj")
    (tmp_path / "config.json").write_text("{")
    refuses("config.json' is not JSON")
    (tmp_path / "model-2.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    refuses("git lfs pull")
    (tmp_path / "model-1.safetensors").unlink()
    refuses("model-1.safetensors' is missing")


@pytest.mark.parametrize("type_", [TYPES.Q4_0, TYPES.Q8_0, TYPES.Q4_K, TYPES.Q6_K, TYPES.MXFP4])
def test_a_gguf_layer_gives_the_values_that_gguf_does(tmp_path, type_):
    """From any bytes but those that could make a scale infinite."""
    values, size = gguf.GGML_QUANT_SIZES[type_]
    rows = np.random.default_rng(size).integers(0, 256, (2, 8, 256 // values * size), np.uint8)
    rows[(rows & 0x7F) >= 0x78] &= 0xBF
    if type_ == TYPES.MXFP4:
        rows[..., ::17] = 120 + rows[..., ::17] % 16
    tensors = {"first.weight": (WEIGHT, None), "blk.0.ffn_up_exps.weight": (rows, type_)}
    write_gguf(tmp_path / "m.gguf", tensors, split_max_tensors=1)
    weight = lw.Quantized.load(tmp_path / "m-00001-of-00002.gguf", "blk.0.ffn_up_exps", expert=1)
    y = lw.linear(np.eye(256, dtype=np.float32), weight, target="gfx1201", device="emulator")
    np.testing.assert_array_equal(y.T, gguf.dequantize(rows[1], type_))


def test_a_gguf_file_that_cannot_serve_says_why(tmp_path):
    path = tmp_path / "m.gguf"
    write_gguf(path, {"a.weight": (gguf.quantize(WEIGHT, TYPES.Q5_0), TYPES.Q5_0)})
    with pytest.raises(lw.InputError, match="the layer 'a' is Q5_0, and not Q4_0"):
        lw.Quantized.load(path, "a.weight")
    with pytest.raises(lw.InputError, match="no layer 'b': it has a"):
        lw.Quantized.load(path, "b")
    (tmp_path / "cut.gguf").write_bytes(path.read_bytes()[:-100])
    with pytest.raises(lw.InputError, match="is it whole"):
        lw.Quantized.load(tmp_path / "cut.gguf", "a")
