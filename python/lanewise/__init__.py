"""Compiles tensor contractions into GPU matrix-core kernels, and runs them."""

from . import triton
from ._arrays import Array, load_packed, to_device
from ._attention import attention, paged_attention
from ._contract import einsum, matmul
from ._core import VERSION, DeviceError, Error, InputError
from ._experts import grouped_matmul, moe
from ._gpu import release_memory
from ._kernel import Kernel, Layout, compile, load
from ._launch import Finding, Launch, SanitizerError, launch
from ._linear import linear
from ._quantized import Quantized, quantize

__version__ = VERSION
__all__ = [
    "Array",
    "DeviceError",
    "Error",
    "Finding",
    "InputError",
    "Kernel",
    "Launch",
    "Layout",
    "Quantized",
    "SanitizerError",
    "attention",
    "compile",
    "einsum",
    "grouped_matmul",
    "launch",
    "linear",
    "load",
    "load_packed",
    "matmul",
    "moe",
    "paged_attention",
    "quantize",
    "release_memory",
    "to_device",
    "triton",
]
