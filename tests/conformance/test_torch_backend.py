"""`torch.compile` with the back end, on the emulator, against PyTorch's own results."""

import copy
import json

import pytest
import torch
import transformers
from safetensors.torch import save_file
from torch.nn import functional

import lanewise as lw
import lanewise.torch
from built import ROOT
from docs.run_page import run_page
from lanewise import _core

ON = {"target": "mi300x", "device": "emulator"}
TINY = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
IDS = torch.tensor([[0, 9, 33, 7, 21], [5, 60, 2, 2, 48]])
PADDED = {"input_ids": IDS, "attention_mask": (IDS != 0).long()}


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setenv("LANEWISE_KERNEL_CACHE", "")
    torch.manual_seed(0)
    torch._dynamo.reset()


@pytest.fixture
def sources(monkeypatch):
    """Of the graphs' parts that the compiler is given."""
    seen, compile_ = [], _core.compile

    def spy(source, *rest):
        seen.extend([source] * source.startswith(b"func.func @graph"))
        return compile_(source, *rest)

    monkeypatch.setattr(_core, "compile", spy)
    return seen


def compiled(function, dynamic=None, **options):
    options = {**ON, "fallback": False, **options}
    return torch.compile(function, backend="lanewise", dynamic=dynamic, options=options)


def llama(layers):
    config = transformers.LlamaConfig(**TINY, num_hidden_layers=layers, num_key_value_heads=2)
    return transformers.LlamaForCausalLM(config).eval()


def error_of(result, exact):
    return (result.double() - exact).norm()


@torch.no_grad()
def test_a_decoder_in_bf16_is_as_accurate_as_pytorch_and_its_layers_compile_once(sources):
    model = llama(layers=4).bfloat16()
    exact = copy.deepcopy(model).double()(**PADDED).logits
    logits = compiled(model, target="rx9070xt")(**PADDED).logits
    assert error_of(logits, exact) <= 2 * error_of(model(**PADDED).logits, exact)
    assert len(sources) == 3  # Before the layers, one of them, and after them.


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generation_gives_the_same_greedy_tokens(cache, pytestconfig):
    if not pytestconfig.getoption("thorough"):
        pytest.skip("needs --thorough")
    model = llama(layers=1)
    options = {"max_new_tokens": 5, "pad_token_id": 0, "cache_implementation": cache}
    expected = model.generate(**PADDED, **options)
    model.forward = compiled(model.forward)
    assert model.generate(**PADDED, **options).tolist() == expected.tolist()


def test_training_gives_pytorchs_gradients():
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, 0, "gelu", batch_first=True)
    x, gradients = torch.randn(2, 5, 16), []
    for run in (layer, compiled(layer)):
        layer.zero_grad()
        run(x).sin().sum().backward()
        gradients.append([each.grad for each in layer.parameters()])
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_a_convolutional_network_matches():
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic"
    )
    model, image = transformers.ResNetModel(config).eval(), torch.randn(2, 3, 24, 20)
    torch.testing.assert_close(compiled(model)(image).pooler_output, model(image).pooler_output)


def test_views_are_read_in_place_and_results_have_pytorchs_strides(monkeypatch):
    def function(turned, stepped, repeated):
        return turned.exp(), (turned + stepped * repeated)[1:].t(), turned[2]

    base = torch.randn(24, 24)
    views = (base[:6].t(), base[:, 1::4], base[0, :6].expand(24, 6))
    given, call = [], lw.Kernel.__call__
    monkeypatch.setattr(lw.Kernel, "__call__", lambda *all: given.extend(all[1:]) or call(*all))
    torch.testing.assert_close(compiled(function)(*views), function(*views), check_stride=True)
    assert [(x.data_ptr(), x.is_contiguous()) for x in given] == [
        (x.data_ptr(), True) for x in views
    ]


def test_one_compile_serves_every_length(sources):
    def function(x, length):
        joined = torch.cat([x[:, -1:], x.softmax(1)], 1).flatten()
        return joined * torch.arange(length).sum() + x.size(1)

    run = compiled(function, dynamic=True)
    for rows, columns, length in ((3, 5, 7), (4, 9, 11), (2, 130, 6)):
        x = torch.randn(rows, columns)
        torch.testing.assert_close(run(x, length), function(x, length))
    assert len(sources) == 1


def test_attention_takes_groups_masks_and_rows_that_see_nothing():
    def function(q, k, mask):
        masked = functional.scaled_dot_product_attention(q, k, k, mask, enable_gqa=True)
        return masked, functional.scaled_dot_product_attention(k, k, k, is_causal=True, scale=0.3)

    mask = torch.rand(5, 7) > 0.3
    mask[2] = False
    arguments = (torch.randn(1, 4, 5, 8), torch.randn(1, 2, 7, 8), mask)
    torch.testing.assert_close(compiled(function)(*arguments), function(*arguments))


def test_an_op_that_is_lacking_runs_in_pytorch_and_is_reported():
    def function(x):
        return (x + 1).t().sort().values * 2

    x = torch.randn(4, 6)
    with pytest.warns(lanewise.torch.FallbackWarning, match=r"aten.sort \(1\): it has no lowering"):
        torch.testing.assert_close(compiled(function, fallback=True)(x), function(x))
    with pytest.raises(RuntimeError, match=r"fallback is False.*\n  aten.sort"):
        compiled(function)(x)


@pytest.mark.filterwarnings("ignore::lanewise.torch.FallbackWarning")
@pytest.mark.parametrize("fallback", [True, False])
def test_a_store_into_a_cache_reaches_the_callers_tensor(fallback):
    def step(cache, places, values):
        cache.index_copy_(1, places, values * 2)
        return cache.sum(1)

    cache, places, values = torch.randn(2, 8, 4), torch.tensor([5, 1]), torch.randn(2, 2, 4)
    expected = cache.clone()
    total = compiled(step, fallback=fallback)(cache, places, values)
    torch.testing.assert_close((total, cache), (step(expected, places, values), expected))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"target": None}, r'pass options=\{"target": "mi300x"\}'), ({"tile": 1}, "option 'tile'")],
)
def test_options_that_cannot_work_say_why(options, message, monkeypatch):
    for name in ("LANEWISE_HIP_LIBRARY", "LANEWISE_CUDA_LIBRARY"):
        monkeypatch.setenv(name, "/nonexistent")
    with pytest.raises(RuntimeError, match=message):
        compiled(lambda x: x + 1, **{"device": "auto", **options})(torch.ones(2))


def test_the_array_functions_are_ops_under_any_back_end():
    a, b, bias = (torch.randn(*shape, requires_grad=True) for shape in ((3, 16), (16, 8), (8,)))
    weight = lw.quantize(b.T, "int8")

    def function(a, b, bias):
        plain = lw.matmul(a, b, bias=bias, activation="silu", **ON)
        return plain + lw.linear(a, b.T, **ON) + lw.linear(a, weight, **ON)

    expected = (
        functional.silu(a @ b + bias) + a @ b + a.detach() @ torch.tensor(weight.dequantize()).T
    )
    for run in (torch.compile(function, backend="aot_eager", fullgraph=True), compiled(function)):
        result = run(a, b, bias)
        torch.testing.assert_close(result, expected)
        gradients = (
            torch.autograd.grad(x.sum(), (a, b, bias), retain_graph=True)
            for x in (result, expected)
        )
        torch.testing.assert_close(*gradients)
    torch.library.opcheck(
        torch.ops.lanewise.einsum, ("mk,kn->nm", a, b), {"activation": "tanh", **ON}
    )
    torch.library.opcheck(torch.ops.lanewise.quantized_linear, (a.detach(), weight._handle), ON)


@torch.no_grad()
def test_linear_layers_are_quantised_or_loaded_in_one_call(tmp_path):
    def network():
        return torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Linear(64, 8))

    model, x = network(), torch.randn(2, 3, 32)
    rounded = lanewise.torch.quantize(copy.deepcopy(model), "int4", skip=["2"], group=32)
    model[0].weight.copy_(torch.tensor(rounded[0].quantized.dequantize()))
    torch.testing.assert_close(compiled(rounded)(x), model(x))

    tensors = {
        f"0.{name}": torch.tensor(each) for name, each in rounded[0].quantized.tensors.items()
    }
    save_file(
        {**tensors, "0.bias": model[0].bias, "2.weight": model[2].weight},
        tmp_path / "m.safetensors",
    )
    scheme = {"targets": ["Linear"], "weights": {"num_bits": 4, "group_size": 32}}
    config = {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "config_groups": {"": scheme},
    }
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": config}))
    loaded = lanewise.torch.load_quantized(network(), tmp_path, **ON)
    assert type(loaded[2]) is torch.nn.Linear
    torch.testing.assert_close(loaded[0](x), model[0](x))


def test_explain_models_a_call_on_meta_tensors():
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(256, 256, dtype=torch.float16)

        def forward(self, x):
            return self.layer(x).relu()

    with torch.device("meta"):
        blocks = torch.nn.Sequential(Block(), Block(), Block())
        x = torch.empty(8, 256, dtype=torch.float16)
    last = lanewise.torch.QuantizedLinear(lw.quantize(torch.ones(64, 256), "fp8"))
    report = lanewise.torch.explain(lambda x: last(blocks(x).sort().values), x, target="mi300x")
    assert [len(part.launches) for part in report.parts[:3]] == [1, 1, 1]
    assert report.parts[3].launches[0].kernel.startswith("linear")
    alone = lw.compile(
        "8x256x256", "mi300x", rhs="nk", types="f16,f16,f16", bias=True, activation="relu"
    )
    assert report.parts[0].seconds == pytest.approx(alone.profile()["modelled_seconds"], rel=0.05)
    assert "In PyTorch: aten.sort (1)" in str(report)
    assert report.html().count("<rect") == sum(len(part.launches) for part in report.parts)


def test_the_docs_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(ROOT / "docs/pytorch.md")
    assert "<svg" in (tmp_path / "launches.html").read_text()
