"""Compiled functions, and calling them on arrays."""

import functools
import json
import os
import pathlib
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _core
from ._arrays import Array, Path, destination_of, view_of
from ._cache import compile_cached
from ._core import InputError, View
from ._gpu import Gpu, Lease, find_hip, gpu_at
from ._queue import Queue, queue_for

CURRENT_DEVICE = -1
_WIDEST_LOAD = 16
_BYTECODE_MAGIC = b"ML\xefR"


@dataclass(frozen=True)
class Layout:
    """Which lane and register hold each element of a matrix instruction's operands.

    It prints as a table, and a notebook shows it as a picture.
    """

    mnemonic: str
    target: str

    def __post_init__(self) -> None:
        str(self)

    def __str__(self) -> str:
        return _core.instruction_layout(self.mnemonic, self.target, "table")

    def _repr_svg_(self) -> str:
        return _core.instruction_layout(self.mnemonic, self.target, "svg")


class Kernel:
    """A compiled function. `compile` and `load` make one, and any number of threads may call it."""

    def __init__(self, bundle: _core.Bundle, device: str = "auto") -> None:
        if device not in ("auto", "emulator", "hip", "cuda"):
            raise InputError(f"unknown device '{device}': choose auto, emulator, hip or cuda")
        self._bundle = bundle
        self._kind = device
        # Not cached properties: Python 3.11 locks those, and a forked child would inherit the lock.
        self._host_device: _core.Device | None = None
        self._on_host: _core.Kernel | None = None
        self._assembly: str | None = None
        self._on_gpus: dict[Gpu, Lease[_core.Kernel]] = {}
        self.manifest: dict[str, Any] = json.loads(bundle.manifest())
        self._needs = [(spec["alignment"], "packed" in spec) for spec in self.manifest["arguments"]]

    @property
    def target(self) -> str:
        return str(self.manifest["target"])

    @property
    def source(self) -> str:
        return self._bundle.source().decode(errors="replace")

    @property
    def device(self) -> str:
        """Where it runs on host arrays, and why."""
        return self._open_host_device().description

    @property
    def schedules(self) -> dict[str, dict[str, str]]:
        """By kernel symbol, for every variant and contraction."""
        launches = (each for variant in self.manifest["variants"] for each in variant["launches"])
        return {each["symbol"]: dict(each["schedule"]) for each in launches if each["schedule"]}

    @property
    def schedule(self) -> dict[str, str]:
        """That of the first kernel with a matrix instruction, in the form that `set=` takes."""
        every = self.schedules.values()
        return min(every, key=lambda each: each.get("instruction", "none") == "none", default={})

    @property
    def layout(self) -> Layout:
        """That of the schedule's instruction."""
        if self.schedule.get("instruction", "none") == "none":
            raise InputError("the function uses no matrix instruction")
        return Layout(self.schedule["instruction"], self.target)

    @property
    def assembly(self) -> str:
        if self._assembly is None:
            self._assembly = self._bundle.assembly()
        return self._assembly

    def profile(self, contents: Mapping[int, Any] | None = None, /, **sizes: int) -> dict[str, Any]:
        """Counters and modelled time, as `lanewise profile --json` gives them.

        `contents` has host arrays for the arguments whose values steer the code, by their numbers.
        """
        names = self.manifest["sizes"]
        if sorted(sizes) != sorted(names):
            raise InputError(f"the dynamic sizes are {names}, but {list(sizes)} were given")
        given = [(number, view_of(array)) for number, array in (contents or {}).items()]
        for number, view in given:
            if number not in range(len(self._needs)) or view.place != "cpu":
                raise InputError(f"contents[{number!r}] must be an argument's values, on the host")
        dense = [(number, _arrays.dense_on_host(view)) for number, view in given]
        return dict(json.loads(self._bundle.profile([sizes[name] for name in names], dense)))

    def save(self, folder: Path) -> None:
        self._bundle.save(os.fsencode(folder))

    def pack(self, argument: int, array: Any) -> Array:
        """Stores weights once as this kernel reads them, on the device that they are on."""
        queue = queue_for(None, [array])
        view = view_of(array, queue.stream)
        packed = self._pack(argument, view, queue)
        if view.place != "cpu":
            packed = gpu_at(view.place, view.ordinal).upload(packed)
        return Array(packed, ready=True)

    def __call__(self, *arguments: Any, out: Any = None, stream: Any = None) -> Any:
        """The result, or a tuple of them. With device arrays, it does not wait for the GPU."""
        queue = queue_for(stream, arguments)
        views = [view_of(each, queue.stream) for each in arguments]
        return self._invoke(views, arguments, out, queue)

    def __repr__(self) -> str:
        return f"<lanewise.Kernel {self.manifest['name']} for {self.manifest['chip']}>"

    def _open_host_device(self) -> _core.Device:
        if self._host_device is None:
            if self._kind != "emulator":
                find_hip()
            device = _core.Device.open(self._kind, self.target, CURRENT_DEVICE)
            if device.warning:
                advice = 'note: device="emulator" asks for the emulator'
                warnings.warn(f"{device.warning}\n{advice}", RuntimeWarning, stacklevel=1)
            self._host_device = device
        return self._host_device

    def _invoke(self, views: list[View], arguments: Sequence[Any], out: Any, queue: Queue) -> Any:
        if out is None:
            arrays = [queue.deliver(each, arguments) for each in self._call(views, (), queue)]
        else:
            arrays = list(out) if isinstance(out, (tuple, list)) else [out]
            if len(arrays) != len(self.manifest["results"]):
                raise InputError(f"out needs {len(self.manifest['results'])} arrays")
            self._call(views, [destination_of(each, queue.stream) for each in arrays], queue)
            queue.hold([*arguments, *arrays])
            for each in arrays:
                if isinstance(each, Array):
                    each._stream, each._ready = queue.stream, False
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def _call(
        self, arguments: list[View], outs: Sequence[View | NDArray[Any]], queue: Queue
    ) -> list[View]:
        for view in arguments:
            if view.place != "cpu":
                return self._launch(gpu_at(view.place, view.ordinal), arguments, outs, queue)
        if self._on_host is None:
            self._on_host = _core.Kernel.load(self._open_host_device(), self._bundle)
        results = self._on_host.run([_arrays.dense_on_host(view) for view in arguments])
        # All are checked before any is written.
        copies = [(_host_out(out, each), each) for out, each in zip(outs, results, strict=False)]
        for out, result in copies:
            np.copyto(out, _arrays.to_numpy(result))
        return results

    def _launch(
        self, gpu: Gpu, arguments: list[View], outs: Sequence[View | NDArray[Any]], queue: Queue
    ) -> list[View]:
        capturing = queue.is_capturing(gpu)
        loaded = self._on_gpus.get(gpu) or self._load(gpu, capturing)
        if capturing:
            loaded.keep()
        if len(arguments) == len(self._needs):
            arguments = [self._prepare(i, view, gpu, queue) for i, view in enumerate(arguments)]
        sizes, wanted, plain_bytes, zeroed_bytes = loaded.resource.plan(arguments)
        if outs:
            results = [_device_out(out, *each, gpu) for out, each in zip(outs, wanted, strict=True)]
        else:
            results = [queue.allocate(gpu, *each) for each in wanted]
        plain = queue.allocate(gpu, "ui8", [plain_bytes]) if plain_bytes else None
        zeroed = queue.borrow_zeros(gpu, zeroed_bytes) if zeroed_bytes else None
        loaded.resource.launch(sizes, arguments, results, plain, zeroed, queue.stream)
        # Not if the launch failed, which may have left them otherwise.
        if zeroed is not None:
            queue.return_zeros(gpu, zeroed)
        return results

    def _load(self, gpu: Gpu, capturing: bool) -> Lease[_core.Kernel]:
        if self._kind not in ("auto", gpu.place):
            raise InputError(f"the arrays are on a {gpu.place} device, not on the {self._kind}")
        constants = self.manifest["constants"]
        if capturing and constants:
            raise InputError(
                "the function's constants cannot be uploaded while a graph is being captured: "
                "call it once before the capture"
            )
        nbytes = sum(each["bytes"] for each in (*constants, *self.manifest["modules"]))
        return self._on_gpus.setdefault(gpu, gpu.load(self._bundle, nbytes, capturing))

    def _prepare(self, index: int, view: View, gpu: Gpu, queue: Queue) -> View:
        """The argument as the kernel reads it: itself, wherever that will do."""
        alignment, packed = self._needs[index]
        if packed and view.layout is None:
            view = self._pack(index, view, queue)
        if (view.place, view.ordinal) == (gpu.place, gpu.ordinal):
            return view if view.dense and view.address % alignment == 0 else _gather(view, queue)
        if view.place != "cpu":
            raise InputError(f"argument {index} is on another GPU than the first device array")
        return queue.upload(gpu, _arrays.dense_on_host(view))

    def _pack(self, index: int, view: View, queue: Queue) -> View:
        if view.place != "cpu" and queue.is_capturing(gpu_at(view.place, view.ordinal)):
            raise InputError(
                f"argument {index} must be packed on the host, which a graph cannot do: "
                "`pack` it before the capture"
            )
        return self._bundle.pack(index, _arrays.to_host(make_dense(view, queue), queue.stream))


def _host_out(out: View | NDArray[Any], result: View) -> NDArray[Any]:
    """`out`, if it can hold the result. It may have either byte order."""
    if (
        isinstance(out, np.ndarray)
        and out.flags.writeable
        and (_arrays.type_name(out.dtype), out.shape) == (result.type, result.shape)
    ):
        return out
    raise InputError(f"out must be a writable {result.type} host array of shape {result.shape}")


def _device_out(out: View | NDArray[Any], type_: str, shape: list[int], gpu: Gpu) -> View:
    """`out`, if a kernel can write the result to it."""
    wanted = (type_, tuple(shape), gpu.place, gpu.ordinal)
    if isinstance(out, View) and out.dense and (out.type, out.shape, *out.key[3:]) == wanted:
        return out
    raise InputError(
        f"out must be a contiguous {type_} array of shape {tuple(shape)}, on the arguments' device"
    )


_GATHER = """
func.func @gather(%flat: tensor<{flat}>) -> tensor<{dense}> {{
  %empty = tensor.empty() : tensor<{dense}>
  %dense = linalg.generic {{
      indexing_maps = [affine_map<({loops}) -> ({position})>, affine_map<({loops}) -> ({loops})>],
      iterator_types = [{iterators}]}}
      ins(%flat : tensor<{flat}>) outs(%empty : tensor<{dense}>) {{
    ^bb0(%element: {type}, %unused: {type}):
      linalg.yield %element : {type}
  }} -> tensor<{dense}>
  return %dense : tensor<{dense}>
}}
"""


@functools.lru_cache(maxsize=256)
def _gather_kernel(key: _arrays.Key, first: int, count: int) -> Kernel:
    type_, shape, strides, place, ordinal = key
    loops = [f"d{i}" for i in range(len(shape))]
    steps = [stride // _arrays.size_of(type_) for stride in strides]
    signless = type_.removeprefix("u")
    source = _GATHER.format(
        type=signless,
        flat=f"{count}x{signless}",
        dense="x".join([*map(str, shape), signless]),
        loops=", ".join(loops),
        position=" + ".join([*map("{} * {}".format, loops, steps), str(first)]),
        iterators=", ".join('"parallel"' for _ in loops),
    )
    return compile(source, resolve_target(None, place, ordinal))


def _gather(view: View, queue: Queue) -> View:
    """A dense, aligned copy of a device view, made on its device."""
    begin, end = _arrays.reach_of(view)
    begin -= (view.address + begin) % _WIDEST_LOAD
    size = _arrays.size_of(view.type)
    count = (end - begin) // size
    kernel = _gather_kernel(view.key, -begin // size, count)
    # The copy's type is signless, so unsigned bytes get their own back.
    return kernel._call([view.reshaped([count], begin)], (), queue)[0].like(view)


def make_dense(view: View, queue: Queue) -> View:
    if view.place == "cpu" or view.dense:
        return _arrays.dense_on_host(view)
    return _gather(view, queue)


def _word(value: Any) -> str:
    """None is a dynamic size."""
    if isinstance(value, (bool, np.bool_)):
        return "true" if value else "false"
    return "?" if value is None else str(value)


def _range_word(values: Any) -> str:
    """A pair includes both its ends, and None leaves one open."""
    if isinstance(values, range):
        values = (values.start, values.stop - 1)
    if isinstance(values, (tuple, list)):
        return "..".join("" if end is None else str(end) for end in values)
    return str(values)


def _option_words(name: str, value: Any) -> list[str]:
    if name == "packed_like":
        packed = value if isinstance(value, Array) else _arrays.load_packed(value)
        if not packed.packed:
            raise InputError("packed_like needs a packed array, or the path of one")
        return [f"packed-layout={packed._view.layout}"]
    if name == "bias_type":
        value = _arrays.type_name(value)
    if name == "range" and isinstance(value, Mapping):
        value = {size: _range_word(values) for size, values in value.items()}
    if isinstance(value, Mapping):
        pairs = [f"{key}={_word(each)}" for key, each in value.items()]
        return [f"set={pair}" for pair in pairs] if name == "set" else [f"{name}={','.join(pairs)}"]
    if isinstance(value, (tuple, list)):
        value = ",".join(map(_arrays.type_name, value) if name == "types" else value)
    return [f"{name}={_word(value)}"]


def option_words(options: Mapping[str, Any]) -> tuple[str, ...]:
    """Keyword options as the C API takes them."""
    given = ((name, value) for name, value in sorted(options.items()) if value is not None)
    return tuple(word for name, value in given for word in _option_words(name, value))


def _is_path(problem: str) -> bool:
    """A file or folder named after a size does not change what that size means."""
    if "{" in problem or re.fullmatch(r"[\d?]+([xX*\u00d7][\d?]+){2}", problem):
        return False
    return problem.endswith(".mlir") or os.path.exists(problem)


def resolve_target(target: str | None, device: str, ordinal: int = CURRENT_DEVICE) -> str:
    if target:
        return target
    find_hip()
    return _core.detect_chip(device, ordinal)


def compile(
    problem: Path, target: str | None = None, *, device: str = "auto", **options: Any
) -> Kernel:
    """Compiles a .mlir file, MLIR text, a size such as "512x14336x4096", or an einsum.

    With no target, it is this machine's GPU. The options are the command line's, such as
    `types="bf16,bf16,f32"`, `size={"m": None, "n": 64, "k": 64}` or `set={"tile_m": 64}`.
    """
    target, words = resolve_target(target, device), option_words(options)
    if isinstance(problem, str) and not _is_path(problem):
        source = problem.encode()
    elif os.path.isdir(problem):
        raise InputError(f"'{os.fspath(problem)}' is a folder: `load` reads a compiled bundle")
    else:
        source = pathlib.Path(problem).read_bytes()
        if source.startswith(_BYTECODE_MAGIC):
            return Kernel(_core.compile_file(os.fsencode(problem), target, words), device)
        words += (f"name={os.fsencode(problem).decode(errors='replace')}",)
    if b"\0" in source:
        raise InputError("the source has a zero byte, so it is not MLIR text in UTF-8")
    return Kernel(compile_cached(source, target, words), device)


def load(folder: Path, *, device: str = "auto") -> Kernel:
    """Reads what `Kernel.save` or `lanewise compile` wrote."""
    return Kernel(_core.Bundle.load(os.fsencode(folder)), device)
