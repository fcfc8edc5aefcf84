"""Rounds a matrix to the nearest values of a quantised format, as a checkpoint's tensors.

Each scale is rounded to its own type first, and the codes are then chosen for that rounded scale.
"""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._arrays import DTYPES
from ._bit_fields import add_to_fields, ceil_div, pack_fields
from ._core import InputError
from ._formats import GGUF_BLOCKS
from ._layer import Group, Tensors

_FP4, _FP8 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn
_limits_of: Any = ml_dtypes.finfo  # It has no annotations.
USUAL_GROUPS: dict[str, Group] = {
    **dict.fromkeys(("gptq", "awq", "int4"), 128),
    **dict.fromkeys(("int8", "fp8"), "row"),
    "fp8_block": (128, 128),
    "mxfp4": 32,
    "mxfp8": 32,
    "nvfp4": 16,
    **{name: values for name, (values, _) in GGUF_BLOCKS.items()},
}


@dataclass(frozen=True)
class _Blocks:
    """A matrix as [block row, row, block column, column], with zeros to fill the last blocks."""

    values: NDArray[Any]
    shape: tuple[int, ...]

    @staticmethod
    def of(matrix: NDArray[Any], block: tuple[int, int]) -> "_Blocks":
        (n, k), (rows, length) = matrix.shape, block
        whole = np.pad(matrix, [(0, -n % rows), (0, -k % length)])
        return _Blocks(whole.reshape(ceil_div(n, rows), rows, -1, length), matrix.shape)

    @property
    def largest(self) -> NDArray[Any]:
        return np.asarray(np.abs(self.values).max(axis=(1, 3)))

    def over(self, scales: NDArray[Any], offsets: NDArray[Any] | None = None) -> NDArray[Any]:
        """The matrix in units of each block's scale. An offset is added after rounding."""
        ratios = self.values / scales.astype(np.float32)[:, None, :, None]
        if offsets is not None:
            ratios = np.rint(ratios) + offsets[:, None, :, None]
        whole = ratios.reshape(len(ratios) * ratios.shape[1], -1)
        return np.asarray(whole[: self.shape[0], : self.shape[1]])


def _as_scales(exact: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """They are never zero, so that anything may be divided by them."""
    limits = _limits_of(dtype)
    if exact.max() > float(limits.max):
        raise InputError(
            f"the weight needs a scale of {exact.max():g}, past {np.dtype(dtype).name}"
        )
    return np.asarray(np.maximum(exact, float(limits.smallest_subnormal)).astype(dtype))


def _nearest(ratios: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    largest = float(_limits_of(dtype).max)
    return np.asarray(np.clip(ratios, -largest, largest).astype(dtype))


def _unsigned_codes(
    blocks: _Blocks, bits: int, asymmetric: bool, dtype: DTypeLike
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The codes, zero points and scales. The codes span each block's values, and zero."""
    top = (1 << bits) - 1
    if asymmetric:
        low = np.minimum(blocks.values.min(axis=(1, 3)), 0)
        scales = _as_scales(np.maximum(blocks.values.max(axis=(1, 3)), 0) / top - low / top, dtype)
        zeros = np.clip(np.rint(-low / scales.astype(np.float32)), 0, top)
    else:
        scales = _as_scales(blocks.largest / (top / 2), dtype)
        zeros = np.full(scales.shape, 1 << bits - 1, np.float32)
    return np.clip(blocks.over(scales, zeros), 0, top), zeros, scales


def _integers(format: str, blocks: _Blocks, bits: int, asymmetric: bool, dtype: Any) -> Tensors:
    awq = format == "awq"
    codes, zeros, scales = _unsigned_codes(blocks, bits, asymmetric or awq, dtype)
    if format == "int8":
        tensors = {"weight": (codes - 128).astype(np.int8), "weight_scale": scales}
        return {**tensors, "weight_zero_point": (zeros - 128).astype(np.int8)}
    zero_words = pack_fields(zeros.T, bits, np.int32, awq)
    if awq:
        words = pack_fields(codes.T, bits, np.int32, awq)
        return {"qweight": words, "qzeros": zero_words, "scales": scales.T}
    words, shape = pack_fields(codes, bits, np.int32), {"weight_shape": np.array(blocks.shape)}
    if format == "gptq":
        less_one = add_to_fields(zero_words, bits, -1)
        return {"qweight": words.T, "qzeros": less_one, "scales": scales.T, **shape}
    tensors = {"weight_packed": words, "weight_scale": scales, **shape}
    return {**tensors, "weight_zero_point": zero_words.T} if asymmetric else tensors


def _fp4_tensors(ratios: NDArray[Any]) -> Tensors:
    packed = pack_fields(_nearest(ratios, _FP4).view(np.uint8), 4, np.uint8)
    return {"weight_packed": packed, "weight_shape": np.array(ratios.shape)}


def _microscaled(format: str, blocks: _Blocks) -> Tensors:
    """The OCP rule: a block's largest magnitude gets the exponent of the largest code."""
    fields = (blocks.largest.view(np.int32) >> 23) - (2 if format == "mxfp4" else 8)
    exponents = np.maximum(fields, 0).astype(np.uint8)
    ratios = blocks.over(exponents.view(ml_dtypes.float8_e8m0fnu))
    codes = _fp4_tensors(ratios) if format == "mxfp4" else {"weight": _nearest(ratios, _FP8)}
    return {**codes, "weight_scale": exponents}


def _nvfp4(blocks: _Blocks) -> Tensors:
    largest = blocks.largest
    whole = np.float32(448 * 6 / max(float(largest.max()), 1e-30))
    scales = _as_scales(np.minimum(largest / 6 * whole, 448), _FP8)
    codes = _fp4_tensors(blocks.over(scales.astype(np.float32) / whole))
    return {**codes, "weight_scale": scales, "weight_global_scale": np.array([whole])}


def _two_levels(wanted: NDArray[Any], top: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """An f16 for each block and a whole factor for each of its runs, and their products."""
    unit = _as_scales(wanted.max(axis=1, keepdims=True) / top, np.float16)
    factors = np.minimum(np.ceil(wanted / unit), top)
    return unit, factors.astype(np.uint8), (factors * unit)[..., None]


def _over(values: NDArray[Any], scales: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.rint(values / np.where(scales == 0, 1, scales)))


def _q4_k(matrix: NDArray[Any]) -> list[NDArray[Any]]:
    runs = matrix.reshape(-1, 8, 32)
    least, lows, offsets = _two_levels(np.maximum(-runs.min(axis=2), 0), 63)
    unit, steps, scales = _two_levels((runs + offsets).max(axis=2) / 15, 63)
    codes = np.clip(_over(runs + offsets, scales), 0, 15).astype(np.uint8)
    early = [each[:, :4] | each[:, 4:] >> 4 << 6 for each in (steps, lows)]
    late = steps[:, 4:] & 15 | lows[:, 4:] << 4
    return [unit, least, *early, late, codes[:, 0::2] | codes[:, 1::2] << 4]


def _q6_k(matrix: NDArray[Any]) -> list[NDArray[Any]]:
    runs = matrix.reshape(-1, 16, 16)
    unit, steps, scales = _two_levels(np.abs(runs).max(axis=2) / 31, 127)
    codes = (np.clip(_over(runs, scales), -32, 31) + 32).astype(np.uint8).reshape(-1, 2, 4, 32)
    low = codes[:, :, :2] & 15 | codes[:, :, 2:] << 4
    shifts = np.arange(0, 8, 2, dtype=np.uint8)[:, None]
    return [low, np.bitwise_or.reduce(codes >> 4 << shifts, axis=2), steps, unit]


def _gguf(format: str, matrix: NDArray[Any]) -> Tensors:
    (n, k), values = matrix.shape, GGUF_BLOCKS[format][0]
    if k % values:
        raise InputError(f"k is {k}, but a row of {format} is made of whole blocks of {values}")
    if format in ("q4_0", "q8_0"):
        import gguf

        _as_scales(np.abs(matrix).max(axis=1) / (8 if format == "q4_0" else 127), np.float16)
        return {"weight": gguf.quantize(matrix, gguf.GGMLQuantizationType[format.upper()])}
    fields = _q4_k(matrix) if format == "q4_k" else _q6_k(matrix)
    blocks = np.hstack([each.reshape(len(each), -1).view(np.uint8) for each in fields])
    return {"weight": blocks.reshape(n, -1)}


def round_to_nearest(
    format: str, weight: NDArray[Any], block: tuple[int, int], bits: int | None, asymmetric: bool
) -> Tensors:
    """Scales keep a 16-bit weight's type where the format leaves that open."""
    matrix = np.ascontiguousarray(weight, np.float32)
    if not np.isfinite(matrix).all():
        raise InputError("the weight has an infinity or a NaN, which no code stands for")
    if asymmetric and format not in ("gptq", "awq", "int4", "int8"):
        raise InputError(f"{format} has no zero points, so it cannot be asymmetric")
    if format in GGUF_BLOCKS:
        return _gguf(format, matrix)
    blocks = _Blocks.of(matrix, block)
    dtype = weight.dtype if weight.dtype in (DTYPES["f16"], DTYPES["bf16"]) else np.float32
    if format in ("gptq", "awq", "int4", "int8"):
        if block[0] > 1 and format != "int8":
            raise InputError(f"a group of {format} lies in one row")
        width = 8 if format == "int8" else bits if format == "gptq" and bits in (2, 8) else 4
        scales = np.float16 if format in ("gptq", "awq") else dtype
        return _integers(format, blocks, width, asymmetric, scales)
    if format in ("mxfp4", "mxfp8"):
        return _microscaled(format, blocks)
    if format == "nvfp4":
        return _nvfp4(blocks)
    steps = _as_scales(blocks.largest / 448, np.float32 if format == "fp8_block" else dtype)
    return {"weight": _nearest(blocks.over(steps), _FP8), "weight_scale": steps}
