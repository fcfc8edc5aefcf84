"""Runs bench.nvidia.measure, unchanged and from the current folder, where there is no GPU.

Our runtime is the real one, on a stand-in for libcuda whose GPU is the emulator. Tensors live on
the host, and are copied to the emulator and back around each launch. PyTorch and Triton's
interpreter are used if both are installed, and else the stand-ins of `numpy_torch`.
"""

import contextlib
import ctypes
import os
import sys
from importlib.util import find_spec
from types import SimpleNamespace
from unittest import mock

import numpy_torch

sys.path.insert(0, os.getcwd())
if find_spec("torch") and find_spec("triton"):
    os.environ["TRITON_INTERPRET"] = "1"
    import lanewise.torch  # noqa: F401 (before torch.cuda is replaced)
    from bench.nvidia import layers

    layers.MODEL.update(layers=1, width=64, heads=2, batch=1, length=64)

    def compare_on_the_host(target, compare=layers.compare_model):
        """Dynamo would ask a GPU for its state, and Inductor spend a minute in a C++ compiler."""
        with mock.patch("torch.cuda.is_available", return_value=False):
            return compare(target, peer="aot_eager")

    layers.compare_model = compare_on_the_host
else:
    numpy_torch.install()

import torch

from bench.nvidia import gpu, measure, runtime

STREAM = SimpleNamespace(cuda_stream=7)


class Event:
    """A replay takes a millisecond."""

    replays = 0

    def __init__(self, enable_timing):
        assert enable_timing

    def record(self):
        self.at = Event.replays

    def elapsed_time(self, end):
        return end.at - self.at


class Graph:
    def replay(self):
        Event.replays += 1


def launch_on_copies(self, kernel, *tensors, launch=runtime.Runtime.launch):
    copies = []
    for tensor in tensors:
        copy, size = ctypes.c_void_p(), ctypes.c_size_t(tensor.nbytes)
        self.call("device_allocate", self.device, size, ctypes.byref(copy))
        self.call("device_upload", self.device, copy, ctypes.c_void_p(tensor.data_ptr()), size)
        copies.append(copy)
    launch(self, kernel, *(SimpleNamespace(data_ptr=lambda c=copy: c.value) for copy in copies))
    self.call("device_download", self.device, ctypes.c_void_p(tensor.data_ptr()), copy, size)
    for copy in copies:
        self.call("device_release", self.device, copy)


if __name__ == "__main__":
    gpu.DEVICE = "cpu"
    runtime.Runtime.launch = launch_on_copies
    properties = SimpleNamespace(name="the emulator", L2_cache_size=1, multi_processor_count=4)
    vars(torch.cuda).update(
        is_available=lambda: True,
        get_device_properties=lambda _: properties,
        Stream=lambda: STREAM,
        set_stream=lambda _: None,
        current_stream=lambda: STREAM,
        synchronize=lambda: None,
        Event=Event,
        CUDAGraph=Graph,
        graph=lambda graph, stream: contextlib.nullcontext(),
    )
    sys.exit(measure.main())
