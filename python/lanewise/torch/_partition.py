"""Divides an ATen graph between compiled segments and PyTorch.

A segment is a run of nodes in the graph's own order. It ends at an op that is left to PyTorch, and
where one of a model's repeated blocks does, so that equal blocks give equal source and compile
once. Views belong to no segment: they cost nothing on either side, so whoever needs one makes it.
"""

import collections
import operator
import re
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from .._core import InputError
from .._kernel import Kernel
from ._calls import is_ours
from ._likeness import Likeness
from ._linalg import Size, shape_of, size_of
from ._lowering import LOWERINGS, VIEWS, aten
from ._rewrites import STORES
from ._scalars import Unsupported
from ._segment import Segment, tensors_of
from ._weights import packed_weight

# Keeps a graph with no blocks well within the compiler's limits.
_MOST_NODES = 200
_ALIGNMENT = 16  # Of a kernel's arguments, in bytes.
_NUMBERED = re.compile(r"(\.\d+|\[\d+\])$")


def _modules_of(node: Node) -> list[str]:
    """The paths of the modules that it was called from, outermost first."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    return [path for path, _ in stack.values()]


def block_name(path: str) -> str:
    """Without the model's own name, such as `L['self']`."""
    return path.partition(".")[2]


def op_name(node: Node) -> str:
    return str(node.target).removesuffix(".default")


def _is_idle(node: Node) -> bool:
    """Whether it leaves a kernel nothing to do: a view, a size, a store, or no elements."""
    if node.op != "call_function" or node.target in (*STORES, packed_weight):
        return True
    if getattr(node.target, "is_view", False) or node.target in (*VIEWS, operator.getitem):
        return True
    if tensors := tensors_of(node):
        return all(0 in map(size_of, tensor.shape) for tensor in tensors)
    return node.target not in (aten._local_scalar_dense.default, aten.item.default)


def _is_transfer(node: Node) -> bool:
    """Whether it only moves a tensor to another device."""
    if node.target != aten._to_copy.default:
        return False
    source, result = node.args[0].meta["val"], node.meta["val"]
    return bool(source.device != result.device and source.dtype == result.dtype)


def _is_slab(node: Node) -> bool:
    """Whether it is one layer's share of an input, such as `cache[3]`, which a kernel can be given.

    Its offset then stays out of the source, and the layers are alike.
    """
    if node.target != aten.select.int or node.args[0].op != "placeholder":
        return False
    slab = node.meta["val"]
    offset, *sizes = shape_of([slab.storage_offset(), *slab.shape, *slab.stride()])
    is_static = all(isinstance(each, int) for each in (offset, *sizes))
    return is_static and slab.is_contiguous() and offset * slab.itemsize % _ALIGNMENT == 0


class Partition:
    def __init__(self, module: GraphModule, compile_source: Callable[[str, str], Kernel]) -> None:
        self._module, self._compile = module, compile_source
        self._views: set[Node] = set()
        self._likeness = Likeness()
        self._objections: dict[Hashable, str | None] = {}
        self._firsts: dict[Hashable, tuple[Segment, list[Node]]] = {}
        self._device = self._main_device()
        #: For each node, the path of the repeated block that it is in, if any.
        self.blocks = self._blocks()
        self.segments: list[Segment] = []
        #: The nodes that PyTorch does the work of, and why.
        self.fallbacks: dict[Node, str] = {}
        for run in self._runs():
            self._add_segments(run)

    def executable(self) -> GraphModule:
        """The graph with a call in place of each segment."""
        graph, copies = Graph(), dict[Node, Node]()

        def copy_of(node: Node) -> Node:
            if node not in copies:
                copies[node] = graph.node_copy(node, copy_of)
            return copies[node]

        ends = {segment.nodes[-1]: segment for segment in self.segments}
        inside = {node for segment in self.segments for node in segment.nodes}
        for node in self._module.graph.nodes:
            if segment := ends.get(node):
                sizes = [self._read_size(graph, each, copy_of) for each in segment.symbols]
                call = graph.call_function(
                    _caller(segment), (*map(copy_of, segment.inputs), *sizes)
                )
                for number, output in enumerate(segment.outputs):
                    copies[output] = graph.call_function(operator.getitem, (call, number))
            elif node not in inside and not self._is_on_demand(node):
                copy_of(node)
        return GraphModule(self._module, graph)

    def _main_device(self) -> Any:
        devices = [each.device for node in self._module.graph.nodes for each in tensors_of(node)]
        return next((each for each in devices if each.type != "cpu"), torch.device("cpu"))

    def _is_on_demand(self, node: Node) -> bool:
        """A view or a size, which PyTorch computes only for a node of its own that uses it."""
        is_size = node.op == "call_function" and isinstance(node.meta.get("val"), torch.SymInt)
        return node in self._views or (is_size and _is_idle(node))

    def _objection_to(self, node: Node) -> str | None:
        if node.target not in LOWERINGS:
            return "it has no lowering"
        key, _ = self._likeness.of([node], [], lambda _: False)
        if key not in self._objections:
            self._objections[key] = self._try_to_lower(node)
        return self._objections[key]

    def _try_to_lower(self, node: Node) -> str | None:
        read = [
            each for source in node.all_input_nodes for each in tensors_of(source) if each.dim()
        ]
        if any(each.device != self._device for each in (*tensors_of(node), *read)):
            return f"it has a tensor that is not on {self._device}"
        try:
            Segment([node], [], lambda _: False)
        except Unsupported as reason:
            return str(reason)
        return None

    def _blocks(self) -> dict[Node, str]:
        """For each node, its outermost module that is one of a list and has others in it."""
        stacks = {node: _modules_of(node) for node in self._module.graph.nodes}
        blocks = {
            path for stack in stacks.values() for path in stack[:-1] if _NUMBERED.search(path)
        }
        return {node: next((x for x in stack if x in blocks), "") for node, stack in stacks.items()}

    def _runs(self) -> Iterator[list[Node]]:
        blocks, run = self.blocks, list[Node]()
        for node in self._module.graph.nodes:
            if node.target is operator.getitem and node.args[0] in run:
                run.append(node)
            elif self._is_view(node):
                self._views.add(node)
            elif node.op in ("placeholder", "get_attr") or self._is_on_demand(node):
                continue
            elif _is_idle(node) or self._leaves(node):
                # It must come after the run, unless it reads nothing from that.
                if run and (not _is_idle(node) or self._reads(node, run) or node.is_impure()):
                    yield run
                    run = []
            else:
                if run and (blocks[node] != blocks[run[0]] or len(run) >= _MOST_NODES):
                    yield run
                    run = []
                run.append(node)

    def _is_view(self, node: Node) -> bool:
        """Whether it is one that a segment can make."""
        if node.target not in VIEWS:
            return node.target is operator.getitem and node.args[0] in self._views
        is_empty = any(0 in map(size_of, each.shape) for each in tensors_of(node))
        return not is_empty and not _is_slab(node) and self._objection_to(node) is None

    def _leaves(self, node: Node) -> bool:
        """Whether a node with work to do is a call of its own: PyTorch's, or one of our ops."""
        if (is_ours(node) and node.target not in LOWERINGS) or _is_transfer(node):
            return True
        if (objection := self._objection_to(node)) is not None:
            self.fallbacks[node] = objection
        return objection is not None

    def _reads(self, node: Node, run: list[Node]) -> bool:
        return any(
            source in run or (self._is_on_demand(source) and self._reads(source, run))
            for source in node.all_input_nodes
        )

    def _is_read_outside(self, node: Node, inside: set[Node]) -> bool:
        return any(self._needs_it(user, inside) for user in node.users)

    def _needs_it(self, user: Node, inside: set[Node]) -> bool:
        if user in self._views:
            return self._is_read_outside(user, inside)
        if self._is_on_demand(user):  # A size, which a segment computes from the symbols.
            return any(
                self._needs_it(each, inside) if self._is_on_demand(each) else each not in inside
                for each in user.users
            )
        return user not in inside

    def _add_segments(self, run: list[Node]) -> None:
        """What the compiler refuses is halved, until the op that it refuses is found."""
        inside = set(run)
        outputs = [node for node in run if self._is_read_outside(node, inside)]
        if not outputs:
            return
        key, numbered = self._likeness.of(run, outputs, self._views.__contains__)
        if key in self._firsts:
            first, its_nodes = self._firsts[key]
            self.segments.append(first.moved(dict(zip(its_nodes, numbered, strict=True))))
            return
        try:
            segment = Segment(run, outputs, self._views.__contains__)
            segment.kernel = self._compile(segment.source, block_name(self.blocks[run[0]]))
        except (InputError, Unsupported) as refusal:
            starts = [i for i, node in enumerate(run) if node.target is not operator.getitem]
            if len(starts) == 1:
                self.fallbacks[run[0]] = str(refusal).partition("\n")[0]
                return
            middle = starts[len(starts) // 2]
            self._add_segments(run[:middle])
            self._add_segments(run[middle:])
            return
        self._firsts[key] = segment, numbered
        self.segments.append(segment)

    def _read_size(self, graph: Graph, symbol: Size, copy_of: Callable[[Node], Node]) -> Node:
        for node in self._module.graph.find_nodes(op="placeholder"):
            example = node.meta.get("val")
            if isinstance(example, torch.SymInt) and size_of(example) == symbol:
                return copy_of(node)
            for dim, size in enumerate(getattr(example, "shape", ())):
                if size_of(size) == symbol:
                    return graph.call_method("size", (copy_of(node), dim))
                if size_of(example.stride(dim)) == symbol:
                    return graph.call_method("stride", (copy_of(node), dim))
        raise InputError(f"no input of the graph gives the size {symbol}")

    def fallback_counts(self) -> collections.Counter[tuple[str, str]]:
        """By the op's name and the reason."""
        return collections.Counter((op_name(node), why) for node, why in self.fallbacks.items())


def _caller(segment: Segment) -> Callable[..., list[Any]]:
    """A graph can call only a plain function."""

    def run_segment(*arguments: Any) -> list[Any]:
        return segment.run(*arguments)

    return run_segment
