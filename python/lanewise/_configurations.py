"""What a checkpoint's configuration says of one layer's quantisation.

Each writer has its own words for it, under `quantization_config` in config.json or in a file beside
that. Whatever would change the layer's meaning, and is not understood here, is refused.
"""

import json
import pathlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ._core import InputError
from ._layer import Group, Hints

Settings = dict[str, Any]


@dataclass(frozen=True)
class Declared:
    format: str
    hints: Hints = field(default_factory=Hints)
    quantize_lhs: str | None = None
    # Tensors that the format can do without, but this layer would be misread without.
    needs: tuple[str, ...] = ()


def read_json(path: pathlib.Path) -> Settings:
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"'{path}' is not JSON: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"'{path}' does not hold a JSON object")
    return settings


def _get(settings: Settings, key: str, kind: type | tuple[type, ...], default: Any = None) -> Any:
    """A null counts as missing."""
    if (value := settings.get(key)) is None:
        return default
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is int):
        raise InputError(f"'{key}' cannot be {json.dumps(value)}")
    return value


def _word(settings: Settings, key: str, default: str = "") -> str:
    return str(_get(settings, key, str, default)).strip().lower()


def _matches(pattern: str, name: str) -> bool:
    try:
        return re.match(pattern, name) is not None
    except re.error as error:
        raise InputError(f"'{pattern}' is no regular expression: {error}") from None


def _group(length: int | None) -> Group | None:
    return "row" if length == -1 else length


def _gptq(settings: Settings, name: str, _: bool) -> Declared:
    # GPTQModel lets patterns give some layers other settings.
    for pattern in (overrides := _get(settings, "dynamic", dict, {})):
        if not pattern.startswith("-:") and _matches(pattern.removeprefix("+:"), name):
            settings = {**settings, **_get(overrides, pattern, dict, {})}
            break
    layout = _word(settings, "checkpoint_format") or _word(settings, "format", "gptq")
    if _get(settings, "is_marlin_format", bool):
        layout = "marlin"
    if layout not in ("gptq", "gptq_v2"):
        raise InputError(f"GPTQ in the layout '{layout}' is unsupported: only gptq and gptq_v2 are")
    group = _group(_get(settings, "group_size", int))
    hints = Hints(group, _get(settings, "bits", int), layout == "gptq_v2")
    is_shuffled = _get(settings, "desc_act", bool) and not _get(settings, "static_groups", bool)
    return Declared("gptq", hints, needs=("g_idx",) if is_shuffled and group != "row" else ())


def _awq(settings: Settings, *_: Any) -> Declared:
    layout = _word(settings, "version") or _word(settings, "format", "gemm")
    if layout != "gemm":
        raise InputError(f"AWQ in the layout '{layout}' is unsupported: only gemm is")
    if not _get(settings, "zero_point", bool, True):
        raise InputError("AWQ with no zero points is unsupported")
    group = _get(settings, "group_size", int, _get(settings, "q_group_size", int))
    bits = _get(settings, "bits", int, _get(settings, "w_bit", int))
    return Declared("awq", Hints(_group(group), bits))


def _fp8(settings: Settings, *_: Any) -> Declared:
    scheme = _word(settings, "activation_scheme", "dynamic")
    if scheme not in ("dynamic", "static"):
        raise InputError(f"the activation_scheme '{scheme}' is neither dynamic nor static")
    block = _get(settings, "weight_block_size", list)
    lhs = "fp8,static" if scheme == "static" else f"fp8_block,group={block[-1]}" if block else "fp8"
    return Declared("fp8_block" if block else "fp8", Hints(tuple(block) if block else None), lhs)


def _modelopt(settings: Settings, *_: Any) -> Declared:
    algorithm = _word(_get(settings, "quantization", dict, settings), "quant_algo")
    known = {
        "fp8": Declared("fp8", quantize_lhs="fp8,static"),
        "nvfp4": Declared("nvfp4", quantize_lhs="nvfp4"),
    }
    if algorithm not in known:
        raise InputError(f"ModelOpt's quant_algo '{algorithm}' is neither FP8 nor NVFP4")
    return known[algorithm]


def _scheme_of(settings: Settings, name: str) -> Settings:
    """A target is a layer's name, a pattern or its class, which count in that order."""
    groups = _get(settings, "config_groups", dict, {})
    schemes = [_get(groups, key, dict, {}) for key in groups]
    targets = [(str(each), s) for s in schemes for each in _get(s, "targets", list, [])]
    tests: list[Callable[[str], bool]] = [
        lambda target: target == name,
        lambda target: target.startswith("re:") and _matches(target[3:], name),
        lambda target: target == "Linear",
    ]
    for test in tests:
        for target, scheme in sorted(targets, key=lambda each: each[0]):
            if test(target):
                return dict(scheme)
    raise InputError(f"none of the config_groups has a target that matches '{name}'")


def _numbers(arguments: Settings) -> tuple[str, Group]:
    """The format and the group of compressed-tensors' `weights` or `input_activations`."""
    kind = f"{_word(arguments, 'type', 'int')}{_get(arguments, 'num_bits', int, 8)}"
    length = _get(arguments, "group_size", int)
    strategy = _word(arguments, "strategy", "group" if length else "tensor")
    group: Any = {
        "tensor": "tensor",
        "channel": "row",
        "token": "row",
        "group": _group(length),
        "tensor_group": length,
        "block": tuple(_get(arguments, "block_structure", list, [])),
    }.get(strategy)
    formats = {"int4": "int4", "int8": "int8", "float4": "mxfp4", "float8": "fp8"}
    if kind not in formats or not group:
        raise InputError(f"{kind} codes with the strategy '{strategy}' are unsupported")
    if kind == "float4" and strategy == "tensor_group":
        return "nvfp4", group
    if kind == "float8" and _word(arguments, "scale_dtype").endswith(("uint8", "e8m0fnu")):
        return ("mxfp8" if group == 32 else "fp8_block"), group
    return ("fp8_block" if kind == "float8" and strategy == "block" else formats[kind]), group


def _activations(arguments: Settings) -> str:
    format, group = _numbers(arguments)
    is_dynamic = bool(_get(arguments, "dynamic", (bool, str)))
    if not _get(arguments, "symmetric", bool, True):
        raise InputError("activations with zero points are unsupported")
    if (format, group) in (("mxfp4", 32), ("mxfp8", 32), ("nvfp4", 16)):
        return format
    if format in ("fp8", "int8"):
        if group == "tensor" and not is_dynamic:
            return f"{format},static"
        if group != "tensor" and is_dynamic and not isinstance(group, tuple):
            return format if group == "row" else f"{format},group={group}"
    when = "dynamic" if is_dynamic else "static"
    raise InputError(
        f"activations in {format} with a {when} scale for each {group} are unsupported"
    )


def _compressed_tensors(settings: Settings, name: str, with_lhs: bool) -> Declared:
    if _get(_get(settings, "transform_config", dict, {}), "config_groups", dict):
        raise InputError("a transform_config, which rotates the activations, is unsupported")
    scheme = _scheme_of(settings, name)
    layout = _word(scheme, "format") or _word(settings, "format")
    if not layout.endswith("-quantized") and layout != "mixed-precision":
        raise InputError(f"compressed-tensors' format '{layout}' is unsupported")
    if not (weights := _get(scheme, "weights", dict)):
        raise InputError(f"the scheme of '{name}' does not quantise its weights")
    format, group = _numbers(weights)
    if format == "int4" and layout in ("int-quantized", "naive-quantized"):
        format = "int8"  # Each code has a byte to itself.
    lhs = _get(scheme, "input_activations", dict) if with_lhs else None
    needs = () if _get(weights, "symmetric", bool, True) else ("weight_zero_point",)
    listed = ("weight_g_idx",) if weights.get("actorder") in ("group", "dynamic", True) else ()
    try:
        return Declared(format, Hints(group), _activations(lhs) if lhs else None, needs + listed)
    except InputError as error:
        raise InputError(f"{error}: quantize_lhs=False leaves them unquantised") from None


_METHODS: dict[str, Callable[[Settings, str, bool], Declared]] = {
    "gptq": _gptq,
    "awq": _awq,
    "compressed-tensors": _compressed_tensors,
    "fp8": _fp8,
    "mxfp4": lambda *_: Declared("mxfp4"),
    "modelopt": _modelopt,
}
# Files that some writers keep their settings in, and the method that each stands for.
_OWN_FILES = {
    "quantize_config.json": "gptq",
    "quant_config.json": "awq",
    "hf_quant_config.json": "modelopt",
}


def _find_settings(folder: pathlib.Path) -> tuple[pathlib.Path, Settings]:
    if (path := folder / "config.json").is_file():
        model = read_json(path)
        for part in (model, model.get("text_config")):
            for key in ("quantization_config", "compression_config"):
                if isinstance(part, dict) and isinstance(part.get(key), dict):
                    return path, part[key]
    for file, method in _OWN_FILES.items():
        if (path := folder / file).is_file():
            return path, {"quant_method": method, **read_json(path)}
    raise InputError(
        f"'{folder}' has no config.json with a quantization_config, which would give the format: "
        "`Quantized.from_tensors` takes tensors in a format that you name"
    )


def declared_in(folder: pathlib.Path, name: str, with_lhs: bool) -> Declared:
    """Without `with_lhs`, activations of a kind that is unsupported are no error."""
    path, settings = _find_settings(folder)
    try:
        method = _word(settings, "quant_method").replace("_", "-")
        if method not in _METHODS:
            known = ", ".join(_METHODS)
            raise InputError(f"the quant_method '{method}' is unsupported: it may be {known}")
        return _METHODS[method](settings, name, with_lhs)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
