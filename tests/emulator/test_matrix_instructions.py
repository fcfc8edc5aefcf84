"""Packs operands by AMD's lane maps, executes each matrix instruction, and compares with NumPy."""

import csv
from dataclasses import dataclass, field
from functools import cached_property

import ml_dtypes
import numpy as np
import pytest
from amd_kernels import REGISTERS, assemble, on_registers, run_on_registers, wave_size

FLOATS = {
    "f64": np.float64,
    "f32": np.float32,
    "xf32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3fn": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
}
MIXED = {"e4m3fn": 8, "e5m2": 8, "e2m3": 6, "e3m2": 6, "e2m1": 4}
WMMA = "v_wmma_f32_16x16x16_{} v[0:7], v[8:{}], v[16:{}], v[0:7]"
FIRST = {"D": 0, "A": 32, "B": 48, "I": 64, "scales": 65}


@dataclass
class Case:
    mnemonic: str
    shape: tuple
    types: tuple
    fields: list  # Of (operand, lane, bit, width, row, column), as in the oracle.
    modifiers: str = ""
    index_shift: int = 0
    scale_bytes: tuple = ()
    unsigned: set = field(default_factory=set)

    def registers(self, operand, file="v"):
        bits = max(bit + width for name, _, bit, width, *_ in self.fields if name == operand)
        return f"{file}[{FIRST[operand]}:{FIRST[operand] + (bits - 1) // 32}]"

    @cached_property
    def sparse(self):
        return any(name == "I" for name, *_ in self.fields)

    def text(self, architecture):
        file = "a" if architecture == "gfx908" else "v"
        d = self.registers("D", file)
        operands = [d, self.registers("A"), self.registers("B"), "v64" if self.sparse else d]
        operands += ["v65", "v66"] if self.scale_bytes else []
        line = f"{self.mnemonic} {', '.join(operands)} {self.modifiers}"
        if file == "v":
            return line
        into = [f"v_accvgpr_write_b32 a{r}, v{r}" for r in range(32)]
        back = [f"v_accvgpr_read_b32 v{r}, a{r}" for r in range(32)]
        return "\n".join([*into, line, "s_nop 15", "s_nop 1", *back])


def bits_of(values, element):
    if element not in FLOATS:
        return values
    encoded = values.astype(np.float32).astype(FLOATS[element])
    return encoded.view(f"u{encoded.itemsize}")


def random_matrix(random, shape, element, unsigned=False):
    """Small enough for every sum to be exact, even in bf16."""
    if element in FLOATS:
        return random.integers(-2, 3, shape)
    half = 8 if element.endswith("4") else 128
    return random.integers(-half, half, shape) + (half if unsigned else 0)


def check(cli, code, kernel, case, lanes):
    random = np.random.default_rng(1)
    m, n, k = case.shape
    shapes = {"A": (m, k), "B": (k, n), "D": (m, n)}
    types = dict(zip("ABD", case.types, strict=True))
    values = {o: random_matrix(random, shapes[o], types[o], o in case.unsigned) for o in "ABD"}
    kept = np.sort(random.random((m, k // 4 or 1, 4)).argsort()[..., :2])
    if case.sparse:
        values["A"] *= (np.arange(4) == kept[..., None]).any(2).reshape(m, k)
    bits = {o: bits_of(values[o], types[o]) for o in "ABD"}

    files = [0] * lanes
    for operand, lane, bit, width, row, column in case.fields:
        if operand == "I":
            first, second = kept[row, column // 4]
            value, bit = int(first | second << 2), bit + case.index_shift
        elif operand == "A" and case.sparse:
            low, high = (
                int(x) % 2 ** (width // 2) for x in bits["A"][row, column + kept[row, column // 4]]
            )
            value = low | high << width // 2
        else:
            value = int(bits[operand][row, column]) % 2**width
        files[lane] |= value << 32 * FIRST[operand] + bit

    lhs, rhs = values["A"].astype(float), values["B"].astype(float)
    for i, (matrix, byte) in enumerate(zip((lhs, rhs.T), case.scale_bytes, strict=False)):
        for lane in range(lanes):
            power = int(random.integers(-2, 3))
            files[lane] |= 127 + power << 32 * (FIRST["scales"] + i) + 8 * byte
            matrix[lane % m, lane // m * 32 :][:32] *= 2.0**power

    registers = np.stack(
        [np.frombuffer(f.to_bytes(4 * REGISTERS, "little"), np.uint32) for f in files]
    )
    after = [
        int.from_bytes(r.tobytes(), "little")
        for r in run_on_registers(cli, code, kernel, registers)
    ]
    product = lhs @ rhs + values["D"]
    expected = bits_of(product if types["D"] in FLOATS else product.astype(np.int64), types["D"])
    for operand, lane, bit, width, row, column in case.fields:
        if operand == "D":
            difference = (after[lane] >> bit) - int(expected[row, column])
            assert difference % 2**width == 0, case.text("")


def check_all(cli, architecture, cases):
    bodies = {
        f"k{i}": on_registers(architecture, c.text(architecture)) for i, c in enumerate(cases)
    }
    code = assemble(cli.folder, architecture, bodies)
    for kernel, case in zip(bodies, cases, strict=True):
        check(cli, code, kernel, case, wave_size(architecture))


def read_table(path):
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def oracle_cases(oracle, family):
    for row in read_table(oracle / "instructions.tsv"):
        if row["arch"] != family or row["blocks"] != "1":
            continue
        fields = [
            (
                f["operand"],
                int(f["lane"]),
                32 * int(f["register"]) + int(f["bit_offset"]),
                int(f["bit_width"]),
                int(f["row"]),
                int(f["column"]),
            )
            for f in read_table(oracle / "layouts" / family / f"{row['mnemonic']}.tsv")
        ]
        shape = tuple(int(row[axis]) for axis in "mnk")
        case = Case(row["mnemonic"], shape, (row["a_type"], row["b_type"], row["c_type"]), fields)
        if row["a_type"].startswith("iu"):
            case.modifiers, case.unsigned = "neg_lo:[0,1,0]", {"A"}
        if (sets := int(row["index_sets"])) > 1:
            case.index_shift = 32 // sets
            case.modifiers = f"{'abid' if family == 'cdna3' else 'index_key'}:1 {case.modifiers}"
        yield case


@pytest.mark.parametrize(
    ("family", "architecture", "count"),
    [
        ("cdna1", "gfx908", 8),
        ("cdna2", "gfx90a", 11),
        ("cdna3", "gfx942", 33),
        ("rdna3", "gfx1100", 6),
        ("rdna4", "gfx1201", 22),
    ],
)
def test_agrees_with_amds_lane_maps(cli, oracle, family, architecture, count):
    cases = list(oracle_cases(oracle, family))
    assert len(cases) == count
    check_all(cli, architecture, cases)


def cdna_results(size, blocks=1):
    """Blocks are stacked as further rows."""
    if size == 4:
        return [
            ("D", lane, 32 * r, 32, lane // 4 * 4 + r, lane % 4)
            for lane in range(64)
            for r in range(4)
        ]
    rows = 256 // size
    return [
        ("D", lane, 32 * r, 32, r // 4 * rows + lane // size * 4 + r % 4, lane % size)
        for lane in range(64)
        for r in range(size * size * blocks // 64)
    ]


def cdna4_operand(operand, size, depth, width, runs=1):
    run = depth * size // 64 // runs
    for lane in range(64):
        for e in range(run * runs):
            k = e // run * depth // runs + lane // size * run + e % run
            yield (
                operand,
                lane,
                e * width,
                width,
                *((lane % size, k) if operand == "A" else (k, lane % size)),
            )


def cdna4_dense(size):
    for name, width, result in [("f16", 16, "f32"), ("bf16", 16, "f32"), ("i8", 8, "i32")]:
        depth = 8192 // size // width
        fields = [*cdna4_operand("A", size, depth, width), *cdna4_operand("B", size, depth, width)]
        mnemonic = f"v_mfma_{result}_{size}x{size}x{depth}_{name}"
        yield Case(mnemonic, (size, size, depth), (name, name, result), fields + cdna_results(size))


def cdna4_mixed(size):
    depth, formats = 2048 // size, list(MIXED)
    # Every pair of formats with scales, which go through every pair of bytes, and five without.
    scaled = [(a, b, divmod(i % 16, 4)) for i, (a, b) in enumerate(np.ndindex(5, 5))]
    for a, b, scale_bytes in scaled + [(a, (a + 1) % 5, ()) for a in range(5)]:
        fields = cdna_results(size)
        for operand, width in zip("AB", (MIXED[formats[a]], MIXED[formats[b]]), strict=True):
            fields += cdna4_operand(operand, size, depth, width, runs=2 if width == 8 else 1)
        modifiers = f"cbsz:{a} blgp:{b}"
        if scale_bytes:
            low, high = ([byte >> bit & 1 for byte in (*scale_bytes, 0)] for bit in (0, 1))
            modifiers = f"op_sel:{low} op_sel_hi:{high} {modifiers}"
        mnemonic = f"v_mfma{'_scale' if scale_bytes else ''}_f32_{size}x{size}x{depth}_f8f6f4"
        types = (formats[a], formats[b], "f32")
        yield Case(mnemonic, (size, size, depth), types, fields, modifiers, scale_bytes=scale_bytes)


def cdna4_sparse(size):
    for name, width, types in [
        ("f16", 16, ("f16", "f16", "f32")),
        ("bf16", 16, ("bf16", "bf16", "f32")),
        ("i8", 8, ("i8", "i8", "i32")),
        ("fp8_bf8", 8, ("e4m3fn", "e5m2", "f32")),
    ]:
        depth = 16384 // size // width
        fields = cdna_results(size) + list(cdna4_operand("B", size, depth, width, runs=2))
        for _, lane, bit, _, row, k in cdna4_operand("A", size, depth, width):
            if k % 4 == 0:
                fields += [
                    ("A", lane, bit // 2, 2 * width, row, k),
                    ("I", lane, bit // width, 4, row, k),
                ]
        yield Case(
            f"v_smfmac_{types[2]}_{size}x{size}x{depth}_{name}", (size, size, depth), types, fields
        )


@pytest.mark.parametrize("size", [16, 32])
@pytest.mark.parametrize("cases", [cdna4_dense, cdna4_mixed, cdna4_sparse])
def test_executes_cdna4s_new_forms(cli, cases, size):
    check_all(cli, "gfx950", list(cases(size)))


@pytest.mark.parametrize(("size", "blocks", "bits"), [(4, 16, 4), (16, 4, 2), (32, 2, 1)])
def test_blocks_are_separate_products_unless_one_lhs_is_broadcast(cli, size, blocks, bits):
    random = np.random.default_rng(2)
    lhs, rhs = random.integers(-4, 5, (2, blocks, size, 4))
    registers = np.zeros((64, REGISTERS), np.uint32)
    registers[:, 32:34], registers[:, 48:50] = (
        np.float16(x).reshape(64, 4).view(np.uint32) for x in (lhs, rhs)
    )
    last = size * size * blocks // 64 - 1
    text = f"v_mfma_f32_{size}x{size}x4f16 v[0:{last}], v[32:33], v[48:49], 1.0"
    bodies = {"own": text, "shared": f"{text} cbsz:{bits} abid:1"}
    code = assemble(
        cli.folder, "gfx90a", {name: on_registers("gfx90a", b) for name, b in bodies.items()}
    )
    for kernel, used in [("own", lhs), ("shared", lhs[1])]:
        after = run_on_registers(cli, code, kernel, registers).view(np.float32)
        expected = (used @ rhs.transpose(0, 2, 1)).reshape(-1, size) + 1
        for _, lane, bit, _, row, column in cdna_results(size, blocks):
            assert after[lane, bit // 32] == expected[row, column]


@pytest.mark.parametrize(
    ("architecture", "element", "instruction", "keeps_inputs", "keeps_sums"),
    [
        ("gfx90a", "f16", "v_mfma_f32_16x16x16f16 v[0:3], v[8:9], v[16:17], v[0:3]", False, False),
        ("gfx942", "f16", "v_mfma_f32_16x16x16f16 v[0:3], v[8:9], v[16:17], v[0:3]", True, True),
        ("gfx950", "bf16", "v_mfma_f32_16x16x16_bf16 v[0:3], v[8:9], v[16:17], v[0:3]", True, True),
        ("gfx1100", "f16", WMMA.format("f16", 15, 23), True, False),
        ("gfx1100", "bf16", WMMA.format("bf16", 15, 23), False, False),
        ("gfx1201", "bf16", WMMA.format("bf16", 11, 19), True, True),
    ],
)
def test_denormals_are_flushed_where_the_hardware_does(
    cli, architecture, element, instruction, keeps_inputs, keeps_sums
):
    code = assemble(cli.folder, architecture, {"k": on_registers(architecture, instruction)})

    def result(lhs, rhs, start):
        registers = np.zeros((wave_size(architecture), REGISTERS), np.uint32)
        registers[:, :8] = np.float32(start).view(np.uint32)
        for first, value in [(8, lhs), (16, rhs)]:
            registers[:, first : first + 8] = np.full(2, value, FLOATS[element]).view(np.uint32)
        after = run_on_registers(cli, code, "k", registers)[:, :4].view(np.float32)
        return np.unique(after).item()

    least = float(ml_dtypes.finfo(FLOATS[element]).smallest_subnormal)
    assert result(least, 1024, 0) == 16 * least * 1024 * keeps_inputs
    assert result(0, 0, 2.0**-140) == 2.0**-140 * keeps_sums
