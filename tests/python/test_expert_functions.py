"""`lw.grouped_matmul` and `lw.moe`."""

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw

RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.float16):
    return (RNG.normal(size=shape) / np.sqrt(shape[-1])).astype(dtype)


def layer(x, gate_up, down, ids, factors):
    x, gate_up, down = (each.astype(np.float64) for each in (x, gate_up, down))
    result = np.zeros_like(x)
    for token, choice in np.argwhere((ids >= 0) & (ids < len(down))):
        gate, up = np.split(gate_up[ids[token, choice]] @ x[token], 2)
        inner = gate / (1 + np.exp(-gate)) * up
        result[token] += factors[token, choice] * down[ids[token, choice]] @ inner
    return result


def routed(tokens, experts, top):
    return RNG.integers(0, experts, (tokens, top)), RNG.random((tokens, top), np.float32)


def assert_near(found, expected, share=0.01):
    assert np.abs(found.astype(np.float64) - expected).max() <= share * np.abs(expected).max()


@pytest.mark.parametrize("target", ["mi300x", "rx9070xt", "h100"])
def test_a_layer_has_the_values_of_its_definition(target):
    given = (8 * normal(33, 96), normal(5, 80, 96), normal(5, 96, 40), *routed(33, 5, 2))
    assert_near(lw.moe(*given, target=target), layer(*given), 0.002)


def test_a_changing_number_of_tokens_settles_on_one_bundle():
    weights = normal(4, 64, 32), normal(4, 32, 32)
    for tokens in (9, 10, 11, 16, 13):
        given = (normal(tokens, 32), *weights, *routed(tokens, 4, 2))
        assert_near(lw.moe(*given, target="mi300x"), layer(*given))


@pytest.mark.parametrize("tokens", [1, 20])
def test_a_nan_stays_with_its_token_or_its_expert(tokens):
    x, gate_up, down = normal(tokens, 32), normal(4, 64, 32), normal(4, 32, 32)
    ids, factors = routed(tokens, 3, 2)
    ids += 1
    ids[-1] = [-1, 2**40]
    gate_up[0] = down[0] = factors[-1] = x[0] = np.nan
    found = lw.moe(x, gate_up, down, ids, factors, target="mi300x")
    assert (found[-1] == 0).all()
    assert np.isfinite(found[1:]).all()


def test_no_tokens_give_no_rows():
    given = (normal(0, 32), normal(4, 64, 32), normal(4, 32, 32), *routed(0, 4, 2))
    assert lw.moe(*given, target="mi300x").shape == (0, 32)


@pytest.mark.parametrize("target", ["mi300x", "mi355x"])
@pytest.mark.parametrize("format", ["int4", "fp8_block", "mxfp4", "fp8", "gptq", "q4_0"])
def test_quantised_experts(format, target):
    gate_up, down = (lw.quantize(normal(3, *shape), format) for shape in [(256, 256), (256, 128)])
    x, routes = 8 * normal(19, 256, dtype=ml_dtypes.bfloat16), routed(19, 3, 2)
    expected = layer(x, gate_up.dequantize(), down.dequantize(), *routes)
    assert_near(
        lw.moe(x.astype(ml_dtypes.bfloat16), gate_up, down, *routes, target=target), expected
    )


def test_one_stack_may_be_plain():
    x, gate_up, routes = normal(5, 32), normal(2, 64, 32), routed(5, 2, 1)
    down = lw.quantize(normal(2, 32, 32), "q8_0")
    found = lw.moe(x, gate_up, down, *routes, target="mi300x")
    assert_near(found, layer(x, gate_up, down.dequantize(), *routes))


def test_a_stack_is_the_same_from_tensors_and_from_matrices():
    whole = lw.quantize(normal(3, 16, 64), "mxfp4")
    again = lw.Quantized.from_tensors("mxfp4", whole.tensors)
    assert again.shape == (3, 16, 64)
    np.testing.assert_array_equal(again.dequantize(), whole.dequantize())
    with pytest.raises(lw.InputError, match="expert 1 is"):
        lw.Quantized.stack([lw.quantize(normal(16, 64), name) for name in ("mxfp4", "fp8")])


@pytest.mark.parametrize("way", ["dense", "transposed", "quantised"])
def test_groups_of_rows(way):
    a, b = normal(50, 128), normal(4, 24, 128)
    given = {"dense": b.transpose(0, 2, 1).copy(), "transposed": b.transpose(0, 2, 1)}.get(way)
    if given is None:
        given = lw.quantize(b, "int4")
        b = given.dequantize()
    a[45:] = np.nan
    found = lw.grouped_matmul(a, given, np.int32([7, 7, 40, 45]), target="mi300x")
    parts = [a[:7] @ b[0].T, a[7:40] @ b[2].T, a[40:45] @ b[3].T, np.zeros((5, 24))]
    assert_near(found, np.concatenate(parts))


def test_the_other_forms_of_a_grouped_product():
    a, b, ends = normal(2, 8, 16), normal(16, 12), np.int32([5, 12])
    by_columns = lw.grouped_matmul(a, b, ends, target="mi300x")
    assert_near(by_columns, np.hstack([a[0] @ b[:, :5], a[1] @ b[:, 5:]]))
    by_depth = lw.grouped_matmul(a[0], b, ends, target="mi300x")
    assert_near(by_depth, np.stack([a[0, :, :5] @ b[:5], a[0, :, 5:12] @ b[5:12]]))
    batched = lw.grouped_matmul(a, np.stack([b, b]), target="mi300x")
    assert batched.dtype == np.float16
    assert_near(batched, a @ b)


@pytest.mark.parametrize(
    ("place", "wrong", "message"),
    [
        (0, normal(3, 31), "hidden is 31 in x, but 32 in gate_up"),
        (1, normal(4, 60, 32), r"width is 32 in down, but 2 \* width is 60"),
        (2, normal(5, 32, 32), "experts is 4 in gate_up, but 5 in down"),
        (2, normal(4, 32, 32, dtype=np.float32), "x is f16, but down is f32"),
        (2, lw.quantize(normal(32, 32), "fp8"), r"down must be \[experts, hidden, width\]"),
        (3, np.zeros((3, 2), np.int8), "expert_ids must be i32 or i64"),
        (4, normal(3, 3), "top is 2 in expert_ids, but 3 in expert_weights"),
    ],
)
def test_what_disagrees_is_refused_by_name(place, wrong, message):
    given = [normal(3, 32), normal(4, 64, 32), normal(4, 32, 32), *routed(3, 4, 2)]
    given[place] = wrong
    with pytest.raises(lw.InputError, match=message):
        lw.moe(*given, target="mi300x")


def test_offsets_are_refused_by_name():
    with pytest.raises(lw.InputError, match="groups is 4 in b, but 3 in offsets"):
        lw.grouped_matmul(normal(8, 8), normal(4, 8, 8), np.int32([1, 2, 3]), target="mi300x")
    with pytest.raises(lw.InputError, match="int32"):
        lw.grouped_matmul(normal(8, 8), normal(1, 8, 8), np.int64([8]), target="mi300x")
