"""Quantised weights: from a layer's tensors, from a checkpoint, or rounded from plain ones."""

import copy
import itertools
import sys
import weakref
from collections.abc import Hashable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Literal

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ._arrays import DTYPES, Path, to_host, to_numpy, type_name, view_of
from ._checkpoints import read_layer
from ._core import InputError, View
from ._dequantize import dequantize
from ._formats import FLOATS, format_name, take_weights
from ._kernel import make_dense
from ._layer import Group, Hints, Layer, Stored, Tensors, block_of
from ._queue import queue_for
from ._rounding import USUAL_GROUPS, round_to_nearest

# A format for the activations, False for none, or None for whatever the checkpoint says.
LhsFormat = str | Literal[False] | None

# They describe what becomes of the layer's result, such as a quantised KV cache.
_OF_THE_RESULT = ("output_scale", "output_zero_point", "k_scale", "v_scale")
# Types that only carry bits here, and the types that those are taken as.
_CARRIERS = {np.dtype(np.uint32): np.int32, np.dtype(ml_dtypes.float8_e8m0fnu): np.uint8}


def _on_host(array: Any) -> NDArray[Any]:
    """Any library's array, on any device. It may share that array's memory."""
    if isinstance(array, np.ndarray):
        native = array.astype(array.dtype.newbyteorder("="), copy=False)
        return native.view(_CARRIERS.get(native.dtype, native.dtype))
    if str(getattr(array, "dtype", "")) in ("torch.float8_e8m0fnu", "torch.float4_e2m1fn_x2"):
        array = array.view(sys.modules["torch"].uint8)
    queue = queue_for(None, [array])
    return to_numpy(to_host(make_dense(view_of(array, queue.stream), queue), queue.stream))


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    own = np.array(array, order="C")
    own.flags.writeable = False
    return own


class Quantized:
    """A quantised weight [n, k], for `linear`. It has its own copy of the tensors, on the host."""

    def __init__(self, layer: Layer, hints: Hints, quantize_lhs: LhsFormat) -> None:
        """Use `from_tensors`, `load` or `quantize`."""
        self._stored: Stored = take_weights(layer, hints)
        self._stored.tensors = {name: _frozen(each) for name, each in self._stored.tensors.items()}
        #: The layer's own bias, if it came with one. `linear` adds only the bias that it is given.
        self.bias: NDArray[Any] | None = None
        if "bias" in layer:
            self.bias = _frozen(layer.take("bias", FLOATS, self.shape[:1]))
        #: The format that `linear` quantises the activations to, if any.
        self.quantize_lhs: str | None = quantize_lhs or None
        # The activations' scales that are known beforehand, by their arguments' names.
        self._lhs_scales: Tensors = {"input_global_scale": np.ones(1, np.float32)}
        if "input_scale" in layer or "input_global_scale" in layer:
            self._take_input_scale(layer, quantize_lhs)
        layer.drop_if_zero("input_zero_point")
        if quantize_lhs is False and "input_zero_point" in layer:
            layer.take("input_zero_point", DTYPES)
        layer.refuse_the_rest()
        # The tensors as kernels read them, by layout and device. `linear` fills it.
        self._prepared: dict[Hashable, list[View]] = {}
        self._take_handle()

    @classmethod
    def from_tensors(
        cls,
        format: str,
        tensors: Mapping[str, Any],
        *,
        group: Group | None = None,
        bits: int | None = None,
        v2: bool = False,
        quantize_lhs: LhsFormat = None,
    ) -> "Quantized":
        """`tensors` go by the checkpoint's own suffixes, such as `qweight`, `qzeros` and `scales`.

        The group and GPTQ's bits follow from the shapes, where those leave no doubt. `v2` says that
        GPTQ's zero points are stored as they are, and not less one.
        """
        if not isinstance(tensors, Mapping):
            raise InputError(f"tensors must map names to arrays, not be a {type(tensors).__name__}")
        given = {
            name: _on_host(each)
            for name, each in tensors.items()
            if each is not None and name not in _OF_THE_RESULT
        }
        if experts := _experts_in(given):
            return cls.stack(
                cls.from_tensors(format, each, group=group, bits=bits, v2=v2) for each in experts
            )
        return cls(Layer(format_name(format), given), Hints(group, bits, bool(v2)), quantize_lhs)

    @classmethod
    def load(
        cls, path: Path, name: str, *, expert: int | None = None, quantize_lhs: LhsFormat = None
    ) -> "Quantized":
        """One layer of a folder of safetensors or of a GGUF file, in the format that it declares.

        Where a tensor holds several experts, `expert` says which. `quantize_lhs` overrides what the
        checkpoint says of the activations.
        """
        tensors, declared = read_layer(path, name, expert, quantize_lhs is None)
        try:
            return cls.from_tensors(
                declared.format,
                tensors,
                group=declared.hints.group,
                bits=declared.hints.bits,
                v2=declared.hints.v2,
                quantize_lhs=declared.quantize_lhs if quantize_lhs is None else quantize_lhs,
            )
        except InputError as error:
            raise InputError(f"the layer '{name}' of '{path}': {error}") from None

    @staticmethod
    def stack(experts: "Iterable[Quantized]") -> "Quantized":
        """The weights [experts, n, k] of `moe` and `grouped_matmul`, from one for each expert."""
        return _Stack(list(experts))

    @property
    def format(self) -> str:
        return self._stored.format

    @property
    def shape(self) -> tuple[int, ...]:
        return self._stored.shape

    @property
    def spelling(self) -> str:
        """The format with its options, as `--weights` takes it."""
        return self._stored.spelling

    @property
    def tensors(self) -> Mapping[str, NDArray[Any]]:
        """The weights' arguments of the function that `spelling` compiles to, in order."""
        return MappingProxyType(self._stored.tensors)

    def dequantize(self, dtype: Any = np.float32) -> NDArray[Any]:
        """Its values [n, k], as a NumPy array."""
        return dequantize(self._stored).astype(DTYPES[type_name(dtype)], copy=False)

    def __repr__(self) -> str:
        lhs = f", for activations in {self.quantize_lhs}" if self.quantize_lhs else ""
        return f"<lanewise.Quantized {self.shape} {self.spelling}{lhs}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_prepared": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._take_handle()

    def _take_handle(self) -> None:
        """A number that stands for it in PyTorch's graphs, which hold no objects."""
        self._handle = next(_HANDLES)
        _BY_HANDLE[self._handle] = self

    def _take_input_scale(self, layer: Layer, quantize_lhs: LhsFormat) -> None:
        """A layer that has one was made for activations that are quantised with it."""
        divides = "input_global_scale" in layer
        scale = layer.take("input_global_scale" if divides else "input_scale", FLOATS, (1,), ())
        scale = scale.astype(np.float32)
        if not 0 < scale[0] < np.inf:
            raise InputError(f"the activations' scale is {scale[0]}, but must be above zero")
        if divides or self.format == "nvfp4":
            self._lhs_scales["input_global_scale"] = scale if divides else 1 / scale
        else:
            self._lhs_scales["input_scale"] = scale
        if quantize_lhs is None:
            usual = {"nvfp4": "nvfp4", "int4": "int8,static", "int8": "int8,static"}
            self.quantize_lhs = usual.get(self.format, "fp8,static")


class _Stack(Quantized):
    """Each of its tensors has the experts as a first dimension."""

    def __init__(self, experts: list[Quantized]) -> None:
        if not experts or any(type(each) is not Quantized for each in experts):
            raise InputError("a stack takes one or more quantised matrices")
        first = experts[0]
        for number, each in enumerate(experts):
            if (each.spelling, each.shape) != (first.spelling, first.shape):
                raise InputError(f"expert {number} is {each}, but expert 0 is {first}")
        self._stored = copy.copy(first._stored)
        self._stored.tensors = {
            name: _frozen(np.stack([each.tensors[name] for each in experts]))
            for name in first.tensors
        }
        self._count, self.bias, self.quantize_lhs = len(experts), None, None
        self._lhs_scales, self._prepared = {}, {}
        self._take_handle()

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._count, *self._stored.shape)

    def dequantize(self, dtype: Any = np.float32) -> NDArray[Any]:
        values, one = np.empty(self.shape, DTYPES[type_name(dtype)]), copy.copy(self._stored)
        for number in range(self._count):
            one.tensors = {name: each[number, ...] for name, each in self.tensors.items()}
            values[number] = dequantize(one)
        return values


def _experts_in(tensors: Tensors) -> list[Tensors]:
    """Each expert's part of the tensors, if their codes have a dimension for the experts."""
    ranks = {"weight": 3, "weight_packed": 3, "qweight": 3, "blocks": 4}
    codes = [each for name, each in tensors.items() if each.ndim == ranks.get(name)]
    if not codes:
        return []
    for name, each in tensors.items():
        if each.shape[:1] != codes[0].shape[:1]:
            raise InputError(f"there are {len(codes[0])} experts, but '{name}' is {each.shape}")
    return [{name: x[e, ...] for name, x in tensors.items()} for e in range(len(codes[0]))]


_HANDLES = itertools.count()
_BY_HANDLE: weakref.WeakValueDictionary[int, Quantized] = weakref.WeakValueDictionary()


def by_handle(handle: int) -> Quantized:
    if (weight := _BY_HANDLE.get(handle)) is None:
        raise InputError("the quantised weight of a traced graph is no longer in this process")
    return weight


def quantize(
    weight: Any,
    format: str,
    *,
    group: Group | None = None,
    bits: int | None = None,
    asymmetric: bool = False,
    quantize_lhs: LhsFormat = None,
) -> Quantized:
    """Rounds a weight [n, k] to the nearest values of a format, with no calibration.

    Experts' weights [experts, n, k] give a stack.
    `group` is a length, a block such as (128, 128), "row" or "tensor". `bits` is GPTQ's.
    """
    format, matrix = format_name(format), _on_host(weight)
    if matrix.ndim == 3 and matrix.size > 0:
        return Quantized.stack(
            quantize(each, format, group=group, bits=bits, asymmetric=asymmetric) for each in matrix
        )
    if matrix.ndim != 2 or matrix.size == 0:
        raise InputError(f"the weight has the shape {matrix.shape}, but must be a matrix [n, k]")
    if type_name(matrix.dtype) not in (*FLOATS, "f64"):
        raise InputError(
            f"the weight holds {matrix.dtype.name}, but must hold floats of 16 bits up"
        )
    is_fixed = format not in ("gptq", "awq", "int4", "int8", "fp8", "fp8_block")
    usual = USUAL_GROUPS[format]
    block = block_of(usual if group is None or is_fixed else group, matrix.shape)
    tensors = round_to_nearest(format, matrix, block, bits, asymmetric)
    if format == "gptq":
        bits = bits or 4
    return Quantized.from_tensors(
        format, tensors, group=group or usual, bits=bits, quantize_lhs=quantize_lhs
    )
