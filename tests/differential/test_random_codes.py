"""Random quantised products: any spelling, type, size, target and way through the kernel."""

import random

import numpy as np

from differential.coded_operands import BYTES, FLOATS, NIBBLES, Coded, CodedProduct
from differential.test_differential import pytest_generate_tests  # noqa: F401

TARGETS = ["gfx908", "gfx90a", "gfx942", "gfx942", "gfx950", "gfx950", "gfx950"]
TARGETS += ["gfx1100", "gfx1201", "sm_80", "sm_89", "sm_90a"]


def draw_operand(draw, kind, storages):
    coded = Coded(draw.choice(storages), type=kind, group=draw.choice([0, 16, 32, 32, 64, 96, 128]))
    coded.scale = draw.choice(["", "own", "own", "f32", "f32", "powf", "shifts"])
    coded.shared_by = draw.choice([1, 1, 1, 16, 128])
    if coded.storage in NIBBLES + BYTES:
        coded.number = draw.choice(["unsigned", "signed"] + ["table"] * (coded.bits == 4))
        coded.zero = draw.choice(["", "constant", "integer", "float"])
    # With a zero point, a signed byte may need more bits than a bf16 has.
    if coded.bits == 8 and coded.number == "signed":
        coded.zero = ""
    return coded


def draw_product(draw, seed):
    kind = draw.choice(["f16", "bf16", "f32"])
    lhs, rhs = (
        Coded("plain", scale="", type=kind),
        draw_operand(draw, kind, NIBBLES + BYTES + FLOATS),
    )
    if kind == "f32":
        lhs = draw_operand(draw, kind, ["plain", "shift", "choice", *FLOATS])
    if kind == "f32" and draw.random() < 0.5:
        lhs, rhs = (
            Coded(
                draw.choice([*storages, *FLOATS]),
                "table",
                "",
                draw.choice(["shifts", "powf"]),
                type=kind,
            )
            for storages in (["shift", "choice"], NIBBLES)
        )
    if lhs.storage == "plain" and kind == "f32":
        lhs = Coded("plain", scale="", type=draw.choice(["f16", "bf16", "f32"]))
    m = draw.choice([1, 5, 16, 33, 70, 150])
    n = 8 * draw.randint(1, 24) if rhs.storage == "columns" else draw.randint(1, 200)
    k = (32 if rhs.storage == "halves" else draw.choice([8, 32, 128])) * draw.randint(1, 9)
    return CodedProduct(lhs, rhs, (m, n, k), seed, constant_rhs=draw.random() < 0.15)


def draw_settings(draw):
    """Each may be one that this problem cannot have."""
    choices = {
        "lhs_path": ["lds", "async", "registers"],
        "rhs_path": ["lds", "async", "registers"],
        "scale_sums": ["on", "off"],
        "swap_operands": ["on", "off"],
        "tile_m": [32, 48, 64, 128],
        "tile_n": [32, 64, 96, 128],
        "tile_k": [32, 128, 256, 384],
        "waves_k": [1, 2, 4],
        "split_k": [2, 3],
        "stages": [1, 2, 3],
        "vector_bytes": [1, 4],
        "address_bits": [64],
    }
    return [f"--set={name}={draw.choice(choices[name])}" for name in draw.sample(list(choices), 3)]


def test_a_random_quantised_product_is_exact(cli, seed):
    draw = random.Random(seed)
    product = draw_product(draw, seed)
    options = [
        "-t",
        draw.choice(TARGETS),
        *draw.choice([[], ["--fuse=all"], ["--data-tiling=rhs"]]),
    ]
    options += ["--strict"] * (draw.random() < 0.1)
    settings = draw_settings(draw)
    while (
        settings
        and cli("explain", product.write(cli), *options, *settings, status=None).returncode == 2
    ):
        settings.pop()
    np.testing.assert_array_equal(
        product.run(cli, *options, *settings), product.expected, str(options + settings)
    )
