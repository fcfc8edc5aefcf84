"""Random grouped products and mixtures of experts, in whole numbers that every type holds."""

import random

import numpy as np
import pytest

from differential.test_differential import pytest_generate_tests  # noqa: F401

TARGETS = [
    "gfx90a",
    "gfx942",
    "gfx942",
    "gfx950",
    "gfx950",
    "gfx1100",
    "gfx1201",
    "sm_80",
    "sm_90a",
]
SETTINGS = {
    "lhs_path": ["lds", "async", "registers"],
    "rhs_path": ["lds", "async", "registers"],
    "tile_m": [16, 32, 48],
    "tile_n": [32, 64, 96],
    "waves_k": [1, 2],
    "split_k": [2],
    "stages": [1, 2, 3],
    "vector_bytes": [1, 4],
    "address_bits": [64],
    "persistent": [1],
}


def run(cli, draw, problem, *arrays, options=()):
    """With up to two settings, if the problem can have them."""
    options = ["-t", draw.choice(TARGETS), *options]
    settings = [
        f"--set={name}={draw.choice(SETTINGS[name])}" for name in draw.sample(list(SETTINGS), 2)
    ]
    while settings and cli("explain", problem, *options, *settings, status=None).returncode == 2:
        settings.pop()
    if "type=f16" in problem:
        arrays = [x.astype(np.float16) if x.dtype == np.float32 else x for x in arrays]
    return cli.run(problem, *arrays, options=options + settings)


def draw_grouped(cli, draw, rng):
    groups, cut = draw.randint(1, 7), draw.choice("mmmnk")
    extents = {axis: draw.choice([8, 24, 64, 128, draw.randint(1, 90)]) for axis in "mnk"}
    m, n, k = extents.values()
    ends = np.sort(rng.integers(0, extents[cut] + 1, groups)).astype(np.int32)
    a = rng.integers(-3, 4, (groups, m, k) if cut == "n" else (m, k)).astype(np.float32)
    b = rng.integers(-3, 4, (groups, k, n) if cut == "m" else (k, n)).astype(np.float32)
    expected = np.zeros((groups, m, n) if cut == "k" else (m, n), np.float32)
    for group, part in enumerate(map(slice, [0, *ends], ends)):
        if cut == "m":
            expected[part] = a[part] @ b[group]
        elif cut == "n":
            expected[:, part] = a[group] @ b[:, part]
        else:
            expected[group] = a[:, part] @ b[part]
    fields = {
        **extents,
        **({cut: "?"} if draw.random() < 0.2 else {}),
        "groups": groups,
        "cut": cut,
    }
    fields |= {"block": draw.choice([1, 5, 16, 32, 64]), "result": "f32"}
    fields["type"] = draw.choice(["f16", "bf16", "f32"])
    if cut == "m" and draw.random() < 0.5:
        fields["rhs"], b = "nk", np.ascontiguousarray(b.transpose(0, 2, 1))
    problem = "grouped_matmul:" + ",".join(f"{name}={value}" for name, value in fields.items())
    np.testing.assert_array_equal(run(cli, draw, problem, a, b, ends), expected, problem)


def draw_moe(cli, draw, rng):
    tokens, experts, top = draw.choice([1, 3, 17, 70]), draw.randint(1, 9), draw.randint(1, 4)
    hidden, width = draw.choice([16, 64, 37]), draw.choice([16, 32, 21])
    # So few weights are not zero that no value passes 256, and bf16 holds them all.
    x = rng.integers(-1, 2, (tokens, hidden)).astype(np.float32)
    gate_up, down = np.zeros((experts, 2 * width, hidden)), np.zeros((experts, hidden, width))
    for weights in (gate_up, down):
        places = rng.integers(0, weights.shape[2], (*weights.shape[:2], 4))
        np.put_along_axis(weights, places, rng.choice([-1, 1], places.shape), 2)
    ids = rng.integers(-1, experts + 1, (tokens, top)).astype(draw.choice([np.int32, np.int64]))
    if draw.random() < 0.15:
        ids[:] = experts - 1
    factors = rng.integers(-4, 5, (tokens, top)).astype(np.float32)
    expected = np.zeros_like(x)
    for token, choice in np.argwhere((ids >= 0) & (ids < experts)):
        gate, up = np.split(gate_up[ids[token, choice]] @ x[token], 2)
        expected[token] += factors[token, choice] * down[ids[token, choice]] @ (gate.clip(0) * up)
    kind = draw.choice(["f16", "bf16", "f32"])
    problem = (
        f"moe:tokens={'?' if draw.random() < 0.15 else tokens},experts={experts},top={top},"
        f"hidden={hidden},width={width},type={kind},expert_weights={kind},result=f32,"
        f"expert_ids=i{8 * ids.itemsize},block={draw.choice([1, 3, 16, 32])}"
    ) + draw.choice(["", "", ",chunk=16", ",chunk=7"])
    arrays = (x, gate_up.astype(np.float32), down.astype(np.float32), ids, factors)
    found = run(cli, draw, problem, *arrays, options=["--activation=relu"])
    np.testing.assert_array_equal(found, expected, problem)


def test_random_experts_are_exact(cli, seed):
    each = draw_moe if seed % 2 else draw_grouped
    each(cli, random.Random(f"experts {seed}"), np.random.default_rng(seed))


@pytest.mark.parametrize("target", ["gfx942", "gfx1201", "sm_90a"])
def test_a_split_sum_is_exact_among_spare_blocks(cli, target):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in [(24, 512), (3, 512, 32)])
    problem = "grouped_matmul:m=24,n=32,k=512,groups=3,block=16,type=f16,result=f32"
    ends = np.array([5, 5, 24], np.int32)
    found = cli.run(problem, a, b, ends, options=["-t", target, "--set=split_k=2"])
    np.testing.assert_array_equal(found, np.concatenate([a[:5] @ b[0], a[5:] @ b[2]]))
