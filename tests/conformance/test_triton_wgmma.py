"""Hopper's `wgmma`, in the layouts and types that Triton gives it."""

import re

import pytest

import lanewise as lw
from lanewise.triton import emulate

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def product(a, b, c, a_strides, b_strides, depth, TILE: tl.constexpr, DOUBLES: tl.constexpr):
    m, n, k = tl.arange(0, TILE[0]), tl.arange(0, TILE[1]), tl.arange(0, TILE[2])
    total = tl.zeros((TILE[0], TILE[1]), c.dtype.element_ty)
    for first in range(0, depth, TILE[2]):
        lhs = tl.load(a + m[:, None] * a_strides[0] + (first + k)[None, :] * a_strides[1])
        rhs = tl.load(b + (first + k)[:, None] * b_strides[0] + n[None, :] * b_strides[1])
        if DOUBLES:  # Which leaves it in registers.
            lhs += lhs
        total = tl.dot(lhs, rhs, total, out_dtype=c.dtype.element_ty)
    tl.store(c + m[:, None] * TILE[1] + n[None, :], total)


# The contiguous extent of a tile sets its swizzle: 32, 64 or 128 bytes.
@pytest.mark.parametrize(
    ("types", "tile", "layouts", "doubles", "pattern"),
    [
        ("float16 float32", (64, 16, 16), "mk kn", False, r"n16k16\.f32\.f16.*1, 1, 0, 1;"),
        ("float16 float16", (64, 32, 32), "km nk", False, r"n32k16\.f16\.f16.*1, 1, 1, 0;"),
        ("bfloat16 float32", (128, 128, 64), "km kn", False, r"n128k16\.f32\.bf16.*1, 1, 1, 1;"),
        ("bfloat16 float32", (64, 32, 128), "mk kn", True, r"bf16 \{.*\}, \{"),
        ("float32 float32", (64, 16, 16), "mk nk", False, r"k8\.f32\.tf32"),
        ("int8 int32", (64, 32, 128), "mk nk", False, r"k32\.s32\.s8"),
        ("float8_e5m2 float32", (128, 256, 64), "mk nk", False, r"n256k32\.f32\.e5m2"),
        ("float8_e4m3fn float32", (64, 16, 32), "mk nk", False, r"k32\.f32\.e4m3"),
    ],
)
def test_gives_pytorchs_result(types, tile, layouts, doubles, pattern):
    operand, result = (getattr(torch, name) for name in types.split())
    (m, n, _), k = tile, 3 * tile[2]
    torch.manual_seed(0)
    a = torch.randint(-3, 4, (m, k) if "mk" in layouts else (k, m)).to(operand)
    b = torch.randint(-3, 4, (k, n) if "kn" in layouts else (n, k)).to(operand)
    a, b = a if "mk" in layouts else a.T, b if "kn" in layouts else b.T
    c = torch.zeros(m, n, dtype=result)
    with emulate("h100", sanitize=True):
        kernel = product[(1,)](a, b, c, a.stride(), b.stride(), k, tile, doubles)
    assert re.search(f"wgmma.*{pattern}", kernel.asm["ptx"])
    assert torch.equal(c.double(), (1 + doubles) * a.double() @ b.double())


def test_the_sanitizer_sees_what_it_reads_from_shared_memory():
    a, c = torch.ones(64, 64, dtype=torch.float16), torch.zeros(64, 64)
    with emulate("h100"):
        kernel = product[(1,)](
            a, a, c, a.stride(), a.stride(), 64, (64, 64, 64), False, num_stages=1
        )
    ptx, shared = kernel.asm["ptx"], kernel.metadata.shared

    def kinds_without(pattern):
        with pytest.raises(lw.SanitizerError) as raised:
            code = re.sub(pattern, "", ptx)
            lw.launch(code, 1, 128, a, a, c, 64, 64, 64, None, None, shared=shared, sanitize=True)
        return {finding.kind for finding in raised.value.findings}

    assert "lds-race" in kinds_without(r"bar\.sync.*")
    assert kinds_without(r".*st\.shared.*") == {"undefined-value"}
