"""Floats of 4 and 6 bits and scales of an exponent alone, against ml_dtypes and the check."""

import ml_dtypes
import numpy as np
import pytest

CODES = {
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    "f6E2M3FN": ml_dtypes.float6_e2m3fn,
    "f6E3M2FN": ml_dtypes.float6_e3m2fn,
}
TARGETS = ["gfx950", "gfx1100", "sm_80"]
CODES_ON_TARGETS = list(zip(CODES, TARGETS, strict=True))


def write(cli, text):
    (cli.folder / "f.mlir").write_text(text)
    return "f.mlir"


def on_tensors(cli, arguments, result, *lines):
    """A function of tensors of one dynamic length. In `lines`, `<T>` is such a tensor of T."""
    body = "\n".join([*lines, f"return %r : <{result}>"])
    text = f"func.func @f({arguments}) -> <{result}> {{\n{body}\n}}"
    return write(cli, text.replace("<", "tensor<?x"))


def values_of(codes, code):
    return codes.astype(np.uint8).view(CODES[code]).astype(np.float64)


def scales_of(stored):
    return stored.astype(np.uint8).view(ml_dtypes.float8_e8m0fnu).astype(np.float64)


def run_checked(cli, problem, *inputs, target):
    return cli.run(problem, *inputs, options=["-t", target, "--check"])


@pytest.mark.parametrize(("code", "target"), CODES_ON_TARGETS)
@pytest.mark.parametrize(("result", "dtype"), [("f32", np.float32), ("f16", np.float16)])
def test_every_code_times_every_scale(cli, code, target, result, dtype):
    bits = int(code[1])
    problem = on_tensors(
        cli,
        "%bytes: <i8>, %scales: <f8E8M0FNU>",
        result,
        f"%bits = arith.trunci %bytes : <i8> to <i{bits}>",
        f"%codes = arith.bitcast %bits : <i{bits}> to <{code}>",
        f"%r = arith.scaling_extf %codes, %scales : <{code}>, <f8E8M0FNU> to <{result}>",
    )
    codes, scales = np.indices([2**bits, 256], np.uint8).reshape(2, -1)
    with np.errstate(over="ignore"):
        expected = (values_of(codes, code) * scales_of(scales)).astype(dtype)
    np.testing.assert_array_equal(run_checked(cli, problem, codes, scales, target=target), expected)


@pytest.mark.parametrize(("code", "target"), CODES_ON_TARGETS)
def test_a_scaled_value_rounds_to_the_nearest_code_and_saturates(cli, code, target):
    bits = int(code[1])
    problem = on_tensors(
        cli,
        "%x: <f32>, %scales: <f8E8M0FNU>",
        "i8",
        f"%codes = arith.scaling_truncf %x, %scales : <f32>, <f8E8M0FNU> to <{code}>",
        f"%bits = arith.bitcast %codes : <{code}> to <i{bits}>",
        f"%r = arith.extui %bits : <i{bits}> to <i8>",
    )
    quotients = np.tile([*np.arange(-33, 33, 1 / 32), np.inf, -np.inf], 4)
    scales = np.repeat([0, 120, 127, 240], len(quotients) // 4).astype(np.uint8)
    x = (quotients * scales_of(scales)).astype(np.float32)
    largest = float(ml_dtypes.finfo(CODES[code]).max)
    expected = np.clip(quotients, -largest, largest).astype(CODES[code]).view(np.int8)
    np.testing.assert_array_equal(run_checked(cli, problem, x, scales, target=target), expected)


def test_a_scale_is_the_exponent_of_what_it_is_made_from(cli):
    problem = on_tensors(
        cli, "%x: <f32>", "f8E8M0FNU", "%r = arith.truncf %x : <f32> to <f8E8M0FNU>"
    )
    x = np.float32([1, 1.99, 2, -0.75, 0, 2.0**-127, 2.0**127, np.inf, np.nan])
    found = run_checked(cli, problem, x, target="gfx942")
    np.testing.assert_array_equal(
        found, scales_of(np.uint8([127, 127, 128, 126, 0, 0, 254, 255, 255]))
    )


def test_the_check_settles_the_codes_and_scales_of_uncertain_values(cli):
    problem = on_tensors(
        cli,
        "%x: <f32>",
        "f32",
        "%y = math.sinh %x : <f32>",
        "%scales = arith.truncf %y : <f32> to <f8E8M0FNU>",
        "%codes = arith.scaling_truncf %y, %scales : <f32>, <f8E8M0FNU> to <f4E2M1FN>",
        "%r = arith.scaling_extf %codes, %scales : <f4E2M1FN>, <f8E8M0FNU> to <f32>",
    )
    np.save(cli.folder / "x.npy", np.linspace(-3, 3, 1000, dtype=np.float32))
    report = cli.checks(problem, "-t", "gfx942", "-i", "x.npy")["check"]
    assert (report["passed"], report["compared"], report["widest_tolerance"]) == (True, 1000, 0)


def test_padding_with_zero_is_not_taken_for_the_least_scale(cli):
    problem = write(
        cli,
        """func.func @f(%scales: tensor<3xf8E8M0FNU>) -> tensor<5xf32> {
          %zero = arith.constant 0.0 : f32
          %wide = arith.extf %scales : tensor<3xf8E8M0FNU> to tensor<3xf32>
          %r = tensor.pad %wide low[1] high[1] {
          ^bb0(%i: index):
            tensor.yield %zero : f32
          } : tensor<3xf32> to tensor<5xf32>
          return %r : tensor<5xf32>
        }""",
    )
    found = run_checked(cli, problem, np.uint8([0, 127, 130]), target="gfx942")
    assert found.tolist() == [0, 2.0**-127, 1, 8, 0]


def scaled_product(code, term):
    """Over blocks g of 32 codes j. `term` makes %a and %b from codes %x, %y and scales %s, %t."""
    bits = int(code[1])
    return f"""
    !lhs = tensor<5x3x32x{code}>
    !rhs = tensor<40x3x32x{code}>
    func.func @f(%lhs: tensor<5x3x32xi8>, %rhs: tensor<40x3x32xi8>,
                 %lhs_scales: tensor<5x3xf8E8M0FNU>, %rhs_scales: tensor<40x3xf8E8M0FNU>)
        -> tensor<5x40xf32> {{
      %lhs_bits = arith.trunci %lhs : tensor<5x3x32xi8> to tensor<5x3x32xi{bits}>
      %lhs_codes = arith.bitcast %lhs_bits : tensor<5x3x32xi{bits}> to !lhs
      %rhs_bits = arith.trunci %rhs : tensor<40x3x32xi8> to tensor<40x3x32xi{bits}>
      %rhs_codes = arith.bitcast %rhs_bits : tensor<40x3x32xi{bits}> to !rhs
      %zeros = arith.constant dense<0.0> : tensor<5x40xf32>
      %r = linalg.generic {{
          indexing_maps = [affine_map<(m, n, g, j) -> (m, g, j)>,
                           affine_map<(m, n, g, j) -> (n, g, j)>,
                           affine_map<(m, n, g, j) -> (m, g)>, affine_map<(m, n, g, j) -> (n, g)>,
                           affine_map<(m, n, g, j) -> (m, n)>],
          iterator_types = ["parallel", "parallel", "reduction", "reduction"]}}
          ins(%lhs_codes, %rhs_codes, %lhs_scales, %rhs_scales
              : !lhs, !rhs, tensor<5x3xf8E8M0FNU>, tensor<40x3xf8E8M0FNU>)
          outs(%zeros : tensor<5x40xf32>) {{
      ^bb0(%x: {code}, %y: {code}, %s: f8E8M0FNU, %t: f8E8M0FNU, %sum: f32):
        {term}
        %product = arith.mulf %a, %b : f32
        %next = arith.addf %sum, %product : f32
        linalg.yield %next : f32
      }} -> tensor<5x40xf32>
      return %r : tensor<5x40xf32>
    }}"""


@pytest.mark.parametrize(("code", "target"), CODES_ON_TARGETS)
@pytest.mark.parametrize("is_scaled", [True, False])
def test_a_product_of_codes_is_one_launch(cli, code, target, is_scaled):
    term = "\n".join(
        f"%{a} = arith.scaling_extf %{x}, %{s} : {code}, f8E8M0FNU to f32"
        if is_scaled
        else f"%{a} = arith.extf %{x} : {code} to f32"
        for a, x, s in ["axs", "byt"]
    )
    problem = write(cli, scaled_product(code, term))
    rng = np.random.default_rng(0)
    codes = [rng.integers(0, 2 ** int(code[1]), (rows, 3, 32), np.uint8) for rows in (5, 40)]
    scales = [rng.integers(127, 129, (rows, 3), np.uint8) for rows in (5, 40)]
    lhs, rhs = (
        values_of(x, code) * (scales_of(s)[..., None] if is_scaled else 1)
        for x, s in zip(codes, scales, strict=True)
    )
    options = ["-t", target, "--fuse=all"]
    [kernel] = cli.json("explain", problem, *options)["kernels"]
    assert kernel["extents"] == {"b": 1, "m": 5, "n": 40, "k": 96}
    found = cli.run(problem, *codes, *scales, options=[*options, "--check"])
    np.testing.assert_allclose(found, np.einsum("mgj,ngj->mn", lhs, rhs), atol=0.01)


@pytest.mark.parametrize("fusing", ["all", "none"])
def test_codes_may_be_constants_and_pass_between_launches(cli, fusing):
    problem = write(
        cli,
        """func.func @f(%x: tensor<8x2xf32>) -> tensor<8x3xf32> {
          %weights = arith.constant dense<[[0.5, -6.0, 1.5], [4.0, -0.0, 3.0]]>
              : tensor<2x3xf4E2M1FN>
          %grown = math.exp %x : tensor<8x2xf32>
          %codes = arith.truncf %grown : tensor<8x2xf32> to tensor<8x2xf4E2M1FN>
          %zeros = arith.constant dense<0.0> : tensor<8x3xf32>
          %r = linalg.matmul ins(%codes, %weights : tensor<8x2xf4E2M1FN>, tensor<2x3xf4E2M1FN>)
              outs(%zeros : tensor<8x3xf32>) -> tensor<8x3xf32>
          return %r : tensor<8x3xf32>
        }""",
    )
    options = ["-t", "gfx942", f"--fuse={fusing}"]
    assert cli.checks(problem, *options)["check"]["temporaries"] == (fusing == "none")
    x = np.linspace(-2, 2, 16, dtype=np.float32).reshape(8, 2)
    codes = np.exp(x).clip(0, 6).astype(CODES["f4E2M1FN"]).astype(np.float32)
    expected = codes @ [[0.5, -6, 1.5], [4, 0, 3]]
    np.testing.assert_array_equal(cli.run(problem, x, options=options), expected)


@pytest.mark.parametrize(
    ("arguments", "result", "line", "message"),
    [
        ("%x: <f4E2M1FN>", "f32", "arith.extf %x : <f4E2M1FN> to <f32>", "pass an i8 tensor"),
        ("%x: <f32>", "f6E2M3FN", "arith.truncf %x : <f32> to <f6E2M3FN>", "cannot pass result"),
        ("%x: <f8E8M0FNU>", "f8E8M0FNU", "arith.mulf %x, %x : <f8E8M0FNU>", "compute in f32"),
        (
            "%x: <f8E5M2>, %s: <f32>",
            "f32",
            "arith.scaling_extf %x, %s : <f8E5M2>, <f32> to <f32>",
            "needs a scale of f8E8M0FNU",
        ),
        (
            "%x: <f32>",
            "f8E8M0FNU",
            "arith.truncf %x upward : <f32> to <f8E8M0FNU>",
            "can only round towards zero",
        ),
    ],
)
def test_what_has_no_settled_meaning_is_refused(cli, arguments, result, line, message):
    problem = on_tensors(cli, arguments, result, f"%r = {line}")
    assert message in cli.refuses("explain", problem, "-t", "gfx950")
