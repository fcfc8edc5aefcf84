"""Tells when runs of nodes would be written as the same function, without writing them.

A model's blocks differ only in which tensors they are given, so only the first need be lowered.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch.fx import Node, map_arg

from ._linalg import shape_of


class Likeness:
    """Of the nodes of one graph."""

    def __init__(self) -> None:
        self._kinds: dict[Node, Hashable] = {}

    def of(
        self, nodes: Sequence[Node], outputs: Sequence[Node], is_view: Callable[[Node], bool]
    ) -> tuple[Hashable, list[Node]]:
        """A key that is equal for runs that are alike, and all the nodes that it numbers."""
        numbers, steps = dict[Node, int](), list[Hashable]()

        def number_of(node: Node, is_inside: bool = False) -> int:
            if node not in numbers:
                step = None
                if is_inside or is_view(node):
                    # As text, since 1, 1.0 and True are equal, and so are the two zeros. A node's
                    # number is in a set, which no argument is.
                    given = map_arg((node.args, node.kwargs), lambda each: {number_of(each)})
                    step = (node.target, repr(given), bool(node.users))
                numbers[node] = len(steps)
                steps.append((step, self._kind_of(node)))
            return numbers[node]

        for node in nodes:
            number_of(node, is_inside=True)
        return (*steps, *map(number_of, outputs)), list(numbers)

    def _kind_of(self, node: Node) -> Hashable:
        if node not in self._kinds:
            self._kinds[node] = _described(node.meta.get("val"))
        return self._kinds[node]


def _described(example: Any) -> Hashable:
    if isinstance(example, (tuple, list)):
        return tuple(map(_described, example))
    if not isinstance(example, torch.Tensor):
        return repr(example)
    strides = shape_of(example.stride()) if example.layout == torch.strided else None
    return example.dtype, example.device, shape_of(example.shape), strides
