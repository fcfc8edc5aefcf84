"""Draws products that may share a launch: of one lhs, or with runs of columns that are combined."""

import numpy as np

from differential.exact_problem import ExactDrawing
from differential.linalg_text import is_float

WIDTHS = [16, 32, 48, 64, 96, 128, 160]
ODD_WIDTHS = [1, 7, 20, 33, 100]


class FusionDrawing(ExactDrawing):
    def __init__(self, rng):
        super().__init__(rng)
        self.products_left = 0
        lhs_type, self.rhs_type, self.accumulator = self.types()
        self.rows = [rng.randint(2, 3)] * self.chance(0.25) + [
            rng.choice([1, 1, 3, 5, 8, 16, 40, 67])
        ]
        self.k = rng.choice([16, 64, 128, 256, 512, 512, 33, 300])
        self.outer = "ab"[: len(self.rows)]
        self.lhs = self.factor([*self.outer, "k"], [*self.rows, self.k], lhs_type)
        if lhs_type in ("f16", "bf16", "f32", "f64", "i32") and self.chance(0.5):
            self.lhs = (self.centred(self.lhs[0]), *self.lhs[1:])
        self.order = rng.choice(["nk", "nk", "kn"])
        self.scales = self.chance(0.3)

    def centred(self, x):
        """Less each row's greatest element, once or twice over, as a norm takes off its mean."""
        t, axis = x.element, x.rank - 1
        most, less = (
            ("arith.maximumf", "arith.subf") if is_float(t) else ("arith.maxsi", "arith.subi")
        )
        for _ in range(self.rng.choice([1, 1, 2])):
            start = self.f.fill(x.shape[:-1], self.f.sizes(x)[:-1], t, -3)
            greatest = np.max(x.value, axis, initial=-3)
            [rows] = self.f.reduce(
                [x], [axis], [start], [greatest], lambda body, *y: [body(most, t, *y)]
            )
            with np.errstate(invalid="ignore"):
                value = x.value - greatest[..., None]
            x = self.clamped(
                self.f.with_rows(x, rows, [axis], value, lambda body, *y: body(less, t, *y)), t
            )
        return x

    def width(self):
        return self.rng.choice(WIDTHS if self.chance(0.8) else ODD_WIDTHS)

    def weights(self, width):
        """Mostly stored and computed alike, as a layer's are."""
        shape = [width if loop == "n" else self.k for loop in self.order]
        if self.chance(0.1):
            return self.operand(shape, self.rhs_type, 1)
        return (
            self.mapped(shape, self.rhs_type, 0) if self.scales else self.leaf(shape, self.rhs_type)
        )

    def linear(self, width):
        operands = [self.lhs, (self.weights(width), list(self.order), False)]
        loops = self.outer + "n"
        extents = dict(zip(loops + "k", [*self.rows, width, self.k], strict=True))
        sizes = [self.size_in(operands, loop) for loop in loops]
        result = self.summed(operands, loops + "k", extents, sizes, self.accumulator)
        return self.biased(result) if self.chance(0.4) else result

    def combined(self, first, second):
        """The order of the two matters, and the numbers stay small."""
        gate = self.clamped(first, first.element)
        op = "arith.mulf" if is_float(first.element) else "arith.muli"
        with np.errstate(invalid="ignore"):
            value = gate.value * second.value
        return self.f.map(
            [gate, second], first.element, value, lambda body, *x: body(op, first.element, *x)
        )

    def gated(self):
        width = self.width()
        products = [self.linear(width) for _ in range(self.rng.choice([2, 2, 2, 3]))]
        result = products[0]
        for product in products[1:]:
            result = self.combined(result, product)
        return [result, *(each for each in products if self.chance(0.15))]

    def merged(self):
        width, runs = self.width(), self.rng.choice([2, 2, 2, 3])
        product = self.linear(width * runs)
        first, step = (1, runs) if self.chance(0.3) else (width, 1)
        lead = len(self.rows)
        parts = [
            self.f.extract(
                product, [0] * lead + [run * first], [*self.rows, width], [1] * lead + [step]
            )
            for run in self.rng.sample(range(runs), 2)
        ]
        return [self.combined(*parts), *([product] if self.chance(0.1) else [])]

    def apart(self):
        products = [self.linear(self.width()) for _ in range(self.rng.randint(2, 4))]
        return [self.viewed(each) if self.chance(0.3) else each for each in products]


def draw_fusion(rng):
    """MLIR text, its arguments, and its results. Each is a `mirrored.Tensor`."""
    drawing = FusionDrawing(rng)
    results = rng.choice([drawing.gated, drawing.merged, drawing.apart])()
    return drawing.f.text(results), drawing.f.arguments, results
