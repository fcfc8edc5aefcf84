"""The values of a quantised matrix, on the host."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ._bit_fields import add_to_fields, unpack_fields
from ._formats import GGUF_BLOCKS
from ._layer import Stored


def _first(stored: Stored, *names: str) -> NDArray[Any] | None:
    return next((stored.tensors[name] for name in names if name in stored.tensors), None)


def _codes(stored: Stored) -> NDArray[Any]:
    (n, k), codes = stored.shape, next(iter(stored.tensors.values()))
    if stored.format == "awq":
        return unpack_fields(codes, 4, n, awq=True).T
    if stored.format == "gptq":
        return unpack_fields(codes.T, stored.bits, k)
    if codes.dtype == np.uint8:
        return np.asarray(unpack_fields(codes, 4, k).view(ml_dtypes.float4_e2m1fn))
    return unpack_fields(codes, stored.bits, k) if codes.dtype == np.int32 else codes


def _zero_points(stored: Stored) -> NDArray[Any]:
    """One for each block."""
    n, zeros = stored.shape[0], _first(stored, "qzeros", "weight_zero_point")
    if zeros is None:
        is_unsigned = stored.format in ("int4", "int8") and "weight_packed" in stored.tensors
        return np.full(stored.grid, is_unsigned << stored.bits - 1)
    if zeros.dtype == np.int8:
        return zeros.reshape(stored.grid)
    if "qzeros" not in stored.tensors:
        return unpack_fields(zeros.T, stored.bits, n).T
    if stored.format == "gptq" and "v2" not in stored.options:
        zeros = add_to_fields(zeros, stored.bits, 1)
    return unpack_fields(zeros, stored.bits, n, awq=stored.format == "awq").T


def _scales(stored: Stored) -> NDArray[Any]:
    """One for each block."""
    scales = _first(stored, "scales", "weight_scale", "weight_scale_inv")
    assert scales is not None
    if scales.dtype == np.uint8:
        scales = scales.view(ml_dtypes.float8_e8m0fnu)
    return scales.T if "scales" in stored.tensors else scales.reshape(stored.grid)


def _gguf_values(stored: Stored) -> NDArray[np.float32]:
    import gguf

    blocks = np.empty(stored.grid, GGUF_BLOCKS[stored.format][1])
    for name, field in stored.tensors.items():
        blocks[name] = field.reshape(blocks[name].shape)
    type_ = gguf.GGMLQuantizationType[stored.format.upper()]
    return np.asarray(gguf.dequantize(blocks.view(np.uint8), type_))


def dequantize(stored: Stored) -> NDArray[np.float32]:
    if stored.format in GGUF_BLOCKS:
        return _gguf_values(stored)

    (n, k), listed = stored.shape, _first(stored, "g_idx", "weight_g_idx")
    groups = np.arange(k) // stored.block[1] if listed is None else listed
    block_of_each = np.ix_(np.arange(n) // stored.block[0], groups)
    values = _codes(stored).astype(np.float32, order="C")
    values -= _zero_points(stored).astype(np.float32)[block_of_each]
    values *= _scales(stored).astype(np.float32)[block_of_each]
    values *= stored.tensors.get("weight_scale_2", np.float32(1))
    values /= stored.tensors.get("weight_global_scale", np.float32(1))
    if (order := stored.tensors.get("order")) is not None:
        values[:, order] = values.copy()
    return values
