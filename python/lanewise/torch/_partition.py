"""Divides an ATen graph between compiled segments and PyTorch.

A segment is a run of nodes in the graph's own order. It ends at an op that is left to PyTorch, and
where one of a model's repeated blocks does, so that equal blocks give equal source and compile
once. Views belong to no segment: they cost nothing on either side, so whoever needs one makes it.
"""

import collections
import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, map_arg

from .._core import InputError
from .._kernel import Kernel
from ._linalg import Size, size_of
from ._lowering import LOWERINGS, VIEWS, aten
from ._scalars import Unsupported
from ._segment import Segment, tensors_of

# Keeps a graph with no blocks well within the compiler's limits.
_MOST_NODES = 200
_NUMBERED = re.compile(r"(\.\d+|\[\d+\])$")


def _modules_of(node: Node) -> list[str]:
    """The paths of the modules that it was called from, outermost first."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    return [path for path, _ in stack.values()]


def module_name(nodes: Sequence[Node]) -> str:
    """The innermost module that all were called from, without the model's own name."""
    stacks = zip(*map(_modules_of, nodes), strict=False)
    shared = [paths[0] for paths in itertools.takewhile(lambda x: len(set(x)) == 1, stacks)]
    return shared[-1].partition(".")[2] if shared else ""


def op_name(node: Node) -> str:
    return str(node.target).removesuffix(".default")


def _is_idle(node: Node) -> bool:
    """Whether there is nothing in it for a kernel to do: a view, a size, or no elements."""
    if node.op != "call_function" or node.target == aten.copy_.default:
        return True
    if getattr(node.target, "is_view", False) or node.target in (*VIEWS, operator.getitem):
        return True
    if tensors := tensors_of(node):
        return all(0 in map(size_of, tensor.shape) for tensor in tensors)
    return node.target not in (aten._local_scalar_dense.default, aten.item.default)


def store_in_place(graph: Graph) -> None:
    """Undoes what tracing makes of a store into a cache: a whole new cache, copied back."""
    for copy in graph.find_nodes(op="call_function", target=aten.copy_.default):
        cache, store = copy.args[:2]
        if store.target == aten.index_put.default and set(cache.users) == {store, copy}:
            is_read_again = cache in map_arg(store.args[1:], lambda node: node)
            if store.args[0] is cache and not is_read_again:
                store.target = aten.index_put_.default
                copy.replace_all_uses_with(store)
                graph.erase_node(copy)


class Partition:
    def __init__(self, module: GraphModule, compile_source: Callable[[str], Kernel]) -> None:
        self._module, self._compile = module, compile_source
        self._views: set[Node] = set()
        self._device = self._main_device()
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
        blocks, run = self._blocks(), list[Node]()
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
        return not is_empty and self._objection_to(node) is None

    def _leaves(self, node: Node) -> bool:
        """Whether a node with work to do is a call of its own: PyTorch's, or one of our ops."""
        if getattr(node.target, "namespace", None) == "lanewise":
            return True
        if node.target == aten.index_put_.default:
            self.fallbacks[node] = "it stores into a cache in place, and there is no scatter"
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
        try:
            segment = Segment(run, outputs, self._views.__contains__)
            segment.kernel = self._compile(segment.source)
        except (InputError, Unsupported) as refusal:
            starts = [i for i, node in enumerate(run) if node.target is not operator.getitem]
            if len(starts) == 1:
                self.fallbacks[run[0]] = str(refusal).partition("\n")[0]
                return
            middle = starts[len(starts) // 2]
            self._add_segments(run[:middle])
            self._add_segments(run[middle:])
            return
        self.segments.append(segment)

    def _read_size(self, graph: Graph, symbol: Size, copy_of: Callable[[Node], Node]) -> Node:
        for node in self._module.graph.find_nodes(op="placeholder"):
            example = node.meta.get("val")
            if isinstance(example, torch.SymInt) and size_of(example) == symbol:
                return copy_of(node)
            for dim, size in enumerate(getattr(example, "shape", ())):
                if size_of(size) == symbol:
                    return graph.call_method("size", (copy_of(node), dim))
        raise InputError(f"no input of the graph gives the size {symbol}")

    def fallback_counts(self) -> collections.Counter[tuple[str, str]]:
        """By the op's name and the reason."""
        return collections.Counter((op_name(node), why) for node, why in self.fallbacks.items())


def _caller(segment: Segment) -> Callable[..., list[Any]]:
    """A graph can call only a plain function."""

    def run_segment(*arguments: Any) -> list[Any]:
        return segment.run(*arguments)

    return run_segment
