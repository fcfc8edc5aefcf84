"""Random convolutions, in every way that they can go, against NumPy and under the sanitizer."""

import random

from differential.random_convolutions import draw_convolution
from differential.test_differential import (  # noqa: F401  (pytest looks the last two up here)
    check_exact_problem,
    pytest_generate_tests,
    run_drawn,
)


def draw_wishes(rng, *_):
    """So small a convolution would always stay in place, unless it is asked for blocks."""
    wishes = ["--strict"] if rng.random() < 0.1 else []
    if rng.random() < 0.3:
        return wishes
    wishes.append("--set=rows_blocks=on")
    if rng.random() < 0.4:  # With a field of products, it is copied and not folded.
        wishes.append("--set=split_k=1")
    loops = rng.sample(range(5), rng.choice([0, 1, 2, 3]))
    return wishes + [f"--set=rows_block_{x}={rng.choice([2, 3, 4, 8])}" for x in loops]


def test_drawn_convolutions_give_the_right_answer(cli, run_drawn, seed):  # noqa: F811
    rng = random.Random(f"convolutions {seed}")
    check_exact_problem(rng, run_drawn, cli.folder, draw_convolution, draw_wishes)
