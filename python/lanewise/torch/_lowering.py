"""The table of ATen ops that are written as linalg.

A lowering takes a `Call` and the op's own arguments, with a `Value` for each tensor and a size for
each SymInt. It gives a `Value`, or a tuple of them, or raises `Unsupported`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from ._linalg import Body, Function, Shape, Size, Value, shape_of, size_of
from ._scalars import DType, Scalar

aten, prims = torch.ops.aten, torch.ops.prims


@dataclass(frozen=True)
class Call:
    function: Function
    node: Any

    @property
    def example(self) -> Any:
        """The fake tensor that tracing gave as the op's result, or as its first."""
        result = self.node.meta["val"]
        return result[0] if isinstance(result, (tuple, list)) else result

    @property
    def shape(self) -> Shape:
        return shape_of(self.example.shape)

    @property
    def dtype(self) -> DType:
        return self.example.dtype

    def traced(self, size: Size) -> int:
        """The value that a size had when the graph was traced. Asking adds no guard."""
        if isinstance(size := size_of(size), int):
            return size
        return int(size.xreplace(self.example.fake_mode.shape_env.backed_var_to_val))

    def static(self, size: Size) -> int:
        """The same, with a guard that has the graph traced again for another value."""
        if isinstance(size, int):
            return size
        return int(self.example.fake_mode.shape_env.evaluate_expr(size))

    def result(self, compute: Callable[[Body], Scalar]) -> Value:
        """Each element is converted to the result's type."""
        return self.function.map(self.shape, lambda body: compute(body).to(self.dtype))


Lowering = Callable[..., Any]
_AnyLowering = TypeVar("_AnyLowering", bound=Lowering)
LOWERINGS: dict[Any, Lowering] = {}
# Those that only look at their first operand in another way. PyTorch does that with no work.
VIEWS: set[Any] = set()


def lowers(*ops: Any, is_view: bool = False) -> Callable[[_AnyLowering], _AnyLowering]:
    def register(lowering: _AnyLowering) -> _AnyLowering:
        LOWERINGS.update(dict.fromkeys(ops, lowering))
        VIEWS.update(ops if is_view else ())
        return lowering

    return register


def scalar_of(body: Body, operand: Any, dtype: DType) -> Scalar:
    """Of a tensor, which is broadcast, of a number or of a size."""
    if isinstance(operand, Value):
        return body.read(operand).to(dtype)
    if isinstance(operand, (bool, int, float)):
        return body.constant(operand, dtype)
    return body.size(operand).to(dtype)


def traced(size: Any) -> int:
    """The value that a fake tensor's size or stride had in tracing. Asking adds no guard."""
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def dim_of(dim: int, rank: int) -> int:
    """From 0 up. A tensor of no dimensions counts as having one."""
    return dim % max(rank, 1)
