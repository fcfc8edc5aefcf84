"""Whole models from PyTorch: `torch.compile(model, backend="lanewise")`."""

import torch

from . import _transformers
from ._backend import FallbackWarning, backend
from ._explain import Report, explain
from ._modules import QuantizedLinear, load_quantized, quantize
from ._targets import set_default_target
from ._weights import forget_packed_weights

__all__ = [
    "FallbackWarning",
    "QuantizedLinear",
    "Report",
    "backend",
    "explain",
    "forget_packed_weights",
    "load_quantized",
    "quantize",
    "set_default_target",
]

# An installed package is found by its entry point, but one in a build tree has none.
if "lanewise" not in torch.compiler.list_backends():
    torch._dynamo.register_backend(backend, name="lanewise")
_transformers.register()
