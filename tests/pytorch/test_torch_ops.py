"""Lanewise's array functions as ops of `torch.library`, and attention from PyTorch."""

import copy
import json
import math

import pytest
import torch
from safetensors.torch import save_file
from torch.nn import functional
from torch_cases import ON, compiled, kinds_of

import lanewise as lw
import lanewise.torch

sdpa = functional.scaled_dot_product_attention


def under_other_back_ends(function):
    yield torch.compile(function, backend="aot_eager", fullgraph=True)
    yield compiled(function)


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


def test_a_call_can_be_exported():
    class Model(torch.nn.Module):
        def forward(self, x):
            return lw.attention(lw.matmul(x, x, **ON), x, x, **ON)

    x = torch.randn(1, 1, 8, 8)
    program = torch.export.export(Model(), (x,))
    assert "lanewise.einsum" in str(program) and "lanewise.attention" in str(program)
    torch.testing.assert_close(program.module()(x), sdpa(x @ x, x, x), rtol=1e-4, atol=1e-4)


def test_attention_has_gradients_for_all_its_options():
    shapes = ((2, 4, 5, 8), (2, 2, 7, 8), (2, 2, 7, 16), (4, 1, 7), (4,))
    inputs = [torch.randn(*shape, requires_grad=True) for shape in shapes]
    options = {"scale": 0.4, "window": 3, "softcap": 2.0}

    def function(q, k, v, mask, sinks):
        return lw.attention(q, k, v, mask=mask, sinks=sinks, return_lse=True, **options, **ON)

    def plainly(q, k, v, mask, sinks):
        scores = 2 * (q @ k.repeat_interleave(2, 1).mT * 0.2).tanh() + mask
        scores = scores.masked_fill(~torch.ones(5, 7).bool().tril(2).triu(0), -math.inf)
        lse = scores.logsumexp(-1).logaddexp(sinks[:, None])
        return (scores - lse[..., None]).exp() @ v.repeat_interleave(2, 1), lse

    def with_gradients(forward):
        out, lse = forward(*inputs)
        return out, lse, torch.autograd.grad(out.sin().sum() + lse.cos().sum(), inputs)

    for forward in under_other_back_ends(function):
        torch.testing.assert_close(with_gradients(forward), with_gradients(plainly))
    given = {"mask": inputs[3], "sinks": inputs[4], **options, **ON}
    torch.library.opcheck(torch.ops.lanewise.attention, tuple(inputs[:3]), given)


def test_paged_attention_is_an_op():
    q, cache = torch.randn(6, 4, 16), torch.randn(10, 4, 2, 16)
    tables = [torch.tensor(x).int() for x in ([[7, 1], [2, 4]], [0, 5, 6], [5, 7])]

    def function(q):
        return lw.paged_attention(q * 2, cache, cache, *tables, causal=True, dtype=q.dtype, **ON)

    keys = cache[[2, 4]].flatten(0, 1)[:7].transpose(0, 1)
    last = sdpa(2 * q[5, :, None], keys, keys, enable_gqa=True)[:, 0]
    for forward in under_other_back_ends(function):
        torch.testing.assert_close(forward(q)[5], last)
    given = {"dtype": "bf16", **ON}
    torch.library.opcheck(torch.ops.lanewise.paged_attention, (q, cache, cache, *tables), given)
    assert "attention" in kinds_of(lanewise.torch.explain(function, q, target="mi300x").launches)


def test_sdpa_takes_groups_masks_and_rows_that_see_nothing():
    def function(q, k, mask):
        masked = sdpa(q, k, k, mask, enable_gqa=True)
        shorter = sdpa(q[:, :2], k, k, is_causal=True, scale=0.3)
        return masked, shorter, sdpa(q[0], q[0], q[0], is_causal=True)

    mask = torch.rand(5, 7) > 0.3
    mask[2] = False
    inputs = (torch.randn(1, 4, 5, 8), torch.randn(1, 2, 7, 8), mask)
    torch.testing.assert_close(compiled(function)(*inputs), function(*inputs))
    report = lanewise.torch.explain(function, *inputs, target="mi300x")
    assert kinds_of(report.launches) == ["attention"] * 3


def test_sdpa_keeps_pytorchs_strides_and_autocasts_type_at_any_length(sources):
    def function(x):
        heads = x.view(1, -1, 2, 16).transpose(1, 2)
        with torch.autocast("cpu", torch.bfloat16):
            return sdpa(heads, heads, heads, is_causal=True).transpose(1, 2).view(-1, 32)

    forward = compiled(function, dynamic=True)
    for length in (5, 37):
        x = torch.randn(length, 32).bfloat16().float()
        torch.testing.assert_close(forward(x), function(x), rtol=2e-2, atol=2e-2)
    assert len(sources) == 1


@torch.no_grad()
def test_pytorchs_own_attention_layer_reaches_the_fused_kernel():
    layer, x = torch.nn.MultiheadAttention(32, 2, batch_first=True).eval(), torch.randn(2, 9, 32)

    def function(x):
        return layer(x, x, x, need_weights=False)[0]

    torch.testing.assert_close(compiled(function)(x), function(x))
    assert "attention" in kinds_of(lanewise.torch.explain(function, x, target="mi300x").launches)


def test_an_op_with_no_target_says_how_to_give_one(monkeypatch):
    for name in ("LANEWISE_HIP_LIBRARY", "LANEWISE_CUDA_LIBRARY"):
        monkeypatch.setenv(name, "/nonexistent")
    x = torch.randn(1, 1, 3, 8)
    with pytest.raises(lw.InputError, match=r'set_default_target\("mi300x"\)'):
        torch.ops.lanewise.attention(x, x, x)
    with pytest.raises(lw.InputError, match='pass target="mi300x"'):
        lanewise.torch.explain(torch.sin, x)
