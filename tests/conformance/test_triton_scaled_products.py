"""Triton's `tl.dot_scaled` on gfx950, with scales that vary along k."""

import re

import ml_dtypes
import numpy as np
import pytest

triton = pytest.importorskip("triton")
tl = triton.language

M, K = 64, 256
FORMATS = {
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "bf16": ml_dtypes.bfloat16,
}


@triton.jit
def load_rows(pointer, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.load(pointer + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS))


@triton.jit
def product(a, a_scales, b, b_scales, c, A: tl.constexpr, SIZE: tl.constexpr, K: tl.constexpr):
    lhs = load_rows(a, SIZE, K // 2 if A == "e2m1" else K)
    lhs_scales = None if A == "bf16" else load_rows(a_scales, SIZE, K // 32)
    rhs, rhs_scales = load_rows(b, SIZE, K // 2).T, load_rows(b_scales, SIZE, K // 32)
    result = tl.dot_scaled(lhs, lhs_scales, A, rhs, rhs_scales, "e2m1")
    tl.store(c + tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE), result)


def save_operand(folder, name, element, random):
    """Gives the values, scales included."""
    values = random.choice([-6, -3, -1.5, -0.5, 0, 0.5, 1, 2, 4], (M, K))
    powers = random.integers(-2, 3, (M, K // 32)) * (element != "bf16")
    codes = values.astype(FORMATS[element]).view(np.uint8)
    np.save(folder / name, codes[:, ::2] | codes[:, 1::2] << 4 if element == "e2m1" else codes)
    np.save(folder / f"{name}_scales", np.uint8(127 + powers))
    return values * 2.0 ** powers.repeat(32, axis=1)


@pytest.mark.parametrize(
    ("lhs", "instruction", "mnemonic"),
    [
        ("e2m1", 16, r"v_mfma_scale_f32_16x16x128_f8f6f4.*cbsz:4 blgp:4"),
        ("e2m1", 32, r"v_mfma_scale_f32_32x32x64_f8f6f4.*cbsz:4 blgp:4"),
        ("e4m3", 16, r"v_mfma_scale_f32_16x16x128_f8f6f4"),
        ("e5m2", 32, r"v_mfma_scale_f32_32x32x64_f8f6f4"),
        ("bf16", 16, r"v_cvt_scalef32_pk_bf16_fp4"),
    ],
)
def test_gives_numpys_result(cli, lhs, instruction, mnemonic):
    signature = dict.fromkeys(["a", "a_scales", "b", "b_scales"], "*u8") | {"c": "*fp32"}
    signature["a"] = "*bf16" if lhs == "bf16" else "*u8"
    constants = {"A": lhs, "SIZE": M, "K": K}
    signature |= dict.fromkeys(constants, "constexpr")
    hints = {(i,): [["tt.divisibility", 16]] for i in range(5)}
    kernel = triton.compile(
        triton.compiler.ASTSource(product, signature, constants, hints),
        triton.backends.compiler.GPUTarget("hip", "gfx950", 64),
        {"matrix_instr_nonkdim": instruction},
    )
    assert re.search(mnemonic, kernel.asm["amdgcn"])
    (cli.folder / "kernel.hsaco").write_bytes(kernel.asm["hsaco"])
    random = np.random.default_rng(0)
    a, b = save_operand(cli.folder, "a", lhs, random), save_operand(cli.folder, "b", "e2m1", random)

    geometry = ["--grid", 1, "--block", 256, "--shared", kernel.metadata.shared]
    inputs = [f"in:{name}.npy" for name in ("a", "a_scales", "b", "b_scales")]
    result = f"out:c.npy:{M}x{M}xf32"
    cli("launch", "kernel.hsaco", *geometry, "--sanitize", *inputs, result, "null", "null")

    np.testing.assert_array_equal(np.load(cli.folder / "c.npy"), a @ b.T)
