"""Draws convolutions of small whole numbers, their gradients and poolings, with NumPy's results."""

import math

import numpy as np

from differential.linalg_text import Body, indexing_maps, is_float
from differential.mirrored import Tensor, listed, type_of

TYPES = [*[("f16", "f32")] * 3, ("bf16", "f32"), ("f32", "f32"), ("i8", "i32")]
MOST_MULTIPLY_ADDS = 400_000


class Convolution:
    """Loops go by letters: n, g, c and f, the positions pqr, and their taps uvw."""

    def __init__(self, rng):
        self.rng = rng
        self.numbers = np.random.default_rng(rng.getrandbits(32))
        self.body = Body(f"%v{number}" for number in range(10_000))
        self.arguments = []
        self.element, self.accumulator = rng.choice(TYPES)
        self.kind = rng.choice(["forward", "forward", "transposed", "transposed", "weights", "max"])
        rank = rng.choice([1, 2, 2, 2, 3])
        self.positions, self.taps = "pqr"[:rank], "uvw"[:rank]
        self.dynamic = "n" if rng.random() < 0.25 else ""
        while not self.draw_extents():
            pass

    def draw_extents(self):
        rng = self.rng
        depthwise = self.kind == "max" or rng.random() < 0.4
        self.extents = {
            "n": rng.randint(1, 3),
            "g": rng.choice([2, 3, 8, 12, 16, 17] if depthwise else [1, 1, 1, 2, 4]),
            "c": 1 if depthwise else rng.choice([1, 3, 4, 8, 16]),
            "f": 1 if depthwise else rng.choice([1, 2, 4, 8, 24]),
        }
        self.sizes, self.spreads, self.borders, self.slides = {}, {}, {}, {}
        for position, tap in zip(self.positions, self.taps, strict=True):
            size, taps = rng.choice([1, 2, 5, 7, 8, 14, 17, 24]), rng.choice([1, 2, 3, 3, 4, 5, 7])
            spread = rng.choice([1, 2, 2, 2, 3, 4]) if self.kind == "transposed" else 1
            stride = rng.choice([1, 1, 2, 3] if spread == 1 else [1] * 9 + [2])
            dilation, low, high = rng.choice([1, 1, 1, 2, 3]), rng.randint(0, 3), rng.randint(0, 3)
            room = (size - 1) * spread + low + high - (taps - 1) * dilation
            if room < 0:
                return False
            self.extents |= {position: room // stride + 1, tap: taps}
            self.sizes[position], self.spreads[position] = size, spread
            self.borders[position] = low, high
            self.slides[position] = tap, stride, dilation
        return math.prod(self.extents.values()) <= MOST_MULTIPLY_ADDS

    def tensor(self, text, value, labels, element):
        """An op, in whose text TYPE stands for its result's."""
        dynamic = tuple(label in self.dynamic for label in labels)
        name = self.body.op(text.replace("TYPE", type_of(value.shape, dynamic, element)))
        return Tensor(name, value, dynamic, element)

    def argument(self, labels, extents, element):
        value = self.numbers.integers(-3, 4, [extents[label] for label in labels])
        value = value.astype(np.float64 if is_float(element) else np.int64)
        if (
            "n" not in labels
            and element != "bf16"
            and value.size < 2000
            and self.rng.random() < 0.3
        ):
            return self.tensor(
                f"arith.constant dense<{value.tolist()}> : TYPE", value, labels, element
            )
        dynamic = tuple(label in self.dynamic for label in labels)
        self.arguments.append(Tensor(f"%arg{len(self.arguments)}", value, dynamic, element))
        return self.arguments[-1]

    def filled(self, shape, labels, element, number):
        sizes = self.batch if self.dynamic and "n" in labels else ""
        value = np.full(shape, number, np.float64 if is_float(element) else np.int64)
        empty = self.tensor(f"tensor.empty({sizes}) : TYPE", value, labels, element)
        scalar = self.body.constant(number, element)
        text = f"linalg.fill ins({scalar} : {element}) outs({empty.name} : TYPE) -> TYPE"
        return self.tensor(text, value, labels, element)

    def spread(self, x, labels, borders):
        """Inserts the image into zeros, as torch-mlir does for a transposed convolution."""
        strides = [self.spreads.get(label, 1) for label in labels]
        ends = [
            low + (n - 1) * s + 1 for n, s, (low, _) in zip(x.shape, strides, borders, strict=True)
        ]
        shape = [end + high for end, (_, high) in zip(ends, borders, strict=True)]
        zeros = self.filled(shape, labels, x.element, 0)
        lows = [low for low, _ in borders]
        value = zeros.value.copy()
        value[tuple(map(slice, lows, ends, strides))] = x.value
        sizes = [
            self.batch if unknown else n for n, unknown in zip(x.shape, x.dynamic, strict=True)
        ]
        window = f"{listed(lows)} {listed(sizes)} {listed(strides)}"
        text = f"tensor.insert_slice {x.name} into {zeros.name}{window} : {x.type} into TYPE"
        return self.tensor(text, value, labels, x.element)

    def padded(self, x, labels, borders):
        number = -3 if self.kind == "max" else self.rng.choice([0] * 7 + [2])
        low, high = (listed(each) for each in zip(*borders, strict=True))
        block = ", ".join(f"{next(self.body.names)}: index" for _ in labels)
        scalar = self.body.constant(number, x.element)
        region = f"{{\n  ^bb0({block}):\n    tensor.yield {scalar} : {x.element}\n  }}"
        text = f"tensor.pad {x.name} low{low} high{high} {region} : {x.type} to TYPE"
        return self.tensor(
            text, np.pad(x.value, borders, constant_values=number), labels, x.element
        )

    def image(self, labels):
        x = self.argument(labels, self.extents | self.sizes, self.element)
        axis = self.body.constant(labels.index("n"), "index")
        self.batch = self.body.op(f"tensor.dim {x.name}, {axis} : {x.type}")
        borders = [self.borders.get(label, (0, 0)) for label in labels]
        if self.kind != "transposed":
            return self.padded(x, labels, borders)
        if self.rng.random() < 0.6:
            return self.spread(x, labels, borders)
        return self.padded(self.spread(x, labels, [(0, 0)] * len(labels)), labels, borders)

    def generic(self, inputs, init, labels, value, compute):
        """Each input is a tensor and its indices."""
        loops = [
            x
            for x in self.extents
            if any(x in i for _, each in inputs for i in each) or x in labels
        ]
        self.rng.shuffle(loops)
        kinds = ", ".join('"parallel"' if x in labels else '"reduction"' for x in loops)
        maps = indexing_maps(loops, [*(index for _, index in inputs), labels])
        tensors = [x for x, _ in inputs]
        body = Body(self.body.names)
        elements = [next(body.names) for _ in range(len(inputs) + 1)]
        block = ", ".join(
            f"{e}: {x.element}" for e, x in zip(elements, [*tensors, init], strict=True)
        )
        result = compute(body, *elements)
        ins = f"{', '.join(x.name for x in tensors)} : {', '.join(x.type for x in tensors)}"
        lines = "\n    ".join(
            [f"^bb0({block}):", *body.lines, f"linalg.yield {result} : {init.element}"]
        )
        head = f"linalg.generic {{{maps}, iterator_types = [{kinds}]}}"
        text = f"{head} ins({ins}) outs({init.name} : TYPE) {{\n  {lines}\n  }} -> TYPE"
        return self.tensor(text, value, labels, init.element)

    def windows(self, x, labels):
        """The image's indices, and its value over all the loops that they use, with those loops."""
        loops = labels + self.taps
        grid = dict(zip(loops, np.ix_(*(range(self.extents[loop]) for loop in loops)), strict=True))
        indices, places = [], []
        for label in labels:
            if label in self.slides:
                tap, stride, dilation = self.slides[label]
                indices.append(f"{label} * {stride} + {tap} * {dilation}".replace(" * 1", ""))
                places.append(grid[label] * stride + grid[tap] * dilation)
            else:
                indices.append(label)
                places.append(grid[label])
        return indices, x.value[tuple(places)], loops

    def result(self):
        rng, wide = self.rng, self.accumulator
        last = rng.random() < 0.5
        image, output = (
            f"n{self.positions}g{x}" if last else f"ng{x}{self.positions}" for x in "cf"
        )
        weights = rng.choice(
            [f"gfc{self.taps}", f"gcf{self.taps}", f"gf{self.taps}c", f"{self.taps}cfg"]
        )
        other, labels = (output, weights) if self.kind == "weights" else (weights, output)
        x = self.image(image)
        indices, windows, loops = self.windows(x, image)
        y = self.argument(other, self.extents, self.element)
        shape = [self.extents[label] for label in labels]
        start = rng.choice([0, 0, 0, 2])
        init = self.filled(shape, labels, wide, start)
        suffix = "f" if is_float(wide) else "i"
        larger = "arith.maximumf" if is_float(wide) else "arith.maxsi"

        def accumulate(body, a, b, total):
            a = body.cast(a, self.element, wide)
            if self.kind == "max":
                return body(larger, wide, total, a)
            product = body(f"arith.mul{suffix}", wide, a, body.cast(b, self.element, wide))
            return body(f"arith.add{suffix}", wide, total, product)

        if self.kind == "max":
            most = windows.max(tuple(range(len(image), len(loops))))
            value = np.maximum(most.reshape(shape), start)
        else:
            value = np.einsum(f"{loops},{other}->{labels}", windows, y.value) + start
        total = self.generic([(x, indices), (y, other)], init, labels, value, accumulate)
        if rng.random() < 0.4:
            return total

        # A bias or a residual, a ReLU, and perhaps another layout.
        added = rng.choice(["gf", labels])
        bias = self.argument(added, self.extents, wide)
        order = labels if rng.random() < 0.7 else "".join(rng.sample(labels, len(labels)))
        spread = np.einsum(f"{labels},{added}->{labels}", np.ones_like(value), bias.value)
        value = np.einsum(f"{labels}->{order}", np.maximum(value + spread, 0))

        def activate(body, a, b, _):
            return body(larger, wide, body(f"arith.add{suffix}", wide, a, b), 0)

        init = self.filled(value.shape, order, wide, 0)
        return self.generic([(total, labels), (bias, added)], init, order, value, activate)


def draw_convolution(rng):
    """MLIR text, its arguments, and its results. Each is a `mirrored.Tensor`."""
    drawing = Convolution(rng)
    result = drawing.result()
    arguments = ", ".join(f"{x.name}: {x.type}" for x in drawing.arguments)
    lines = "\n  ".join([*drawing.body.lines, f"return {result.name} : {result.type}"])
    text = f"func.func @drawn({arguments}) -> {result.type} {{\n  {lines}\n}}\n"
    return text, drawing.arguments, [result]
