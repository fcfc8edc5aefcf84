"""From the arguments of a Triton kernel, as Python passes them, to those of its machine code."""

import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from triton.backends.driver import decompose_descriptor, expand_signature
from triton.runtime.jit import TensorWrapper

from ._core import InputError
from ._host_memory import Value, pointer_to
from ._launch import integer_bytes

_FLOATS = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "fp32": np.float32,
    "fp64": np.float64,
}


def _pointer(name: str, given: Any) -> Value:
    while isinstance(given, TensorWrapper):
        given = given.base
    if given is None or (isinstance(given, int) and given == 0):
        return None
    if isinstance(given, numbers.Integral):
        raise InputError(f"'{name}' is a bare address: pass the tensor, whose storage is copied in")
    return pointer_to(name, given)


def _flatten(name: str, type_: Any, given: Any) -> Iterator[tuple[str, Value]]:
    if isinstance(type_, tuple):
        for index, part in enumerate(zip(type_, given, strict=True)):
            yield from _flatten(f"{name}[{index}]", *part)
    elif type_.startswith("tensordesc"):
        fields = expand_signature([type_], None, "tensordesc")
        for part in zip(fields, decompose_descriptor(given), strict=True):
            yield from _flatten(name, *part)
    elif type_.startswith("*"):
        yield name, _pointer(name, given)
    elif type_ in _FLOATS:
        with np.errstate(over="ignore"):
            yield name, np.array(given, _FLOATS[type_]).tobytes()
    elif type_ != "constexpr":
        yield name, integer_bytes(name, given, max(int(type_[1:]) // 8, 1))


def values_of(signature: Mapping[Any, Any], arguments: Sequence[Any]) -> list[tuple[str, Value]]:
    """Constants are left out, and tuples and tensor descriptors are taken apart."""
    if len(arguments) != len(signature):
        raise InputError(f"the kernel takes {len(signature)} arguments, not {len(arguments)}")
    named = zip(map(str, signature), signature.values(), arguments, strict=True)
    return [value for argument in named for value in _flatten(*argument)]
