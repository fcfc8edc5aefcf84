"""Random quantised products, packed or not, against NumPy and under the sanitizer."""

import random

import numpy as np
from safetensors.numpy import save_file

from differential import test_differential
from differential.random_quantised import FORMATS, draw_quantised
from differential.test_differential import (  # noqa: F401  (pytest looks them up here)
    pytest_generate_tests,
    run_drawn,
)


def draw_wishes(rng, *arguments):
    return ["--strict"] * (rng.random() < 0.1) + test_differential.draw_wishes(rng, *arguments)


def test_drawn_quantised_products_give_the_right_answer(cli, run_drawn, seed):  # noqa: F811
    rng = random.Random(f"quantised {seed}")
    problem = draw_quantised(rng, FORMATS[seed % len(FORMATS)])
    tensors = {f"t{i}": each for i, each in enumerate(problem.arguments)}
    save_file(tensors, cli.folder / "in.safetensors")
    files = [*(f"--input=in.safetensors:{name}" for name in tensors), "--output=out.npy"]
    run_drawn(rng, problem.words, lambda _: files, draw_wishes, packed=0.6)
    np.testing.assert_array_equal(np.load(cli.folder / "out.npy"), problem.expected)
