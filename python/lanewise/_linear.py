"""`linear`: activations times a weight [n, k] that may be quantised.

A quantised weight is packed for its first call, and kept where the activations are. Kernels for
other numbers of rows are then compiled for that same layout, so nothing is packed twice.
"""

import functools
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._arrays import Array, destination_of, type_name, view_of
from ._cache import compile_cached
from ._changing_sizes import ChangingSizes
from ._contract import contract, kernel_of
from ._core import InputError, View
from ._gpu import gpu_at
from ._kernel import CURRENT_DEVICE, Kernel, make_dense, option_words, resolve_target
from ._quantized import LhsFormat, Quantized
from ._queue import Queue, is_traced, queue_for


class _Product(NamedTuple):
    """All that a layout of the weights depends on."""

    weights: str
    shape: tuple[int, ...]
    lhs_type: str
    lhs_format: str | None  # Of activations that are given as codes and scales.
    quantize_lhs: str | None
    target: str
    options: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Plan:
    kernel: Kernel
    # The arguments that the weight supplies: each one's position, name and packed layout.
    fixed: tuple[tuple[int, str, str | None], ...]


@functools.lru_cache(maxsize=1024)
def _history(*_alike: object) -> ChangingSizes:
    return ChangingSizes("m")


# The layout of each product's codes, as the first kernel for it chose.
_LAYOUTS: dict[_Product, str] = {}


@functools.lru_cache(maxsize=1024)
def _plan(
    product: _Product, m: int | None, epilogue: tuple[str | None, str | None, str], device: str
) -> _Plan:
    """With no `m`, it is dynamic from the first call."""
    bias_type, activation, result = epilogue
    if m is not None and _history(product, epilogue).dynamic_labels({"m": m}):
        return _plan(product, None, epilogue, device)
    problem = {
        "weights": product.weights,
        "lhs_format": product.lhs_format,
        "quantize_lhs": product.quantize_lhs,
        "types": [product.lhs_type, result],
        "bias": bias_type is not None,
        "bias_type": bias_type,
        "activation": activation,
        "data_tiling": "rhs",
        "packed_layout": _LAYOUTS.get(product),
    }
    size = "x".join(map(str, ["?" if m is None else m, *product.shape]))
    bundle = compile_cached(size.encode(), product.target, option_words(problem) + product.options)
    kernel = kernel_of(bundle, device)
    specs = kernel.manifest["arguments"]
    first = next(i for i, spec in enumerate(specs) if not spec["name"].startswith("input"))
    fixed = tuple(
        (i, spec["name"], json.dumps(spec["packed"]) if "packed" in spec else None)
        for i, spec in enumerate(specs)
        if i >= first and spec["name"] != "bias"
    )
    if (layout := fixed[0][2]) is not None:
        _LAYOUTS.setdefault(product, layout)
    return _Plan(kernel, fixed)


def _weight_views(
    weight: Quantized, plan: _Plan, where: tuple[str, int], queue: Queue
) -> list[View]:
    """The weight's tensors as the kernel reads them, on the host or on a GPU."""
    if (known := weight._prepared.get((plan.fixed, where))) is not None:
        return known
    gpu = None if where[0] == "cpu" else gpu_at(*where)
    if gpu is not None and queue.is_capturing(gpu):
        raise InputError(
            "quantised weights cannot be packed and uploaded while a graph is being captured: "
            "call `linear` with them once before the capture"
        )
    tensors, views = {**weight._lhs_scales, **weight.tensors}, []
    for index, name, layout in plan.fixed:
        if name not in tensors:
            raise InputError(f"the activations' format needs the layer's '{name}', but it has none")
        view = view_of(tensors[name])
        if layout is not None:
            view = plan.kernel._pack(index, view, queue)
        views.append(view if gpu is None else gpu.upload(view))
    return weight._prepared.setdefault((plan.fixed, where), views)


def _invoke(
    kernel: Kernel, views: list[View], x: Any, shape: tuple[int, ...], out: Any, queue: Queue
) -> Any:
    """The kernel's result is a matrix, which is given the activations' leading dimensions."""
    if len(shape) == 2:
        return kernel._invoke(views, [x], out, queue)
    if out is None:
        flat = kernel._invoke(views, [x], None, queue)
        if isinstance(flat, Array):
            return Array(flat._view.reshaped(shape), queue.stream)
        return flat.reshape(shape)
    to, matrix = destination_of(out, queue.stream), (math.prod(shape[:-1]), shape[-1])
    if to.shape != shape or not (to.dense if isinstance(to, View) else to.flags.writeable):
        raise InputError(f"out must be a writable array of shape {shape}, contiguous on a device")
    if isinstance(to, View):
        kernel._invoke(views, [x], Array(to.reshaped(matrix), queue.stream), queue)
        queue.hold([out])
        if isinstance(out, Array):
            out._stream, out._ready = queue.stream, False
    else:
        to[...] = kernel._invoke(views, [x], np.empty(matrix, to.dtype), queue).reshape(shape)
    return out


def _shape_of(array: Any) -> tuple[int, ...]:
    return tuple(array.shape if hasattr(array, "shape") else np.shape(array))


def _check_shapes(x: tuple[int, ...], weight: tuple[int, ...]) -> None:
    if len(weight) != 2:
        raise InputError(f"the weight has the shape {weight}, but must be a matrix [n, k]")
    if x[-1:] != weight[1:]:
        raise InputError(
            f"x has the shape {x}, but a weight of {weight} needs its last extent to be {weight[1]}"
        )


def linear(
    x: Any,
    weight: Any,
    bias: Any = None,
    activation: str | None = None,
    *,
    quantize_lhs: LhsFormat = None,
    dtype: Any = None,
    out: Any = None,
    target: str | None = None,
    device: str = "auto",
    stream: Any = None,
    **options: Any,
) -> Any:
    """`activation(x @ weight.T + bias)`, for `x` [..., k] and an array or a `Quantized` [n, k].

    With a quantised weight, the result has the type of `x`. `quantize_lhs` names a format to round
    `x` to first: by default the weight's own `quantize_lhs`, and none if it is False. `x` may also
    be a `Quantized` already, which gives bf16. The other options are those of `matmul`.
    """
    given = isinstance(x, Quantized)
    shape = _shape_of(x)
    _check_shapes(shape, _shape_of(weight))
    if not isinstance(weight, Quantized):
        if given or quantize_lhs:
            raise InputError("quantised activations need a quantised weight: see `quantize`")
        einsum = "...mk,nk->...mn" if len(shape) > 1 else "k,nk->n"
        arrays = (x, weight)
        return contract(
            einsum, arrays, bias, activation, dtype, out, target, device, stream, options
        )
    if is_traced():
        from .torch._ops import trace_linear

        place = {"target": target, "device": device, "stream": stream}
        keywords = {"quantize_lhs": quantize_lhs, "dtype": dtype, "out": out, **place, **options}
        return trace_linear(x, weight, bias, activation, keywords)

    queue, m = queue_for(stream, [x]), math.prod(shape[:-1])
    if given:
        lhs = [view_of(each) for each in x.tensors.values()]
    else:
        lhs = [make_dense(view_of(x, queue.stream), queue).reshaped([m, shape[-1]])]
        quantize_lhs = weight.quantize_lhs if quantize_lhs is None else quantize_lhs
    rest = [] if bias is None else [view_of(bias, queue.stream)]
    where = next((v.key[3:] for v in (*lhs, *rest) if v.place != "cpu"), ("cpu", 0))
    product = _Product(
        weight.spelling,
        weight.shape,
        "bf16" if given else lhs[0].type,
        x.spelling if given else None,
        quantize_lhs or None,
        resolve_target(target, *((device, CURRENT_DEVICE) if where[0] == "cpu" else where)),
        option_words(options) if options else (),
    )
    if dtype is None:
        dtype = product.lhs_type if out is None else view_of(out, queue.stream).type
    epilogue = (rest[0].type if rest else None, activation, type_name(dtype))
    ranged = isinstance(ranges := options.get("range"), Mapping) and "m" in ranges
    plan = _plan(product, None if ranged else m, epilogue, device)
    if out is not None:
        queue.hold([bias])
    views = [*lhs, *_weight_views(weight, plan, where, queue), *rest]
    return _invoke(plan.kernel, views, x, (*shape[:-1], weight.shape[0]), out, queue)
