"""Which chip a graph or an op is compiled for."""

from collections.abc import Iterable
from typing import Any

import torch

from .._core import Error, InputError
from .._kernel import resolve_target

_default: str | None = None


def set_default_target(target: str | None) -> None:
    """Names the chip for host tensors, in ops and compiled models that name none themselves."""
    global _default
    _default = target


def target_for(target: str | None, device: str, tensors: Iterable[Any], how: str = "") -> str:
    """The one given, or the tensors' GPU, or the default. `how` is another way to give one."""
    gpu = next((each.device for each in tensors if each.device.type == "cuda"), None)
    try:
        if gpu is None:
            return resolve_target(target or _default, device)
        return resolve_target(target, "hip" if torch.version.hip else "cuda", gpu.index)
    except Error as error:
        cause = str(error).partition("\n")[0]
        ways = f"pass {how}, or " * bool(how) + 'call lanewise.torch.set_default_target("mi300x")'
        raise InputError(f"{cause}\nnote: to run on the emulator, {ways}") from None


def call_keywords(
    x: torch.Tensor, dtype: str | None, target: str | None, device: str
) -> dict[str, Any]:
    """What an op whose first tensor is `x` passes on to its function."""
    return {"dtype": dtype, "target": target_for(target, device, [x]), "device": device}
