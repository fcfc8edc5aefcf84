"""Every row of the instruction tables gives exact results, for every order of the operands."""

import itertools

import numpy as np
import pytest

from differential.coded_operands import Coded, CodedProduct
from differential.linalg_text import Function, is_float

# One for each table.
TARGETS = ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "sm_80", "sm_89", "sm_90a"]
STORED = {
    "f16": np.float16,
    "f64": np.float64,
    "i8": np.int8,
    "ui8": np.uint8,
    "i32": np.int32,
    "i64": np.int64,
}


def draw(rng, element, shape):
    """Whole numbers that each type holds, whose sums are exact in any order."""
    low, high = {"i8": (-128, 128), "ui8": (0, 256)}.get(element, (-7, 8))
    return rng.integers(low, high, shape).astype(STORED.get(element, np.float32))


def all_orders(row, rng):
    """One function of four products, its arguments and its results."""
    f = Function()
    m, n, k = (f.label(extent) for extent in (row["m"], 2 * row["n"], max(64, 2 * row["k"])))
    a, b = (
        draw(rng, row[side], [f.extents[rows], f.extents[k]])
        for side, rows in [("lhs", m), ("rhs", n)]
    )
    lhs_type, rhs_type = (row[side].replace("ui8", "i8") for side in ("lhs", "rhs"))
    total = row["accumulator"]
    suffix = "f" if is_float(total) else "i"

    def compute(body, x, y, sum_):
        x = body.cast(x, lhs_type, total, row["lhs"] == "ui8")
        y = body.cast(y, rhs_type, total, row["rhs"] == "ui8")
        return body(f"arith.add{suffix}", total, sum_, body(f"arith.mul{suffix}", total, x, y))

    lhs = [f.argument(labels, lhs_type) for labels in (m + k, k + m)]
    rhs = [f.argument(labels, rhs_type) for labels in (n + k, k + n)]
    results = [
        f.generic(pair, f.fill(m + n, total, 0), compute, k) for pair in itertools.product(lhs, rhs)
    ]
    return f.text(results), [a, a.T.copy(), b, b.T.copy()], a.astype(np.float64) @ b.T


def check_with_codes(cli, row, options):
    """No tensor has four bits, so those operands are pairs of codes, and lie only along k."""
    lhs, rhs = (
        Coded("shift", "table", scale="shifts", type="f32")
        if row[side] == "fp4"
        else Coded(row[side], scale="shifts", type="f32")
        for side in ("lhs", "rhs")
    )
    product = CodedProduct(lhs, rhs, (row["m"], 2 * row["n"], 2 * row["k"]))
    found = product.run(cli, *options, "--fuse=all", "--set=swap_operands=off")
    np.testing.assert_array_equal(found, product.expected)


@pytest.mark.parametrize("target", TARGETS)
def test_every_instruction_is_exact_in_every_operand_order(cli, instructions, subtests, target):
    rng = np.random.default_rng(0)
    assert len(instructions[target]) > 4
    for row in instructions[target]:
        if target == "sm_90a" and not row["mnemonic"].startswith("wgmma"):
            continue  # As on sm_89.
        with subtests.test(f"{row['mnemonic']} of {row['lhs']} and {row['rhs']}"):
            options = ["-t", target, "--set", f"instruction={row['mnemonic']}"]
            if "fp4" in (row["lhs"], row["rhs"]):
                check_with_codes(cli, row, options)
                continue
            text, arguments, expected = all_orders(row, rng)
            (cli.folder / "orders.mlir").write_text(text)
            for result in cli.run("orders.mlir", *arguments, options=options, results=4):
                np.testing.assert_array_equal(result, expected)
