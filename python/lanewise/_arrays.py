"""Other libraries' arrays as views, and views as arrays again."""

import contextlib
import os
import sys
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from . import _core
from ._core import InputError, View
from ._gpu import Lease, gpu_at

Path = str | os.PathLike[str]
# A view but for its address: type, shape, strides, place and ordinal.
Key = tuple[str, tuple[int, ...], tuple[int, ...], str, int]

DTYPES: dict[str, np.dtype[Any]] = {
    "i1": np.dtype(np.bool_),
    "i8": np.dtype(np.int8),
    "ui8": np.dtype(np.uint8),
    "i16": np.dtype(np.int16),
    "i32": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "f8E4M3FN": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "f8E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "f8E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "f8E8M0FNU": np.dtype(ml_dtypes.float8_e8m0fnu),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}

_DLPACK_DEVICES = {"cpu": 1, "cuda": 2, "hip": 10}
# How DLPack names the default stream, by device type. 13 is CUDA's managed memory.
_DLPACK_DEFAULT_STREAMS = {2: 1, 13: 1, 10: 0}


def type_name(dtype: object) -> str:
    """MLIR's name for a type, given NumPy's or PyTorch's type, or a name such as "fp16"."""
    if isinstance(dtype, str) and dtype in DTYPES:
        return dtype
    named: Any = str(dtype).removeprefix("torch.") if str(dtype).startswith("torch.") else dtype
    with contextlib.suppress(TypeError, ValueError):
        named = np.dtype(named).newbyteorder("=")
        if named in _NAMES:
            return _NAMES[named]
    if isinstance(dtype, str):
        return _core.type_name(dtype)
    raise InputError(f"the element type {named} is unsupported")


class Array:
    """An array that Lanewise made: one on a GPU, or packed weights.

    Unless packed, any library's `from_dlpack` takes it with no copy.
    """

    __slots__ = ("_ready", "_stream", "_view")

    def __init__(self, view: View, stream: int = 0, ready: bool = False) -> None:
        self._view = view
        self._stream = stream  # The one that wrote it last.
        self._ready = ready  # Whether that write is known to have finished.

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self._view.type]

    @property
    def device(self) -> str:
        """Such as "cpu" or "hip:0"."""
        view = self._view
        return "cpu" if view.place == "cpu" else f"{view.place}:{view.ordinal}"

    @property
    def packed(self) -> bool:
        return self._view.layout is not None

    def numpy(self) -> NDArray[Any]:
        """Its values on the host, once they are ready."""
        self._refuse_if_packed()
        return to_numpy(to_host(self._view, self._stream))

    def save(self, path: Path) -> None:
        """As .safetensors if it is packed, and otherwise as .npy."""
        _core.save_tensor(to_host(self._view, self._stream), os.fsencode(path))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_DEVICES[self._view.place], self._view.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        self._refuse_if_packed()
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("the array is only shared as it is: use .numpy() for a copy")
        if stream == -1:
            self._lend()
        else:
            is_default = stream == _DLPACK_DEFAULT_STREAMS.get(self.__dlpack_device__()[0])
            self._view_on(0 if is_default or stream is None else stream)
        return self._view.capsule()

    def __repr__(self) -> str:
        packed = ", packed" if self.packed else ""
        return f"<lanewise.Array {self.shape} {self.dtype} on {self.device}{packed}>"

    def _view_on(self, stream: int) -> View:
        if stream != self._stream and self._view.place != "cpu":
            self._lend()
            if not self._ready:
                gpu_at(self._view.place, self._view.ordinal).device.synchronize(self._stream)
                self._ready = True
        return self._view

    def _lend(self) -> None:
        """Another stream may use it, so its own stream's order no longer makes reuse safe."""
        if isinstance(lease := self._view.keeper, Lease):
            lease.retire()

    def _refuse_if_packed(self) -> None:
        if self.packed:
            raise InputError("only a kernel can read a packed array")


def view_of(array: Any, stream: int = 0) -> View:
    """With no copy. Work that is enqueued on `stream` from now on sees the array's values."""
    if isinstance(array, np.ndarray):
        if name := _NAMES.get(array.dtype):
            return _core.view_buffer(array, name)
        return view_of(array.astype(DTYPES[type_name(array.dtype)]))
    if isinstance(array, Array):
        return array._view_on(stream)
    if not hasattr(array, "__dlpack__"):
        return view_of(np.asarray(array))
    if getattr(array, "requires_grad", False):
        array = array.detach()
    if _is_lazily_negated(array):
        array = array.resolve_neg()
    kind, ordinal = array.__dlpack_device__()
    if (default := _DLPACK_DEFAULT_STREAMS.get(kind)) is None:
        return _core.view_capsule(array.__dlpack__())
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        # PyTorch exports only from its current GPU, whose current stream `stream` must wait for.
        with torch.cuda.device(ordinal):
            return _core.view_capsule(array.__dlpack__(stream=stream or default))
    return _core.view_capsule(array.__dlpack__(stream=stream or default))


def _is_lazily_negated(array: Any) -> bool:
    """PyTorch may keep a sign as a flag, as in `z.conj().imag`, and DLPack has no room for it."""
    return hasattr(array, "is_neg") and bool(array.is_neg())


def destination_of(out: Any, stream: int) -> View | NDArray[Any]:
    """Where to write so that `out` shows it: a view on a device, or a NumPy array on the host.

    `view_of` would not do, as it quietly copies what it cannot view, such as a big-endian array.
    """
    if isinstance(out, np.ndarray):
        return out
    if _is_lazily_negated(out) or (isinstance(out, Array) and out.packed):
        raise InputError("out must hold plain values, not packed or lazily negated ones")
    if hasattr(out, "__dlpack__"):
        view = view_of(out, stream)
        return to_numpy(view) if view.place == "cpu" else view
    try:
        return np.asarray(out, copy=False)
    except (TypeError, ValueError):
        raise InputError(f"out must be an array to write to, not {type(out).__name__}") from None


def reach_of(view: View) -> tuple[int, int]:
    """The bytes that a view spans, counted from its first element."""
    if 0 in view.shape:
        return 0, 0
    ends = [(extent - 1) * stride for extent, stride in zip(view.shape, view.strides, strict=True)]
    return sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends) + size_of(view.type)


def size_of(type_: str) -> int:
    return DTYPES[type_].itemsize


def to_numpy(host: View) -> NDArray[Any]:
    """With no copy."""
    begin, end = reach_of(host)
    if begin == end:
        return np.empty(host.shape, DTYPES[host.type])
    return np.ndarray(host.shape, DTYPES[host.type], host.memory(begin, end), -begin, host.strides)


def to_host(dense: View, stream: int) -> View:
    if dense.place == "cpu":
        return dense
    device = gpu_at(dense.place, dense.ordinal).device
    device.synchronize(stream)
    return device.download(dense)


def dense_on_host(host: View) -> View:
    return host if host.dense else view_of(to_numpy(host).copy())


def to_device(array: Any, device: str) -> Array:
    """A copy of a host array, packed or not, on a GPU such as "hip" or "cuda:1"."""
    place, _, number = device.partition(":")
    view = view_of(array)
    if place not in ("hip", "cuda") or view.place != "cpu":
        raise InputError(
            f"cannot copy from {view.place} to '{device}', only from cpu to hip or cuda"
        )
    return Array(gpu_at(place, int(number or 0)).upload(dense_on_host(view)), ready=True)


def load_packed(path: Path) -> Array:
    """Reads what `lanewise pack` or `Array.save` wrote."""
    view = _core.load_tensor(os.fsencode(path))
    if view.layout is None:
        raise InputError(f"'{os.fspath(path)}' holds a plain tensor: read it with numpy.load")
    return Array(view)
