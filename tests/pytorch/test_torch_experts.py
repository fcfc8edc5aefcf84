"""Grouped products and expert layers as ops, and in Transformers."""

import copy

import pytest
import torch
import transformers
from torch.nn import functional
from torch_cases import ON, check_accuracy, compiled

import lanewise as lw
import lanewise.torch

ENDS = torch.tensor([8, 8, 24], dtype=torch.int32)
IDS = {"input_ids": torch.tensor([[3, 9, 33, 7, 21]])}


def with_gradients(function, *inputs):
    result = function(*inputs)
    varied = [each for each in inputs if each.requires_grad]
    return result, torch.autograd.grad(result, varied, torch.cos(result.detach() * 0 + 1))


def mixtral(experts):
    config = transformers.MixtralConfig(
        vocab_size=64,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        num_local_experts=4,
        initializer_range=0.2,
    )
    return transformers.AutoModelForCausalLM.from_config(config, experts_implementation=experts)


@pytest.mark.parametrize(
    "shapes", [((24, 16), (3, 16, 8)), ((3, 8, 16), (16, 24)), ((8, 24), (24, 16))]
)
def test_grouped_products_and_their_gradients_are_pytorchs(shapes):
    a, b = (torch.randn(*shape, requires_grad=True) for shape in shapes)
    expected = with_gradients(lambda a, b: functional.grouped_mm(a, b, offs=ENDS), a, b)
    ours = torch.compile(
        lambda a, b: lw.grouped_matmul(a, b, ENDS, **ON), backend="aot_eager", fullgraph=True
    )
    torch.testing.assert_close(with_gradients(ours, a, b), expected)
    torch.library.opcheck(torch.ops.lanewise.grouped_matmul, (a, b, ENDS), ON)


def plainly(x, gate_up, down, ids, factors):
    is_known = (ids >= 0) & (ids < len(down))
    gate, up = torch.einsum("tk,tjnk->tjn", x, gate_up[ids * is_known]).chunk(2, -1)
    hidden = functional.silu(gate) * up
    return torch.einsum("tjn,tjkn,tj->tk", hidden, down[ids * is_known], factors * is_known)


def layer_inputs():
    shapes = ((5, 32), (4, 64, 32), (4, 32, 32), (5, 2))
    x, gate_up, down, factors = ((torch.randn(*each) / 4).requires_grad_() for each in shapes)
    return x, gate_up, down, torch.tensor([[0, 3], [3, 1], [-1, 0], [1, 4], [3, 0]]), factors


def test_moe_is_an_op_with_gradients():
    inputs = layer_inputs()
    ours = compiled(lambda *inputs: lw.moe(*inputs))
    torch.testing.assert_close(with_gradients(ours, *inputs), with_gradients(plainly, *inputs))
    torch.library.opcheck(torch.ops.lanewise.moe, inputs, ON)


@torch.no_grad()
def test_quantised_experts_are_ops():
    x, *stacks, ids, factors = (each.detach() for each in layer_inputs())
    gate_up, down = (lw.quantize(each, "int8") for each in stacks)
    values, ends = [torch.tensor(w.dequantize()) for w in (gate_up, down)], torch.full([4], 5).int()

    def function(x):
        return lw.grouped_matmul(lw.moe(x, gate_up, down, ids, factors), down, ends)

    expected = plainly(x, *values, ids, factors) @ values[1][0].T
    torch.testing.assert_close(compiled(function)(x), expected)
    operands = (x, gate_up._handle, down._handle, ids, factors)
    torch.library.opcheck(torch.ops.lanewise.quantized_moe, operands, ON)
    torch.library.opcheck(torch.ops.lanewise.quantized_grouped_matmul, (x, down._handle, ends), ON)


@pytest.mark.parametrize("experts", ["lanewise", "grouped_mm"])
def test_mixtral_is_as_accurate_as_pytorch(experts):
    def ours(model):
        model.set_experts_implementation(experts)

    check_accuracy(mixtral("eager").eval(), IDS, lambda out: out.logits, ours=ours)


@pytest.mark.parametrize("experts", ["lanewise", "grouped_mm"])
def test_mixtral_trains(experts, thorough):
    model, gradients = mixtral("eager"), []
    ours = copy.deepcopy(model)
    ours.set_experts_implementation(experts)
    for forward in (model, compiled(ours)):
        forward(**IDS, labels=IDS["input_ids"]).loss.backward()
        gradients.append([each.grad for each in forward.parameters()])
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_explain_counts_only_the_experts_that_a_token_chooses():
    def seconds(top):
        with torch.device("meta"):
            shapes = ((1, 2048), (8, 8192, 2048), (8, 2048, 4096), (1, top))
            x, gate_up, down, factors = (torch.empty(each).bfloat16() for each in shapes)
            ids = torch.empty(1, top, dtype=torch.long)
        inputs = (x, gate_up, down, ids, factors)
        return lanewise.torch.explain(lambda *x: lw.moe(*x), *inputs, target="rx9070xt").seconds

    assert seconds(4) / seconds(1) == pytest.approx(4, rel=0.3)
