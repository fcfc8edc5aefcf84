"""Quantised operands in many spellings, each with the values that NumPy makes of it.

An operand is `(number of a code - zero point) * scale`. The numbers are small and the scales are
powers of two, or three times one, so every sum is exact in any order and at any rounding.
"""

from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

TYPES = {
    "i8": np.uint8,
    "i32": np.uint32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
}
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
INTERLEAVED = [0, 4, 1, 5, 2, 6, 3, 7]

# How the codes are stored and taken out again.
NIBBLES = ["shift", "list", "divide", "choice", "columns", "k_by_n", "halves"]
BYTES = ["bytes", "bytes_in_words"]
FLOATS = ["f8E4M3FN", "f8E5M2"]


@dataclass
class Coded:
    storage: str = "shift"  # One of the lists above, or "plain".
    number: str = "unsigned"  # Or "signed", or "table" for an E2M1.
    zero: str = ""  # Or "constant", "integer" or "float".
    scale: str = "own"  # Of the operand's type. Or "", "f32", "powf" or "shifts".
    group: int = 32  # 0 for one scale a row.
    shared_by: int = 1  # Rows.
    type: str = "f16"

    @property
    def bits(self):
        return 4 if self.storage in NIBBLES else 8


@dataclass
class Built:
    """An operand's tensors, and the body of the linalg.generic that makes it of them."""

    tensors: list = field(default_factory=list)  # (array, type, indexing map)
    lines: list = field(default_factory=list)
    constants: list = field(default_factory=list)
    value: np.ndarray = None
    result: str = ""

    def take(self, array, kind, indices):
        self.tensors.append((np.ascontiguousarray(array).astype(TYPES[kind]), kind, indices))
        return f"%in{len(self.tensors) - 1}"

    def __call__(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def constant(self, value, kind="i32"):
        return self(f"arith.constant {value} : {kind}")

    def position(self, axis, count, divisor=1):
        index = self(f"linalg.index {axis} : index")
        return self(
            f"affine.apply affine_map<(i) -> ((i floordiv {divisor}) mod {count})>({index})"
        )

    def shift(self, word, position, bits):
        place = self(f"arith.index_cast {position} : index to i32")
        by = self(f"arith.muli {place}, {self.constant(bits)} : i32")
        return self(f"arith.shrui {word}, {by} : i32")

    def look_up(self, values, kind, index, name):
        listed = ", ".join(map(str, values))
        tensor = f"tensor<{len(values)}x{kind}>"
        self.constants.append(f"%{name} = arith.constant dense<[{listed}]> : {tensor}")
        return self(f"tensor.extract %{name}[{index}] : {tensor}")


def in_words(codes, bits, per_word, order=None):
    fields = codes.reshape(len(codes), -1, per_word).astype(np.uint32)
    return (fields << bits * np.array(order or range(per_word), np.uint32)).sum(-1, np.uint32)


def store_codes(b, coded, codes, name):
    """Gives the code as an i32."""
    storage, bits = coded.storage, coded.bits
    if storage in ("divide", "choice", "halves", "bytes"):
        if storage == "bytes":
            return b(f"arith.extui {b.take(codes, 'i8', 'r, k')} : i8 to i32")
        if storage == "halves":
            paired = codes.reshape(len(codes), -1, 2, 16).swapaxes(2, 3)
            byte = b.take(in_words(paired, 4, 2), "i8", "r, k floordiv 32 * 16 + k mod 16")
        else:
            byte = b.take(in_words(codes, 4, 2), "i8", "r, k floordiv 2")
        word, sixteen = b(f"arith.extui {byte} : i8 to i32"), b.constant(16)
        half = b.position(1, 2, 16 if storage == "halves" else 1)
        is_low = b(f"arith.cmpi eq, {half}, {b.constant(0, 'index')} : index")
        if storage == "divide":
            low, high = (b(f"arith.{op} {word}, {sixteen} : i32") for op in ("remui", "divui"))
        else:
            low = b(f"arith.andi {word}, {b.constant(15)} : i32")
            high = b(f"arith.shrui {word}, {b.constant(4)} : i32")
        return b(f"arith.select {is_low}, {low}, {high} : i32")
    count = 32 // bits
    if storage == "columns":
        word = b.take(in_words(codes.T, 4, 8, INTERLEAVED), "i32", "k, r floordiv 8")
    elif storage == "k_by_n":
        word = b.take(in_words(codes, 4, 8).T, "i32", "k floordiv 8, r")
    else:
        order = INTERLEAVED if storage == "list" else None
        word = b.take(in_words(codes, bits, count, order), "i32", f"r, k floordiv {count}")
    position = b.position(0 if storage == "columns" else 1, count)
    if storage in ("list", "columns"):
        by = b.look_up([4 * each for each in INTERLEAVED], "i32", position, f"{name}_shifts")
        moved = b(f"arith.shrsi {word}, {by} : i32")
    else:
        moved = b.shift(word, position, bits)
    return b(f"arith.andi {moved}, {b.constant(2**bits - 1)} : i32")


def converted(b, value, source, target):
    if source == target:
        return value
    if "f32" not in (source, target) and not source.startswith("f8"):
        value, source = converted(b, value, source, "f32"), "f32"
    return b(f"arith.{'truncf' if source == 'f32' else 'extf'} {value} : {source} to {target}")


def build(coded, rows, depth, numbers, name):
    b = Built()
    group = coded.group or depth
    groups, shared = -(-depth // group), coded.shared_by

    def of_groups(values, kind):
        spread = values.repeat(shared, 0)[:rows].repeat(group, 1)[:, :depth]
        along_k = f"k floordiv {group}" if coded.group else "0"
        return b.take(values, kind, f"r floordiv {shared}, {along_k}"), spread

    def draw(end):
        return numbers.integers(0, end, (-(-rows // shared), groups))

    kind = "f32" if coded.scale in ("f32", "powf", "shifts") else coded.type
    if coded.storage in ("plain", *FLOATS):
        stored = coded.type if coded.storage == "plain" else coded.storage
        b.value = numbers.choice(E2M1, (rows, depth))
        x = converted(b, b.take(b.value, stored, "r, k"), stored, kind)
    else:
        codes = numbers.integers(0, 2**coded.bits, (rows, depth))
        code = store_codes(b, coded, codes, name)
        if coded.number == "table":
            b.value = E2M1[codes]
            x = b.look_up(E2M1, kind, b(f"arith.index_cast {code} : i32 to index"), f"{name}_table")
        else:
            x = integer_value(b, coded, code, codes, kind, lambda: of_groups(draw(16), "i8"))
    if coded.scale in ("powf", "shifts"):
        byte, exponents = of_groups(draw(3) + 126, "i8")
        factors, factor = 2.0 ** (exponents - 127), power_of_two(b, byte, coded.scale)
    elif coded.scale:
        choices = np.array([0.5, 1, -1, 2] + [1.5] * (coded.bits == 4))
        factor, factors = of_groups(choices[draw(len(choices))], kind)
    if coded.scale:
        b.value, x = b.value * factors, b(f"arith.mulf {factor}, {x} : {kind}")
    b.result = converted(b, x, kind, coded.type)
    return b


def integer_value(b, coded, code, codes, kind, zero_points):
    b.value = codes
    if coded.number == "signed":
        b.value = np.where(codes >= 2 ** (coded.bits - 1), codes - 2**coded.bits, codes)
        narrow = b(f"arith.trunci {code} : i32 to i{coded.bits}")
        code = b(f"arith.extsi {narrow} : i{coded.bits} to i32")
    zero, zeros = zero_points() if coded.zero in ("integer", "float") else (None, 0)
    if coded.zero == "constant":
        zeros, code = 8, b(f"arith.subi {code}, {b.constant(8)} : i32")
    if coded.zero == "integer":
        code = b(f"arith.subi {code}, {b(f'arith.extui {zero} : i8 to i32')} : i32")
    x = b(f"arith.sitofp {code} : i32 to {kind}")
    if coded.zero == "float":
        x = b(f"arith.subf {x}, {b(f'arith.uitofp {zero} : i8 to {kind}')} : {kind}")
    b.value = b.value - zeros
    return x


def power_of_two(b, byte, spelling):
    if spelling == "powf":
        biased = b(f"arith.uitofp {byte} : i8 to f32")
        exponent = b(f"arith.subf {biased}, {b.constant(127.0, 'f32')} : f32")
        return b(f"math.powf {b.constant(2.0, 'f32')}, {exponent} : f32")
    bits = b(f"arith.shli {b(f'arith.extui {byte} : i8 to i32')}, {b.constant(23)} : i32")
    return b(f"arith.bitcast {b(f'arith.maxui {bits}, {b.constant(2**22)} : i32')} : i32 to f32")


def type_of(array, kind):
    return f"tensor<{'x'.join(map(str, array.shape))}x{kind}>"


class CodedProduct:
    """lhs @ rhs.T into f32. The rhs's tensors are constants if `constant_rhs`."""

    def __init__(self, lhs, rhs, shape, seed=0, constant_rhs=False):
        numbers, (m, n, k) = np.random.default_rng(seed), shape
        self.sides = {"a": build(lhs, m, k, numbers, "a"), "b": build(rhs, n, k, numbers, "b")}
        self.types, self.shape = {"a": lhs.type, "b": rhs.type}, shape
        self.constant_rhs = constant_rhs

    @property
    def expected(self):
        return self.sides["a"].value @ self.sides["b"].value.T

    @property
    def arguments(self):
        given = ["a"] if self.constant_rhs else ["a", "b"]
        return [array for side in given for array, _, _ in self.sides[side].tensors]

    def operand(self, name, rows):
        b, kind = self.sides[name], self.types[name]
        result = f"tensor<{rows}x{self.shape[2]}x{kind}>"
        maps = [indices for _, _, indices in b.tensors] + ["r, k"]
        names = ", ".join(f"%{name}{number}" for number in range(len(b.tensors)))
        types = ", ".join(type_of(array, stored) for array, stored, _ in b.tensors)
        elements = ", ".join(f"%in{i}: {stored}" for i, (_, stored, _) in enumerate(b.tensors))
        return [
            *b.constants,
            f"%{name}_empty = tensor.empty() : {result}",
            f"%{name} = linalg.generic {{indexing_maps = [",
            ", ".join(f"affine_map<(r, k) -> ({each})>" for each in maps),
            f'], iterator_types = ["parallel", "parallel"]}} ins({names} : {types})',
            f"outs(%{name}_empty : {result}) {{ ^bb0({elements}, %out: {kind}):",
            *b.lines,
            f"linalg.yield {b.result} : {kind} }} -> {result}",
        ]

    def text(self):
        m, n, k = self.shape
        parameters, body = [], []
        for name, b in self.sides.items():
            for number, (array, kind, _) in enumerate(b.tensors):
                tensor = type_of(array, kind)
                if name == "b" and self.constant_rhs:
                    data = array.tobytes().hex()
                    body.append(f'%b{number} = arith.constant dense<"0x{data}"> : {tensor}')
                else:
                    parameters.append(f"%{name}{number}: {tensor}")
        sums = f"tensor<{m}x{n}xf32>"
        maps = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in ("m, k", "n, k", "m, n"))
        operands = f"tensor<{m}x{k}x{self.types['a']}>, tensor<{n}x{k}x{self.types['b']}>"
        lines = [
            f"func.func @coded({', '.join(parameters)}) -> {sums} {{",
            *body,
            *self.operand("a", m),
            *self.operand("b", n),
            f"%zeros = arith.constant dense<0.0> : {sums}",
            f"%sums = linalg.matmul indexing_maps = [{maps}] ins(%a, %b : {operands})",
            f"outs(%zeros : {sums}) -> {sums}",
            f"return %sums : {sums} }}",
        ]
        return "\n".join(lines)

    def write(self, cli):
        (cli.folder / "coded.mlir").write_text(self.text())
        return "coded.mlir"

    def run(self, cli, *options, arguments=None):
        """The result, under the sanitizer."""
        arrays = [as_saved(array) for array in arguments or self.arguments]
        return cli.run(self.write(cli), *arrays, options=options)

    def notes(self, cli, *options):
        kernels = cli.json("explain", self.write(cli), *options)["kernels"]
        return " ".join(note for kernel in kernels for note in kernel["notes"])


def as_saved(array):
    """NumPy's files know no bf16 or fp8, and words are signed."""
    if array.dtype == np.uint32:
        return array.view(np.int32)
    return (
        array
        if array.dtype in (np.uint8, np.float16, np.float32)
        else array.view(f"V{array.itemsize}")
    )
