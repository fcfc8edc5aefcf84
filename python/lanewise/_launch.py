"""Anyone's kernel on the emulator, on host arrays."""

import json
import operator
import os
import pathlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _core
from ._arrays import Path
from ._core import DeviceError, InputError
from ._host_memory import Value, lay_out, pointer_to

# An image, a kernel's name and a target. An empty name stands for the only one, or the default.
Code = tuple[bytes, str, str]
Geometry = tuple[tuple[int, ...], tuple[int, ...], int]


@dataclass(frozen=True)
class Finding:
    """One thing that the sanitizer saw. `str` gives all of it."""

    kind: str
    message: str
    is_warning: bool
    file: str | None
    line: int | None
    details: dict[str, Any] = field(repr=False)  # As in `lanewise launch --json`.

    def __str__(self) -> str:
        return str(self.details["text"])


class SanitizerError(DeviceError):
    """The sanitizer found a kernel wrong."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__(findings)
        self.findings = list(findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings)).removeprefix("error: ")


class Launch:
    """What one launch did."""

    def __init__(self, report: dict[str, Any]) -> None:
        self.kernel: str = report["kernel"]
        self.instructions: int = report.get("instructions", 0)
        self.findings = [
            Finding(f["kind"], f["message"], f["warning"], f.get("file"), f.get("line"), f)
            for f in report.pop("findings")
        ]
        self._page: str | None = report.pop("page", None)
        self._report = report

    @property
    def profile(self) -> dict[str, Any]:
        """Counters and modelled time, as `lanewise launch --profile --json` gives them."""
        if "launches" not in self._report:
            raise InputError(f"'{self.kernel}' was not profiled: pass profile=True")
        return self._report

    def save_profile(self, path: Path) -> None:
        """Writes the profile page, as `lanewise launch --html` does."""
        if self._page is None:
            raise InputError(f"'{self.kernel}' was not profiled: pass profile=True")
        pathlib.Path(path).write_text(self._page, encoding="utf-8")

    def __repr__(self) -> str:
        return f"<lanewise.Launch of {self.kernel}, {len(self.findings)} findings>"


def flags_for(sanitize: bool, profile: bool) -> int:
    return _core.RUN | _core.SANITIZE * bool(sanitize) | _core.PROFILE_PAGE * bool(profile)


def whole_number(name: str, value: Any, least: int, limit: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"{name} must be a whole number, not {value!r}") from None
    if not least <= number < limit:
        raise InputError(f"{name} must be from {least} to {limit - 1}, not {number}")
    return number


def extents_of(name: str, given: int | Sequence[int]) -> tuple[int, ...]:
    extents = tuple(given) if isinstance(given, Sequence) else (given,)
    if not 1 <= len(extents) <= 3:
        raise InputError(f"{name} takes one to three numbers, not {given!r}")
    return tuple(whole_number(name, extent, 1, 2**32) for extent in (*extents, 1, 1)[:3])


def integer_bytes(name: str, value: Any, size: int) -> bytes:
    """An integer has no sign of its own, so it may be given either way."""
    limit = 1 << 8 * size
    return (whole_number(f"'{name}'", value, -limit // 2, limit) % limit).to_bytes(size, "little")


def tensor_map_values(name: str, given: Sequence[Any]) -> list[tuple[str, Value]]:
    """From the arguments of `cuTensorMapEncodeTiled` after the first. The address is an array."""
    form = "(type, rank, array, sizes, strides, box, steps, interleave, swizzle, promotion, fill)"
    if len(given) != 11 or not all(isinstance(each, Sequence) for each in given[3:7]):
        raise InputError(f"'{name}' must be a tensor map, given as {form}")
    type_, rank, array, sizes, strides, box, steps, *modes = given
    if not rank == len(sizes) == len(strides) + 1 == len(box) == len(steps):
        raise InputError(
            f"'{name}' has rank {rank}, so it needs as many sizes, box sides and steps, and one"
            " stride fewer"
        )
    numbers = [type_, rank, *sizes, *strides, *box, *steps, *modes]
    values: list[tuple[str, Value]] = [(name, integer_bytes(name, each, 8)) for each in numbers]
    values.insert(2, (name, pointer_to(name, array)))
    return values


def emulate(
    code: Code,
    geometry: Geometry,
    values: Sequence[tuple[str, Value]],
    flags: int,
    max_instructions: int | None,
) -> Launch:
    """Leaves the findings to its caller."""
    budget = 0
    if max_instructions is not None:
        budget = whole_number("max_instructions", max_instructions, 1, 2**63)
    buffers, arguments = lay_out(values)

    def show(text: bytes) -> None:
        sys.stdout.write(text.decode(errors="replace"))

    report = _core.emulate(code, geometry, buffers, arguments, flags, budget, show)
    return Launch(json.loads(report))


def _image_of(code: bytes | Path) -> bytes:
    if isinstance(code, bytes | bytearray | memoryview):
        return bytes(code)
    if isinstance(code, str) and "\n" in code:
        return code.encode()
    if not isinstance(code, str | os.PathLike):
        raise InputError(f"code must be bytes, PTX text or a path, not {type(code).__name__}")
    try:
        return pathlib.Path(code).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read '{os.fspath(code)}': {error.strerror}") from None


def _value_of(name: str, given: Any, size: int) -> Value:
    """`size` is that of the kernel's parameter, which a Python number takes."""
    if given is None:
        return None
    if isinstance(given, np.generic):
        return given.tobytes()
    if isinstance(given, int):
        return integer_bytes(name, given, size)
    if isinstance(given, float):
        if size < 4:
            raise InputError(f"'{name}' has {size} bytes: give its type, as in np.float16({given})")
        return np.array(given, f"f{size}").tobytes()
    return pointer_to(name, given)


def launch(
    code: bytes | Path,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    *arguments: Any,
    kernel: str | None = None,
    shared: int = 0,
    target: str | None = None,
    sanitize: bool = False,
    profile: bool = False,
    max_instructions: int | None = None,
) -> Launch:
    """Runs a kernel of a code object or PTX text on the emulator. Arrays are changed in place.

    An argument is a NumPy array, a host tensor, a number, or None for a null pointer. A Python
    number takes the width of its parameter, and a NumPy scalar keeps its own. A tensor map is a
    tuple of the arguments of `cuTensorMapEncodeTiled` after the first.
    """
    chosen = (_image_of(code), kernel or "", target or "")
    lds_bytes = whole_number("shared", shared, 0, 2**31)
    geometry = (extents_of("grid", grid), extents_of("block", block), lds_bytes)
    sizes = json.loads(_core.describe_code(chosen))["parameter_bytes"]
    # The fields of a structure, and code with no metadata, have no sizes to go by.
    if len(sizes) != len(arguments) or any(
        size > 8 and not isinstance(given, tuple)
        for size, given in zip(sizes, arguments, strict=True)
    ):
        sizes = [4] * len(arguments)
    values: list[tuple[str, Value]] = []
    for number, (given, size) in enumerate(zip(arguments, sizes, strict=True), 1):
        name = f"argument {number}"
        if isinstance(given, tuple):
            values += tensor_map_values(name, given)
        else:
            values.append((name, _value_of(name, given, size)))
    done = emulate(chosen, geometry, values, flags_for(sanitize, profile), max_instructions)
    if faults := [finding for finding in done.findings if not finding.is_warning]:
        raise SanitizerError(faults)
    return done
