"""Changes to an ATen graph that keep its results, and let it run in fewer or cheaper launches.

Tracing makes a graph functional, so a store into an input becomes a whole new tensor that is copied
back at the end. Kernels write only their own results. So PyTorch makes all the stores into inputs,
and these rewrites see to it that it stores no more than what has changed.
"""

import collections
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch.fx import Graph, Node, map_arg

from ._calls import arguments_of
from ._lowering import LOWERINGS, VIEWS, aten, traced

#: The ops by which PyTorch writes to a graph's inputs.
STORES = (aten.copy_.default, aten.index_put_.default, aten._foreach_copy_.default)
_VIEW_OF_SCATTER = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
}
_MADE_FROM_NOTHING = (aten.arange.start_step, aten.full.default, aten.scalar_tensor.default)
_MOST_REPEATED = 64
# A kernel takes only so many tensors.
_MOST_COUNTERS = 48


def add_call(graph: Graph, like: Node, op: Any, *arguments: Any) -> Node:
    """A new node where the graph is inserting, as if traced in the module of `like`."""
    node = graph.call_function(op, arguments)
    examples = map_arg(arguments, lambda each: each.meta["val"])
    with detect_fake_mode(examples):
        node.meta["val"] = op(*examples)
    node.meta["nn_module_stack"] = like.meta.get("nn_module_stack")
    return node


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return node.target in VIEWS or getattr(node.target, "is_view", False)


def base_of(node: Node) -> Node:
    """The tensor whose memory it shows."""
    return base_of(node.args[0]) if is_view(node) else node


def _readers_of(node: Node) -> Iterator[Node]:
    for user in node.users:
        if is_view(user):
            yield from _readers_of(user)
        elif not isinstance(user.meta.get("val"), torch.SymInt):
            yield user


def _is_store(node: Node) -> bool:
    if node.target != aten.index_put.default:
        return node.target in _VIEW_OF_SCATTER
    kinds = [each.meta["val"].dtype for each in node.args[1] if each is not None]
    return not arguments_of(node)["accumulate"] and not {torch.bool, torch.uint8} & set(kinds)


def _is_part(part: Node, scatter: Node) -> bool:
    """Whether it is the view of the scatter's base that the scatter replaces."""
    whole, _, *window = scatter.args
    return (part.target, *part.args) == (_VIEW_OF_SCATTER[scatter.target], whole, *window)


def _nest_of(store: Node) -> list[Node]:
    """`x[1, 2:4] = y` is a scatter into `x[1]`, and then a scatter of that into `x`."""
    if store.target in _VIEW_OF_SCATTER:
        inner = store.args[1]
        is_step = _is_store(inner) or inner.target == aten.copy.default
        if is_step and len(inner.users) == 1 and _is_part(inner.args[0], store):
            return [store, *_nest_of(inner)]
    return [store]


def _store_now(graph: Graph, store: Node, copy: Node) -> bool:
    """Makes the store change the input itself, unless its old values are still needed."""
    cache, nest = copy.args[0], _nest_of(store)
    last = nest[-1]
    stored = list[Node]()
    map_arg(last.args[1:], stored.append)
    if any(base_of(each) is cache for each in stored) or any(
        (reader > store and reader is not copy and reader.users) or reader.op == "output"
        for reader in _readers_of(cache)
    ):
        return False
    with graph.inserting_before(store):
        if last.target == aten.index_put.default:
            add_call(graph, store, aten.index_put_.default, *last.args)
        else:
            part, value, *window = last.args
            if last.target in _VIEW_OF_SCATTER:
                part = add_call(graph, store, _VIEW_OF_SCATTER[last.target], part, *window)
            add_call(graph, store, aten.copy_.default, part, value)
    store.replace_all_uses_with(cache)
    for each in nest:
        graph.erase_node(each)
    return True


def store_in_place(graph: Graph) -> None:
    """Stores into a part of an input, such as a KV cache, touch only that part."""
    for copy in graph.find_nodes(op="call_function", target=aten.copy_.default):
        cache, value = copy.args[:2]
        stores = []
        while _is_store(value):
            stores.append(value)
            value = value.args[0]
        if value is cache and stores and all(_store_now(graph, x, copy) for x in reversed(stores)):
            copy.replace_all_uses_with(cache)
            graph.erase_node(copy)


def _is_counter(node: Any) -> bool:
    is_input = isinstance(node, Node) and node.op == "placeholder"
    example = node.meta.get("val") if is_input else None
    return isinstance(example, torch.Tensor) and not example.dim() and example.dtype == torch.int64


def _addend_key(addend: Any) -> Any:
    """The same for addends that have the same values. None if it is not known beforehand."""
    if not isinstance(addend, Node):
        return addend if type(addend) is int else None
    if addend.target == aten.arange.start_step and addend.meta["val"].dtype == torch.int64:
        ends = tuple(map(_addend_key, addend.args))
        return None if None in ends else (*ends, addend.meta["val"].device)
    needed = _cone([addend], lambda node: node is addend or node.op != "placeholder")
    if all(isinstance(node.meta.get("val"), torch.SymInt) for node in needed):
        return addend.meta["val"].node.expr
    return None


def _add_together(graph: Graph, sums: list[tuple[Node, Node, Any]]) -> None:
    """Each is the node, its counter and its addend. They become the rows of one sum."""
    first, _, addend = sums[0]
    shape = [1] * (1 + first.meta["val"].dim())
    outside = Graph().placeholder("in_no_module")
    with graph.inserting_before(first):
        rows = [add_call(graph, outside, aten.view.default, x, shape) for _, x, _ in sums]
        column = add_call(graph, outside, aten.cat.default, rows)
        total = add_call(graph, outside, aten.add.Tensor, column, addend)
        made = [*rows, column, total]
        for number, (node, _, _) in enumerate(sums):
            made.append(add_call(graph, outside, aten.select.int, total, 0, number))
            node.replace_all_uses_with(made[-1])
    # They need only the graph's inputs, so they go before all of its blocks.
    needed = _cone([total], lambda node: node.op != "placeholder")
    start = next(node for node in graph.nodes if node.op != "placeholder" and node not in needed)
    for node in needed:
        node.meta["nn_module_stack"] = None
        start.prepend(node)


def join_counters(graph: Graph) -> None:
    """Each layer of a static cache counts its own tokens. One launch does that for all of them."""
    alike = collections.defaultdict(list)
    for node in graph.find_nodes(op="call_function", target=aten.add.Tensor):
        counter, addend = node.args if _is_counter(node.args[0]) else node.args[::-1]
        # Layers whose kernels read different rows of the joined sum would no longer be alike.
        is_for_stores = all(reader.target in STORES for reader in _readers_of(node))
        if _is_counter(counter) and is_for_stores and not node.kwargs:
            key = (_addend_key(addend), counter.meta["val"].device)
            alike[key].append((node, counter, addend))
    for (addend, _), sums in alike.items():
        for start in range(0, len(sums) - 1 if addend is not None else 0, _MOST_COUNTERS):
            _add_together(graph, sums[start : start + _MOST_COUNTERS])

    copies = graph.find_nodes(op="call_function", target=aten.copy_.default)
    copies = [each for each in copies if _is_counter(each.args[0]) and not each.users]
    copies = [each for each in copies if base_of(each.args[1]).op != "placeholder"]
    if len(copies) > 1:
        with graph.inserting_before(graph.output_node()):
            pairs = ([each.args[side] for each in copies] for side in range(2))
            graph.call_function(aten._foreach_copy_.default, tuple(pairs))
        for each in copies:
            graph.erase_node(each)


def _cone(roots: list[Node], belongs: Callable[[Node], bool]) -> list[Node]:
    """The roots and all that they need, as far as those belong, in the graph's order."""
    found, waiting = set[Node](), list(roots)
    while waiting:
        if (node := waiting.pop()) not in found and belongs(node):
            found.add(node)
            waiting += node.all_input_nodes
    return sorted(found)


def _is_elementwise(node: Node) -> bool:
    others = (*VIEWS, *_MADE_FROM_NOTHING, aten._to_copy.default, aten.cat.default)
    is_pointwise = node.target in LOWERINGS and torch.Tag.pointwise in node.target.tags
    return is_pointwise or node.target in others


def _leaves_of(cone: list[Node]) -> list[Node]:
    inside = set(cone)
    sources = [each for node in cone for each in node.all_input_nodes if each not in inside]
    return [each for each in sources if isinstance(each.meta.get("val"), torch.Tensor)]


def _elements(node: Node) -> int:
    return math.prod(map(traced, node.meta["val"].shape))


def _repeat_mask(graph: Graph, attention: Node, mask: Node, changed: set[Node]) -> None:
    """A mask that compares positions is computed again by each layer's attention.

    The compiler then sees which tiles of keys it hides, and no layer reads it from memory.
    """
    cone = _cone([mask], _is_elementwise)
    if len(cone) > _MOST_REPEATED or all(x.target != aten.arange.start_step for x in cone):
        return
    if any(_elements(x) > _elements(mask) or base_of(x) in changed for x in _leaves_of(cone)):
        return
    copies = dict[Node, Node]()
    with graph.inserting_before(attention):
        for node in cone:
            copies[node] = graph.node_copy(node, lambda each: copies.get(each, each))
            copies[node].meta["nn_module_stack"] = attention.meta.get("nn_module_stack")
    attention.replace_input_with(mask, copies[mask])


def _delay_queries(attention: Node, changed: set[Node]) -> None:
    """Work on the queries alone, such as their rotation, waits until the cache has been stored."""
    moved, place = {attention}, attention
    for node in reversed(_cone([attention.args[0]], _is_elementwise)):
        reads_changed = any(base_of(each) in changed for each in node.all_input_nodes)
        if not reads_changed and moved.issuperset(node.users):
            node.meta["nn_module_stack"] = attention.meta.get("nn_module_stack")
            place.prepend(node)
            moved.add(place := node)


def feed_attention(graph: Graph) -> None:
    """Brings elementwise work next to the attention that reads it, which can then fuse it."""
    stores = (node for node in graph.nodes if node.target in STORES)
    # What is copied back at the graph's end changes too late to matter.
    changed = {base_of(x.args[0]) for x in stores if x.target != STORES[2] and not _is_late(x)}
    for node in graph.find_nodes(op="call_function", target=torch.ops.lanewise.attention.default):
        if changed:
            _delay_queries(node, changed)
        if (mask := arguments_of(node)["mask"]) is not None:
            _repeat_mask(graph, node, mask, changed)


def _is_late(store: Node) -> bool:
    return bool(store.target == aten.copy_.default and store.args[0].op == "placeholder")
