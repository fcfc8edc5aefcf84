"""A quantised layer's tensors: as they were given, and as the compiled function takes them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import DTYPES
from ._bit_fields import ceil_div
from ._core import InputError

Tensors = dict[str, NDArray[Any]]
# So many values of a row, a block of (rows, values), "row" or "tensor".
Group = int | tuple[int, int] | str


@dataclass
class Stored:
    """A quantised matrix, as the compiled function takes it."""

    format: str
    shape: tuple[int, int]
    bits: int
    block: tuple[int, int]  # The rows, and the values of each, that share a scale.
    tensors: Tensors = field(default_factory=dict)
    options: list[str] = field(default_factory=list)

    @property
    def spelling(self) -> str:
        return ",".join([self.format, *self.options])

    @property
    def grid(self) -> tuple[int, int]:
        """How many blocks there are along each dimension."""
        return ceil_div(self.shape[0], self.block[0]), ceil_div(self.shape[1], self.block[1])


@dataclass(frozen=True)
class Hints:
    """What the tensors alone may not tell."""

    group: Group | None = None
    bits: int | None = None
    v2: bool = False


class Layer:
    """A layer's tensors. Each must be taken, since it may change what the others mean."""

    def __init__(self, format: str, tensors: Mapping[str, NDArray[Any]]) -> None:
        self.format = format
        self._left = dict(tensors)
        self._names = ", ".join(map(str, tensors)) or "none"
        self._given_as: dict[str, str] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._left

    def rename(self, name: str, *others: str) -> None:
        """Lets a tensor come under the names that other writers give it."""
        for other in others:
            if other in self and name not in self:
                self._left[name], self._given_as[name] = self._left.pop(other), other

    def take(self, name: str, types: Collection[str], *shapes: tuple[int, ...]) -> NDArray[Any]:
        """It must have one of these types, and one of any shapes. It is given the first shape."""
        if name not in self:
            raise InputError(
                f"{self.format} needs the tensor '{name}', but there are {self._names}"
            )
        tensor = self._left.pop(name)
        if tensor.dtype not in [DTYPES[each] for each in types]:
            wanted = " or ".join(DTYPES[each].name for each in types)
            raise self.misfit(name, f"holds {tensor.dtype.name}, but must hold {wanted}")
        return self.shaped(name, tensor, *shapes) if shapes else tensor

    def take_matrix(self, name: str, types: Collection[str]) -> NDArray[Any]:
        tensor = self.take(name, types)
        if tensor.ndim != 2 or tensor.size == 0:
            raise self.misfit(
                name, f"has the shape {tensor.shape}, but must be a matrix with values"
            )
        return tensor

    def shaped(self, name: str, tensor: NDArray[Any], *shapes: tuple[int, ...]) -> NDArray[Any]:
        if tensor.shape not in shapes:
            raise self.misfit(
                name, f"has the shape {tensor.shape}, but the others need {shapes[0]}"
            )
        return tensor.reshape(shapes[0])

    def drop_if_zero(self, name: str) -> None:
        if name in self and not self._left[name].astype(np.float32).any():
            del self._left[name]

    def misfit(self, name: str, fault: str) -> InputError:
        return InputError(f"{self.format}'s '{self._given_as.get(name, name)}' {fault}")

    def refuse_the_rest(self) -> None:
        if self._left:
            names = ", ".join(f"'{name}'" for name in self._left)
            raise InputError(f"{self.format} has no use for {names}: is the format another one?")


def block_of(group: Group, shape: tuple[int, int]) -> tuple[int, int]:
    """No larger than the matrix."""
    named = {"row": (1, shape[1]), "tensor": shape}
    block = named.get(group) if isinstance(group, str) else group
    pair: Any = block if isinstance(block, (tuple, list)) else (1, block)
    if len(pair) != 2 or not all(isinstance(x, (int, np.integer)) and x > 0 for x in pair):
        raise InputError(
            f"the group is {group!r}, but must be a length such as 128, a block such as "
            '(128, 128), "row" or "tensor"'
        )
    return min(int(pair[0]), shape[0]), min(int(pair[1]), shape[1])
