"""Builds Lanewise's runtime from its source, and launches bundles on PyTorch's tensors."""

import ctypes
import os
import shlex
import subprocess
from ctypes import byref, c_void_p
from pathlib import Path
from typing import Any


def build(folder: Path) -> Path:
    """As one translation unit, which parses the heavy headers once. It is unoptimised, since timed
    launches are replayed from a graph and never pass through it."""
    library = folder / "liblanewise_runtime.so"
    if library.exists():
        return library
    sources = sorted(source.relative_to(folder) for source in folder.glob("src/**/*.cpp"))
    (folder / "runtime.cpp").write_text("".join(f'#include "{source}"\n' for source in sources))
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    flags = ["-std=c++20", "-fPIC", "-w", "-Isrc", "-Iinclude", "-DFMT_HEADER_ONLY"]
    flags += ['-DLANEWISE_VERSION="bench"']
    subprocess.run([*compiler, *flags, "-c", "runtime.cpp"], cwd=folder, check=True)
    # PyTorch has its own copies of fmt and nlohmann-json, which must not stand in for ours.
    link = ["-shared", "-Wl,-Bsymbolic,--no-undefined", "-ldl", "-pthread", "-o", str(library)]
    subprocess.run([*compiler, "runtime.o", *link], cwd=folder, check=True)
    return library


class Runtime:
    """The first GPU, and one stream on it."""

    def __init__(self, library: Path, target: str, stream: int) -> None:
        self._library = ctypes.CDLL(str(library))
        self._library.lanewise_last_error.restype = ctypes.c_char_p
        self._stream = c_void_p(stream)
        self.device = self._make("device_open", b"cuda", target.encode(), 0)

    def call(self, function: str, *arguments: Any) -> None:
        if getattr(self._library, f"lanewise_{function}")(*arguments) != 0:
            raise RuntimeError(self._library.lanewise_last_error().decode().strip())

    def _make(self, function: str, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        self.call(function, *arguments, byref(handle))
        return handle

    def load(self, bundle: Path) -> c_void_p:
        kernel = self._make("kernel_load", self.device, self._make("bundle_load", bytes(bundle)))
        self.call("kernel_reserve", kernel, None, self._stream)
        return kernel

    def launch(self, kernel: c_void_p, *tensors: Any) -> None:
        """The last tensor takes the result."""
        *given, result = (tensor.data_ptr() for tensor in tensors)
        arguments, results = (c_void_p * len(given))(*given), (c_void_p * 1)(result)
        self.call("kernel_launch", kernel, None, arguments, results, self._stream, None)
