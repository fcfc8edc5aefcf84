"""Finds one layer's tensors in a folder of safetensors, or in a GGUF file."""

import contextlib
import difflib
import functools
import os
import pathlib
import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Path, to_numpy
from ._bit_fields import pack_fields
from ._configurations import Declared, declared_in, read_json
from ._core import InputError
from ._formats import GGUF_BLOCKS
from ._layer import Tensors

# A layer may be named by the tensor that holds its codes.
_CODES = re.compile(r"\.(weight|qweight|weight_packed)$|_blocks$")
_GGUF_PART = re.compile(r"-\d{5}(-of-\d{5}\.gguf)$")


class NotQuantised(InputError):
    """The checkpoint holds the layer as plain numbers."""


def _no_layer(path: pathlib.Path, name: str, keys: Collection[str]) -> InputError:
    layers = sorted({_CODES.sub("", key) for key in keys if _CODES.search(key)})
    near = difflib.get_close_matches(name, layers) or layers[:3]
    return InputError(
        f"'{path}' has no layer '{name}'" + f": it has {', '.join(near)}" * bool(near)
    )


def _check_expert(name: str, experts: int | None, expert: int | None) -> None:
    if experts is None and expert is not None:
        raise InputError(f"'{name}' is one matrix, so it has no expert {expert}")
    if experts is not None and (expert is None or not 0 <= expert < experts):
        raise InputError(f"'{name}' holds {experts} experts: choose one with expert=0 and up")


@contextlib.contextmanager
def _opened(file: pathlib.Path) -> Iterator[Any]:
    import safetensors

    if not file.is_file():
        raise InputError(f"the checkpoint's file '{file}' is missing")
    try:
        with safetensors.safe_open(file, "numpy") as opened:
            yield opened
    except safetensors.SafetensorError as error:
        with file.open("rb") as stream:
            is_pointer = stream.read(32).startswith(b"version https://git-lfs")
        cause = "it is a pointer, which `git lfs pull` replaces" if is_pointer else error
        raise InputError(f"cannot read '{file}' as safetensors: {cause}") from None


def _files_by_key(path: pathlib.Path) -> dict[str, pathlib.Path]:
    """The index says which file has each tensor. One shard stands for all that the index names."""
    folder = path if path.is_dir() else path.parent
    if (index := folder / "model.safetensors.index.json").is_file():
        shards = read_json(index).get("weight_map")
        if not isinstance(shards, dict) or not all(isinstance(x, str) for x in shards.values()):
            raise InputError(f"'{index}' has no weight_map from tensors to files")
        if path.is_dir() or path == index or path.name in shards.values():
            return {key: folder / file for key, file in shards.items()}
    files = sorted(folder.glob("[!.]*.safetensors")) if path.is_dir() else [path]
    if not files:
        raise InputError(f"'{path}' has no .safetensors file: name a GGUF file itself")
    found: dict[str, pathlib.Path] = {}
    for file in files:
        with _opened(file) as opened:
            for key in opened.keys():  # noqa: SIM118  (it is no mapping)
                if found.setdefault(key, file) != file:
                    raise InputError(f"'{found[key]}' and '{file}' both hold '{key}': name one")
    return found


def _read_tensor(file: pathlib.Path, key: str, expert: int | None) -> NDArray[Any]:
    with _opened(file) as opened:
        part = opened.get_slice(key)
        if not part.get_dtype().startswith(("F4", "F6", "F8")):
            return np.asarray(opened.get_tensor(key) if expert is None else part[expert])
    # safetensors cannot give NumPy the types that only ml_dtypes has.
    whole = to_numpy(_core.load_tensor(os.fsencode(f"{file}:{key}")))
    return whole if expert is None else np.asarray(whole[expert])


def _read_safetensors(path: pathlib.Path, name: str, expert: int | None) -> Tensors:
    files = _files_by_key(path)
    own = re.compile(rf"{re.escape(name)}(?:\.([^.]+)|_(blocks|scales|bias))")
    keys = {found[1] or found[2]: key for key in files if (found := own.fullmatch(key))}
    if not keys:
        raise _no_layer(path, name, files)
    if set(keys) <= {"weight", "bias"}:
        raise NotQuantised(f"the layer '{name}' is not quantised: `linear` takes it as it is")
    experts = None
    if "blocks" in keys:
        with _opened(files[keys["blocks"]]) as opened:
            shape = opened.get_slice(keys["blocks"]).get_shape()
        experts = shape[0] if len(shape) == 4 else None
    _check_expert(name, experts, expert)
    return {suffix: _read_tensor(files[key], key, expert) for suffix, key in keys.items()}


@functools.lru_cache(maxsize=16)
def _gguf_tensors(file: pathlib.Path, _version: object) -> dict[str, Any]:
    """Kept, as reading the vocabulary that comes before them takes seconds."""
    import gguf

    try:
        reader = gguf.GGUFReader(file)
    except (ValueError, IndexError, KeyError, OverflowError) as error:
        raise InputError(f"cannot read '{file}' as GGUF; is it whole? {error}") from None
    if reader.byte_order != "I":
        raise InputError(f"'{file}' is big-endian, which is unsupported")
    return {tensor.name: tensor for tensor in reader.tensors}


def _mxfp4_of_gguf(rows: NDArray[Any]) -> Tensors:
    """A block is its exponent, then 16 bytes that each hold values j and j + 16."""
    blocks = rows.reshape(len(rows), -1, 17)
    codes = np.concatenate([blocks[..., 1:] & 15, blocks[..., 1:] >> 4], axis=2)
    packed = pack_fields(codes.reshape(len(rows), -1), 4, np.uint8)
    return {"weight_packed": packed, "weight_scale": blocks[..., 0]}


def _read_gguf(path: pathlib.Path, name: str, expert: int | None) -> tuple[Tensors, Declared]:
    import gguf

    stem = _GGUF_PART.sub(r"\1", path.name)
    parts = [each for each in path.parent.iterdir() if _GGUF_PART.sub(r"\1", each.name) == stem]
    stored: dict[str, Any] = {}
    for file in parts:
        status = file.stat()
        stored |= _gguf_tensors(file, (status.st_ino, status.st_mtime_ns, status.st_size))
    if (weight := stored.get(f"{name}.weight") or stored.get(name)) is None:
        raise _no_layer(path, name, stored)
    format = weight.tensor_type.name.lower()
    if format not in (*GGUF_BLOCKS, "mxfp4"):
        known = ", ".join(GGUF_BLOCKS).upper()
        raise InputError(f"the layer '{name}' is {format.upper()}, and not {known} or MXFP4")
    _check_expert(name, len(weight.data) if weight.data.ndim == 3 else None, expert)
    rows = weight.data if expert is None else weight.data[expert]
    tensors = _mxfp4_of_gguf(rows) if format == "mxfp4" else {"weight": rows}
    if (bias := stored.get(f"{name}.bias")) is not None:
        values = gguf.dequantize(bias.data, bias.tensor_type)
        tensors["bias"] = values if expert is None else values[expert]
    return tensors, Declared(format)


def read_layer(
    where: Path, name: str, expert: int | None, with_lhs: bool
) -> tuple[Tensors, Declared]:
    """The layer's tensors by their suffixes, and their format."""
    path, name = pathlib.Path(where), _CODES.sub("", name)
    if not path.exists():
        raise InputError(f"there is no file or folder '{path}'")
    if path.is_file():
        with path.open("rb") as stream:
            if stream.read(4) == b"GGUF" or path.suffix == ".gguf":
                return _read_gguf(path, name, expert)
    tensors = _read_safetensors(path, name, expert)
    declared = declared_in(path if path.is_dir() else path.parent, name, with_lhs)
    for needed in declared.needs:
        if needed not in tensors:
            raise InputError(f"the layer '{name}' has no '{needed}', which its configuration needs")
    return tensors, declared
