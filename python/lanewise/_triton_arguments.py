"""From the arguments of a Triton kernel, as Python passes them, to those of its machine code."""

import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from triton.backends.driver import decompose_descriptor, expand_signature
from triton.backends.nvidia.driver import TMA_DTYPE_DEVICE_TO_HOST, TMA_TF32
from triton.runtime.jit import TensorWrapper

from ._core import InputError
from ._host_memory import Value, pointer_to
from ._launch import integer_bytes, tensor_map_values

_FLOATS = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "fp32": np.float32,
    "fp64": np.float64,
}


# What Triton's compiler says of a descriptor that is to be a tensor map.
MapPlan = Mapping[str, Any]


def _unwrapped(given: Any) -> Any:
    while isinstance(given, TensorWrapper):
        given = given.base
    return given


def _pointer(name: str, given: Any) -> Value:
    given = _unwrapped(given)
    if given is None or (isinstance(given, int) and given == 0):
        return None
    if isinstance(given, numbers.Integral):
        raise InputError(f"'{name}' is a bare address: pass the tensor, whose storage is copied in")
    return pointer_to(name, given)


def _tensor_map(name: str, given: Any, plan: MapPlan) -> Iterator[tuple[str, Value]]:
    """The map, then the shape and the strides again. Triton's last dimension is the map's first."""
    if plan["is_im2col"] or plan["fp4_padded"]:
        raise InputError(
            f"'{name}' is an im2col or padded fp4 descriptor: the emulator has neither"
        )
    type_ = TMA_TF32 if given.round_f32_to_tf32 else TMA_DTYPE_DEVICE_TO_HOST[plan["elem_type"]]
    rank, sizes, box = len(given.shape), given.shape[::-1], plan["block_size"][::-1]
    strides = [stride * plan["elem_size"] for stride in reversed(given.strides[:-1])]
    modes = (0, plan["swizzle"], 0, int(given.padding == "nan"))
    array = _unwrapped(given.base)
    yield from tensor_map_values(
        name, (type_, rank, array, sizes, strides, box, [1] * rank, *modes)
    )
    yield from ((name, integer_bytes(name, size, 4)) for size in given.shape)
    yield from ((name, integer_bytes(name, stride, 8)) for stride in given.strides)


def _flatten(
    name: str, type_: Any, given: Any, plans: Iterator[MapPlan]
) -> Iterator[tuple[str, Value]]:
    if isinstance(type_, tuple):
        for index, part in enumerate(zip(type_, given, strict=True)):
            yield from _flatten(f"{name}[{index}]", *part, plans)
    elif type_.startswith("tensordesc") and (plan := next(plans, None)):
        yield from _tensor_map(name, given, plan)
    elif type_.startswith("tensordesc"):
        fields = expand_signature([type_], None, "tensordesc")
        for part in zip(fields, decompose_descriptor(given), strict=True):
            yield from _flatten(name, *part, plans)
    elif type_.startswith("*"):
        yield name, _pointer(name, given)
    elif type_ in _FLOATS:
        with np.errstate(over="ignore"):
            yield name, np.array(given, _FLOATS[type_]).tobytes()
    elif type_ != "constexpr":
        yield name, integer_bytes(name, given, max(int(type_[1:]) // 8, 1))


def values_of(
    signature: Mapping[Any, Any], arguments: Sequence[Any], maps: Sequence[MapPlan]
) -> list[tuple[str, Value]]:
    """Constants are left out, and tuples and tensor descriptors are taken apart.

    `maps` has a plan for each descriptor in turn, or is empty on a chip with no tensor maps.
    """
    if len(arguments) != len(signature):
        raise InputError(f"the kernel takes {len(signature)} arguments, not {len(arguments)}")
    named = zip(map(str, signature), signature.values(), arguments, strict=True)
    plans = iter(maps)
    return [value for argument in named for value in _flatten(*argument, plans)]
