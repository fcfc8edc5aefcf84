"""The stream that a call works on, and where its results, scratch and temporaries come from.

Both allocators here hand a dropped block only to later work on the same stream. So a call can drop
its temporaries as soon as it has enqueued its launches, and need not wait for them.
"""

import contextlib
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _core
from ._arrays import DTYPES, Array, size_of, to_numpy
from ._core import View
from ._gpu import Gpu, stream_key


class Queue:
    """One call's stream, with memory from our own pool."""

    __slots__ = ("_capturing", "stream")

    def __init__(self, stream: int) -> None:
        self.stream = stream
        self._capturing: bool | None = None

    def is_capturing(self, gpu: Gpu) -> bool:
        """Whether the call is being recorded into a graph, rather than run."""
        if self._capturing is None:
            self._capturing = gpu.device.is_capturing(self.stream)
        return self._capturing

    def allocate(self, gpu: Gpu, type_: str, shape: Sequence[int]) -> View:
        nbytes = math.prod(shape) * size_of(type_)
        return gpu.allocate(type_, shape, nbytes, self.stream, self.is_capturing(gpu))

    def upload(self, gpu: Gpu, dense: View) -> View:
        """A copy of a host view, for this call only. The caller may change the original at once."""
        # In a copy of our own, which is pageable: the driver would read pinned memory later.
        source = _core.view_buffer(dense.memory(0, dense.nbytes).copy(), "ui8")
        if self.is_capturing(gpu):
            gpu.kept.append((source, source.nbytes))
        copy = self.allocate(gpu, "ui8", source.shape)
        gpu.device.enqueue_upload(copy, source, self.stream)
        return copy.like(dense)

    def borrow_zeros(self, gpu: Gpu, nbytes: int) -> View:
        """Zeroed scratch, such as split K's counters, that no other call has until it is returned.

        Kernels leave it zero, so a stream's calls pass one buffer on and only the first zeroes it.
        A graph may be replayed on any stream, alongside those calls. So it gets a buffer of its
        own, and zeroes that at every replay: the graph's other tensors may share its memory.
        """
        if not self.is_capturing(gpu):
            zeros = gpu.zeros.pop((type(self), stream_key(self.stream)), None)
            if zeros is not None and zeros.nbytes >= nbytes:
                return zeros
        zeros = self.allocate(gpu, "ui8", [nbytes])
        gpu.device.enqueue_zero(zeros, self.stream)
        return zeros

    def return_zeros(self, gpu: Gpu, zeros: View) -> None:
        if not self.is_capturing(gpu):
            gpu.zeros[type(self), stream_key(self.stream)] = zeros

    def deliver(self, result: View, arguments: Sequence[Any]) -> Any:
        """The result as an array of the arguments' library, where there is a way to make one."""
        for argument in arguments:
            if not isinstance(argument, (np.ndarray, Array)):
                library: Any = sys.modules.get(type(argument).__module__.partition(".")[0])
                if library not in (None, np) and hasattr(library, "from_dlpack"):
                    return library.from_dlpack(Array(result, self.stream))
        return to_numpy(result) if result.place == "cpu" else Array(result, self.stream)

    def hold(self, arrays: Sequence[Any]) -> None:
        """Keeps the arrays' memory from reuse until the call has run, if their library can."""


class TorchQueue(Queue):
    """One call's stream, with memory from PyTorch's allocator, which `torch.cuda.graph` needs."""

    __slots__ = ("_current", "_given", "_side", "_torch")

    def __init__(self, torch: Any, device: Any, stream: Any) -> None:
        self._torch, self._given = torch, stream
        self._current = torch.cuda.current_stream(device)
        super().__init__(_handle_of(self._current if stream is None else stream))
        self._side = None  # The call's stream as PyTorch knows it, unless it is the current one.
        if self.stream == self._current.cuda_stream:
            return
        if hasattr(stream, "wait_stream"):
            self._side = stream
        elif self.stream == 0:  # For which ExternalStream would make a new stream.
            self._side = torch.cuda.default_stream(device)
        else:
            self._side = torch.cuda.ExternalStream(self.stream, device)

    def allocate(self, gpu: Gpu, type_: str, shape: Sequence[int]) -> View:
        torch = self._torch
        with self._on_our_stream():
            tensor = torch.empty(
                shape, dtype=getattr(torch, _TORCH_NAMES[type_]), device=f"cuda:{gpu.ordinal}"
            )
        address = tensor.data_ptr()
        return _core.view_device_memory(address, type_, shape, gpu.place, gpu.ordinal, tensor)

    def upload(self, gpu: Gpu, dense: View) -> View:
        if self.is_capturing(gpu):
            return super().upload(gpu, dense)
        # HIP waits for the stream to copy from pageable memory. PyTorch keeps a pool of pinned
        # memory, and reuses a block of it only once the copy from it has run.
        pinned = self._torch.empty(
            [dense.nbytes], dtype=self._torch.uint8, device="cpu", pin_memory=True
        )
        pinned.numpy()[:] = dense.memory(0, dense.nbytes)
        copy = self.allocate(gpu, "ui8", [dense.nbytes])
        with self._on_our_stream():
            copy.keeper.copy_(pinned, non_blocking=True)
        return copy.like(dense)

    def deliver(self, result: View, arguments: Sequence[Any]) -> Any:
        """The tensor itself, which work on the current stream may use at once."""
        if self._side is not None:
            self._current.wait_stream(self._side)
            result.keeper.record_stream(self._current)
        return result.keeper

    def hold(self, arrays: Sequence[Any]) -> None:
        # PyTorch uses the stream when the tensor is dropped, and a bare handle may be gone by then.
        if self._side is not None and self._side is self._given:
            for array in arrays:
                if isinstance(array, self._torch.Tensor) and array.is_cuda:
                    array.record_stream(self._side)

    def _on_our_stream(self) -> Any:
        return _NO_CHANGE if self._side is None else self._torch.cuda.stream(self._side)


_NO_CHANGE = contextlib.nullcontext()
_TORCH_NAMES = {type_: dtype.name for type_, dtype in DTYPES.items()}


def _handle_of(stream: Any) -> int:
    """Of PyTorch's stream, of CuPy's, or of a handle."""
    return int(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))


def is_traced() -> bool:
    """Whether `torch.compile` or `torch.export` is recording this call, rather than making it."""
    if "torch._dynamo" not in sys.modules:
        return False
    compiler = sys.modules["torch.compiler"]
    return bool(compiler.is_dynamo_compiling() or compiler.is_exporting())


def queue_for(stream: Any, arrays: Sequence[Any]) -> Queue:
    """No `stream` is the current one of PyTorch or CuPy for their arrays, and else the default."""
    if torch := sys.modules.get("torch"):
        for array in arrays:
            if isinstance(array, torch.Tensor) and array.is_cuda:
                return TorchQueue(torch, array.device, stream)
    if stream is None and (cupy := sys.modules.get("cupy")):
        for array in arrays:
            if isinstance(array, cupy.ndarray):
                with array.device:
                    return Queue(_handle_of(cupy.cuda.get_current_stream()))
    return Queue(0 if stream is None else _handle_of(stream))
