"""PyTorch's own samples of each op that the back end lowers. They need --thorough."""

import itertools
import random

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from lanewise.torch._backend import Compiler, decompositions

SAMPLES = 6  # Of each op in each type.
OPS = """abs acos acosh add addmm all amax amin any arange argmax argmin asin asinh atan atan2
    atanh bitwise_and bitwise_not bitwise_or bitwise_xor bmm cat ceil clamp clone constant_pad_nd
    cos cosh cumsum div eq erf erfc exp exp2 expand expm1 fill flip floor fmod full full_like
    gather ge gt __getitem__ index_copy index_put index_select isinf isnan le log log10 log1p log2
    log_softmax logical_and logical_not logical_or logical_xor lt matmul max maximum mean min
    minimum mm mul ne neg permute pow prod reciprocal remainder repeat reshape round rsqrt
    scalar_tensor select select_scatter sigmoid sign sin sinh slice slice_scatter softmax
    split_with_sizes sqrt squeeze sub sum tan tanh to trunc unsqueeze var var_mean view where
    native_layer_norm"""
FUNCTIONAL = """batch_norm conv1d conv2d conv3d embedding gelu group_norm linear max_pool2d relu
    silu rms_norm leaky_relu hardtanh"""
NAMES = [*OPS.split(), *(f"nn.functional.{name}" for name in FUNCTIONAL.split())]


def check_sample(info, sample, dtype):
    """Whether none of its work was left to PyTorch."""
    leaves, structure = pytree.tree_flatten(([sample.input, *sample.args], sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        filled = [given.get(i, leaf) for i, leaf in enumerate(leaves)]
        arguments, keywords = pytree.tree_unflatten(filled, structure)
        # A view that is only returned would be left to PyTorch.
        return pytree.tree_map_only(torch.Tensor, torch.clone, info(*arguments, **keywords))

    def tensors():
        return [leaves[i].detach().clone() for i in places]

    try:
        graph = make_fx(torch.func.functionalize(function), decompositions(), "fake")(*tensors())
    except RuntimeError:  # PyTorch cannot trace it, as its shapes depend on its values.
        return False
    partition = Compiler("mi300x", "emulator").partition(graph)
    print(sample.summary(), dict(partition.fallback_counts()))
    assert not [why for why in partition.fallbacks.values() if "<source>" in why]
    actual, expected = partition.executable()(*tensors()), function(*tensors())
    # PyTorch's own bounds for a type are for one rounding, and a sum has many.
    loose = {torch.float32: 1e-4, torch.bfloat16: 3e-2}.get(dtype)
    torch.testing.assert_close(actual, expected, rtol=loose, atol=loose, equal_nan=True)
    return not partition.fallbacks


@pytest.mark.parametrize("name", NAMES)
def test_pytorchs_samples_give_its_results(name, pytestconfig):
    if not pytestconfig.getoption("thorough"):
        pytest.skip("needs --thorough")
    from torch.testing._internal.common_methods_invocations import op_db

    infos, taken = [info for info in op_db if info.name == name], []
    for info, dtype in itertools.product(infos, [torch.float32, torch.int64, torch.bfloat16]):
        if dtype in info.supported_dtypes("cpu"):
            samples = list(info.sample_inputs("cpu", dtype))
            count = min(len(samples), SAMPLES if dtype == torch.float32 else SAMPLES // 3)
            for sample in random.Random(name).sample(samples, count):
                taken.append(check_sample(info, sample, dtype))
    assert any(taken)
