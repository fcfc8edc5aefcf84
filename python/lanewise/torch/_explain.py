"""What a model's call would launch, and how long the timing model says that each launch takes."""

import collections
import functools
import html
import math
import pathlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule

from .._arrays import Path, type_name
from .._kernel import Kernel, compile
from .._quantized import by_handle
from ._backend import Compiler, through_aten
from ._ops import arguments_of, dequantized_linear
from ._partition import Partition, module_name

_STYLE = "body { font-family: sans-serif } td { padding: 0 1em; white-space: pre }"
_COLOURS = ("#4477aa", "#66ccee", "#228833", "#ccbb44", "#ee6677", "#aa3377")


class Launch(NamedTuple):
    kernel: str
    seconds: float
    bottleneck: str


class Part(NamedTuple):
    """One compiled function: a block of the model, or what lies between blocks."""

    module: str
    launches: tuple[Launch, ...]
    seconds: float
    roofline_seconds: float


@dataclass
class Report:
    """All times are modelled. Those of the ops that run in PyTorch are not counted."""

    target: str
    parts: list[Part] = field(default_factory=list)
    #: How often each op runs in PyTorch, by its name and the reason.
    fallbacks: collections.Counter[tuple[str, str]] = field(default_factory=collections.Counter)

    @property
    def seconds(self) -> float:
        return sum(part.seconds for part in self.parts)

    def __str__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return "\n".join([*lines, "", *self._summary()])

    def html(self) -> str:
        """A page with no other files: a timeline of the launches, then the table."""
        cells = ("".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in self._rows())
        table = "".join(f"<tr>{row}</tr>" for row in cells)
        summary = "".join(f"<p>{html.escape(line)}</p>" for line in self._summary())
        return (
            '<!doctype html><meta charset="utf-8"><title>Launches</title>'
            f"<style>{_STYLE}</style>{summary}{self._timeline()}<table>{table}</table>"
        )

    def save(self, path: Path) -> None:
        pathlib.Path(path).write_text(self.html(), encoding="utf-8")

    def _repr_html_(self) -> str:
        return self.html()

    def _rows(self) -> list[tuple[str, ...]]:
        """Parts that are alike share their rows."""
        alike = collections.defaultdict(list)
        for part in self.parts:
            alike[part._replace(module="")].append(part.module or "(the model)")
        rows: list[tuple[str, ...]] = [
            ("Part", "Calls", "Modelled us", "Over roofline", "Bound by")
        ]
        for part, names in alike.items():
            ratio = f"{part.seconds / part.roofline_seconds:.2f}" if part.roofline_seconds else ""
            name = names[0] + " and its like" * (len(names) > 1)
            rows.append((name, str(len(names)), f"{1e6 * part.seconds:.1f}", ratio, ""))
            rows += [
                (f"  {x.kernel}", "", f"{1e6 * x.seconds:.1f}", "", x.bottleneck)
                for x in part.launches
            ]
        return rows

    def _summary(self) -> list[str]:
        count = sum(len(part.launches) for part in self.parts)
        floor = sum(part.roofline_seconds for part in self.parts)
        total = f"{count} launches take {1e6 * self.seconds:.1f} us on {self.target}, modelled"
        left = (f"In PyTorch: {op} ({n}): {why}" for (op, why), n in self.fallbacks.items())
        return [f"{total}; their roofline is {1e6 * floor:.1f} us.", *left]

    def _timeline(self) -> str:
        bars, start = [], 0.0
        for part in self.parts:
            for number, launch in enumerate(part.launches):
                width = 100 * launch.seconds / self.seconds
                title = html.escape(f"{part.module} {launch.kernel}: {1e6 * launch.seconds:.1f} us")
                bars.append(
                    f'<rect x="{start:.4f}%" width="{width:.4f}%" height="40" '
                    f'fill="{_COLOURS[number % len(_COLOURS)]}"><title>{title}</title></rect>'
                )
                start += width
        return f'<svg width="100%" height="40">{"".join(bars)}</svg>'


@functools.lru_cache(maxsize=256)
def _profile(kernel: Kernel) -> Part:
    profile = kernel.profile()
    launches = tuple(
        Launch(each["kernel"], each["modelled"]["seconds"], each["modelled"]["bottleneck"])
        for each in profile["launches"]
    )
    return Part("", launches, profile["modelled_seconds"], profile["roofline_seconds"] or 0)


@functools.lru_cache(maxsize=256)
def _linear_kernel(size: str, target: str, **options: Any) -> Kernel:
    return compile(size, target, data_tiling="rhs", **options)


def _kernel_of_linear(node: Any) -> Kernel:
    given = arguments_of(node)
    x, weight, bias = given["x"].meta["val"], by_handle(given["weight"]), given["bias"]
    return _linear_kernel(
        "x".join(map(str, [math.prod(x.shape[:-1]), *weight.shape])),
        given["target"],
        weights=weight.spelling,
        quantize_lhs=given["quantize_lhs"],
        types=(type_name(x.dtype), type_name(node.meta["val"].dtype)),
        bias=bias is not None,
        bias_type=None if bias is None else bias.meta["val"].dtype,
        activation=given["activation"],
    )


def _parts_of(module: GraphModule, partition: Partition) -> list[Part]:
    ends, parts = {segment.nodes[-1]: segment for segment in partition.segments}, []
    for node in module.graph.nodes:
        if segment := ends.get(node):
            parts.append(_profile(segment.kernel)._replace(module=module_name(segment.nodes)))
        elif node.target == torch.ops.lanewise.quantized_linear.default:
            parts.append(_profile(_kernel_of_linear(node))._replace(module=module_name([node])))
    return parts


def explain(
    model: Any,
    *inputs: Any,
    target: str | None = None,
    options: dict[str, Any] | None = None,
    **keywords: Any,
) -> Report:
    """Compiles one call of the model, with no gradients, and models its launches' times.

    PyTorch itself makes the call, so the model and its inputs may be on the meta device.
    """
    compiler = Compiler.of({"target": target, **(options or {})})
    report = Report(compiler.target or "this machine's GPU")

    def record(module: GraphModule) -> Any:
        partition = compiler.partition(module)
        parts, fallbacks = _parts_of(module, partition), partition.fallback_counts()
        for node in module.graph.nodes:
            if node.target == torch.ops.lanewise.quantized_linear.default:
                node.target = dequantized_linear
        module.recompile()

        def call(*arguments: Any) -> Any:
            report.parts += parts
            report.fallbacks += fallbacks
            return module(*arguments)

        return call

    def backend(module: GraphModule, examples: list[Any]) -> Any:
        return through_aten(module, examples, record)

    # Each report is a new back end to Dynamo, which would soon stop compiling for those.
    with (
        torch.no_grad(),
        torch._dynamo.config.patch(recompile_limit=1 << 20, accumulated_recompile_limit=1 << 20),
    ):
        torch.compile(model, backend=backend, dynamic=False)(*inputs, **keywords)
    return report
