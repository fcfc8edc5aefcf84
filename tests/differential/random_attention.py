"""Attention in the many ways that it gets written, as linalg and in NumPy."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from differential.linalg_text import Function

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
}
LOWEST = {"f16": "0xFC00", "bf16": "0xFF80", "f32": "0xFF800000"}
MINUS_INFINITY = f"arith.constant {LOWEST['f32']} : f32"


@dataclass
class Attention:
    """Its tensors are [batch, heads, length, size], or with `length_first` [batch, length, ...]."""

    queries: int = 40
    keys: int = 150
    depth: int = 64
    columns: int = 64
    batch: int = 1
    kv_heads: int = 1
    group: int = 1
    element: str = "f16"
    cache: str | None = None  # The type of the keys and the values, if it is another.
    dynamic: str = ""  # Of b, q and k.
    length_first: bool = False
    size_first: str = ""  # Of k and v: those that are stored [size, length].
    # What is done to the scores, in this order.
    scale: str = "after"  # Or "operands", as PyTorch has it, or "exponent".
    softcap: float | None = None
    mask: str | None = None  # "boolean" or "additive".
    causal: bool = False
    window: int | None = None
    lengths: bool = False  # Each batch has its number of keys in a tensor.
    adds_band: bool = False  # The three above add minus infinity, and do not choose it.
    # How the softmax is written.
    softmax: str = "f32"
    sinks: bool = False
    masked_rows: str = "nan"  # Or zero, by "all" of the scores or by the "maximum".
    narrows: bool = True
    divides_last: bool = False
    lse: bool = False

    @property
    def factor(self):
        return float(np.float32(self.depth**-0.5))

    def text(self):
        return _Writer(self).text()

    def arguments(self, rng, deviation=1.0):
        """By name, each [batch, heads, ...] whatever the order in memory."""
        heads, stored = self.kv_heads * self.group, DTYPES[self.cache or self.element]

        def normal(dtype, scale, *shape):
            return rng.normal(0, scale, (self.batch, *shape)).astype(dtype)

        given = {
            "q": normal(DTYPES[self.element], deviation, heads, self.queries, self.depth),
            "k": normal(stored, deviation, self.kv_heads, self.keys, self.depth),
            "v": normal(stored, 1, self.kv_heads, self.keys, self.columns),
        }
        if self.mask:
            mask = normal(np.float32, 1, self.queries, self.keys)
            given["mask"] = mask > -0.5 if self.mask == "boolean" else mask
        if self.lengths:
            given["lengths"] = rng.integers(0, self.keys + 1, self.batch).astype(np.int32)
        if self.sinks:
            given["sinks"] = rng.normal(2, 2, heads).astype(np.float32)
        return given

    def in_memory(self, given):
        arrays = []
        for name, array in given.items():
            order = list(range(array.ndim))
            if name in self.size_first:
                order = [0, 1, 3, 2]
            elif name in ("q", "k", "v") and self.length_first:
                order = [0, 2, 1, 3]
            arrays.append(np.ascontiguousarray(array.transpose(order)))
        return arrays

    def scores(self, given):
        q, k = (given[name].astype(np.float64) for name in "qk")
        scores = q @ np.repeat(k, self.group, axis=1).swapaxes(2, 3) * self.factor
        if self.softcap:
            scores = self.softcap * np.tanh(scores / self.softcap)
        if self.mask == "additive":
            scores = scores + given["mask"][:, None]
        key = np.arange(self.keys)
        ahead = key - (np.arange(self.queries)[:, None] + self.keys - self.queries)
        seen = np.ones(scores.shape, bool)
        seen &= given["mask"][:, None] if self.mask == "boolean" else True
        seen &= ahead <= 0 if self.causal else True
        seen &= ahead > -self.window if self.window else True
        seen &= key < given["lengths"][:, None, None, None] if self.lengths else True
        return np.where(seen, scores, -np.inf)

    def exact(self, given):
        """The result and the log-sum-exp, in f64."""
        with np.errstate(all="ignore"):
            scores = self.scores(given)
            sinks = given["sinks"][:, None, None] if self.sinks else -np.inf
            top = np.maximum(scores.max(axis=3, keepdims=True, initial=-np.inf), sinks)
            powers = np.exp(scores - top)
            total = powers.sum(axis=3, keepdims=True) + (np.exp(sinks - top) if self.sinks else 0)
            weights = powers / total
            if self.masked_rows != "nan":
                weights = np.where(top == -np.inf, 0, weights)
            values = np.repeat(given["v"].astype(np.float64), self.group, axis=1)
            return weights @ values, (top + np.log(total))[..., 0]


class _Writer:
    def __init__(self, attention):
        self.a, self.f = attention, Function()
        a, label = attention, self.f.label
        self.b = label(a.batch, "b" in a.dynamic)
        self.h, self.kv = label(a.kv_heads * a.group), label(a.kv_heads)
        self.q, self.k = label(a.queries, "q" in a.dynamic), label(a.keys, "k" in a.dynamic)
        self.d, self.n = label(a.depth), label(a.columns)
        self.rows = self.b + self.h + self.q
        self.points = self.rows + self.k

    def operand(self, name, heads, length, size, element):
        a = self.a
        inner = length + heads + size if a.length_first else heads + length + size
        stored = self.f.argument(
            self.b + (heads + size + length if name in a.size_first else inner), element
        )
        index = [f"{self.h} floordiv {a.group}" if x == self.kv else x for x in stored.labels]

        def widen(body, x):
            x = body.cast(x, element, "f32")
            scales = a.scale == "operands" and name != "v"
            return body("arith.mulf", "f32", x, a.factor**0.5) if scales else x

        labels = self.b + self.h + length + size
        return self.f.map([stored], labels, "f32", widen, {stored: index})

    def product(self, lhs, rhs, labels, reduced):
        def add(body, x, y, total):
            return body("arith.addf", "f32", total, body("arith.mulf", "f32", x, y))

        return self.f.generic([lhs, rhs], self.f.fill(labels, "f32", 0), add, reduced)

    def band(self, body, length):
        """The tests that a key must pass."""
        a = self.a
        query, key = (body.op(f"linalg.index {i} : index") for i in (2, 3))
        extra = body("arith.subi", "index", *self.lengths)
        own = body("arith.addi", "index", query, extra)
        tests = [body("arith.cmpi sle,", "index", key, own)] if a.causal else []
        if a.window:
            behind = body("arith.subi", "index", own, key)
            tests.append(body("arith.cmpi slt,", "index", behind, a.window))
        if length:
            wide = body.op(f"arith.index_cast {length} : i32 to index")
            tests.append(body("arith.cmpi sgt,", "index", wide, key))
        return tests

    def score(self, body, x, *others):
        a, others = self.a, list(others)
        if a.scale == "after":
            x = body("arith.mulf", "f32", x, a.factor)
        if a.softcap:
            x = body("math.tanh", "f32", body("arith.divf", "f32", x, a.softcap))
            x = body("arith.mulf", "f32", x, a.softcap)
        hidden = body.op(MINUS_INFINITY)
        if a.mask == "additive":
            x = body("arith.addf", "f32", x, others.pop(0))
        if a.mask == "boolean":
            x = body("arith.select", "f32", others.pop(0), x, hidden)
        for test in self.band(body, others.pop() if a.lengths else None):
            if a.adds_band:
                x = body("arith.addf", "f32", x, body("arith.select", "f32", test, 0, hidden))
            else:
                x = body("arith.select", "f32", test, x, hidden)
        return body.cast(x, "f32", a.softmax)

    def each(self, op, *inputs):
        labels = max((x.labels for x in inputs), key=len)
        element = inputs[0].element
        return self.f.map(inputs, labels, element, lambda body, *x: body(op, element, *x))

    def cast(self, x, element):
        return self.f.map([x], x.labels, element, lambda body, a: body.cast(a, x.element, element))

    def fold(self, op, x, start):
        return self.f.generic([x], start, lambda body, *y: body(op, x.element, *y), self.k)

    def power(self, x, top):
        def compute(body, x, top):
            x = body("arith.subf", t, x, top)
            return body("math.exp", t, body("arith.mulf", t, x, a.factor) if scales else x)

        a, t, scales = self.a, self.a.softmax, self.a.scale == "exponent"
        return self.f.map([x, top], max(x.labels, top.labels, key=len), t, compute)

    def is_hidden(self, x):
        def test(body, element):
            wide = body.cast(element, x.element, "f32")
            return body("arith.cmpf oeq,", "f32", wide, body.op(MINUS_INFINITY))

        return self.f.map([x], x.labels, "i1", test)

    def masked_rows(self, scores, top):
        if self.a.masked_rows == "all":
            return self.fold("arith.andi", self.is_hidden(scores), self.f.fill(self.rows, "i1", 1))
        return self.is_hidden(top) if self.a.masked_rows == "maximum" else None

    def zero_if(self, masked, x):
        def choose(body, condition, element):
            return body("arith.select", x.element, condition, 0, element)

        return self.f.map([masked, x], x.labels, x.element, choose) if masked else x

    def text(self):
        a, f, t = self.a, self.f, self.a.softmax
        q = self.operand("q", self.h, self.q, self.d, a.element)
        k = self.operand("k", self.kv, self.k, self.d, a.cache or a.element)
        v = self.operand("v", self.kv, self.k, self.n, a.cache or a.element)
        kinds = {"boolean": "i1", "additive": "f32"}
        others = [f.argument(self.b + self.q + self.k, kinds[a.mask])] if a.mask else []
        others += [f.argument(self.b, "i32")] if a.lengths else []
        sinks = self.cast(f.argument(self.h, "f32"), t) if a.sinks else None
        self.lengths = f.size(self.k), f.size(self.q)

        sums = self.product(q, k, self.points, self.d)
        scores = f.map([sums, *others], self.points, t, self.score)
        least = f.body.op(f"arith.constant {LOWEST[t]} : {t}")
        fill = f"linalg.fill ins({least} : {t}) outs({f.empty(self.rows, t).name} : TYPE) -> TYPE"
        lowest = f.tensor(fill, self.rows, t)
        top = self.fold("arith.maximumf", scores, lowest)
        top = self.each("arith.maximumf", top, sinks) if sinks else top
        powers = self.power(scores, top)
        total = self.fold("arith.addf", powers, f.fill(self.rows, t, 0))
        total = self.each("arith.addf", total, self.power(sinks, top)) if sinks else total

        masked = self.masked_rows(scores, top)
        weights = powers if a.divides_last else self.each("arith.divf", powers, total)
        weights = weights if a.divides_last else self.zero_if(masked, weights)
        weights = self.cast(self.cast(weights, a.element) if a.narrows else weights, "f32")
        result = self.product(weights, v, self.rows + self.n, self.k)
        if a.divides_last:
            result = self.each("arith.divf", result, self.cast(total, "f32"))
            result = self.zero_if(masked, result)
        results = [self.cast(result, a.element)]
        if a.lse:
            results.append(self.each("arith.addf", top, self.each("math.log", total)))
        return f.text(results)


def draw_attention(rng):
    def chance(share):
        return rng.random() < share

    element = rng.choice(["f16", "f16", "bf16", "bf16", "f32"])
    depth = rng.choice([16, 32, 64, 64, 72, 80, 128, rng.randint(2, 100)])
    a = Attention(
        queries=rng.choice([1, 1, 2, 5, 32, 64, rng.randint(2, 150)]),
        keys=rng.choice([64, 128, 256, rng.randint(2, 40), rng.randint(2, 400)]),
        depth=depth,
        columns=rng.choice([depth, depth, 48, rng.randint(2, 140)]),
        batch=rng.choice([1, 2]),
        kv_heads=rng.choice([1, 1, 2, 3]),
        group=rng.choice([1, 1, 2, 3, 4]),
        element=element,
        cache=rng.choice(["f8E4M3FN", "f8E5M2"]) if chance(0.1) else None,
        dynamic="".join(x for x in "bqk" if chance(0.12)),
        length_first=chance(0.3),
        size_first="".join(x for x in "kv" if chance(0.12)),
        scale=rng.choice(["after", "after", "operands"]),
        softcap=5.0 if chance(0.15) else None,
        mask=rng.choice([None, None, None, "boolean", "additive"]),
        causal=chance(0.5),
        window=rng.randint(1, 100) if chance(0.25) else None,
        lengths=chance(0.2),
        adds_band=chance(0.3),
        softmax=element if chance(0.15) else "f32",
        sinks=chance(0.2),
        masked_rows=rng.choice(["all", "maximum"]),
        narrows=chance(0.7),
        divides_last=chance(0.2),
        lse=chance(0.2),
    )
    if not (a.softcap or a.mask == "additive" or a.sinks or a.lse) and chance(0.2):
        a.scale = "exponent"
    return a
