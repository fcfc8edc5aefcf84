"""Draws norms with the products or quantisations after them. Only `--check` can judge these."""

from differential.linalg_text import Function


class NormOps:
    """Adds ops to a function whose rows have these labels."""

    def __init__(self, f, rows):
        self.f, self.rows = f, rows

    def op(self, name, *inputs, number=None):
        """On tensors of one type, and perhaps a last operand that is a number."""
        labels, t = max((x.labels for x in inputs), key=len), inputs[0].element
        last = [] if number is None else [number]
        return self.f.map(inputs, labels, t, lambda body, *x: body(name, t, *x, *last))

    def cast(self, x, element):
        return self.f.map([x], x.labels, element, lambda body, a: body.cast(a, x.element, element))

    def fold(self, name, x, reduced):
        init = self.f.fill("".join(each for each in x.labels if each not in reduced), "f32", 0)
        return self.f.generic([x], init, lambda body, *y: body(name, "f32", *y), reduced)

    def linear(self, x, width, order=1):
        k = x.labels[-1]
        weights = self.f.argument((width + k)[::order], x.element)

        def compute(body, a, b, total):
            a, b = (body.cast(each, x.element, "f32") for each in (a, b))
            return body("arith.addf", "f32", total, body("arith.mulf", "f32", a, b))

        return self.f.generic([x, weights], self.f.fill(self.rows + width, "f32", 0), compute, k)


class NormFusionDrawing(NormOps):
    def __init__(self, rng):
        self.rng = rng
        f = Function()
        rows = [rng.randint(2, 3)] * (rng.random() < 0.2) + [rng.choice([1, 1, 3, 8, 16, 21, 67])]
        super().__init__(f, "".join(f.label(n, rng.random() < 0.15) for n in rows))
        self.element = rng.choice(["bf16", "bf16", "f16", "f32"])

    def norm(self, inner):
        """An RMS norm along the labels `inner`, in one of the ways that models write it."""
        rng, t = self.rng, self.element
        x = self.cast(self.f.argument(self.rows + inner, t), "f32")
        squares = self.fold("arith.addf", self.op("arith.mulf", x, x), inner)
        mean = self.op("arith.addf", self.op("arith.divf", squares, number=100), number=0.001)
        if rng.random() < 0.7:
            y = self.op("arith.mulf", x, self.op("math.rsqrt", mean))
        else:
            y = self.op("arith.divf", x, self.op("math.sqrt", mean))
        gains = self.f.argument(inner, t)
        way = rng.choice(["none", "before", "after"])
        if way == "before":
            raised = self.op("arith.addf", self.cast(gains, "f32"), number=1)
            y = self.op("arith.mulf", y, raised)
        y = self.cast(y, t)
        return self.op("arith.mulf", y, gains) if way == "after" else y

    def products(self):
        rng = self.rng
        y = self.norm(self.f.label(rng.choice([16, 64, 128, 256, 512, 512, 33, 300])))
        order, width = rng.choice([1, 1, -1]), self.f.label(rng.choice([16, 48, 128, 20, 33]))
        first = self.linear(y, width, order)
        way = rng.choice(["alone", "gated", "apart"])
        if way == "gated":
            return [self.op("arith.mulf", first, self.linear(y, width, order))]
        if way == "apart":
            return [first, self.linear(y, self.f.label(rng.choice([16, 32, 64])), order)]
        return [first]

    def codes(self):
        """With a scale for each block, or for each row."""
        rng = self.rng
        blocks = self.f.label(rng.choice([2, 3, 4, 7, 16]))
        places = self.f.label(rng.choice([2, 16, 32, 32, 128, 24]))
        y = self.cast(self.norm(blocks + places), "f32")
        reduced = places if rng.random() < 0.8 else blocks + places
        code, largest = rng.choice([("i8", 127), ("f8E4M3FN", 448), ("f8E4M3FNUZ", 240)])
        greatest = self.fold("arith.maximumf", self.op("math.absf", y), reduced)
        scales = self.op("arith.divf", self.op("arith.addf", greatest, number=0.01), number=largest)
        ratios = self.op("arith.minimumf", self.op("arith.divf", y, scales), number=largest)
        if code == "i8":
            ratios = self.op("math.roundeven", ratios)
        return [self.cast(ratios, code), scales, *([y] if rng.random() < 0.2 else [])]


def draw_normed_products(rng):
    """MLIR text, and the extent of each of its labels."""
    drawing = NormFusionDrawing(rng)
    return drawing.f.text(drawing.products()), drawing.f.extents


def draw_quantised_norm(rng):
    drawing = NormFusionDrawing(rng)
    return drawing.f.text(drawing.codes()), drawing.f.extents
