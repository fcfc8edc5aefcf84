"""Neighbouring ops that LLVM would combine into one instruction which computes something else."""

from pathlib import Path

import numpy as np
import pytest

TARGETS = ["gfx908", "gfx942", "gfx1100", "gfx1201", "sm_90"]


def elementwise(cli, target, body, operand, result, *arrays):
    """Runs `body`, which makes `%y` of `%x0`, `%x1` and so on, on each element of the arrays."""
    given, made = (f"tensor<{arrays[0].size}x{each}>" for each in (operand, result))
    numbers = range(len(arrays))
    names = ", ".join(f"%a{i}" for i in numbers)
    (cli.folder / "f.mlir").write_text(f"""
    func.func @f({", ".join(f"%a{i}: {given}" for i in numbers)}) -> {made} {{
      %empty = tensor.empty() : {made}
      %all = linalg.map ins({names} : {", ".join([given] * len(arrays))}) outs(%empty : {made})
          ({", ".join(f"%x{i}: {operand}" for i in numbers)}, %out: {result}) {{
        {body}
        linalg.yield %y : {result}
      }}
      return %all : {made}
    }}""")
    # LLVM sees the bytes of a plain load, and not those of a load through a descriptor.
    return cli.run("f.mlir", *arrays, options=["-t", target, "--set", "address_bits=64"])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("extend", "dtype"), [("extui", np.uint8), ("extsi", np.int8)])
def test_products_of_bytes_that_are_not_only_added_are_no_dot_product(cli, target, extend, dtype):
    stored = np.random.default_rng(0).integers(-128, 128, (5, 67), dtype=np.int8)
    body = "".join(f"%w{i} = arith.{extend} %x{i} : i8 to i32\n" for i in range(5))
    body += """%first = arith.muli %w0, %w1 : i32
        %second = arith.muli %w2, %w3 : i32
        %mixed = arith.xori %second, %w4 : i32
        %y = arith.addi %first, %mixed : i32"""
    a, b, c, d, e = stored.view(dtype).astype(np.int32)
    result = elementwise(cli, target, body, "i8", "i32", *stored)
    np.testing.assert_array_equal(result, a * b + (c * d ^ e))


@pytest.mark.parametrize("target", TARGETS)
def test_a_product_is_rounded_to_f32_before_it_is_to_f16(cli, target):
    # The first product is just above a tie of f16, and rounds to that tie in f32.
    a = np.float32([(1 + 2.0**-11) / 7, -0.0, 0.1])
    b = np.float32([7, 1, 3])
    assert np.float16(np.float64(a[0]) * 7) != np.float16(a[0] * b[0])
    body = """%product = arith.mulf %x0, %x1 : f32
        %y = arith.truncf %product : f32 to f16"""
    result = elementwise(cli, target, body, "f32", "f16", a, b)
    np.testing.assert_array_equal(result.view(np.uint16), np.float16(a * b).view(np.uint16))


def test_a_matrix_instruction_stays_out_of_the_branch_of_a_masked_store(cli):
    source = Path(__file__).parent / "sources/masked_store.mlir"
    settings = "address_bits=64,swap_operands=on,tile_m=16,tile_n=32,tile_k=16,waves_n=2"
    cli.checks(source, "-t", "gfx1151", "--set", f"{settings},lhs_path=lds,rhs_path=lds")
