"""The launches of a partitioned graph, with their modelled times."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.fx import GraphModule, Node

from .._arrays import DTYPES, type_name
from .._attention import paged_attention
from .._core import InputError
from .._experts import grouped_matmul, moe
from .._kernel import Kernel, compile
from .._quantized import by_handle
from .._shorthand import ONLY_COMPILING
from ._attention_ops import attention_in_aten
from ._calls import arguments_of, is_ours
from ._linalg import Function
from ._lowering import LOWERINGS, aten
from ._ops import dequantized_linear
from ._partition import Partition, block_name, op_name
from ._rewrites import STORES

_OURS = torch.ops.lanewise
#: Near enough the same as one of our ops, in PyTorch's own. They spare a report the emulator.
STAND_INS: dict[Any, Any] = {
    _OURS.quantized_linear.default: dequantized_linear,
    _OURS.attention.default: attention_in_aten,
}
_PROBE_BYTES, _FAR_POSITION = 1 << 16, 1 << 24


class Launch(NamedTuple):
    kernel: str
    what: str
    seconds: float
    #: The larger of the times of its useful arithmetic and of its traffic with memory.
    roofline_seconds: float
    bottleneck: str


class Part(NamedTuple):
    """A block of the model, or what lies between blocks."""

    module: str
    launches: tuple[Launch, ...]
    seconds: float
    roofline_seconds: float


@functools.lru_cache(maxsize=256)
def _copying(nbytes: int, target: str) -> Kernel:
    function = Function()
    data = function.argument((nbytes,), torch.int8)
    return compile(function.finish([function.map(data.shape, lambda at: at.read(data))]), target)


@functools.cache
def bytes_per_second(target: str) -> float:
    """The bandwidth that the timing model's rooflines have for this chip's memory."""
    seconds = _copying(_PROBE_BYTES, target).profile()["roofline_memory_seconds"]
    if seconds is None:
        raise InputError(f"{target} has no timing model, so explain needs an AMD target")
    return float(2 * _PROBE_BYTES / seconds)


def _kind_of(launch: dict[str, Any]) -> str:
    """Of a launch in a manifest."""
    fields = dict(launch["schedule"] or ())
    if "attention_side" in fields:
        return "attention"
    if "rows_blocks" in fields:
        return "windows" if fields["rows_blocks"] == "on" else "rows"
    return "product" if launch.get("multiply_adds") else "elementwise"


def _profile(kernel: Kernel, target: str, contents: dict[str | int, Any]) -> Part:
    """`contents` has what some arguments hold, by their names or numbers. It is broadcast."""
    bandwidth, arrays = bytes_per_second(target), {}
    for number, spec in enumerate(kernel.manifest["arguments"]):
        if (values := contents.get(spec["name"], contents.get(number))) is not None:
            arrays[number] = np.broadcast_to(values, spec["shape"]).astype(DTYPES[spec["type"]])
    profile = kernel.profile(arrays)
    listed = {
        x["symbol"]: x for variant in kernel.manifest["variants"] for x in variant["launches"]
    }
    per_multiply_add = profile["roofline_compute_seconds"] / (profile["useful_multiply_adds"] or 1)
    launches = []
    for each in profile["launches"]:
        symbol, modelled = each["kernel"], each["modelled"]
        arithmetic = listed[symbol].get("multiply_adds", 0) * per_multiply_add
        roofline = max(arithmetic, modelled["memory_bytes"] / bandwidth)
        kind = _kind_of(listed[symbol])
        launches.append(Launch(symbol, kind, modelled["seconds"], roofline, modelled["bottleneck"]))
    return Part("", tuple(launches), profile["modelled_seconds"], profile["roofline_seconds"])


@functools.lru_cache(maxsize=256)
def _function(kernel: Kernel, target: str, attends: bool = False) -> Part:
    """Attention's integers are positions, and those that lie far on see every key of a cache."""
    specs = enumerate(kernel.manifest["arguments"])
    positions = [number for number, spec in specs if attends and spec["type"] == "i64"]
    return _profile(kernel, target, dict.fromkeys(positions, _FAR_POSITION))


def _named(part: Part, name: str) -> Part:
    return part._replace(
        launches=tuple(x._replace(what=f"{x.what}: {name}") for x in part.launches)
    )


def _store(node: Node, target: str) -> Part:
    """PyTorch's kernel cannot be modelled, so one of ours that copies as many bytes stands in."""
    values = node.args[2 if node.target == aten.index_put_.default else 1]
    examples = [each.meta["val"] for each in (values if isinstance(values, list) else [values])]
    part = _function(_copying(max(sum(each.nbytes for each in examples), 1), target), target)
    what = f"store by PyTorch's {op_name(node).removeprefix('aten.')}"
    return part._replace(launches=tuple(x._replace(what=what) for x in part.launches))


@functools.lru_cache(maxsize=256)
def _compiled(problem: str, target: str, **options: Any) -> Kernel:
    return compile(problem, target, **options)


def _linear_kernel(node: Node) -> Kernel:
    given = arguments_of(node)
    x, weight, bias = given["x"].meta["val"], by_handle(given["weight"]), given["bias"]
    return _compiled(
        "x".join(map(str, [math.prod(x.shape[:-1]), *weight.shape])),
        given["target"],
        data_tiling="rhs",
        weights=weight.spelling,
        quantize_lhs=given["quantize_lhs"],
        types=(type_name(x.dtype), type_name(node.meta["val"].dtype)),
        bias=bias is not None,
        bias_type=None if bias is None else bias.meta["val"].dtype,
        activation=given["activation"],
    )


def _shape_only(argument: Any) -> Any:
    """An array with a tensor's shape and strides, which has no memory and must not be read."""
    if not isinstance(argument, Node):
        return argument
    example = argument.meta["val"]
    element = np.zeros(1, DTYPES[type_name(example.dtype)])
    steps = [step * element.itemsize for step in example.stride()]
    bits = np.lib.stride_tricks.as_strided(
        element.view(f"u{element.itemsize}"), example.shape, steps
    )
    return bits.view(element.dtype)


def _kernel_of(function: Callable[..., Any], given: dict[str, Any]) -> Kernel:
    token = ONLY_COMPILING.set(True)
    try:
        kernel: Kernel = function(**given)
    finally:
        ONLY_COMPILING.reset(token)
    return kernel


def _paged(given: dict[str, Any]) -> tuple[Kernel, dict[Any, Any]]:
    """As if every sequence filled its row of the table, and they shared the tokens evenly."""
    (pages, page_size), (sequences, width) = (
        given["key_cache"].shape[:2],
        given["block_table"].shape,
    )
    contents = {
        "block_table": np.arange(sequences * width).reshape(sequences, width) % pages,
        "query_starts": np.linspace(0, len(given["q"]), sequences + 1),
        "kv_lengths": width * page_size,
    }
    return _kernel_of(paged_attention, {**given, "return_lse": True}), contents


def _grouped(given: dict[str, Any]) -> tuple[Kernel, dict[Any, Any]]:
    """As if the groups were equal."""
    a, b, groups = given["a"], _weights(given["b"]), len(given["offsets"])
    length = b.shape[1] if a.ndim == 3 else a.shape[len(b.shape) == 2]
    ends = np.linspace(0, length, groups + 1)[1:]
    return _kernel_of(grouped_matmul, {**given, "b": b}), {"offsets": ends}


def _layer_of_experts(given: dict[str, Any]) -> tuple[Kernel, dict[Any, Any]]:
    """As if each token chose its experts at random."""
    stacks = {name: _weights(given[name]) for name in ("gate_up", "down")}
    tokens, top = given["expert_ids"].shape
    ids = np.random.default_rng(0).random((tokens, stacks["down"].shape[0])).argsort()[:, :top]
    return _kernel_of(moe, given | stacks), {"expert_ids": ids}


def _weights(argument: Any) -> Any:
    return by_handle(argument) if isinstance(argument, int) else argument


#: For each op that has launches of its own: its kernel, and typical values for its tables.
_OWN_CALLS = {"paged_attention": _paged, "grouped_matmul": _grouped, "moe": _layer_of_experts}


def _own_call(node: Node, target: str) -> Part:
    name = node.target._opname
    if name == "quantized_linear":
        return _named(_function(_linear_kernel(node), target), name)
    given = {key: _shape_only(each) for key, each in arguments_of(node).items()}
    kernel, contents = _OWN_CALLS[name.removeprefix("quantized_")](given)
    return _named(_profile(kernel, target, contents), name)


def _joined(first: Part, second: Part) -> Part:
    launches, seconds = first.launches + second.launches, first.seconds + second.seconds
    return Part(first.module, launches, seconds, first.roofline_seconds + second.roofline_seconds)


def parts_of(module: GraphModule, partition: Partition, target: str) -> list[Part]:
    ends, parts = {segment.nodes[-1]: segment for segment in partition.segments}, list[Part]()
    for node in module.graph.nodes:
        if segment := ends.get(node):
            attends = any(each.target == _OURS.attention.default for each in segment.nodes)
            node, part = segment.nodes[0], _function(segment.kernel, target, attends)
        elif node.target in STORES:
            part = _store(node, target)
        elif is_ours(node) and node.target not in LOWERINGS:
            part = _own_call(node, target)
        else:
            continue
        part = part._replace(module=block_name(partition.blocks[node]))
        if parts and parts[-1].module == part.module:
            part = _joined(parts.pop(), part)
        parts.append(part)
    return parts
