"""The back end of `torch.compile`: from Dynamo's graph, through ATen, to compiled segments."""

import functools
import math
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule
from torch.nn.attention import SDPBackend, sdpa_kernel

from .._core import Error, InputError
from .._kernel import Kernel, compile, resolve_target
from . import _ops
from ._lowering import LOWERINGS, aten
from ._partition import Partition, store_in_place
from ._scalars import working_type
from ._segment import tensors_of

_QUIET_SECONDS = 2
# A function with nothing in it to refuse, to tell a bad option from an op that is refused.
_PROBE = "func.func @probe(%x: tensor<1xf32>) -> tensor<1xf32> { return %x : tensor<1xf32> }"
# Beyond PyTorch's own Core table.
_DECOMPOSED = """native_layer_norm native_group_norm native_batch_norm _native_batch_norm_legit
    _native_batch_norm_legit_functional _native_batch_norm_legit_no_training leaky_relu hardtanh elu
    addmv dot reflection_pad1d reflection_pad2d replication_pad2d upsample_nearest2d
    native_layer_norm_backward native_group_norm_backward linalg_vector_norm"""


class FallbackWarning(UserWarning):
    """Some of a graph's ops run in PyTorch."""


@functools.cache
def decompositions() -> dict[Any, Any]:
    more = get_decompositions([getattr(aten, name) for name in _DECOMPOSED.split()])
    table = {**core_aten_decompositions(), **more, torch.ops.lanewise.einsum.default: _ops.in_aten}
    return {op: function for op, function in table.items() if op not in LOWERINGS}


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """PyTorch's own decomposition scales the operands, which makes both products f32 ones."""
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    wide = working_type(query.dtype)
    scores = query.to(wide) @ key.to(wide).mT
    scores = scores * (1 / math.sqrt(query.size(-1)) if scale is None else scale)
    if is_causal:
        rows, columns = (torch.arange(size, device=query.device) for size in scores.shape[-2:])
        scores = scores.masked_fill(columns > rows[:, None], -math.inf)
    if attn_mask is not None:
        is_bool = attn_mask.dtype == torch.bool
        scores = torch.where(attn_mask, scores, -math.inf) if is_bool else scores + attn_mask
    # A causal row always sees a key, so only a mask can leave one with nothing.
    weights = scores.softmax(-1) if attn_mask is None else aten._safe_softmax(scores, -1)
    return torch.dropout(weights, dropout_p, train=True).to(value.dtype) @ value


@dataclass
class Compiler:
    """Compiles the graphs of one model. Its fields are the back end's options."""

    target: str | None = None
    device: str = "auto"
    fallback: bool = True
    others: Mapping[str, Any] = field(default_factory=dict)  # As for `lanewise.compile`.

    @staticmethod
    def of(options: Mapping[str, Any] | None) -> "Compiler":
        others = dict(options or {})
        own = {
            name: others.pop(name) for name in ("target", "device", "fallback") if name in others
        }
        return Compiler(**own, others=others)

    def partition(self, module: GraphModule) -> Partition:
        target = self._target_for(module)
        compile(_PROBE, target, device=self.device, **self.others)
        _ops.give_target(module.graph, target, self.device)
        if self.fallback:
            store_in_place(module.graph)
        started, kernels = time.monotonic(), dict[str, Kernel]()

        def compile_source(source: str) -> Kernel:
            if source not in kernels:
                if time.monotonic() - started > _QUIET_SECONDS and sys.stderr.isatty():
                    print(f"lanewise: compiling part {len(kernels) + 1}", end="\r", file=sys.stderr)
                kernels[source] = compile(source, target, device=self.device, **self.others)
            return kernels[source]

        return Partition(module, compile_source)

    def compile_aten(self, module: GraphModule) -> Callable[..., Any]:
        partition = self.partition(module)
        if counts := partition.fallback_counts():
            listed = "".join(f"\n  {op} ({count}): {why}" for (op, why), count in counts.items())
            if not self.fallback:
                raise InputError(f"fallback is False, but these ops must run in PyTorch:{listed}")
            warnings.warn(f"these ops run in PyTorch:{listed}", FallbackWarning, stacklevel=1)
        forward: Callable[..., Any] = partition.executable().forward
        return forward

    def _target_for(self, module: GraphModule) -> str:
        devices = (each.device for node in module.graph.nodes for each in tensors_of(node))
        gpu = next((each for each in devices if each.type == "cuda"), None)
        try:
            if gpu is None:
                return resolve_target(self.target, self.device)
            return resolve_target(self.target, "hip" if torch.version.hip else "cuda", gpu.index)
        except Error as error:
            cause = str(error).partition("\n")[0]
            advice = 'pass options={"target": "mi300x"}, or another chip, to run on the emulator'
            raise InputError(f"{cause}\nnote: {advice}") from None


def through_aten(
    module: GraphModule, inputs: list[Any], compile_aten: Callable[[GraphModule], Any]
) -> Any:
    """Traces Dynamo's graph down to ATen, with a graph for its gradients if any are needed."""
    for node in module.graph.nodes:
        if node.target is torch.nn.functional.scaled_dot_product_attention:
            node.target = _attention
    module.recompile()
    trace = aot_autograd(
        fw_compiler=lambda graph, _: make_boxed_func(compile_aten(graph)),
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )
    with sdpa_kernel(SDPBackend.MATH):  # For attention within another of PyTorch's functions.
        return trace(module, inputs)


def backend(
    module: GraphModule,
    inputs: list[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """For `torch.compile`. Its options are `target`, `device`, `fallback` and `compile`'s."""
    if mode not in (None, "default"):
        raise InputError(f"the mode '{mode}' is Inductor's, and Lanewise has none")
    return through_aten(module, inputs, Compiler.of(options).compile_aten)
