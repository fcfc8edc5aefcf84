"""A run of a graph's nodes as one compiled function, called on PyTorch's tensors."""

import copy
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node, map_arg

from .._core import InputError
from .._kernel import Kernel
from . import _attention, _pointwise, _products, _searches, _windows  # noqa: F401  (fill the table)
from ._linalg import Body, Function, Shape, Size, Value, shape_of, size_of
from ._lowering import LOWERINGS, Call, traced
from ._scalars import TYPES, Scalar, Unsupported
from ._weights import packed_once


def tensors_of(node: Node) -> list[Any]:
    """The fake tensors that tracing gave as its results."""
    result = node.meta.get("val")
    results = result if isinstance(result, (tuple, list)) else [result]
    return [each for each in results if isinstance(each, torch.Tensor)]


def memory_order(tensor: Any) -> list[int]:
    """Its dimensions, outermost first. One of a single element stays where it is."""
    dims = [dim for dim, size in enumerate(tensor.shape) if traced(size) != 1]
    moving = iter(sorted(dims, key=lambda dim: -traced(tensor.stride(dim))))
    return [next(moving) if dim in dims else dim for dim in range(tensor.dim())]


def _is_dense(tensor: Any) -> bool:
    if 0 in map(traced, tensor.shape):
        return True
    step = 1
    for dim in reversed(memory_order(tensor)):
        if traced(tensor.shape[dim]) != 1 and traced(tensor.stride(dim)) != step:
            return False
        step *= traced(tensor.shape[dim])
    return True


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


@dataclass(frozen=True)
class _Permuted:
    """Shows a tensor's dimensions in another order."""

    order: list[int]

    def __call__(self, tensor: Any) -> Any:
        return tensor if self.order == sorted(self.order) else tensor.permute(self.order)


def _spanned(tensor: Any) -> Any:
    """Shows a tensor with gaps or repeats as the run of memory that it spans."""
    ends = ((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided([1 + sum(ends) if tensor.numel() else 0], [1])


@dataclass(frozen=True)
class _Spanned:
    """The same for a kernel that was compiled for these strides, of which None are dynamic."""

    strides: tuple[int | None, ...]

    def __call__(self, tensor: Any) -> Any:
        steps = zip(self.strides, tensor.stride(), tensor.shape, strict=True)
        if all(wanted in (None, step) or size == 1 for wanted, step, size in steps):
            return _spanned(tensor)
        if None in self.strides:
            raise InputError(f"a tensor has the strides {tensor.stride()}, not {self.strides}")
        # An op of PyTorch's has given other strides than it said that it would.
        memory = _spanned(tensor.new_empty_strided(tensor.shape, self.strides))
        places = torch.arange(len(memory), device=tensor.device)
        return memory.index_put_([places.as_strided(tensor.shape, self.strides)], tensor)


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

    def moved(self, counterparts: Mapping[Node, Node]) -> "Segment":
        """The same function, in place of other nodes that are alike."""
        other = copy.copy(self)
        other.nodes, other.inputs, other.outputs = (
            [counterparts[node] for node in each]
            for each in (self.nodes, self.inputs, self.outputs)
        )
        return other

    def run(self, *arguments: Any) -> list[Any]:
        """Takes a tensor for each of the `inputs`, then a number for each of the `symbols`."""
        assert self.kernel is not None
        tensors = [show(tensor) for show, tensor in zip(self._before, arguments, strict=False)]
        for size in (*arguments[len(tensors) :], *self._anchors):
            tensors.append(torch.empty(size, 0, dtype=torch.int8, device=self._device))
        for number, spec in enumerate(self.kernel.manifest["arguments"]):
            if "packed" in spec and isinstance(arguments[number], torch.nn.Parameter):
                pack = functools.partial(self.kernel.pack, number, tensors[number])
                tensors[number] = packed_once(arguments[number], (self.kernel, number), pack)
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
        if not _is_dense(tensor):
            return self._strided_input(shape, strides, tensor.dtype)
        order = memory_order(tensor)
        self._before.append(_Permuted(order))
        stored = function.argument(tuple(shape[dim] for dim in order), tensor.dtype)
        # Even in its own order, this tells the compiler what the dynamic extents are equal to.
        is_plain = order == sorted(order) and all(isinstance(size, int) for size in shape)
        return stored if is_plain else function.permute(stored, inverse(order))

    def _strided_input(self, shape: Shape, strides: Shape, dtype: Any) -> Value:
        """Each element's place in the memory that the tensor spans is worked out by the kernel."""
        self._before.append(_Spanned(tuple(x if isinstance(x, int) else None for x in strides)))
        span = 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        memory = self._function.argument((size_of(span),), dtype)

        def read(body: Body) -> Scalar:
            if all(isinstance(step, int) for step in strides):
                return body.read(memory, [" + ".join(f"d{i} * {x}" for i, x in enumerate(strides))])
            terms = [body.position(dim) * body.size(step) for dim, step in enumerate(strides)]
            return body.look_up(memory, [functools.reduce(operator.add, terms)])

        return self._function.map(shape, read)

    def _result(self, node: Node) -> Value:
        """With the strides that PyTorch expects, since views of it may count on them."""
        order, value = memory_order(node.meta["val"]), self._values[node]
        self._after.append(_Permuted(inverse(order)))
        return value if order == sorted(order) else self._function.permute(value, order)
