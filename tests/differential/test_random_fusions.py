"""Random products that may share a launch, against NumPy and under the sanitizer."""

import random

from differential import test_differential
from differential.random_fusions import draw_fusion
from differential.random_norm_fusions import draw_normed_products, draw_quantised_norm
from differential.test_differential import (  # noqa: F401  (pytest looks the last two up here)
    check_exact_problem,
    check_rounding_problem,
    draw_rows_wishes,
    pytest_generate_tests,
    run_drawn,
)


def draw_wishes(rng, *arguments):
    fusing = f"--fuse={rng.choice(['all', 'all', 'auto', 'none'])}"
    return [fusing, *test_differential.draw_wishes(rng, *arguments)]


def test_drawn_fusions_give_the_right_answer(cli, run_drawn, seed):  # noqa: F811
    rng = random.Random(f"fusions {seed}")
    check_exact_problem(rng, run_drawn, cli.folder, draw_fusion, draw_wishes)


def test_drawn_norms_join_what_follows_them(run_drawn, seed):  # noqa: F811
    rng = random.Random(f"norm fusions {seed}")
    if seed % 2 == 0:
        check_rounding_problem(rng, run_drawn, seed, draw_normed_products, draw_wishes)
    else:
        check_rounding_problem(rng, run_drawn, seed, draw_quantised_norm, draw_rows_wishes)
