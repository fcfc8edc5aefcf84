"""A run of a graph's nodes as one compiled function, called on PyTorch's tensors."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node, map_arg

from .._kernel import Kernel
from . import _pointwise, _products, _reductions, _views  # noqa: F401  (they fill the table)
from ._linalg import Function, Size, Value, shape_of, size_of
from ._lowering import LOWERINGS, Call
from ._scalars import TYPES, Unsupported


def tensors_of(node: Node) -> list[Any]:
    """The fake tensors that tracing gave as its results."""
    result = node.meta.get("val")
    results = result if isinstance(result, (tuple, list)) else [result]
    return [each for each in results if isinstance(each, torch.Tensor)]


def _traced(size: Any) -> int:
    """The value that it had when the graph was traced. Asking adds no guard."""
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def _memory_order(tensor: Any) -> list[int]:
    """Its dimensions, outermost first. One of a single element stays where it is."""
    dims = [dim for dim, size in enumerate(tensor.shape) if _traced(size) != 1]
    moving = iter(sorted(dims, key=lambda dim: -_traced(tensor.stride(dim))))
    return [next(moving) if dim in dims else dim for dim in range(tensor.dim())]


def _is_dense(tensor: Any) -> bool:
    step = 1
    for dim in reversed(_memory_order(tensor)):
        if _traced(tensor.shape[dim]) != 1 and _traced(tensor.stride(dim)) != step:
            return step == 0
        step *= _traced(tensor.shape[dim])
    return True


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


@dataclass(frozen=True)
class _Permuted:
    """Shows a tensor's dimensions in another order."""

    order: list[int]

    def __call__(self, tensor: Any) -> Any:
        return tensor if self.order == sorted(self.order) else tensor.permute(self.order)


@dataclass(frozen=True)
class _Spanned:
    """Shows a tensor with gaps or repeats as the run of memory that it spans."""

    span: int
    strides: tuple[int, ...]

    def __call__(self, tensor: Any) -> Any:
        if tensor.stride() == self.strides:
            return tensor.as_strided([self.span], [1])
        # An op of PyTorch's has given other strides than it said that it would.
        places = torch.arange(self.span, device=tensor.device).as_strided(
            tensor.shape, self.strides
        )
        return tensor.new_zeros(self.span).index_put_([places], tensor)


def _check_tensor(tensor: Any) -> None:
    if tensor.dtype not in TYPES or tensor.layout != torch.strided:
        raise Unsupported(f"it has a tensor of {tensor.dtype}, {tensor.layout}")
    if any(isinstance(size, torch.SymInt) and size.node.hint is None for size in tensor.shape):
        raise Unsupported("a size depends on a tensor's values")


class Segment:
    """`nodes` as a function from the tensors that they read to the `outputs` among them.

    Views are in no segment. `is_view` tells them, and each segment repeats those that it reads.
    """

    def __init__(
        self, nodes: Sequence[Node], outputs: Sequence[Node], is_view: Callable[[Node], bool]
    ) -> None:
        self.nodes, self.outputs = nodes, outputs
        self.inputs: list[Node] = []
        self.kernel: Kernel | None = None
        self._function, self._is_view = Function(), is_view
        self._values: dict[Node, Any] = {}
        self._before: list[Callable[[Any], Any]] = []
        self._after: list[_Permuted] = []
        self._device = tensors_of(nodes[0])[0].device
        for node in nodes:
            self._values[node] = self._lower(node)
        results = [self._result(node) for node in outputs]

        # A size that is no input's extent comes as that of an empty tensor. One such also tells
        # a function with no input on the GPU where to run.
        self.symbols: list[Size] = self._function.unbound_symbols()
        is_placed = any(tensors_of(node)[0].device == self._device for node in self.inputs)
        self._anchors = [] if is_placed or self.symbols else [0]
        for size in (*self.symbols, *self._anchors):
            self._function.argument((size, 0), torch.int8)
        self.source = self._function.finish(results)

    def run(self, *arguments: Any) -> list[Any]:
        """Takes a tensor for each of the `inputs`, then a number for each of the `symbols`."""
        assert self.kernel is not None
        tensors = [show(tensor) for show, tensor in zip(self._before, arguments, strict=False)]
        for size in (*arguments[len(tensors) :], *self._anchors):
            tensors.append(torch.empty(size, 0, dtype=torch.int8, device=self._device))
        results = self.kernel(*tensors)
        results = results if isinstance(results, tuple) else (results,)
        return [show(result) for show, result in zip(self._after, results, strict=True)]

    def _lower(self, node: Node) -> Any:
        if node.target is operator.getitem:
            parts = self._value_of(node.args[0])
            return parts[node.args[1]] if node.users else None
        for tensor in tensors_of(node):
            _check_tensor(tensor)
        arguments, options = map_arg((node.args, node.kwargs), self._value_of)
        return LOWERINGS[node.target](Call(self._function, node), *arguments, **options)

    def _value_of(self, node: Node) -> Any:
        if node not in self._values:
            example = node.meta["val"]
            if isinstance(example, (int, float)):
                return example
            if isinstance(example, torch.SymInt) and example.node.hint is not None:
                return size_of(example)
            if not tensors_of(node):
                raise Unsupported("it takes a number that depends on a tensor's values")
            self._values[node] = self._lower(node) if self._is_view(node) else self._input(node)
        return self._values[node]

    def _input(self, node: Node) -> Value:
        """The argument is the tensor's memory as it lies, so that nothing is copied."""
        function, tensor = self._function, node.meta["val"]
        _check_tensor(tensor)
        self.inputs.append(node)
        shape, strides = shape_of(tensor.shape), shape_of(tensor.stride())
        if not _is_dense(tensor) and all(isinstance(size, int) for size in (*shape, *strides)):
            span = 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
            self._before.append(_Spanned(span, strides))
            memory = function.argument((span,), tensor.dtype)
            place = " + ".join(f"d{dim} * {step}" for dim, step in enumerate(strides))
            return function.map(shape, lambda body: body.read(memory, [place]))
        order = _memory_order(tensor)
        self._before.append(_Permuted(order))
        stored = function.argument(tuple(shape[dim] for dim in order), tensor.dtype)
        # Even in its own order, this tells the compiler what the dynamic extents are equal to.
        is_plain = order == sorted(order) and all(isinstance(size, int) for size in shape)
        return stored if is_plain else function.permute(stored, _inverse(order))

    def _result(self, node: Node) -> Value:
        """With the strides that PyTorch expects, since views of it may count on them."""
        order, value = _memory_order(node.meta["val"]), self._values[node]
        self._after.append(_Permuted(_inverse(order)))
        return value if order == sorted(order) else self._function.permute(value, order)
