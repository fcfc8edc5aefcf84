"""PyTorch's own samples of each op that the back end lowers.

With --thorough, they are all its samples in f32 and some in other types. Otherwise there is one.
"""

import random

import pytest
import torch
from torch._functorch.aot_autograd import aot_function, make_boxed_func
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.utils import _pytree as pytree

from lanewise.torch._attention_ops import scaled_dot_product_attention
from lanewise.torch._backend import Compiler
from lanewise.torch._decompositions import decompositions

# The most samples of an op, in each type.
THOROUGH = {torch.float32: None, torch.int64: 3, torch.bfloat16: 3, torch.bool: 1}
OPS = """abs acos acosh add addmm all amax amin any arange argmax argmin asin asinh atan atan2
    atanh bitwise_and bitwise_not bitwise_or bitwise_xor bmm cat ceil clamp clone constant_pad_nd
    cos cosh cumsum div eq erf erfc exp exp2 expand expm1 fill flip floor fmod full full_like
    gather ge gt __getitem__ index_copy index_put index_select isinf isnan le log log10 log1p log2
    log_softmax logical_and logical_not logical_or logical_xor lt matmul max maximum mean min
    minimum mm mul ne neg permute pow prod reciprocal remainder repeat reshape round rsqrt
    scalar_tensor select select_scatter sigmoid sign sin sinh slice slice_scatter softmax
    split_with_sizes sqrt squeeze sub sum tan tanh to trunc unsqueeze var var_mean view where
    native_layer_norm histc index_add scatter scatter_add sort topk addmv dot"""
FUNCTIONAL = """batch_norm conv1d conv2d conv3d embedding gelu group_norm linear max_pool2d relu
    silu rms_norm leaky_relu hardtanh elu avg_pool2d adaptive_avg_pool2d conv_transpose1d
    conv_transpose2d cross_entropy scaled_dot_product_attention"""
# Their gradients take lowerings and decompositions of their own.
TRAINED = """conv1d conv2d conv_transpose2d max_pool2d embedding cross_entropy batch_norm
    scaled_dot_product_attention"""
NAMES = [*OPS.split(), *(f"nn.functional.{name}" for name in FUNCTIONAL.split())]


def check_sample(info, sample, dtype, of_gradients=False):
    """Whether none of its work was left to PyTorch."""
    leaves, structure = pytree.tree_flatten(([sample.input, *sample.args], sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(op, *tensors):
        if of_gradients:
            tensors = [
                x.detach().requires_grad_(leaves[i].requires_grad)
                for i, x in zip(places, tensors, strict=True)
            ]
        given = dict(zip(places, tensors, strict=True))
        filled = [given.get(i, leaf) for i, leaf in enumerate(leaves)]
        arguments, keywords = pytree.tree_unflatten(filled, structure)
        results = op(*arguments, **keywords)
        if of_gradients:
            varied = [x for x in tensors if x.requires_grad]
            first = pytree.tree_leaves(results)[0]
            slopes = torch.arange(first.numel()).view(first.shape) % 7 / 8
            results = torch.autograd.grad(first, varied, slopes)
        # A view that is only returned would be left to PyTorch.
        return pytree.tree_map_only(torch.Tensor, torch.clone, results)

    def tensors():
        return [leaves[i].detach().clone() for i in places]

    # Neither the random numbers of dropout nor the order of an unsorted top is promised.
    if sample.kwargs.get("dropout_p") or (info.name == "topk" and sample.args[3:] == (False,)):
        return False
    is_attention = info.name.endswith("scaled_dot_product_attention")
    op, partitions = scaled_dot_product_attention if is_attention else info, []

    def compile_graph(graph, _):
        partitions.append(Compiler("mi300x", "emulator").partition(graph))
        return make_boxed_func(partitions[-1].executable())

    if info.name.startswith("nn.functional.conv_transpose") and dtype == torch.bfloat16:
        # PyTorch's kernel rounds after each tap, and so is further from the truth than the bound.
        expected = function(info, *(x.float() for x in tensors())).to(dtype)
    else:
        expected = function(info, *tensors())
    ours = aot_function(lambda *x: function(op, *x), compile_graph, decompositions=decompositions())
    try:
        actual = ours(*tensors())
    except (DataDependentOutputException, DynamicOutputShapeException):
        return False  # PyTorch cannot trace it, as its shapes depend on its values.
    fallbacks = [why for each in partitions for why in each.fallbacks.values()]
    print(sample.summary(), fallbacks)
    assert not [why for why in fallbacks if "<source>" in why]
    if info.name in ("sort", "topk") and not sample.kwargs.get("stable") and dtype != torch.float32:
        actual, expected = actual[0], expected[0]  # The order of ties is left open.
    # PyTorch's own bounds for a type are for one rounding, and a sum has many.
    loose = {torch.float32: 1e-4, torch.bfloat16: 3e-2}.get(dtype)
    torch.testing.assert_close(actual, expected, rtol=loose, atol=loose, equal_nan=True)
    return not fallbacks


def check_samples(name, counts, of_gradients=False):
    from torch.testing._internal.common_methods_invocations import op_db

    taken = []
    for info in (each for each in op_db if each.name == name):
        for dtype in (each for each in counts if each in info.supported_dtypes("cpu")):
            samples = list(info.sample_inputs("cpu", dtype, requires_grad=of_gradients))
            random.Random(name).shuffle(samples)
            taken += [check_sample(info, x, dtype, of_gradients) for x in samples[: counts[dtype]]]
    return taken


@pytest.mark.parametrize("name", NAMES)
def test_pytorchs_samples_give_its_results(name, pytestconfig):
    if pytestconfig.getoption("thorough"):
        assert any(check_samples(name, THOROUGH))
    else:
        assert check_samples(name, {torch.int64 if "bitwise" in name else torch.float32: 1})


@pytest.mark.parametrize("name", TRAINED.split())
def test_their_gradients_are_pytorchs(name, pytestconfig):
    if not pytestconfig.getoption("thorough"):
        pytest.skip("needs --thorough")
    assert any(check_samples(f"nn.functional.{name}", {torch.float32: 12}, of_gradients=True))
