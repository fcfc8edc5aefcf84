"""Random products and attention on Hopper's wgmma, by each path that leads to it."""

import random

from differential.test_differential import pytest_generate_tests  # noqa: F401

TYPES = {
    "f16,f16,f32": "wgmma.m64k16.f16.f16",
    "bf16,bf16,bf16": "wgmma.m64k16.bf16.bf16",
    "i8,i8,i32": "wgmma.m64k32.s8.s8",
    "f8E4M3FN,f8E5M2,f32": None,  # Its name depends on which operand comes first.
}
PRODUCT_FIELDS = {
    "tile_k": [16, 32, 48, 64, 96, 128, 256],
    "split_k": [1, 1, 2, 3],
    "persistent": ["off", 1],
    "stages": [1, 2, 3],
    "lds_buffers": [1, 2, 3, 4, 5],
    "prefetch_fragments": ["on", "off"],
    "promote_result": ["on", "off"],
    "drain": ["on"],
}
ATTENTION_FIELDS = {
    "attention_waves_m": [4, 8],
    "attention_tile_m": [64, 128, 256],
    "attention_tile_k": [16, 32, 64, 128],
    "attention_split": [1, 2, 3],
    "attention_buffers": [1, 2, 3],
    "attention_stages": [1, 2, 3],
    "attention_queries": ["registers", "lds"],
}


def extent(draw, most):
    """Mostly one that keeps rows aligned, as a tensor copy needs."""
    return draw.randint(1, most) if draw.random() < 0.2 else 16 * draw.randint(1, most // 16)


def wishes_from(draw, fields, count):
    return [
        f"--set={name}={draw.choice(fields[name])}" for name in draw.sample(list(fields), count)
    ]


def check(cli, problem, wishes, sizes):
    """The last wishes are dropped until the rest can be met."""
    command = ["compile", *problem, "-t", "h100", "-o", "drawn"]
    while (done := cli(*command, *wishes, status=None)).returncode == 2 and wishes:
        wishes.pop()
    print(*command, *wishes, *sizes)
    assert done.returncode == 0, done.stderr
    cli.checks("drawn", *sizes)


def test_a_random_product_passes_the_check(cli, seed):
    draw = random.Random(seed)
    extents = {"m": extent(draw, 300), "n": extent(draw, 300), "k": extent(draw, 700)}
    dynamic = draw.choice("mnk") if draw.random() < 0.1 else None
    types, swapped = draw.choice(list(TYPES)), draw.random() < 0.4
    problem = ["x".join("?" if name == dynamic else str(size) for name, size in extents.items())]
    problem += ["--types", types, "--batch", draw.choice([1, 1, 3])]
    problem += ["--lhs", draw.choice(["mk", "mk", "km"]), "--rhs", draw.choice(["nk", "nk", "kn"])]
    problem += ["--bias"] * (draw.random() < 0.2)

    mixed = "wgmma.m64k32." + ("e5m2.e4m3" if swapped else "e4m3.e5m2")
    problem += [f"--set=instruction={TYPES[types] or mixed}"]
    stacked, shared = "nm" if swapped else "mn"
    waves = draw.choice([4, 8])
    wishes = [
        f"--set=swap_operands={'on' if swapped else 'off'},waves_{stacked}={waves}",
        f"--set=tile_{stacked}={16 * waves * draw.choice([1, 1, 2, 3])}",
        f"--set=tile_{shared}={draw.choice([8, 16, 24, 32, 40, 64, 96, 128, 192, 256, 320])}",
    ][: draw.randint(1, 3)]
    wishes += [f"--set={x}_path={draw.choice(['lds', 'async', 'tensor'])}" for x in ("lhs", "rhs")]
    wishes += wishes_from(draw, PRODUCT_FIELDS, draw.randint(1, 4))
    check(cli, problem, wishes, [f"--size={dynamic}={extents[dynamic]}"] if dynamic else [])


def test_a_random_attention_passes_the_check(cli, seed):
    draw = random.Random(f"attention {seed}")
    heads, queries = draw.choice([1, 2, 4]), draw.randint(1, 200)
    keys, is_dynamic = queries + draw.randint(0, 200), draw.random() < 0.1
    fields = [f"heads={heads},kv_heads={draw.choice([1, heads])},batch={draw.randint(1, 2)}"]
    fields += [f"queries={queries},keys={'?' if is_dynamic else keys}"]
    fields += [f"size={draw.choice([16, 40, 64, 72, 128])},type={draw.choice(['f16', 'bf16'])}"]
    fields += draw.sample(
        ["causal", "sinks", "mask", "length_first=qkv", "value_size=48", "cache=f8E4M3FN"], 2
    )
    wishes = [f"--set=attention_path={draw.choice(['lds', 'async', 'tensor', 'tensor'])}"]
    wishes += wishes_from(draw, ATTENTION_FIELDS, draw.randint(0, 3))
    problem = ["attention:" + ",".join(fields), "--set=attention_side=64"]
    check(cli, problem, wishes, [f"--size=k={keys}"] * is_dynamic)
