"""Random problems under random schedules, with the sanitizer on.

Each seed draws a function around products, and one around reductions and lookups. Most are of small
whole numbers under nests of views, of which NumPy is an exact judge.
The others draw fused arithmetic that rounds, which only `--check` can judge.

`pytest tests/differential --seeds 0:5000` runs more, and `--seeds 17` just that one. With
`--gpu sm_90` the kernels are compiled for that target and run on this machine's GPU.
"""

import json
import random
import shlex

import pytest

from differential.exact_problem import draw_exact_problem
from differential.mirrored import mirrored_files
from differential.random_norms import draw_norm
from differential.random_problem import draw_problem
from differential.random_rows import draw_rows_problem

ROUNDING_SEEDS = 5  # One in so many.
TARGETS = [
    *["gfx908", "gfx90a", "gfx942", "gfx942", "gfx950", "gfx950"],
    *["gfx1100", "gfx1151", "gfx1201", "sm_80", "sm_89", "sm_90a"],
]
SWITCH = ["on", "off"]
TILES = [8, 16, 32, 48, 64, 96, 128, 160]
FIELDS = {
    "swap_operands": SWITCH,
    "tile_m": TILES,
    "tile_n": TILES,
    "tile_k": [16, 32, 48, 64, 128, 256],
    "waves_m": [1, 2, 4],
    "waves_n": [1, 2, 4],
    "waves_k": [1, 2, 4],
    "split_k": [1, 2, 3, 5, 6, 8],
    "persistent": [1, 2],
    "split_tail": [1, 2],
    "split_groups": [2, 3],
    "stages": [1, 2, 3, 4],
    "lds_buffers": [1, 2, 3],
    "prefetch_fragments": SWITCH,
    "drain": SWITCH,
    "promote_result": SWITCH,
    "group_m": [1, 2, 3, 8],
    "dies": [1, 2, 8],
    "pad_m": ["on"],
    "pad_n": ["on"],
    "pad_k": ["on"],
    "vector_bytes": [2, 4, 8],
    "non_temporal": ["lhs", "rhs", "both"],
}
ROWS_FIELDS = {
    "rows_along": ["k", "m"],
    "rows_vector": [1, 2, 4, 8],
    "rows_lanes_k": [1, 2, 8, 32, 64],
    "rows_waves_k": [1, 2, 4],
    "rows_waves_m": [1, 2, 4],
    "rows_depth": [1, 2, 3, 5],
    "rows_split": [1, 2, 3, 7, 40],
    "rows_loop": SWITCH,
}


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first, _, last = metafunc.config.getoption("seeds").partition(":")
        metafunc.parametrize("seed", range(int(first), int(last or int(first) + 1)))


def draw_demands(rng, packed=0.3):
    """Options that every valid program can meet, so that a refusal of them is a failure."""
    demands = ["--set=address_bits=64"] if rng.random() < 0.25 else []
    if rng.random() < packed:
        demands.append(f"--data-tiling={rng.choice(['rhs', 'rhs', 'all'])}")
    return demands


def draw_wishes(rng, target, instructions):
    """Options that fix part of the schedule, and may not fit the problem or one another."""
    if rng.random() < 0.25:
        return []
    fixed = rng.sample(sorted(FIELDS), rng.choice([0, 1, 2, 4, 7]))
    wishes = [f"--set={field}={rng.choice(FIELDS[field])}" for field in fixed]
    copies = target.startswith("sm_") or target == "gfx950"
    paths = ["lds", "registers", *(["async"] if copies else [])]
    paths += ["tensor"] * (target == "sm_90a")
    wishes += [f"--set={x}_path={rng.choice(paths)}" for x in ("lhs", "rhs") if rng.random() < 0.4]
    if target == "gfx950" and rng.random() < 0.3:
        wishes = [x for x in wishes if "_path" not in x] + ["--set=lhs_path=async,rhs_path=async"]
    if rng.random() < 0.3:  # Short steps and no split, so that small problems run a whole pipeline.
        wishes += [x for x in ("--set=tile_k=32", "--set=split_k=1") if x[6:12] not in str(wishes)]
    if instructions and rng.random() < 0.3:
        wishes.append(f"--set=instruction={rng.choice(instructions)}")
    elif target in ("gfx942", "gfx950") and rng.random() < 0.3:
        wishes.append("--virtual-dense=on")
    rng.shuffle(wishes)
    return wishes


def draw_rows_wishes(rng, *_):
    fixed = rng.sample(sorted(ROWS_FIELDS), rng.choice([0, 0, 1, 2, 4, 6]))
    strict = ["--strict"] if rng.random() < 0.2 else []
    return [*strict, *(f"--set={field}={rng.choice(ROWS_FIELDS[field])}" for field in fixed)]


@pytest.fixture
def run_drawn(cli, instructions, seed, pytestconfig):
    """Runs a function under a drawn target and schedule, and holds it to the check."""
    gpu = pytestconfig.getoption("gpu")
    device = [f"--device={'cuda' if gpu.startswith('sm_') else 'hip'}"] if gpu else ["--sanitize"]

    def run(rng, source, arguments, draw_wishes, packed=0.3):
        """The source is MLIR text, or the words of a shorthand."""
        problem, text = source, ""
        if isinstance(source, str):
            problem, text = ["drawn.mlir"], source
            (cli.folder / "drawn.mlir").write_text(text)
        target = gpu or rng.choice(TARGETS)
        likely = [row["mnemonic"] for row in instructions[target] if f"x{row['lhs']}>" in text]
        demands, wishes = draw_demands(rng, packed), draw_wishes(rng, target, likely)
        command = ["compile", *problem, "-t", target, *demands, "-o", "drawn", "--json"]
        while (done := cli(*command, *wishes, status=None)).returncode == 2 and wishes:
            wishes.pop()
        options = shlex.join([*problem, "-t", target, *demands, *wishes])
        print(f"to repeat: pytest tests/differential --seeds {seed}  # {options}")
        assert done.returncode == 0, done.stderr
        sizes = json.loads(done.stdout)["sizes"]
        if target.startswith("gfx"):  # The run below takes one path through one variant.
            assert cli.json("hazards", "drawn")["findings"] == []
        done = cli("run", "drawn", *arguments(sizes), "--check", *device, "--json", status=None)
        assert done.returncode == 0, done.stderr
        report = json.loads(done.stdout)
        assert gpu or report["findings"] == []
        assert report["check"]["compared"] >= 0.9 * report["check"]["elements"]

    return run


def check_rounding_problem(rng, run_drawn, seed, draw, wishes):
    text, extents = draw(rng)

    def arguments(sizes):
        return [f"--seed={seed}", *(f"--size={x}={extents[x]}" for x in sizes)]

    run_drawn(rng, text, arguments, wishes)


def check_exact_problem(rng, run_drawn, folder, draw, wishes):
    text, arguments, results = draw(rng)
    with mirrored_files(folder, arguments, results) as files:
        run_drawn(rng, text, lambda _: files, wishes)


def test_drawn_products_give_the_right_answer(cli, run_drawn, seed):
    rng = random.Random(seed)
    if seed % ROUNDING_SEEDS == 0:
        check_rounding_problem(rng, run_drawn, seed, draw_problem, draw_wishes)
    else:
        check_exact_problem(rng, run_drawn, cli.folder, draw_exact_problem, draw_wishes)


def test_drawn_reductions_and_lookups_give_the_right_answer(cli, run_drawn, seed):
    rng = random.Random(f"rows {seed}")
    if seed % ROUNDING_SEEDS == 0:
        check_rounding_problem(rng, run_drawn, seed, draw_norm, draw_rows_wishes)
    else:
        check_exact_problem(rng, run_drawn, cli.folder, draw_rows_problem, draw_rows_wishes)
