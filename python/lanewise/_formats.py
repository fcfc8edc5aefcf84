"""Checks a layer's tensors against a quantised format, and works out which variant they are.

The compiler knows how to read each format, from a spelling such as `gptq,group=64,scales=f16`. This
finds that spelling from the tensors' names, types and shapes, and puts them in the order in which
the compiled function takes them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import DTYPES, type_name
from ._bit_fields import ceil_div, pack_fields, unpack_fields
from ._core import InputError
from ._layer import Group, Hints, Layer, Stored, Tensors, block_of

FLOATS = ("f16", "bf16", "f32")
FP8 = ("f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ")
# The values in a block, and its fields as the file has them.
GGUF_BLOCKS: dict[str, tuple[int, np.dtype[Any]]] = {
    "q4_0": (32, np.dtype([("d", "f2", 1), ("qs", "u1", 16)])),
    "q8_0": (32, np.dtype([("d", "f2", 1), ("qs", "i1", 32)])),
    "q4_k": (
        256,
        np.dtype([("d", "f2", 1), ("dmin", "f2", 1), ("scales", "u1", 12), ("qs", "u1", 128)]),
    ),
    "q6_k": (
        256,
        np.dtype([("ql", "u1", 128), ("qh", "u1", 64), ("scales", "i1", 16), ("d", "f2", 1)]),
    ),
}
_GGUF_ARGUMENTS = ("qs", "ql", "qh", "scales", "d", "dmin")
_USUAL_BLOCK = 128


def _length_of_groups(total: int, count: int, usual: int | None = None) -> int:
    """The length that cuts `total` values into `count` groups, the last of which may be short."""
    if count in (1, total):
        return total // count
    if usual and ceil_div(total, usual) == count:
        return usual
    power = 1 << (ceil_div(total, count) - 1).bit_length()
    lengths = {power} if ceil_div(total, power) == count else set()
    if total % count == 0 and (not lengths or total // count % 16 == 0):
        lengths.add(total // count)
    if len(lengths) == 1:
        return lengths.pop()
    doubt = " or of ".join(map(str, sorted(lengths))) or "no usual length"
    raise InputError(f"{count} scales for {total} values are groups of {doubt}: say with group=")


def _grouped(
    layer: Layer, shape: tuple[int, int], bits: int, grid: tuple[int, ...], group: Group | None
) -> Stored:
    """A matrix whose scales form this grid, unless `group` is given. It has no tensors yet."""
    if group is None:
        usual = _USUAL_BLOCK if layer.format == "fp8_block" else None
        group = (
            _length_of_groups(shape[0], grid[0], usual),
            _length_of_groups(shape[1], grid[1], usual),
        )
    rows, length = block = block_of(group, shape)
    if rows == 1:
        word = "row" if length == shape[1] else str(length)
    else:
        word = "tensor" if block == shape else f"{rows}x{length}"
    return Stored(layer.format, shape, bits, block, options=[f"group={word}"])


def _scale_option(scales: NDArray[Any]) -> str:
    return f"scales={'e8m0' if scales.dtype == np.uint8 else type_name(scales.dtype)}"


def _take_shape(layer: Layer, packed: NDArray[Any], per_word: int) -> tuple[int, int]:
    """Of a matrix that is packed along its rows. A last word that is not full needs it stated."""
    if "weight_shape" not in layer:
        return packed.shape[0], packed.shape[1] * per_word
    n, k = map(int, layer.take("weight_shape", ("i64", "i32"), (2,)))
    layer.shaped("weight_packed", packed, (n, ceil_div(k, per_word)))
    return n, k


def _take_groups(layer: Layer, name: str) -> NDArray[Any] | None:
    """The group of each k, if the layer lists them."""
    if name not in layer:
        return None
    groups = layer.take(name, ("i32", "i64"))
    if groups.ndim != 1:
        raise layer.misfit(name, f"has the shape {groups.shape}, but must be a vector")
    return groups if groups.size else None


def _order_groups(
    layer: Layer, stored: Stored, name: str, groups: NDArray[Any] | None, count: int
) -> None:
    """Sorts an act-order layer's codes by their group, so that the groups are plain again."""
    k, length = stored.shape[1], stored.block[1]
    if groups is None:
        if "order" in layer:
            order = stored.tensors["order"] = layer.take("order", ("i32",), (k,))
            if not np.array_equal(np.sort(order), np.arange(k)):
                raise layer.misfit("order", "must list each column once")
            stored.options.append("sorted")
        return
    layer.shaped(name, groups, (k,))
    if groups.min() < 0 or groups.max() >= count:
        span = f"{groups.min()} to {groups.max()}"
        raise layer.misfit(name, f"names the groups {span}, but there are scales for {count}")
    plain = np.arange(k) // length
    if np.array_equal(groups, plain):
        return
    order = np.argsort(groups, kind="stable")
    if not np.array_equal(groups[order], plain):  # The groups differ in size.
        stored.tensors[name] = groups.astype(np.int32)
        stored.options.append("act-order")
        return
    key, words = next(iter(stored.tensors.items()))
    k_first = stored.format == "gptq"
    if words.dtype == np.int32:
        codes = unpack_fields(words.T if k_first else words, stored.bits, k)
        words = pack_fields(codes[:, order], stored.bits, np.int32)
    else:
        words = words[:, order]
    stored.tensors[key] = words.T if k_first else words
    stored.tensors["order"] = order.astype(np.int32)
    stored.options.append("sorted")


def _length_of_listed(groups: NDArray[Any], count: int) -> int:
    """The length of listed groups if they are alike. Otherwise any that gives as many will do."""
    first = int(np.count_nonzero(groups == 0))
    return (
        first if first and ceil_div(len(groups), first) == count else ceil_div(len(groups), count)
    )


def _gptq(layer: Layer, hints: Hints) -> Stored:
    words, zeros = layer.take_matrix("qweight", ("i32",)), layer.take_matrix("qzeros", ("i32",))
    scales, groups = layer.take_matrix("scales", FLOATS), _take_groups(layer, "g_idx")
    count, n = scales.shape
    if words.shape[1] != n == 8 * words.shape[1]:
        raise layer.misfit("qweight", "is packed along n, as awq's is")
    fitting = (bits for bits in (4, 8, 2, 3) if ceil_div(n * bits, 32) == zeros.shape[1])
    bits = hints.bits or next(fitting, 4)
    if bits not in (2, 4, 8):
        raise InputError(f"gptq of {bits} bits is unsupported: it may have 2, 4 or 8")
    k = len(words) * 32 // bits if groups is None else len(groups)
    if "weight_shape" in layer:
        k = int(layer.take("weight_shape", ("i64", "i32"), (2,))[1])
    group = hints.group
    if group is None and groups is not None:
        group = _length_of_listed(groups, count)
    stored = _grouped(layer, (n, k), bits, (n, count), group)
    stored.options += [_scale_option(scales), *[f"bits={bits}"] * (bits != 4), *["v2"] * hints.v2]
    stored.tensors = {
        "qweight": layer.shaped("qweight", words, (ceil_div(k * bits, 32), n)),
        "qzeros": layer.shaped("qzeros", zeros, (stored.grid[1], ceil_div(n * bits, 32))),
        "scales": layer.shaped("scales", scales, stored.grid[::-1]),
    }
    _order_groups(layer, stored, "g_idx", groups, count)
    return stored


def _awq(layer: Layer, hints: Hints) -> Stored:
    words, scales = layer.take_matrix("qweight", ("i32",)), layer.take_matrix("scales", FLOATS)
    count, n = scales.shape
    if words.shape[1] == n > 1:
        raise layer.misfit("qweight", "is packed along k, as gptq's is")
    stored = _grouped(layer, (n, len(words)), 4, (n, count), hints.group)
    stored.options.append(_scale_option(scales))
    stored.tensors = {
        "qweight": layer.shaped("qweight", words, (len(words), ceil_div(n, 8))),
        "qzeros": layer.take("qzeros", ("i32",), (count, ceil_div(n, 8))),
        "scales": layer.shaped("scales", scales, stored.grid[::-1]),
    }
    return stored


def _with_scales(
    layer: Layer, shape: tuple[int, int], bits: int, codes: Tensors, group: Group | None
) -> Stored:
    """The codes, and scales for the whole tensor, for each row, or in a grid."""
    name = "weight_scale_inv" if layer.format == "fp8_block" else "weight_scale"
    layer.rename(name, "weight_scale", "weight_scale_inv")
    scales = layer.take(name, (*FLOATS, "ui8") if layer.format == "fp8_block" else FLOATS)
    grid = scales.shape + (1,) * (2 - scales.ndim)
    if len(grid) != 2 or not (1 <= grid[0] <= shape[0] and 1 <= grid[1] <= shape[1]):
        raise layer.misfit(name, f"has the shape {scales.shape}, for a weight of {shape}")
    if group is None and layer.format != "fp8_block" and grid[0] != shape[0] and grid != (1, 1):
        raise layer.misfit(name, f"has the shape {scales.shape}, but there are {shape[0]} rows")
    stored = _grouped(layer, shape, bits, grid, group)
    scales = layer.shaped(name, scales.reshape(grid), stored.grid)
    if "weight_packed" in codes and stored.block[0] > 1:
        # Packed codes have a scale for each row.
        scales = np.repeat(scales, stored.block[0], axis=0)[: shape[0]]
        stored = _grouped(layer, shape, bits, grid, stored.block[1])
    stored.tensors = {**codes, name: scales[0] if "group=tensor" in stored.options else scales}
    stored.options.append(_scale_option(scales))
    return stored


def _take_zero_points(layer: Layer, stored: Stored) -> None:
    name = "weight_zero_point"
    zeros = layer.take(name, ("i8", "i32") if "weight_packed" in stored.tensors else ("i8",))
    shape = stored.tensors["weight_scale"].shape
    if zeros.dtype == np.int32:
        zeros = layer.shaped(name, zeros, (ceil_div(shape[0] * stored.bits, 32), shape[1]))
    elif "weight_packed" in stored.tensors:  # Older writers left them signed, one to a byte.
        unsigned = layer.shaped(name, zeros, shape).astype(np.int32) + (1 << stored.bits - 1)
        zeros = pack_fields(unsigned.T, stored.bits, np.int32).T
    else:
        zeros = layer.shaped(name, zeros, shape, stored.grid, shape[:-1])
    stored.tensors[name] = zeros
    stored.options.append("asymmetric")


def _integers(layer: Layer, hints: Hints) -> Stored:
    bits = 4 if layer.format == "int4" else 8
    if bits == 4 or "weight_packed" in layer:
        codes = {"weight_packed": layer.take_matrix("weight_packed", ("i32",))}
        shape = _take_shape(layer, codes["weight_packed"], 32 // bits)
    else:
        codes = {"weight": layer.take_matrix("weight", ("i8",))}
        shape = codes["weight"].shape
        layer.drop_if_zero("weight_zero_point")
    groups, group = _take_groups(layer, "weight_g_idx"), hints.group
    if groups is not None and (groups == -1).all():  # How compressed-tensors says "not reordered".
        groups = None
    if group is None and groups is not None:
        group = _length_of_listed(groups, max(int(groups.max()) + 1, 1))
    stored = _with_scales(layer, shape, bits, codes, group)
    if bits == 8 and "weight_packed" in codes:
        stored.options.append("packed")
    if "weight_zero_point" in layer:
        _take_zero_points(layer, stored)
    _order_groups(layer, stored, "weight_g_idx", groups, stored.grid[1])
    return stored


def _codes_option(codes: NDArray[Any]) -> list[str]:
    return [f"codes={type_name(codes.dtype)}"] * (codes.dtype != DTYPES[FP8[0]])


def _fp8(layer: Layer, hints: Hints) -> Stored:
    codes = layer.take_matrix("weight", FP8)
    layer.drop_if_zero("weight_zero_point")
    stored = _with_scales(layer, codes.shape, 8, {"weight": codes}, hints.group)
    stored.options += _codes_option(codes)
    return stored


def _mxfp8(layer: Layer, _: Hints) -> Stored:
    codes = layer.take_matrix("weight", FP8)
    stored = Stored("mxfp8", codes.shape, 8, (1, 32), {"weight": codes}, _codes_option(codes))
    layer.rename("weight_scale", "weight_scale_inv")
    stored.tensors["weight_scale"] = layer.take("weight_scale", ("ui8",), stored.grid)
    return stored


def _mxfp4(layer: Layer, _: Hints) -> Stored:
    layer.rename("weight_packed", "blocks", "weight")
    layer.rename("weight_scale", "scales")
    codes = layer.take("weight_packed", ("ui8",))
    if codes.ndim == 3 and codes.shape[2] == 16:  # As gpt-oss has them.
        codes = codes.reshape(len(codes), codes.shape[1] * 16)
    if codes.ndim != 2 or codes.size == 0:
        fault = f"has the shape {codes.shape}, but must be [n, k / 2] or [n, k / 32, 16]"
        raise layer.misfit("weight_packed", fault)
    stored = Stored("mxfp4", _take_shape(layer, codes, 2), 4, (1, 32), {"weight_packed": codes})
    stored.tensors["weight_scale"] = layer.take("weight_scale", ("ui8",), stored.grid)
    return stored


def _nvfp4(layer: Layer, _: Hints) -> Stored:
    modelopt = "weight_scale_2" in layer
    name = "weight" if modelopt else "weight_packed"
    layer.rename(name, "weight", "weight_packed")
    codes = layer.take_matrix(name, ("ui8",))
    stored = Stored("nvfp4", _take_shape(layer, codes, 2), 4, (1, 16), {name: codes})
    stored.tensors["weight_scale"] = layer.take("weight_scale", FP8[:1], stored.grid)
    if modelopt:
        stored.tensors["weight_scale_2"] = layer.take("weight_scale_2", ("f32",), (), (1,))
        stored.options.append("modelopt")
    else:
        whole = layer.take("weight_global_scale", ("f32",), (1,), ())
        stored.tensors["weight_global_scale"] = whole
    return stored


def _gguf(layer: Layer, _: Hints) -> Stored:
    """A kernel takes each of a block's fields as a tensor of its own."""
    values, block = GGUF_BLOCKS[layer.format]
    rows = layer.take_matrix("weight", ("ui8",))
    if rows.shape[1] % block.itemsize:
        fault = f"has {rows.shape[1]} bytes in a row, but a block has {block.itemsize}"
        raise layer.misfit("weight", fault)
    blocks = np.ascontiguousarray(rows).view(block)
    names = [name for name in _GGUF_ARGUMENTS if name in (block.names or ())]
    fields = {name: blocks[name].reshape(len(rows), -1) for name in names}
    shape = (len(rows), blocks.shape[1] * values)
    return Stored(layer.format, shape, int(layer.format[1]), (1, values), fields)


_READERS: dict[str, Callable[[Layer, Hints], Stored]] = {
    "gptq": _gptq,
    "awq": _awq,
    "int4": _integers,
    "int8": _integers,
    "fp8": _fp8,
    "fp8_block": _fp8,
    "mxfp4": _mxfp4,
    "mxfp8": _mxfp8,
    "nvfp4": _nvfp4,
    **dict.fromkeys(GGUF_BLOCKS, _gguf),
}


def format_name(typed: str) -> str:
    """In any letter case, and with or without `-` and `_`."""
    for name in _READERS:
        if name.replace("_", "") == str(typed).lower().replace("_", "").replace("-", ""):
            return name
    raise InputError(f"there is no format '{typed}': the formats are {', '.join(_READERS)}")


def take_weights(layer: Layer, hints: Hints) -> Stored:
    stored = _READERS[layer.format](layer, hints)
    if hints.v2 and layer.format != "gptq":
        raise InputError(f"v2 is a version of gptq, not of {layer.format}")
    if hints.bits not in (None, stored.bits):
        raise InputError(f"{layer.format} has {stored.bits} bits, not {hints.bits}")
    is_fixed = not any(word.startswith("group") for word in stored.options)
    block = block_of(stored.block, stored.shape)
    if is_fixed and hints.group is not None and block_of(hints.group, stored.shape) != block:
        raise InputError(f"{layer.format} has groups of {stored.block[1]}, not {hints.group}")
    return stored
