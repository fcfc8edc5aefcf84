"""Products that look their operands up, and the layers that are made of them."""

import numpy as np
import pytest

LAYER = "moe:tokens=40,experts=4,top=2,hidden=128,width=64"
PICKED = """
func.func @f(%x: tensor<50x64xf16>, %rows: tensor<3x16xi32>, %w: tensor<{experts}x32x64xf16>,
             %ids: tensor<3xi64>) -> tensor<3x16x32xf32> {{
  %no_a = tensor.empty() : tensor<3x16x64xf16>
  %a = linalg.generic {{iterator_types = ["parallel", "parallel", "parallel"], indexing_maps = [
      affine_map<(b, m, k) -> (b, m)>, affine_map<(b, m, k) -> (b, m, k)>]}}
      ins(%rows : tensor<3x16xi32>) outs(%no_a : tensor<3x16x64xf16>) {{
  ^bb0(%row: i32, %out: f16):
    %m = arith.index_cast %row : i32 to index
    %k = linalg.index 2 : index
    %value = tensor.extract %x[%m, %k] : tensor<50x64xf16>
    linalg.yield %value : f16
  }} -> tensor<3x16x64xf16>
  %no_b = tensor.empty() : tensor<3x64x32xf16>
  %b = linalg.generic {{iterator_types = ["parallel", "parallel", "parallel"], indexing_maps = [
      affine_map<(b, k, n) -> (b)>, affine_map<(b, k, n) -> (b, k, n)>]}}
      ins(%ids : tensor<3xi64>) outs(%no_b : tensor<3x64x32xf16>) {{
  ^bb0(%id: i64, %out: f16):
    %e = arith.index_cast %id : i64 to index
    %k = linalg.index 1 : index
    %n = linalg.index 2 : index
    %value = tensor.extract %w[%e, %n, %k] : tensor<{experts}x32x64xf16>
    linalg.yield %value : f16
  }} -> tensor<3x64x32xf16>
  %zeros = arith.constant dense<0.0> : tensor<3x16x32xf32>
  %c = linalg.batch_matmul ins(%a, %b : tensor<3x16x64xf16>, tensor<3x64x32xf16>)
      outs(%zeros : tensor<3x16x32xf32>) -> tensor<3x16x32xf32>
  return %c : tensor<3x16x32xf32>
}}"""


def picked(cli, experts=5):
    (cli.folder / "f.mlir").write_text(PICKED.format(experts=experts))
    return "f.mlir"


def products(cli, *arguments):
    kernels = cli.json("explain", *arguments)["kernels"]
    return [each for each in kernels if each["schedule"]["instruction"] != "none"]


@pytest.mark.parametrize("path", ["lds", "async", "registers"])
@pytest.mark.parametrize("target", ["gfx950", "sm_80"])
def test_lookups_in_operands_take_one_launch_on_every_path(cli, target, path):
    report = cli.checks(picked(cli), "-t", target, f"--set=lhs_path={path},rhs_path={path}")
    assert len(report["kernels"]) == 1
    assert report["check"]["passed"]


@pytest.mark.parametrize("target", ["gfx942", "gfx1201", "sm_90"])
def test_a_bad_row_or_expert_reads_zeros_and_is_reported(cli, target):
    rows = np.zeros((3, 16), np.int32)
    rows[0, 1], rows[0, 2] = 50, -1
    arrays = [np.ones((50, 64), np.float16), rows, np.ones((5, 32, 64), np.float16)]
    for number, array in enumerate([*arrays, np.int64([4, 5, -(2**40)])]):
        np.save(cli.folder / f"{number}.npy", array)
    inputs = [f"--input={number}.npy" for number in range(4)]
    report = cli.json("run", picked(cli), "-t", target, *inputs, "-oc.npy", "--sanitize", status=1)
    assert report["findings"]
    assert all("index" in finding["message"] for finding in report["findings"])
    expected = np.zeros((3, 16, 32))
    expected[0, [0, *range(3, 16)]] = 64
    np.testing.assert_array_equal(np.load(cli.folder / "c.npy"), expected)


def test_a_stack_past_4_gib_keeps_short_offsets(cli):
    [kernel] = products(cli, picked(cli, experts=2**21), "-t", "mi300x")
    assert str(kernel["schedule"]["address_bits"]) == "32"


@pytest.mark.parametrize("fields", ["", ",chunk=16", ",block=1"])
def test_a_layer_passes_the_check_with_gate_and_up_in_one_product(cli, fields):
    assert cli.checks(LAYER + fields, "-t", "mi300x")["check"]["passed"]
    assert len(products(cli, LAYER + fields, "-t", "mi300x")) == 2


@pytest.mark.parametrize(("weights", "note"), [("int4", "4-bit"), ("mxfp4", "4-bit float")])
def test_quantised_experts_are_decoded_by_the_word(cli, weights, note):
    options = [LAYER.replace("width=64", "width=128"), "--weights", weights, "-t", "mi355x"]
    assert cli.checks(*options)["check"]["passed"]
    assert all(note in " ".join(each["notes"]) for each in products(cli, *options))


def test_blocks_that_are_not_used_multiply_nothing(cli):
    problem = "grouped_matmul:groups=8,m=64,n=64,k=256,block=16"
    np.save(cli.folder / "a.npy", np.zeros((64, 256), np.float16))
    np.save(cli.folder / "b.npy", np.zeros((8, 256, 64), np.float16))

    def work(ends):
        np.save(cli.folder / "ends.npy", np.int32(ends))
        inputs = ["-ia.npy", "-ib.npy", "-iends.npy", "--exhaustive"]
        return cli.json("profile", problem, "-t", "mi300x", *inputs)["matrix_instructions"]

    assert work([64] * 8) == 4 * work([16] * 8) > 0


def test_offsets_in_any_order_stay_within_the_tensors(cli):
    a, b = np.ones((40, 32), np.float16), np.ones((4, 32, 16), np.float16)
    for ends in ([30, 10, 2**31 - 1, 5], [-7, -(2**31), 41, 1000]):
        problem = "grouped_matmul:groups=4,m=40,n=16,k=32"
        found = cli.run(problem, a, b, np.int32(ends), options=["-t", "gfx942"])
        assert set(found.flat) <= {0, 32}


def test_a_layer_can_be_tuned(cli):
    report = cli.json("tune", LAYER, "-t", "mi300x", "--device", "emulator", "--candidates", "2")
    assert report["kernels"]


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (["moe:tokens=4"], "moe needs experts"),
        ([LAYER + ",heads=2"], "no field 'heads'"),
        ([LAYER, "--bias"], "none of the options"),
        ([LAYER, "--weights", "gptq,act-order"], "act-order"),
        (["grouped_matmul:groups=2,m=4,n=4,k=4,cut=b"], "cut must be one of"),
    ],
)
def test_a_bad_shorthand_is_refused(cli, problem, message):
    assert message in cli.refuses("explain", *problem, "-t", "mi300x")
