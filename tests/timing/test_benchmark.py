import shutil
import subprocess
from pathlib import Path

import pytest

from bench import documents, tables
from bench.problem import CHIPS, rows
from bench.results import Results
from bench.tools import ROOT, write_json


@pytest.mark.parametrize("split", [1, 4])
def test_spot_check_tells_right_from_wrong(cli, split):
    problem = ["300x200x1000", "--rhs", "nk", "--set", f"split_k={split}"]
    cli("compile", *problem, "-t", "mi300x", "-o", "bundle")

    def status(layout):
        command = [cli.program.with_name("spot-check"), cli.folder / "bundle", "mk", layout]
        return subprocess.run(command, capture_output=True).returncode

    assert (status("nk"), status("kn")) == (0, 1)


def results_of(folder, chip, seconds, version=2):
    """`seconds` has each compiler's, by row. None is a failure."""
    for name, times in seconds.items():
        for compiler, time in zip(tables.NAMES, times, strict=False):
            figures = {"seconds": time, "roofline_seconds": 1, "launch_seconds": 1}
            entry = figures | {"model_error": 0.05} if time else {"failure": "crashed"}
            write_json(folder / "cache" / chip / name / f"{compiler}.json", entry)
    (folder / "kept.tsv").touch()
    results = Results(folder / "kept.tsv", version)
    results.update(folder / "cache")
    return results


def test_the_headline_covers_every_native_row_and_takes_the_best_peer(tmp_path):
    seconds = {
        "square_1024_f16": (2, 4, 8),
        "square_4096_f16": (16, None, 8),
        "square_8192_bf16": (8, 8, 8, 1),
        "square_8192_f8": (1, 100, 100),
        "square_4096_i8": (None, 2, 2),
    }
    sections = tables.sections(results_of(tmp_path, "mi210", seconds).by_chip())

    native = sum(not row.matmul.input_type.startswith("f8") for row in rows())
    assert sections["headline"][1:] == [["mi210", f"3 of {native}", "2.00", "2", "8.00", "5%", ""]]
    assert sections["peers"][1][1:4] == ["0.71 over 2", "0.79 over 3", "8.00 over 1"]
    assert sections["peers"][1][-1] == "0.01 over 1"
    assert len(sections["failures"]) == 1 + 2


def test_results_are_kept_for_as_long_as_the_model_is(tmp_path):
    results = results_of(tmp_path, "mi300x", {"square_1024_f16": (2, None, 8)})
    results.save()

    def outcome(version):
        return Results(tmp_path / "kept.tsv", version).outcome(CHIPS["mi300x"], rows()[0])

    assert outcome(2) == results.outcome(CHIPS["mi300x"], rows()[0])
    assert outcome(2).failures == {"triton": "crashed"}
    assert outcome(3).figures == {}


def test_the_published_tables_are_those_of_the_kept_results(cli, tmp_path):
    version = cli.json("profile", "16x16x16", "-t", "mi300x")["model_version"]
    sections = tables.sections(Results(ROOT / "docs/performance.tsv", version).by_chip())
    assert len(sections["headline"]) == 1 + len(CHIPS)
    for page in (ROOT / "README.md", ROOT / "docs/performance.md"):
        copy = Path(shutil.copy(page, tmp_path))
        documents.rewrite(copy, sections)
        assert copy.read_text() == page.read_text()


def test_an_activation_before_a_skinny_product_is_not_computed_in_every_wave(cli):
    def seconds(*problem):
        return cli.json("profile", *problem, "-t", "mi300x")["modelled_seconds"]

    plain = seconds("1x4096x4096", "--types", "bf16,bf16,bf16", "--rhs", "nk")
    assert seconds(ROOT / "bench/workloads/activation_linear_m1.mlir") < 1.5 * plain
