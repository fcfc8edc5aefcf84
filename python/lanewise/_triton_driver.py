"""The emulator as one of Triton's drivers.

Triton asks its active driver for the target to compile for, has it load the code, and then calls
a launcher that the driver has made for the kernel's signature.
"""

import contextlib
import functools
import importlib.util
import json
import math
import warnings
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn
from unittest import mock

import numpy as np
from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.runtime import driver as drivers
from triton.runtime.autotuner import Autotuner
from triton.runtime.cache import get_cache_manager

from . import _core
from ._core import InputError
from ._host_memory import Value, pointer_to
from ._launch import Code, Geometry, SanitizerError, emulate, extents_of, flags_for
from ._triton_arguments import values_of
from .triton import Session

# ptxas chooses them, and kernels' hosts divide by them to size a grid. This is the most it can use.
_UNKNOWN_REGISTERS = 255
_ROCM_VERSION = "7.0.0"  # What a PyTorch with no ROCm claims while an AMD chip is emulated.


@functools.cache
def _ptx_of(key: str, name: str) -> bytes:
    """Triton loads a cubin, which the emulator cannot run. The PTX is beside it in Triton's cache,
    which a test suite may move or empty while it still launches the kernel."""
    files = get_cache_manager(key).get_group(f"{name[:150]}.json") or {}
    found = [path for file, path in files.items() if file.endswith(".ptx")]
    if not found:
        raise InputError("Triton kept no PTX to run: unset TRITON_STORE_BINARY_ONLY")
    return Path(found[0]).read_bytes()


class EmulatedLauncher:
    """Of one compiled kernel. It may serve later sessions on the same chip."""

    def __init__(self, source: Any, metadata: Any) -> None:
        if metadata.num_ctas != 1:
            raise InputError(
                f"the emulator has no clusters, so num_ctas must be 1 in '{source.name}'"
            )
        self._signature, self._metadata = source.signature, metadata
        is_nvidia = metadata.target.backend == "cuda"
        self._ptx = _ptx_of(metadata.hash, source.name) if is_nvidia else b""

    def __call__(self, *call: Any) -> None:
        grid, arguments = call[:3], call[9:]
        _stream, binary, _packed_metadata, for_hooks, on_enter, on_exit = call[3:9]
        driver, metadata = drivers.active, self._metadata
        if not isinstance(driver, EmulatedDriver):
            raise InputError(f"'{metadata.name}' was loaded on the emulator, which has been left")
        if on_enter is not None:
            on_enter(for_hooks)
        if 0 not in grid:
            block = (metadata.num_warps * metadata.warp_size, 1, 1)
            geometry = (extents_of("the grid", grid), block, metadata.shared)
            maps = getattr(metadata, "tensordesc_meta", None) or []
            values = [*values_of(self._signature, arguments, maps), *self._scratch(math.prod(grid))]
            driver.launch(
                (self._ptx or binary, metadata.name, driver.session.target), geometry, values
            )
        if on_exit is not None:
            on_exit(for_hooks)

    def _scratch(self, programs: int) -> Iterator[tuple[str, Value]]:
        """The two pointers that Triton appends to every kernel's own arguments."""
        for name in ("global_scratch", "profile_scratch"):
            size = programs * getattr(self._metadata, f"{name}_size")
            yield name, pointer_to(name, np.zeros(size, np.uint8)) if size else None


@functools.lru_cache(maxsize=1024)
def _resources_of(code: Code) -> tuple[int, int, int]:
    """Registers, spilled dwords and the most threads, as Triton's drivers report them."""
    kernel = json.loads(_core.describe_code(code))
    spilled = kernel["scratch_bytes_per_lane"] // 4
    return kernel["vector_registers"], spilled, kernel["max_workgroup_size"]


class EmulatedDriver(DriverBase):  # type: ignore[misc]
    launcher_cls = EmulatedLauncher

    def __init__(self, session: Session, chip: dict[str, Any]) -> None:
        self.session, self.utils = session, self
        self._chip = chip
        self._replaced = drivers._active
        self._is_nvidia = chip["architecture"].startswith("sm_")
        self._trial_seconds: list[float] | None = None  # While an autotuner times a configuration.
        self._settled_call: object = None

    @property
    def ranks(self) -> bool:
        """Whether configurations are timed. NVIDIA's chips have no timing model."""
        return self.session.autotune and not self._is_nvidia

    def launch(self, code: Code, geometry: Geometry, values: Sequence[tuple[str, Value]]) -> None:
        session = self.session
        if self._trial_seconds is not None:
            if self.ranks:
                trial = emulate(code, geometry, values, _core.PROFILE, None)
                self._trial_seconds.append(trial.profile["modelled_seconds"])
            return
        flags = flags_for(session.sanitize, session.profile)
        done = emulate(code, geometry, values, flags, session.max_instructions)
        session.launches.append(done)
        # A hazard is the business of a kernel's compilers, and not of its source.
        faults = [f for f in done.findings if not f.is_warning and f.kind != "hazard"]
        for finding in done.findings:
            if finding not in faults:
                warnings.warn(str(finding).partition(": ")[2], RuntimeWarning, stacklevel=1)
        if faults:
            raise SanitizerError(faults)

    def benchmark(
        self, call: Callable[[], object], quantiles: Sequence[float] = (), **_: Any
    ) -> Any:
        """The modelled milliseconds of the launches that `call` makes, which change no tensor."""
        self._trial_seconds = []
        try:
            call()
            milliseconds = 1e3 * sum(self._trial_seconds)
        finally:
            self._trial_seconds = None
        return [milliseconds] * len(quantiles) if quantiles else milliseconds

    def try_configuration(self, tuner: Any, call: Callable[[], object], **options: Any) -> Any:
        """Unless it `ranks`, the first that fits takes no time, and the rest are not compiled."""
        if not self.ranks and self._settled_call is tuner.nargs:
            return self.benchmark(lambda: None, **options)
        times = self.benchmark(call, **options)
        self._settled_call = tuner.nargs  # Which the tuner makes anew for each call.
        return times

    # The rest is what Triton calls.

    @classmethod
    def is_active(cls) -> bool:
        return isinstance(drivers._active, cls)

    def get_current_target(self) -> Any:
        architecture, lanes = self._chip["architecture"], self._chip["wave_size"]
        if self._is_nvidia:
            return GPUTarget("cuda", int(architecture.removeprefix("sm_").removesuffix("a")), lanes)
        return GPUTarget("hip", architecture, lanes)

    def get_current_device(self) -> int:
        """Triton keeps compiled kernels by device, so each chip has a number that no GPU has."""
        return 1 << 32 | zlib.crc32(self._chip["chip"].encode())

    def set_current_device(self, device: int) -> None:
        """There is only one."""

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_benchmarker(self) -> Callable[..., Any]:
        return self.benchmark

    def get_device_interface(self) -> NoReturn:
        raise InputError(
            "the emulator has no clock to time a kernel by: use emulate(..., profile=True), and"
            " each launch's modelled time"
        )

    def map_python_to_cpp_type(self, ty: str) -> NoReturn:
        raise InputError("the emulator makes no C launchers: run triton.tools.compile without it")

    def get_device_properties(self, device: int | None = None) -> dict[str, Any]:
        return {
            "arch": self._chip["architecture"],
            "max_shared_mem": self._chip["lds_bytes"],
            "max_num_regs": self._chip["registers_per_unit"],
            "multiprocessor_count": self._chip["units"],
            "sm_clock_rate": round(self._chip["peak_hertz"] / 1e3),
            "warpSize": self._chip["wave_size"],
        }

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[Any, ...]:
        """With no module, which Triton would give to whatever driver is active when it is freed."""
        if self._is_nvidia:
            return None, binary, _UNKNOWN_REGISTERS, 0, 1024
        return None, binary, *_resources_of((binary, name, self.session.target))

    def unload_module(self, module: object) -> None:
        """It is a real GPU's, as the emulator gives out none."""
        self._replaced.utils.unload_module(module)


# By autotuner, then by chip and whether it ranks: the best configuration for each key.
_best_configurations: weakref.WeakKeyDictionary[Any, dict[tuple[str, bool], dict[Any, Any]]]
_best_configurations = weakref.WeakKeyDictionary()


def _tuning_apart(driver: EmulatedDriver) -> contextlib.AbstractContextManager[Any]:
    """An autotuner remembers its choices and its timer with no regard to the device, and its cache
    on disk cannot tell a chip from the emulator of it. So each gets others for the time being, and
    no modelled time ever chooses for a real GPU or for another chip."""

    def best(tuner: Any) -> dict[Any, Any]:
        by_mode = _best_configurations.setdefault(tuner, {})
        return by_mode.setdefault((driver.session.target, driver.ranks), {})

    def hiding(name: str, get: Callable[[Any], Any]) -> property:
        return property(get, lambda tuner, value: vars(tuner).update({name: value}))

    return mock.patch.multiple(
        Autotuner,
        create=True,
        cache=hiding("cache", best),
        cache_results=hiding("cache_results", lambda _: False),
        do_bench=hiding(
            "do_bench", lambda tuner: functools.partial(driver.try_configuration, tuner)
        ),
    )


def _telling_pytorch(driver: EmulatedDriver) -> contextlib.AbstractContextManager[Any]:
    """Libraries ask `torch.version.hip` whether a wave has 64 lanes, and so how many fit."""
    if driver.get_current_target().backend != "hip" or not importlib.util.find_spec("torch"):
        return contextlib.nullcontext()
    import torch

    return mock.patch.object(torch.version, "hip", torch.version.hip or _ROCM_VERSION)


@contextlib.contextmanager
def activated(driver: EmulatedDriver) -> Iterator[None]:
    # Asking for `drivers.active` would look for a GPU.
    before = drivers._active
    drivers.set_active(driver)
    try:
        with _tuning_apart(driver), _telling_pytorch(driver):
            yield
    finally:
        drivers.set_active(before)
