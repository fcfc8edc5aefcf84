"""What the tests of the PyTorch back end share."""

import copy

import torch
from torch.utils import _pytree as pytree

ON = {"target": "mi300x", "device": "emulator"}


def compiled(function, dynamic=None, **options):
    options = {**ON, "fallback": False, **options}
    return torch.compile(function, backend="lanewise", dynamic=dynamic, options=options)


def kinds_of(launches):
    return [launch.what.partition(":")[0].split()[0] for launch in launches]


def _in_type(inputs, dtype):
    return pytree.tree_map_only(
        torch.Tensor, lambda x: x.to(dtype) if x.is_floating_point() else x, inputs
    )


@torch.no_grad()
def check_accuracy(model, inputs, pick, dtype=torch.bfloat16, ours=None, **options):
    """Against f64, the error must be within twice PyTorch's own in that type.

    `pick` takes a tensor from the model's output. `ours` changes the model that is compiled.
    """
    model = copy.deepcopy(model).to(dtype)
    inputs = _in_type(inputs, dtype)
    exact = pick(copy.deepcopy(model).double()(**_in_type(inputs, torch.float64)))
    own = (pick(model(**inputs)) - exact).norm()
    if ours is not None:
        ours(model)
    error = (pick(compiled(model, **options)(**inputs)) - exact).norm()
    print(f"{error / own:.2f} times PyTorch's own error")
    assert error <= 2 * own
