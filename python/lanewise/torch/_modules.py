"""Puts quantised layers in place of a model's linear ones."""

import fnmatch
from collections.abc import Callable, Collection
from typing import Any

import torch

from .. import _quantized
from .._arrays import Path
from .._checkpoints import NotQuantised
from .._core import InputError
from .._linear import linear
from .._quantized import LhsFormat, Quantized


class QuantizedLinear(torch.nn.Module):  # type: ignore[misc]
    """Like `torch.nn.Linear`, for inference. Its weight follows its input to any device."""

    def __init__(
        self, weight: Quantized, bias: Any = None, target: str | None = None, device: str = "auto"
    ) -> None:
        super().__init__()
        self.quantized, self.target, self.runs_on = weight, target, device
        self.out_features, self.in_features = weight.shape
        self.register_buffer("bias", None if bias is None else bias.detach())

    def forward(self, x: Any) -> Any:
        return linear(x, self.quantized, self.bias, target=self.target, device=self.runs_on)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, {self.quantized.spelling}"


def _replace_layers(
    model: Any, skip: Collection[str], make: Callable[[str, Any], QuantizedLinear | None]
) -> None:
    """All are made before any is replaced, so that an error leaves the model as it was."""
    patterns = [skip] if isinstance(skip, str) else skip
    made = {
        name: make(name, layer)
        for name, layer in model.named_modules(remove_duplicate=False)
        # A subclass may have its weight read by the module around it.
        if name and type(layer) is torch.nn.Linear
        if not any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
    }
    if not any(made.values()):
        raise InputError("the model has no torch.nn.Linear within it to replace")
    for name, layer in made.items():
        if layer is not None:
            model.set_submodule(name, layer)


def quantize(
    model: Any,
    format: str,
    *,
    skip: Collection[str] = ("lm_head",),
    target: str | None = None,
    device: str = "auto",
    **options: Any,
) -> Any:
    """Rounds the model's linear layers, but for names that match `skip`, and gives the model.

    The options are those of `lanewise.quantize`. `target` and `device` serve calls that are not
    compiled by Lanewise's back end.
    """

    def make(name: str, layer: Any) -> QuantizedLinear:
        try:
            weight = _quantized.quantize(layer.weight, format, **options)
        except InputError as error:
            raise InputError(f"the layer '{name}': {error}") from None
        return QuantizedLinear(weight, layer.bias, target, device)

    _replace_layers(model, skip, make)
    return model


def load_quantized(
    model: Any,
    path: Path,
    *,
    skip: Collection[str] = ("lm_head",),
    quantize_lhs: LhsFormat = None,
    target: str | None = None,
    device: str = "auto",
) -> Any:
    """Replaces each linear layer that the checkpoint holds quantised, under the same name."""

    def make(name: str, layer: Any) -> QuantizedLinear | None:
        try:
            weight = Quantized.load(path, name, quantize_lhs=quantize_lhs)
        except NotQuantised:
            return None
        if weight.shape != tuple(layer.weight.shape):
            shapes = f"{weight.shape} in the checkpoint, but {tuple(layer.weight.shape)}"
            raise InputError(f"the layer '{name}' is {shapes} in the model")
        bias = None if weight.bias is None else torch.tensor(weight.bias.astype("float32"))
        place = "cpu" if layer.weight.is_meta else layer.weight.device
        return QuantizedLinear(weight, None if bias is None else bias.to(place), target, device)

    _replace_layers(model, skip, make)
    return model
