"""Weights that are packed once, and again if they change.

A product is quickest when the dimension that it sums over is the innermost of its weight.
`torch.nn.Linear` stores its own so, and is read where it lies. Others are packed into that order:

    a matrix [k, n], as GPT-2 has              [n, k]
    filters [filters, channels, *taps]         [filters, *taps, channels]

That is still a plain tensor, so products that read it can be joined, at any number of rows.
"""

import functools
import zlib
from collections.abc import Callable, Collection, Hashable
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.fx import Graph, Node
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.weak import WeakTensorKeyDictionary

from ._lowering import aten, traced
from ._rewrites import STORES, add_call, base_of


class _Packed(NamedTuple):
    stamp: Hashable
    value: Any


# By the weight and then the layout. A model's graphs share them, and each goes with its weight.
_PACKED = WeakTensorKeyDictionary()


def _stamp_of(weight: Any) -> Hashable:
    """It changes when the weight does.

    PyTorch does not count a write through `.data`. A host tensor is copied to the device in each
    call, so a checksum of it costs little more.
    """
    checksum = None
    if weight.is_cpu and weight.is_contiguous():
        checksum = zlib.crc32(weight.detach().view(-1).view(torch.uint8).numpy())
    return weight._version, weight.data_ptr(), checksum


@functools.cache
def _watch_optimizers() -> None:
    """PyTorch does not count a fused optimizer's writes either."""

    def forget(optimizer: Any, *_: Any) -> None:
        for group in optimizer.param_groups if _PACKED else ():
            for weight in group["params"]:
                _PACKED.pop(weight, None)

    register_optimizer_step_post_hook(torch.compiler.disable(forget))


def packed_once(weight: Any, layout: Hashable, pack: Callable[[], Any]) -> Any:
    """What `pack` gave when the weight last changed."""
    if weight.is_inference():  # It does not count its changes.
        return pack()
    layouts, stamp = _PACKED.setdefault(weight, {}), _stamp_of(weight)
    if layout not in layouts or layouts[layout].stamp != stamp:
        if weight.is_cuda and torch.cuda.is_current_stream_capturing():
            return pack()  # The copy is made only when the graph is replayed.
        _watch_optimizers()
        layouts[layout] = _Packed(stamp, pack())
    return layouts[layout].value


def forget_packed_weights() -> None:
    """Frees the packed copies. The next call packs its weights again."""
    _PACKED.clear()


def _with_innermost(weight: Any, dim: int) -> Any:
    return weight.detach().movedim(dim, -1).contiguous().movedim(-1, dim)


def packed_weight(weight: Any, dim: int) -> Any:
    """The same values, stored with `dim` innermost."""
    if is_fake(weight):
        return _with_innermost(weight, dim)
    return packed_once(weight, dim, lambda: _with_innermost(weight, dim))


def _summed_weight(node: Node) -> tuple[Node, int] | None:
    """The operand that may be a weight, and its dimension that is best innermost."""
    if node.target in (aten.mm.default, aten.addmm.default):
        return node.args[-1], 0
    if node.target == aten.convolution.default:
        return node.args[1], 0 if node.args[6] else 1
    return None


def pack_weights(graph: Graph, weights: Collection[Node]) -> None:
    """Makes products read a packed copy of each weight that is stored in a slower order."""
    changed = {base_of(x.args[0]) for x in graph.nodes if x.target in STORES[:2]}
    start = next(node for node in graph.nodes if node.op != "placeholder")
    for node in list(graph.nodes):
        weight, dim = _summed_weight(node) or (None, 0)
        if weight is None or weight not in weights or weight in changed:
            continue
        example = weight.meta["val"]
        is_depthwise = node.target == aten.convolution.default and (
            node.args[8] == node.args[0].meta["val"].size(1)
        )
        if traced(example.stride(dim)) > 1 and traced(example.size(dim)) > 1 and not is_depthwise:
            with graph.inserting_before(start):
                packed = add_call(graph, node, packed_weight, weight, dim)
            node.replace_input_with(weight, packed)
