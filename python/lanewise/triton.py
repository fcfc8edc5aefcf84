"""Runs unmodified Triton kernels on the emulator, with no GPU.

    with lanewise.triton.emulate("mi300x", sanitize=True):
        kernel[grid](x, y, n)

Triton itself is imported only then.
"""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from . import _core
from ._core import InputError
from ._launch import Launch

# Triton's driver interface changes from one minor version to the next.
SUPPORTED_VERSION = "3.9"


@dataclass
class Session:
    """One `emulate` block. Its options may be changed between launches."""

    target: str
    sanitize: bool
    profile: bool
    autotune: bool
    max_instructions: int | None
    launches: list[Launch] = field(default_factory=list)  # Oldest first; no trial of an autotuner.


def _check_triton() -> None:
    advice = f"install it with: pip install 'triton=={SUPPORTED_VERSION}.*'"
    try:
        import triton
    except ImportError:
        raise InputError(f"Triton is not installed; {advice}") from None
    if triton.__version__.split(".")[:2] != SUPPORTED_VERSION.split("."):
        raise InputError(
            f"Triton {triton.__version__} is unsupported, as Lanewise needs {SUPPORTED_VERSION};"
            f" {advice}"
        )
    if triton.knobs.runtime.interpret:
        raise InputError("TRITON_INTERPRET is set, so Triton would compile nothing: unset it")


@contextlib.contextmanager
def emulate(
    target: str,
    *,
    sanitize: bool = False,
    profile: bool = False,
    autotune: bool = True,
    max_instructions: int | None = None,
) -> Iterator[Session]:
    """Makes Triton compile for `target`, and launch on the emulator, in every thread.

    Tensors stay on the host. With `sanitize`, a launch with a fault raises `SanitizerError`. With
    `profile`, each of the session's launches has its profile. Without `autotune`, an autotuner
    takes its first configuration that fits the chip, and compiles no others.
    """
    chip = json.loads(_core.describe_target(target))
    _check_triton()
    from ._triton_driver import EmulatedDriver, activated

    session = Session(chip["chip"], sanitize, profile, autotune, max_instructions)
    with activated(EmulatedDriver(session, chip)):
        yield session
