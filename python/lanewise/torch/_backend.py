"""The back end of `torch.compile`: from Dynamo's graph, through ATen, to compiled segments."""

import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule, Node
from torch.nn.attention import SDPBackend, sdpa_kernel

from .._core import InputError
from .._kernel import Kernel, compile
from ._attention_ops import scaled_dot_product_attention
from ._calls import give_target
from ._decompositions import decompositions
from ._partition import Partition
from ._progress import Progress
from ._rewrites import feed_attention, join_counters, store_in_place
from ._segment import inverse, memory_order, tensors_of
from ._targets import target_for
from ._weights import pack_weights

_OWN_OPTIONS = ("target", "device", "fallback", "pack", "progress")
_SDPA_PARAMETERS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")
# A function with nothing in it to refuse, to tell a bad option from an op that is refused.
_PROBE = "func.func @probe(%x: tensor<1xf32>) -> tensor<1xf32> { return %x : tensor<1xf32> }"


class FallbackWarning(UserWarning):
    """Some of a graph's ops run in PyTorch."""


@dataclass
class Compiler:
    """Compiles the graphs of one model. Its fields are the back end's options."""

    target: str | None = None
    device: str = "auto"
    fallback: bool = True
    pack: bool = True
    progress: bool = True
    others: Mapping[str, Any] = field(default_factory=dict)  # As for `lanewise.compile`.

    @staticmethod
    def of(options: Mapping[str, Any] | None) -> "Compiler":
        others = dict(options or {})
        own = {name: others.pop(name) for name in _OWN_OPTIONS if name in others}
        return Compiler(**own, others=others)

    def partition(self, module: GraphModule, weights: Collection[Node] | None = None) -> Partition:
        """`weights` are the inputs that seldom change. A graph for training has None."""
        graph, progress = module.graph, Progress(self.progress)
        tensors = (each for node in graph.nodes for each in tensors_of(node))
        target = target_for(self.target, self.device, tensors, 'options={"target": "mi300x"}')
        compile(_PROBE, target, device=self.device, **self.others)
        give_target(graph, target, self.device)
        if weights is not None:  # A backward graph may count on what a store would overwrite.
            store_in_place(graph)
            pack_weights(graph, weights if self.pack else ())
        join_counters(graph)
        feed_attention(graph)
        graph.eliminate_dead_code()
        kernels = dict[str, Kernel]()

        def compile_source(source: str, name: str) -> Kernel:
            if source not in kernels:
                with progress.compiling(f"{name or 'the model'} for {target}"):
                    kernels[source] = compile(source, target, device=self.device, **self.others)
            return kernels[source]

        return Partition(module, compile_source)

    def compile_aten(
        self, module: GraphModule, weights: Collection[Node] | None
    ) -> Callable[..., Any]:
        partition = self.partition(module, weights)
        if counts := partition.fallback_counts():
            listed = "".join(f"\n  {op} ({count}): {why}" for (op, why), count in counts.items())
            if not self.fallback:
                raise InputError(f"fallback is False, but these ops must run in PyTorch:{listed}")
            warnings.warn(f"these ops run in PyTorch:{listed}", FallbackWarning, stacklevel=1)
        forward: Callable[..., Any] = partition.executable().forward
        return forward


def _attention_giving(order: list[int], dtype: Any, *arguments: Any, **keywords: Any) -> Any:
    """With the strides that PyTorch's own function gave, and the type that autocast chose."""
    given = dict(zip(_SDPA_PARAMETERS, arguments, strict=False)) | keywords
    given |= {name: given[name].to(dtype) for name in _SDPA_PARAMETERS[:3]}
    result = scaled_dot_product_attention(**given)
    return result.permute(order).contiguous().permute(inverse(order))


def through_aten(
    module: GraphModule,
    inputs: list[Any],
    compile_aten: Callable[[GraphModule, Collection[Node] | None], Any],
) -> Any:
    """Traces Dynamo's graph down to ATen, with a graph for its gradients if any are needed."""
    for part in module.modules():
        for node in part.graph.nodes if isinstance(part, GraphModule) else ():
            if node.target is torch.nn.functional.scaled_dot_product_attention:
                node.target, result = _attention_giving, node.meta["example_value"]
                node.args = (memory_order(result), result.dtype, *node.args)
        if isinstance(part, GraphModule):
            part.recompile()
    # Only their places are kept, since the compiled function must not keep a model alive.
    places = {i for i, each in enumerate(inputs) if isinstance(each, torch.nn.Parameter)}

    def for_inference(graph: GraphModule, _: Any) -> Any:
        given = graph.graph.find_nodes(op="placeholder")
        weights = {x for x in given if getattr(x.meta.get("desc"), "idx", None) in places}
        return make_boxed_func(compile_aten(graph, weights))

    trace = aot_autograd(
        fw_compiler=lambda graph, _: make_boxed_func(compile_aten(graph, None)),
        inference_compiler=for_inference,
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
    """For `torch.compile`. Its options are `Compiler`'s fields, and those of `compile`."""
    if mode not in (None, "default"):
        raise InputError(f"the mode '{mode}' is Inductor's, and Lanewise has none")
    return through_aten(module, inputs, Compiler.of(options).compile_aten)
