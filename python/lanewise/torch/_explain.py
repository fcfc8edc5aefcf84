"""What a model's call would launch, and how long the timing model says that each launch takes."""

import collections
import html
import pathlib
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import GraphModule

from .._arrays import Path
from ._backend import Compiler, through_aten
from ._launches import STAND_INS, Launch, Part, parts_of
from ._targets import target_for

_STYLE = "body { font-family: sans-serif } td { padding: 0 1em; white-space: pre }"
_COLOURS = ("#4477aa", "#66ccee", "#228833", "#ccbb44", "#ee6677", "#aa3377")


def _times(item: Part | Launch) -> tuple[str, str]:
    """A roofline that rounds to nothing, as a few bytes have, is left out."""
    has_roofline = item.roofline_seconds >= 0.05e-6
    ratio = f"{item.seconds / item.roofline_seconds:.2f}" if has_roofline else ""
    return f"{1e6 * item.seconds:.1f}", ratio


@dataclass
class Report:
    """All times are modelled. Those of the ops that fall back to PyTorch are not counted."""

    target: str
    parts: list[Part] = field(default_factory=list)
    #: How often each op runs in PyTorch, by its name and the reason.
    fallbacks: collections.Counter[tuple[str, str]] = field(default_factory=collections.Counter)

    @property
    def seconds(self) -> float:
        return sum(part.seconds for part in self.parts)

    @property
    def launches(self) -> list[Launch]:
        return [launch for part in self.parts for launch in part.launches]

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
            name = names[0] + " and its like" * (len(names) > 1)
            rows.append((name, str(len(names)), *_times(part), ""))
            rows += [(f"  {x.what}", "", *_times(x), x.bottleneck) for x in part.launches]
        return rows

    def _summary(self) -> list[str]:
        floor = sum(part.roofline_seconds for part in self.parts)
        count = len(self.launches)
        total = f"{count} launches take {1e6 * self.seconds:.1f} us on {self.target}, modelled"
        left = (f"In PyTorch: {op} ({n}): {why}" for (op, why), n in self.fallbacks.items())
        return [f"{total}; their roofline is {1e6 * floor:.1f} us.", *left]

    def _timeline(self) -> str:
        bars, start = [], 0.0
        for part in self.parts:
            for number, launch in enumerate(part.launches):
                width = 100 * launch.seconds / self.seconds
                title = html.escape(f"{part.module} {launch.what}: {1e6 * launch.seconds:.1f} us")
                bars.append(
                    f'<rect x="{start:.4f}%" width="{width:.4f}%" height="40" '
                    f'fill="{_COLOURS[number % len(_COLOURS)]}"><title>{title}</title></rect>'
                )
                start += width
        return f'<svg width="100%" height="40">{"".join(bars)}</svg>'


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
    tensors = [each for each in (*inputs, *keywords.values()) if isinstance(each, torch.Tensor)]
    compiler.target = target_for(compiler.target, compiler.device, tensors, 'target="mi300x"')
    report = Report(compiler.target)

    def record(module: GraphModule, weights: Any) -> Any:
        partition = compiler.partition(module, weights)
        parts, fallbacks = parts_of(module, partition, report.target), partition.fallback_counts()
        for node in module.graph.nodes:
            node.target = STAND_INS.get(node.target, node.target)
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
