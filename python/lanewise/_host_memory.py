"""A foreign kernel's arguments: scalars as bytes, and arrays as pointers into their storage."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ._core import InputError

# Triton compiles a kernel for whether each pointer is a multiple of this.
_ALIGNMENT = 16


@dataclass(frozen=True)
class Pointer:
    """To an array's first element, with the addresses of the storage that it is a view of."""

    address: int
    begin: int
    end: int
    writable: bool
    owner: object


# A scalar's bytes, a pointer, or None for a null pointer.
Value = bytes | Pointer | None


class Buffer(NamedTuple):
    name: str
    address: int
    bytes: int
    is_read_only: bool


def pointer_to(name: str, array: Any) -> Pointer:
    torch = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor):
        if array.device.type != "cpu":
            raise InputError(f"'{name}' is on {array.device}, but the emulator takes host tensors")
        storage = array.untyped_storage()
        begin = storage.data_ptr()
        address = begin + array.storage_offset() * array.element_size()
        return Pointer(address, begin, begin + storage.nbytes(), True, storage)
    if not isinstance(array, np.ndarray) or array.dtype.hasobject:
        raise InputError(f"'{name}' must be a NumPy array of numbers or a PyTorch tensor")
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    return Pointer(array.ctypes.data, *byte_bounds(whole), array.flags.writeable, array)


def _buffers_of(pointers: Sequence[tuple[str, Pointer]]) -> list[Buffer]:
    """Storages that overlap become one buffer, named after every argument that points into it."""
    groups: list[list[tuple[str, Pointer]]] = []
    end = 0
    for name, pointer in sorted(pointers, key=lambda named: named[1].begin):
        # The emulator aligns each buffer, so a misaligned storage keeps that by starting early.
        if pointer.begin // _ALIGNMENT * _ALIGNMENT >= end:
            groups.append([])
        groups[-1].append((name, pointer))
        end = max(end, pointer.end)
    buffers = []
    for group in groups:
        begin = group[0][1].begin // _ALIGNMENT * _ALIGNMENT
        size = max(pointer.end for _, pointer in group) - begin
        is_read_only = not any(pointer.writable for _, pointer in group)
        buffers.append(Buffer(", ".join(name for name, _ in group), begin, size, is_read_only))
    return buffers


def lay_out(
    values: Sequence[tuple[str, Value]],
) -> tuple[list[Buffer], list[tuple[str, bytes, int | None, int]]]:
    """The buffers and the arguments, as the C API takes them."""
    pointers = [(name, value) for name, value in values if isinstance(value, Pointer)]
    buffers = _buffers_of([(name, each) for name, each in pointers if each.end > each.begin])
    arguments: list[tuple[str, bytes, int | None, int]] = []
    for name, value in values:
        if not isinstance(value, Pointer):
            arguments.append((name, value or b"", None, 0))
        elif value.end == value.begin:
            arguments.append((name, b"", len(buffers), 0))
            buffers.append(Buffer(name, 0, 0, True))
        else:
            index = next(
                i
                for i, buffer in enumerate(buffers)
                if buffer.address <= value.begin < buffer.address + buffer.bytes
            )
            arguments.append((name, b"", index, value.address - buffers[index].address))
    return buffers, arguments
