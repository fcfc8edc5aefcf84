"""What keeps compiles short, judged by what is compiled rather than by the clock."""

import pytest

CONVOLUTION = """
func.func @conv(%x: tensor<?x?x?x?xf16>, %w: tensor<?x?x3x3xf16>, %o: tensor<?x?x?x?xf32>)
    -> tensor<?x?x?x?xf32> {
  %r = linalg.conv_2d_nchw_fchw ins(%x, %w : tensor<?x?x?x?xf16>, tensor<?x?x3x3xf16>)
                                outs(%o : tensor<?x?x?x?xf32>) -> tensor<?x?x?x?xf32>
  return %r : tensor<?x?x?x?xf32>
}
"""

TWO_PRODUCTS = """
func.func @two(%a: tensor<32x32xf16>, %b: tensor<32x32xf16>, %c: tensor<32x32xf32>)
    -> tensor<32x32xf32> {
  %x = linalg.matmul ins(%a, %b : tensor<32x32xf16>, tensor<32x32xf16>)
                     outs(%c : tensor<32x32xf32>) -> tensor<32x32xf32>
  %y = linalg.matmul ins(%x, %c : tensor<32x32xf32>, tensor<32x32xf32>)
                     outs(%c : tensor<32x32xf32>) -> tensor<32x32xf32>
  return %y : tensor<32x32xf32>
}
"""


@pytest.mark.parametrize(
    "problem",
    [
        ["conv.mlir", "-t", "gfx950"],
        ["?x?x?", "--types", "f32,f32,f32", "-t", "gfx1100"],
        ["?x?x?", "--types", "f64,f64,f64", "-t", "gfx908"],
    ],
    ids=" ".join,
)
def test_dynamic_sizes_take_few_kernels_and_none_spills(cli, problem):
    (cli.folder / "conv.mlir").write_text(CONVOLUTION)
    kernels = cli.json("compile", *problem, "-o", "out")["kernels"]
    assert [kernel["resources"]["spills"] for kernel in kernels] == [0] * len(kernels)
    assert sum("_empty" in kernel["symbol"] for kernel in kernels) == 1
    assert len(kernels) <= 10


def test_a_later_contraction_is_refused_before_any_code_is_generated(cli, monkeypatch):
    """With nowhere to put the linker's files, generating code is an internal error."""
    (cli.folder / "two.mlir").write_text(TWO_PRODUCTS)
    monkeypatch.setenv("TMPDIR", str(cli.folder / "missing"))
    command = ["compile", "two.mlir", "-t", "gfx942", "-o", "out"]
    assert "temporary file" in cli(*command, status=None).stderr
    assert "f32 by f32" in cli.refuses(*command, "--set=instruction=v_mfma_f32_16x16x16_f16")


def chain(cli, count):
    """Products with weights of their own, of which all but the first do the same work."""
    square = "tensor<16x16xi32>"
    layers = [
        f"%x{i + 1} = linalg.matmul ins(%x{i}, %w{i} : {square}, {square})"
        f" outs(%x0 : {square}) -> {square}"
        for i in range(count)
    ]
    arguments = ", ".join([f"%x0: {square}", *(f"%w{i}: {square}" for i in range(count))])
    body = "\n".join([*layers, f"return %x{count} : {square}"])
    (cli.folder / "deep.mlir").write_text(f"func.func @deep({arguments}) -> {square} {{{body}}}")
    return ["compile", "deep.mlir", "-t", "gfx942", "-o", "out"]


def test_equal_kernels_are_generated_once(cli):
    assert len(cli.json(*chain(cli, 1000))["kernels"]) == 1000
    assert len(list((cli.folder / "out").glob("*.hsaco"))) == 2
    cli(*chain(cli, 12))
    cli.checks("out")


def test_too_many_tensors_are_refused_before_any_code_is_generated(cli, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(cli.folder / "missing"))
    assert "4097 arguments and results, past the limit of 4096" in cli.refuses(*chain(cli, 4095))


def product_between(before, after, side):
    """The lhs goes through the `math` ops in `before`, and the result through those in `after`."""
    square = f"tensor<{side}x{side}xf16>"
    steps = [f"math.{op} INPUT : {square}" for op in before]
    steps.append(
        f"linalg.matmul ins(INPUT, %w : {square}, {square}) outs(%z : {square}) -> {square}"
    )
    steps += [f"math.{op} INPUT : {square}" for op in after]
    lines = [f"%x{i + 1} = {step.replace('INPUT', f'%x{i}')}" for i, step in enumerate(steps)]
    lines = [f"%z = arith.constant dense<0.0> : {square}", *lines]
    body = "\n".join([*lines, f"return %x{len(steps)} : {square}"])
    return f"func.func @f(%x0: {square}, %w: {square}) -> {square} {{{body}}}"


LONG_PROGRAMS = pytest.mark.parametrize(
    ("before", "after"), [([], ["sin"]), ([], ["tanh"] * 10), (["sin"], [])], ids=str
)


@LONG_PROGRAMS
def test_a_long_program_is_not_written_out_for_every_register(cli, before, after):
    def instructions(source, name):
        (cli.folder / "f.mlir").write_text(source)
        cli("compile", "f.mlir", "-t", "gfx942", "-o", name, "--emit", "asm")
        return sum(file.read_text().count("\n\tv_") for file in (cli.folder / name).glob("*.s"))

    plain = instructions(product_between([], [], 4096), "plain")
    assert instructions(product_between(before, after, 4096), "long") < 6 * plain


@LONG_PROGRAMS
@pytest.mark.parametrize("target", ["gfx942", "gfx1100", "sm_80"])
def test_a_long_program_in_a_loop_gives_each_element_its_own_result(cli, before, after, target):
    (cli.folder / "f.mlir").write_text(product_between(before, after, 70))
    cli.checks("f.mlir", "-t", target, "--set", "tile_m=64,tile_n=64,waves_m=1,waves_n=2")
