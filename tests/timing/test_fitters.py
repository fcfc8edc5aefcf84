"""The fitters of the timing model and of the scheduler's estimate."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pytest

from bench import least_squares
from bench.estimate.fit import fit_terms
from bench.estimate.shapes import draw_shape
from bench.estimate.trials import Trials, try_shape
from bench.service import Service
from bench.tools import ROOT

GUARDED_SHAPES = 14  # Two on each drawn chip.


def test_least_squares_finds_the_constants_despite_outliers():
    sizes = np.geomspace(1, 1000, 40)
    measured = 2 + sizes / 30
    measured[::10] *= 3

    def residuals(constants):
        return np.log((constants["launch"] + sizes / constants["rate"]) / measured)

    start = {"launch": 0.5, "rate": 100}
    found = least_squares.fit(residuals, start, np.ones(40), outlier=0.05, rounds=10)
    assert found == pytest.approx({"launch": 2, "rate": 30}, rel=0.03)


@pytest.fixture
def service(cli):
    with ExitStack() as stack:
        yield lambda name: Service(cli.program.with_name(name), stack)


@pytest.mark.parametrize(
    ("program", "header", "most"),
    [
        ("retime", "timing/calibration.h", 12),
        ("reestimate", "kernels/gemm/scheduling/terms.h", 22),
        ("reestimate-attention", "kernels/attention/terms.h", 31),
    ],
)
def test_a_fitter_sees_every_constant(service, program, header, most):
    fields = re.search(r"(?s)struct \w+ \{.*?\n\};", (ROOT / "src" / header).read_text())[0]
    written = {name: float(value) for name, value in re.findall(r"(\w+) = ([\d.e-]+);", fields)}
    assert service(program).greeting == written
    assert len(written) <= most


def test_the_default_schedule_is_near_the_best_on_unseen_shapes(service, tmp_path):
    """It guards against a worse ranking. docs/tuning.md has a wider sample, with its outliers."""
    estimate = service("reestimate")
    shapes = [draw_shape("unseen", number) for number in range(GUARDED_SHAPES)]
    regrets = [try_shape(estimate, each, estimate.greeting, tmp_path).regret for each in shapes]
    assert geometric_mean(regrets) <= 1.04
    assert max(regrets) <= 1.15


def test_the_fit_recovers_the_terms_that_made_the_times(service):
    oracle = service("reestimate")
    truth = oracle.greeting | {"missBytesPerCycle": oracle.greeting["missBytesPerCycle"] / 2}
    trials, done = [], 0
    for shape in [draw_shape("fitted", number) for number in range(24)]:
        ranked = oracle.ask(rank=shape.words, count=8, terms=oracle.greeting)
        oracle.ask(keep=shape.words, schedules=ranked)
        times = oracle.ask(terms=truth)[done:]
        trials.append(Trials(shape, ranked, dict(zip(ranked, times, strict=True))))
        done += len(ranked)

    found = fit_terms(service("reestimate"), trials, oracle.greeting)

    assert found["missBytesPerCycle"] == pytest.approx(truth["missBytesPerCycle"], rel=0.1)


def test_the_stated_error_is_the_one_in_the_docs(cli):
    page = (ROOT / "docs/timing-model.md").read_text()
    rows = re.findall(r"\| On (\w+) \| (\d+) \| [\d.]+ \| ([\d.]+)% \| ([\d.]+)% \|", page)
    assert rows
    for chip, count, mean, ninth_decile in rows:
        stated = cli.json("profile", "16x16x16", "-t", chip)["known_error"]
        expected = [int(count), float(mean) / 100, float(ninth_decile) / 100]
        assert list(stated.values()) == pytest.approx(expected)


@pytest.mark.skipif(
    not (os.environ.get("AITER_DIR") and os.environ.get("LANEWISE_SILICON_DIR")),
    reason="AITER_DIR or LANEWISE_SILICON_DIR is not set",
)
def test_the_model_agrees_with_a_sample_of_measured_times(cli):
    options = [
        "--rounds=0",
        "--every=12",
        "--cache",
        cli.folder,
        "--programs",
        Path(cli.program).parent,
    ]
    command = [sys.executable, "-m", "bench.silicon", *options]
    report = subprocess.check_output(command, cwd=ROOT, text=True)
    ratio, error = re.search(r"All products\*\* \| \d+ \| ([\d.]+) \| ([\d.]+)%", report).groups()
    assert float(ratio) == pytest.approx(1, abs=0.05)
    assert float(error) <= 7
