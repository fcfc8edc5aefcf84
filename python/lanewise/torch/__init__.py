"""Whole models from PyTorch: `torch.compile(model, backend="lanewise")`."""

import torch

from ._backend import FallbackWarning, backend
from ._explain import Report, explain
from ._modules import QuantizedLinear, load_quantized, quantize

__all__ = [
    "FallbackWarning",
    "QuantizedLinear",
    "Report",
    "backend",
    "explain",
    "load_quantized",
    "quantize",
]

# An installed package is found by its entry point, but one in a build tree has none.
if "lanewise" not in torch.compiler.list_backends():
    torch._dynamo.register_backend(backend, name="lanewise")
