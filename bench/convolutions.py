"""Convolutions of real models and their gradients, beside IREE's kernels for the same source."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bench.documents import Table
from bench.peers import iree_peer
from bench.peers.bundle import launch_entry, write_bundle
from bench.peers.program import CompileError
from bench.peers.store import Store
from bench.problem import CHIPS, Chip
from bench.tools import Failure, Tools

CHIP_NAMES = ["mi300x", "mi355x", "rx9070xt"]
Shape = Sequence[int]


def _type(shape: Shape, element: str = "f16") -> str:
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


@dataclass(frozen=True)
class Convolution:
    """A square layer in f16, with a border of half its window. `computes` is its output, or the
    gradient of its input or of its weights."""

    layout: Literal["nhwc", "nchw"]
    batch: int
    size: int
    inputs: int
    outputs: int
    window: int
    stride: int = 1
    groups: int = 1
    computes: Literal["output", "input", "weights"] = "output"

    def _dimensions(self, outer: str, channel: str, pixels: Sequence[str]) -> list[str]:
        """Loops by their letters, without those of groups and channels that have one value."""
        channels = [x for x in channel if self._loops[x] > 1]
        outers = [x for x in outer if x == "n" or self._loops[x] > 1]
        if self.layout == "nchw":
            return [*outers, *channels, *pixels]
        is_depthwise = outers == ["g"]
        return [*pixels, *outers] if is_depthwise else [*outers, *pixels, *channels]

    @property
    def _loops(self) -> dict[str, int]:
        """The input's gradient is a convolution of the output's, so c and f change places."""
        c, f = self.inputs // self.groups, self.outputs // self.groups
        pixels = self.size // self.stride
        if self.computes == "input":
            c, f, pixels = f, c, self.size
        extents = [self.batch, self.groups, f, pixels, pixels, self.window, self.window, c]
        return dict(zip("ngfpquvc", extents, strict=True))

    def _padding(self, image: list[str]) -> tuple[Shape, Shape, str]:
        """The image's shape before and after its border, and the ops that make %padded."""
        loops, border, spreads = self._loops, self.window // 2, self.computes == "input"
        size = self.size // self.stride if spreads else self.size
        before = [loops.get(x, size) for x in image]
        after = [loops.get(x, self.size + 2 * border) for x in image]
        low = [0 if x in loops else border for x in image]
        if spreads and self.stride > 1:
            strides = [1 if x in loops else self.stride for x in image]
            ops = f"""%zeros = arith.constant dense<0.0> : {_type(after)}
  %padded = tensor.insert_slice %a into %zeros{low} {before} {strides}
      : {_type(before)} into {_type(after)}"""
        else:
            ops = f"""%zero = arith.constant 0.0 : f16
  %padded = tensor.pad %a low{low} high{low} {{
  ^bb0({", ".join(f"%i{i}: index" for i in range(len(image)))}):
    tensor.yield %zero : f16
  }} : {_type(before)} to {_type(after)}"""
        return before, after, ops

    def source(self) -> tuple[str, list[Shape]]:
        """As MLIR, with the shapes of its two arguments and its result. For the input's gradient,
        the weights come flipped already."""
        step = "" if self.stride == 1 or self.computes == "input" else f" * {self.stride}"
        image = self._dimensions("n", "gc", [f"p{step} + u", f"q{step} + v"])
        other, result = self._dimensions("gf", "c", "uv"), self._dimensions("n", "gf", "pq")
        if self.computes == "weights":
            other, result = result, other
        before, after, padding = self._padding(image)
        b, c = ([self._loops[x] for x in each] for each in (other, result))
        loops = result + [x for x in other if x not in result]
        maps = (
            f"affine_map<({', '.join(loops)}) -> ({', '.join(x)})>" for x in (image, other, result)
        )
        kinds = ('"parallel"' if x in result else '"reduction"' for x in loops)
        text = f"""func.func @convolution(%a: {_type(before)}, %b: {_type(b)}) -> {_type(c)} {{
  {padding}
  %start = arith.constant 0.0 : f32
  %empty = tensor.empty() : {_type(c, "f32")}
  %starts = linalg.fill ins(%start : f32) outs(%empty : {_type(c, "f32")}) -> {_type(c, "f32")}
  %sums = linalg.generic {{indexing_maps = [{", ".join(maps)}],
                          iterator_types = [{", ".join(kinds)}]}}
      ins(%padded, %b : {_type(after)}, {_type(b)}) outs(%starts : {_type(c, "f32")}) {{
  ^bb0(%x: f16, %y: f16, %sum: f32):
    %wide_x = arith.extf %x : f16 to f32
    %wide_y = arith.extf %y : f16 to f32
    %product = arith.mulf %wide_x, %wide_y : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  }} -> {_type(c, "f32")}
  %c = arith.truncf %sums : {_type(c, "f32")} to {_type(c)}
  return %c : {_type(c)}
}}
"""
        return text, [before, b, c]


LAYERS = {
    "ResNet 3x3, NHWC": Convolution("nhwc", 32, 56, 64, 64, 3),
    "ResNet 3x3, NCHW": Convolution("nchw", 32, 56, 64, 64, 3),
    "ResNeXt, 32 groups of 4, NHWC": Convolution("nhwc", 32, 56, 128, 128, 3, groups=32),
    "ResNeXt, 32 groups of 16, NCHW": Convolution("nchw", 32, 14, 512, 512, 3, groups=32),
    "Depthwise 3x3, NHWC": Convolution("nhwc", 32, 56, 144, 144, 3, groups=144),
    "Depthwise 7x7, NCHW": Convolution("nchw", 32, 14, 384, 384, 7, groups=384),
    "Input gradient, stride 2, NHWC": Convolution("nhwc", 32, 56, 128, 128, 3, 2, 1, "input"),
    "Input gradient, stride 2, NCHW": Convolution("nchw", 32, 56, 128, 128, 3, 2, 1, "input"),
    "Input gradient, depthwise, NHWC": Convolution("nhwc", 32, 56, 144, 144, 3, 2, 144, "input"),
    "Weight gradient, NHWC": Convolution("nhwc", 32, 28, 128, 128, 3, 1, 1, "weights"),
    "Weight gradient, NCHW": Convolution("nchw", 32, 28, 128, 128, 3, 1, 1, "weights"),
    "Weight gradient, depthwise, NHWC": Convolution("nhwc", 32, 28, 192, 192, 3, 1, 192, "weights"),
}


def _iree_bundle(tools: Tools, layer: Convolution, chip: Chip, mode: str) -> Path:
    source, shapes = layer.source()
    edition = iree_peer.edition()
    name = "-".join(map(str, vars(layer).values()))
    bundle = tools.cache / edition / chip.name / name / mode
    if bundle.exists():
        return bundle
    program = iree_peer.compile_source(source, iree_peer.flags_for(chip, mode), drops_fills=True)
    codes = list(dict.fromkeys(dispatch.code for dispatch in program.dispatches))
    tensors = [
        {"name": name, "type": "f16", "shape": shape, "alignment": 16}
        for name, shape in zip("abc", shapes, strict=True)
    ]
    scratch = [
        {"name": f"scratch{index}", "bytes": size, "zeroed": False}
        for index, size in enumerate(program.scratch_bytes)
    ]
    launches = [launch_entry(each, codes.index(each.code)) for each in program.dispatches]
    entries = {
        "name": "convolution",
        "target": chip.architecture,
        "chip": chip.name,
        "compiler": edition,
        "arguments": tensors[:2],
        "results": tensors[2:],
        "variants": [{"guard": 1, "scratch": scratch, "launches": launches}],
    }
    write_bundle(entries, codes, source, bundle)
    return bundle


def _iree_seconds(tools: Tools, layer: Convolution, chip: Chip) -> float:
    """The better of its modes, or infinity if none gives a program that can be modelled."""
    seconds = math.inf
    splits = ["convolution-split"] if layer.computes == "weights" else []
    for mode in ["convolution", *splits]:
        try:
            profile = tools.profile(_iree_bundle(tools, layer, chip, mode))
            seconds = min(seconds, profile["modelled_seconds"])
        except (CompileError, Failure) as failure:
            print(f"IREE, {chip.name}, {layer}, {mode}: {failure}", flush=True)
    return seconds


def _own_seconds(tools: Tools, layer: Convolution, chip: Chip) -> float:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "convolution.mlir")
        source.write_text(layer.source()[0])
        profile = tools.lanewise("profile", source, "-t", chip.name, "--device", "emulator")
    return float(profile["modelled_seconds"])


def beside_iree(tools: Tools, _: Store) -> Table:
    """Modelled microseconds: Lanewise's, and then IREE's."""
    table = [["Layer", *CHIP_NAMES]]
    for name, layer in LAYERS.items():
        cells = [name]
        for chip in (CHIPS[each] for each in CHIP_NAMES):
            times = _own_seconds(tools, layer, chip), _iree_seconds(tools, layer, chip)
            cells.append(" / ".join(f"{x * 1e6:.1f}" if x < math.inf else "none" for x in times))
        print(*cells, sep="\t", flush=True)
        table.append(cells)
    return table
