"""Holds gfx950's `v_cvt_scalef32_*` against ml_dtypes, and the idioms that unpack whole words."""

import ml_dtypes
import numpy as np
import pytest
from amd_kernels import (
    ARCHITECTURES,
    assemble,
    execute,
    on_registers,
    random_registers,
    run_on_registers,
)

WIDE = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
NARROW = {
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
}
TYPES = WIDE | NARROW
RESULT, SOURCE, SECOND, SCALE = 0, 32, 64, 80  # Registers.


def width(name):
    return ml_dtypes.finfo(TYPES[name]).bits


def field(registers, first, bit, name, count):
    """`count` values of type `name` a lane, from that bit of register `first`."""
    bits = np.unpackbits(registers[:, first:].copy().view(np.uint8), axis=1, bitorder="little")
    digits = bits[:, bit : bit + count * width(name)].reshape(len(bits), count, -1)
    codes = digits @ (1 << np.arange(width(name), dtype=np.uint64))
    with np.errstate(invalid="ignore"):
        return codes.astype(f"u{np.dtype(TYPES[name]).itemsize}").view(TYPES[name]).astype(float)


def operand(first, bits):
    return f"v{first}" if bits <= 32 else f"v[{first}:{first + bits // 32 - 1}]"


def forms(narrow):
    """Each instruction's prefix, element count, result type and source type."""
    prefix, count = ("pk32_", 32) if width(narrow) == 6 else ("pk_", 2)
    for wide in WIDE:
        yield prefix, count, wide, narrow
        yield "2xpk16_" if (count, wide) == (32, "f32") else prefix, count, narrow, wide
    if width(narrow) == 8:
        yield from [("", 1, "f32", narrow), ("", 1, "f16", narrow)]


def select(source_part, result_part, result_bits, source_count):
    """The `op_sel` that LLVM's intrinsics give for these parts."""
    if result_bits == 8:
        return [0, 0, result_part & 1, result_part >> 1]
    return [source_part & 1, source_part >> 1, *[0] * (source_count - 1), result_part]


def cases(narrow):
    for prefix, count, to, source in forms(narrow):
        sources = [SOURCE, SECOND] if source == "f32" else [SOURCE]
        source_bits, result_bits = count * width(source) // len(sources), count * width(to)
        operands = [operand(RESULT, result_bits), *(operand(r, source_bits) for r in sources)]
        for source_part, result_part in np.ndindex(32 // source_bits or 1, 32 // result_bits or 1):
            text = f"v_cvt_scalef32_{prefix}{to}_{source} {', '.join(operands)}, v{SCALE}"
            if source_part or result_part:
                text += f" op_sel:{select(source_part, result_part, result_bits, len(sources))}"
            yield text, count, to, source, source_part * source_bits, result_part * result_bits


def inputs(source):
    registers, random = random_registers("gfx950"), np.random.default_rng(1)
    exponents = random.integers(123, 132, 64, np.uint32)
    if source in WIDE:  # Eighths, so that there are ties, and some far out of range.
        values = random.integers(-64, 65, (64, 48 * 32 // width(source))) / 8
        values[::7] *= 1000
        registers[:, SOURCE:SCALE] = values.astype(WIDE[source]).view(np.uint32)
    else:
        exponents[:4] = [0, 1, 254, 255]
    registers[:, SCALE] = registers[:, SCALE] & 0x7FFFFF | exponents << 23
    return registers, np.where(exponents == 255, np.nan, 2.0 ** (exponents - 127.0))[:, None]


@pytest.mark.parametrize("narrow", NARROW)
def test_converts_every_form_and_part_as_ml_dtypes_does(cli, narrow):
    every = list(cases(narrow))
    bodies = {f"k{i}": on_registers("gfx950", case[0]) for i, case in enumerate(every)}
    code = assemble(cli.folder, "gfx950", bodies)
    for kernel, (text, count, to, source, from_bit, to_bit) in zip(bodies, every, strict=True):
        before, powers = inputs(source)
        after = run_on_registers(cli, code, kernel, before)
        if source == "f32":  # The two operands are interleaved.
            halves = [field(before, first, 0, source, count // 2) for first in (SOURCE, SECOND)]
            values = np.stack(halves, axis=2).reshape(64, count)
        else:
            values = field(before, SOURCE, from_bit, source, count)
        with np.errstate(over="ignore"):
            expected = (values / powers if to == narrow else values * powers).astype(TYPES[to])
        result = field(after, RESULT, to_bit, to, count)
        np.testing.assert_array_equal(result, expected.astype(float), text)
        if count * width(to) < 32:
            written = np.uint32((1 << count * width(to)) - 1 << to_bit)
            assert not ((after ^ before)[:, RESULT] & ~written).any(), text


def test_converts_in_place_and_only_in_active_lanes(cli):
    before = random_registers("gfx950")
    text = "s_mov_b32 exec_hi, 0\n v_cvt_scalef32_pk32_f16_fp6 v[0:15], v[0:5], 2.0"
    after = execute(cli, "gfx950", text + "\n s_mov_b32 exec_hi, -1", before)
    expected = 2 * field(before, 0, 0, "fp6", 32)
    np.testing.assert_array_equal(field(after, 0, 0, "f16", 32)[:32], expected[:32])
    np.testing.assert_array_equal(after[32:], before[32:])


def test_the_sanitizer_follows_only_the_byte_that_is_converted(cli):
    def kinds(part):
        text = f"""v_and_b32 v100, 0xffffff00, v100
                   v_cvt_scalef32_pk_f16_fp4 v0, v100, 1.0 op_sel:[{part},0,0]"""
        code = assemble(cli.folder, "gfx950", {"k": on_registers("gfx950", text)})
        np.save(cli.folder / "data.npy", random_registers("gfx950"))
        launch = ["launch", code, "--grid", 1, "--block", 64, "--sanitize", "inout:data.npy"]
        return [finding["kind"] for finding in cli.json(*launch, status=None)["findings"]]

    assert kinds(0) == []
    assert kinds(1) == ["undefined-value"]


def test_refuses_stochastic_rounding_by_name(cli):
    text = "v_cvt_scalef32_sr_fp8_f32 v0, v1, v2, v3"
    code = assemble(cli.folder, "gfx950", {"k": text})
    assert text.split()[0] in cli.refuses("launch", code, "--grid", 1, "--block", 64)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_unpacks_nibbles_on_whole_words(cli, architecture):
    before = random_registers(architecture)
    text = """
        s_mov_b32 s8, 0x000f000f
        v_mov_b32 v10, 0x64006400
        v_and_or_b32 v1, v0, s8, v10
        v_pk_add_f16 v1, v1, v10 neg_lo:[0,1] neg_hi:[0,1]
        v_bfi_b32 v2, s8, v0, v10
        v_pk_fma_f16 v2, v10, -1.0, v2 op_sel_hi:[1,0,1]
        v_pk_mul_f16 v2, v2, 0.5 op_sel_hi:[1,0]
        v_pk_lshlrev_b16 v3, 12, v0 op_sel_hi:[0,1]
        v_pk_ashrrev_i16 v3, 3, v3 op_sel_hi:[0,1]
        v_and_b32 v3, 0x8e008e00, v3
        v_fma_mix_f32 v4, v1, 2.0, v2 op_sel:[1,0,0] op_sel_hi:[1,0,1]
    """
    after = execute(cli, architecture, text, before)
    nibbles = np.uint8(before[:, :1] >> np.uint32([0, 16]) & 15)
    np.testing.assert_array_equal(field(after, 1, 0, "f16", 2), nibbles)
    np.testing.assert_array_equal(field(after, 2, 0, "f16", 2), nibbles / 2)
    as_fp4 = nibbles.view(NARROW["fp4"]).astype(float)
    np.testing.assert_array_equal(field(after, 3, 0, "f16", 2), as_fp4 / 2**14)
    np.testing.assert_array_equal(field(after, 4, 0, "f32", 1)[:, 0], nibbles @ [0.5, 2])


@pytest.mark.parametrize("clamps", [0, 1])
def test_the_overflow_mode_clamps_finite_results_only(cli, clamps):
    before = random_registers("gfx950")
    before[:, 10:12] = np.float32([-1e6, np.inf]).view(np.uint32)
    text = f"""
        s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), {clamps}
        v_cvt_pk_f16_f32 v0, v10, v11
        v_cvt_f16_f32 v1, v10
        v_fma_mixlo_f16 v2, v10, 1.0, 0
        v_cvt_pk_bf8_f32 v3, v10, v11
        v_cvt_scalef32_pk_bf8_f32 v4, v10, v11, 2.0
    """
    after = execute(cli, "gfx950", text, before)
    half, byte = (-65504, -57344) if clamps else (-np.inf, -np.inf)
    assert field(after, 0, 0, "f16", 2)[0].tolist() == [half, np.inf]
    assert [field(after, first, 0, "f16", 1)[0, 0] for first in (1, 2)] == [half, half]
    assert [field(after, first, 0, "bf8", 2)[0].tolist() for first in (3, 4)] == [
        [byte, np.inf]
    ] * 2
