"""Measures Lanewise against Triton, IREE and AITER, and rewrites the tables in the docs.

The peers' kernels are kept in the cache, so a run can be interrupted and resumed. Every row's
figures are kept in docs/performance.tsv, so after a change to the compiler only Lanewise's side
need be done again. AITER takes part if $AITER_DIR names a checkout.
"""

import argparse
import fnmatch
import json
import sys
from collections.abc import Callable
from pathlib import Path

from bench import documents, figures, tables
from bench.peers.store import Store
from bench.problem import CHIPS, Chip, Row, rows
from bench.results import NAMES, Results
from bench.side_by_side import TRITON_TRIALS, Contest
from bench.tools import ROOT, Json, Tools, write_json

DOCS = ROOT / "docs"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("--chip", action="append", choices=CHIPS, help="only this chip; may be repeated")
    add("--row", action="append", metavar="PATTERN", help="only rows of such a name or class")
    parts = [*NAMES, *figures.SECTIONS, "tables"]
    add("--only", action="append", choices=parts, help="only this part; may be repeated")
    add("--skip-compile-times", action="store_true", help="do not time the peers' compilers")
    add(
        "--triton-trials", type=int, default=TRITON_TRIALS, metavar="N", help="configurations a row"
    )
    add("--cache", type=Path, default=ROOT / "build/bench-cache", metavar="DIR")
    add("--programs", type=Path, default=ROOT / "build/bin", metavar="DIR")
    arguments = parser.parse_args()
    arguments.only = arguments.only or parts
    arguments.chips = [CHIPS[name] for name in arguments.chip or CHIPS]
    arguments.rows = [
        row
        for row in rows()
        if any(fnmatch.filter([row.name, row.kind], pattern) for pattern in arguments.row or ["*"])
    ]
    if not arguments.rows:
        parser.error("no row of bench/shapes.tsv has such a name or class")
    return arguments


def run_row(
    arguments: argparse.Namespace, tools: Tools, store: Store, chip: Chip, row: Row
) -> None:
    contest = Contest(tools, store, row.on(chip), chip)
    timed = not arguments.skip_compile_times
    contestants: dict[str, Callable[[], Json]] = {
        "lanewise": contest.lanewise,
        "triton": lambda: contest.triton(time_compiler=timed, wanted=arguments.triton_trials),
        "iree": lambda: contest.iree(time_compiler=timed),
        "aiter": contest.aiter,
    }
    for name, contestant in contestants.items():
        if name in arguments.only and (found := contestant()):
            write_json(tools.results / chip.name / row.name / f"{name}.json", found)


def main() -> None:
    arguments = parse_arguments()
    tools = Tools(arguments.programs.resolve(), arguments.cache.resolve())
    store = Store(tools.cache)
    results = Results(DOCS / "performance.tsv", tools.model_version)
    if set(NAMES) & set(arguments.only):
        for chip in arguments.chips:
            for row in arguments.rows:
                run_row(arguments, tools, store, chip, row)
                results.update(tools.results)
                print(tables.progress_line(results.outcome(chip, row)), flush=True)
    for name, measure in figures.SECTIONS.items():
        wanted = name in arguments.only and not (arguments.chip or arguments.row)
        if wanted and (table := measure(tools, store)):
            write_json(tools.results / f"{name}.json", table)

    results.update(tools.results)
    sections = tables.sections(results.by_chip())
    for name in figures.SECTIONS:
        if (path := tools.results / f"{name}.json").exists():
            sections[name] = json.loads(path.read_text())
            if name in arguments.only:
                print(documents.markdown(sections[name]), end="\n\n")
    print(documents.markdown(sections["headline"]))
    if "tables" in arguments.only:
        results.save()
        for page in (ROOT / "README.md", *DOCS.glob("*.md")):
            documents.rewrite(page, sections)
        (DOCS / "images/performance.svg").write_text(tables.plot(results.by_chip()))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("interrupted; the same command resumes")
