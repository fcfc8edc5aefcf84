"""Random attention with random schedules, against NumPy, the check and the sanitizer."""

import random

import numpy as np

from differential.random_attention import draw_attention
from differential.random_pages import draw_pages

TARGETS = ["gfx908", "gfx90a", "gfx942", "gfx942", "gfx950", "gfx950", "gfx1100", "gfx1201"]
TARGETS += ["sm_80", "sm_90a"]
WISHES = {
    "side": [16, 32],
    "waves_m": [1, 2, 4, 8],
    "waves_n": [1, 2, 4],
    "waves_k": [1, 2, 4],
    "tile_k": [32, 64, 128],
    "tile_n": [32, 64],
    "split": [1, 2, 3, 7, 40],
    "path": ["lds", "async", "registers"],
    "buffers": [1, 2, 3],
    "stages": [1, 2, 3],
    "sums_apart": ["off", "on"],
    "queries": ["registers", "lds"],
}
# Of the error's norm over the result's: one rounding of the weights, and one of the result.
UNITS = {"f16": 2**-11, "bf16": 2**-8, "f32": 2**-17}


def pytest_generate_tests(metafunc):
    """A case takes longer than a product's, so these take only some of the seeds."""
    first, _, end = metafunc.config.getoption("seeds").partition(":")
    step = 8 if "paged" in metafunc.function.__name__ else 2
    metafunc.parametrize("seed", range(int(first), int(end), step) if end else [int(first)])


def compile_with_wishes(cli, rng, problem):
    """Gives up one wish after another, until some schedule meets those that are left."""
    target, fields = rng.choice(TARGETS), rng.sample(sorted(WISHES), rng.randint(0, 5))
    wishes = [f"--set=attention_{field}={rng.choice(WISHES[field])}" for field in fields]
    while True:
        done = cli("compile", problem, "-t", target, "-o", "bundle", *wishes, status=None)
        if done.returncode == 0:
            print(target, *wishes)
            return
        assert wishes and "no schedule of attention" in done.stderr, done.stderr
        wishes.pop()


def run(cli, arrays, results):
    """Gives the results, and how many launches they took."""
    files = [f"-oout{number}.npy" for number in range(results)]
    for number, array in enumerate(arrays):
        np.save(cli.folder / f"in{number}.npy", array)
        files += ["-i", f"in{number}.npy"]
    report = cli.json("run", "bundle", *files, "--check", "--sanitize")
    assert report["findings"] == []
    return [np.load(cli.folder / f"out{i}.npy") for i in range(results)], len(report["kernels"])


def assert_near(results, exact, element):
    error = np.linalg.norm(results[0].astype(np.float64) - exact[0])
    assert error <= UNITS[element] * np.linalg.norm(exact[0])
    if len(results) > 1:
        np.testing.assert_allclose(results[1], exact[1], rtol=1e-5, atol=2e-5)


def test_drawn_attention_gives_the_right_answer(cli, seed):
    rng = random.Random(f"attention {seed}")
    attention = draw_attention(rng)
    print(attention)
    (cli.folder / "f.mlir").write_text(attention.text())
    compile_with_wishes(cli, rng, "f.mlir")
    given = attention.arguments(np.random.default_rng(seed), rng.choice([1, 1, 2, 3]))
    results, launches = run(cli, attention.in_memory(given), 1 + attention.lse)
    assert launches == 1
    # A softmax of 16 bits rounds its scores, and only the check follows that.
    if attention.softmax == "f32":
        assert_near(results, attention.exact(given), attention.element)


def test_drawn_paged_attention_gives_the_right_answer(cli, seed):
    rng = random.Random(f"pages {seed}")
    pages = draw_pages(rng)
    print(pages)
    compile_with_wishes(cli, rng, pages.shorthand())
    given = pages.arguments(np.random.default_rng(seed))
    results, launches = run(cli, given.values(), 2)
    assert launches <= (2 if pages.block == 1 else 4)
    tokens = pages.starts[-1]
    assert_near([each[:tokens] for each in results], pages.exact(given), pages.element)
    assert (results[0][tokens:] == 0).all()
