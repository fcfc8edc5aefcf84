"""Quantised layers as checkpoints hold them, with any codes and with scales that are powers of two.

Their values are exact in f16 and in bf16, and their products with small whole numbers in f32.
"""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

import lanewise as lw

FORMATS = [
    *["gptq", "awq", "int4", "int8", "fp8", "fp8_block", "mxfp4", "mxfp8", "nvfp4"],
    *["q4_0", "q8_0", "q4_k", "q6_k"],
]
FP8 = [ml_dtypes.float8_e4m3fn] * 3 + [ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fnuz]
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}
FP4_VALUES = [0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6]
# Of activations: the length of a group, or None for a row, and the largest code.
LHS_FORMATS = {
    "int8": (None, 127),
    "fp8": (None, 448),
    "fp8_block": (128, 448),
    "mxfp4": (32, 6),
    "mxfp8": (32, 256),
    "nvfp4": (16, 6),
}


def over(total, each):
    return -(-total // each)


class Draw:
    def __init__(self, rng):
        self.rng, self.numpy = rng, np.random.default_rng(rng.getrandbits(32))

    def bits(self, *shape, dtype=np.int32):
        size = (*shape[:-1], shape[-1] * np.dtype(dtype).itemsize)
        return self.numpy.integers(0, 256, size, np.uint8).view(dtype)

    def small(self, *shape, dtype):
        return self.numpy.choice(FP4_VALUES, shape).astype(dtype)

    def scales(self, *shape, dtype=None):
        dtype = dtype or self.rng.choice([np.float16, ml_dtypes.bfloat16, np.float32])
        return np.asarray(self.numpy.choice([0.5, 1, 2, -1], shape)).astype(dtype)

    def exponents(self, *shape):
        return self.numpy.integers(126, 129, shape, np.uint8)

    def groups(self, k, length):
        """In order, shuffled, or of uneven sizes."""
        plain, kind = np.arange(k, dtype=np.int32) // length, self.rng.random()
        if kind < 0.6:
            return plain
        return self.numpy.permutation(plain) if kind < 0.9 else self.numpy.choice(plain, k)


def integer_layer(draw, format, n, k):
    rng = draw.rng
    length = min(rng.choice([16, 24, 32, 32, 64, 128, 128, k]), k)
    count, hints = over(k, length), {"group": length}
    if format == "awq":
        words = {"qweight": draw.bits(k, over(n, 8)), "qzeros": draw.bits(count, over(n, 8))}
        return {**words, "scales": draw.scales(count, n)}, hints
    if format == "gptq":
        bits = rng.choice([4, 4, 4, 8, 2])
        words = {
            "qweight": draw.bits(over(k * bits, 32), n),
            "qzeros": draw.bits(count, over(n * bits, 32)),
        }
        tensors = {**words, "scales": draw.scales(count, n), "g_idx": draw.groups(k, length)}
        return tensors, {**hints, "bits": bits, "v2": rng.random() < 0.3}
    bits = int(format[3])
    if bits == 4 or rng.random() < 0.4:
        tensors = {"weight_packed": draw.bits(n, over(k * bits, 32)), "weight_shape": [n, k]}
        zeros = draw.bits(over(n * bits, 32), count)
    else:
        tensors, zeros = {"weight": draw.bits(n, k, dtype=np.int8)}, draw.bits(n, count, dtype="i1")
    tensors["weight_scale"] = draw.scales(n, count)
    if rng.random() < 0.4:
        tensors["weight_zero_point"] = zeros
    if rng.random() < 0.3:
        tensors["weight_g_idx"] = draw.groups(k, length)
    return tensors, hints


def float_layer(draw, format, n, k):
    rng = draw.rng
    fp8 = {"weight": draw.small(n, k, dtype=rng.choice(FP8))}
    fp4 = {"weight_packed": draw.bits(n, over(k, 2), dtype=np.uint8), "weight_shape": [n, k]}
    if format in ("mxfp4", "mxfp8"):
        codes = fp4 if format == "mxfp4" else fp8
        return {**codes, "weight_scale": draw.exponents(n, over(k, 32))}, {}
    if format == "nvfp4":
        whole = {rng.choice(["weight_global_scale", "weight_scale_2"]): np.float32([2])}
        return {**fp4, **whole, "weight_scale": draw.scales(n, over(k, 16), dtype=FP8[0])}, {}
    blocks = [(1, k), (1, k), (n, k), (1, 64)] if format == "fp8" else [(128, 128)] * 3 + [(32, 64)]
    block = rng.choice(blocks)
    grid = (over(n, block[0]), over(k, block[1]))
    as_exponents = format == "fp8_block" and rng.random() < 0.2
    scales = draw.exponents(*grid) if as_exponents else draw.scales(*grid)
    return {**fp8, "weight_scale": scales}, {"group": block}


def gguf_layer(draw, format, n, k, lhs):
    """The factors of a K block are kept small enough for its values to be exact in `lhs`."""
    count = n * k // (256 if format.endswith("k") else 32)

    def any_bytes(size):
        return draw.bits(count, size, dtype=np.uint8)

    unit = draw.scales(count, 1, dtype=np.float16).view(np.uint8)
    if format == "q4_k":
        fields = [unit, unit, any_bytes(12) & (7 if lhs == "bf16" else 255), any_bytes(128)]
    elif format == "q6_k":
        factors = any_bytes(16).view(np.int8) >> (4 if lhs == "bf16" else 1)
        fields = [any_bytes(192), factors.view(np.uint8), unit]
    else:
        fields = [unit, any_bytes(16 if format == "q4_0" else 32)]
    return {"weight": np.hstack(fields).reshape(n, -1)}, {}


def draw_weight(rng, format, n, k, lhs="f16"):
    draw = Draw(rng)
    if format.startswith("q"):
        tensors, hints = gguf_layer(draw, format, n, k, lhs)
    else:
        layer = float_layer if "fp" in format else integer_layer
        tensors, hints = layer(draw, format, n, k)
    return lw.Quantized.from_tensors(format, tensors, **hints)


@dataclass
class QuantisedProblem:
    words: list[str]  # The shorthand.
    arguments: list[np.ndarray]
    expected: np.ndarray


def exactly_quantisable(draw, m, k, format):
    """Each group starts with the largest code, so its scale is 1 and nothing is rounded."""
    length, largest = LHS_FORMATS[format]
    x = np.rint(draw.small(m, k, dtype=np.float32))
    x[:, :: length or k] = largest
    return x


def draw_lhs(draw, weight, m, lhs):
    """The activations' values, their options, and the arguments before and after the weight's."""
    rng, k, kind = draw.rng, weight.shape[1], draw.rng.random()
    format = rng.choice([weight.format] * 8 * (weight.format in LHS_FORMATS) + list(LHS_FORMATS))
    order = weight.tensors.get("order")
    if kind < 0.25 and order is None:
        given = draw_weight(rng, format, m, k)
        is_plain = set(given.tensors) <= {"weight", "weight_packed", "weight_scale"}
        if is_plain and not {"packed", "act-order"} & set(given.spelling.split(",")):
            options = [f"--lhs-format={given.spelling}"]
            return given.dequantize(), options, list(given.tensors.values()), []
    if not 0.25 <= kind < 0.45:
        x = np.rint(draw.small(m, k, dtype=np.float32))
        return x, [], [x.astype(FLOATS[lhs])], []
    x = exactly_quantisable(draw, m, k, format)
    if order is not None:
        x = x[:, np.argsort(order)]
    is_static = format in ("int8", "fp8") and rng.random() < 0.3
    after = [np.float32([1])] * (is_static or format == "nvfp4")
    return x, [f"--quantize-lhs={format}{',static' * is_static}"], [x.astype(FLOATS[lhs])], after


def draw_quantised(rng, format):
    draw, lhs = Draw(rng), rng.choice(["f16", "f16", "bf16", "bf16", "f32"])
    m = rng.choice([1, 2, 5, 8, 16, 17, 33, 70])
    n = rng.choice([8, 16, 37, 64, 100, 136, 256])
    k = rng.choice([32, 64, 96, 128, 256, 384, 512, 40, 200, 333])
    if format.startswith("q"):
        block = 256 if format.endswith("k") else 32
        k = over(k, block) * block
    weight = draw_weight(rng, format, n, k, lhs)
    x, options, before, after = draw_lhs(draw, weight, m, lhs)
    arguments = [*before, *weight.tensors.values(), *after]
    expected = x.astype(np.float64) @ weight.dequantize(np.float64).T
    if rng.random() < 0.3:
        arguments.append(draw.small(n, dtype=np.float32))
        expected = np.maximum(expected + arguments[-1], 0)
        options += ["--bias", "--activation=relu"]
    size = f"{'?' if rng.random() < 0.15 else m}x{n}x{k}"
    words = [size, f"--weights={weight.spelling}", f"--types={lhs},f32", *options]
    return QuantisedProblem(words, arguments, expected)
