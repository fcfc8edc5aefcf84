"""Fits the terms of the scheduler's estimate to the timing model on random shapes, and reports on
other random shapes how much the default schedule loses to the best that tuning would find.

Each round times the schedules that the terms so far rank first, and then fits to all that have been
timed. The fit starts from the terms in the family's terms.h, and prints new ones to
put there. Times are kept in the cache, so clear its `estimate` folders after a change to the code
generator. Whoever changes the estimate after studying the judged shapes must rename their series.
"""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from bench import documents
from bench.documents import Table
from bench.estimate.attention_shapes import draw_attention
from bench.estimate.fit import fit_terms
from bench.estimate.shapes import draw_shape
from bench.estimate.trials import CANDIDATES, Shape, Trials, try_shape
from bench.least_squares import Constants
from bench.problem import CHIPS
from bench.service import Service, Services
from bench.tools import ROOT, Failure, Tools


@dataclass(frozen=True)
class Family:
    program: str
    draw: Callable[[str, int], Shape]
    candidates: int  # That are timed for each shape.
    table: str  # In docs/tuning.md.


FAMILIES = {
    "product": Family("reestimate", draw_shape, CANDIDATES, "regret"),
    "attention": Family("reestimate-attention", draw_attention, 10, "attention-regret"),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.estimate", description=__doc__)
    add = parser.add_argument
    add("--family", choices=FAMILIES, default="product")
    add("--rounds", type=int, default=2, metavar="N", help="of the fit; 0 only reports")
    add("--shapes", type=int, default=224, metavar="N", help="to fit on")
    add("--unseen", type=int, default=56, metavar="N", help="shapes to report on")
    add("--write", action="store_true", help="put the report in the docs; needs --rounds 0")
    add("--jobs", type=int, default=os.cpu_count(), metavar="N")
    add("--cache", type=Path, default=ROOT / "build/bench-cache", metavar="DIR")
    add("--programs", type=Path, default=ROOT / "build/bin", metavar="DIR")
    arguments = parser.parse_args()
    if min(arguments.shapes, arguments.unseen, arguments.jobs) < 1:
        parser.error("--shapes, --unseen and --jobs must be 1 or more")
    if arguments.write and arguments.rounds > 0:
        parser.error("the docs describe the estimate as it is built: pass --rounds 0")
    return arguments


def regret_table(trials: Sequence[Trials], family: Family) -> Table:
    groups = {"**All**": trials} | {
        chip: [each for each in trials if each.shape.chip.name == chip] for chip in CHIPS
    }
    table = [["Chip", "Shapes", f"Default over the best of {family.candidates}", "Worst"]]
    for name, group in groups.items():
        if regrets := [each.regret for each in group]:
            table.append(
                [name, str(len(group)), f"{geometric_mean(regrets):.3f}", f"{max(regrets):.3f}"]
            )
    return table


def main() -> None:
    arguments = parse_arguments()
    tools = Tools(arguments.programs.resolve(), arguments.cache.resolve())
    family = FAMILIES[arguments.family]
    program, cache = (
        tools.programs / family.program,
        tools.cache / f"estimate-{tools.model_version}",
    )
    with ExitStack() as stack:
        services = Services(program, arguments.jobs, stack)

        def try_series(series: str, count: int, terms: Constants) -> list[Trials]:
            shapes = [family.draw(series, number) for number in range(count)]
            work = partial(
                try_shape,
                terms=terms,
                cache=cache,
                explores=series == "fitted",
                count=family.candidates,
            )
            tried = services.map(work, shapes, key=str)
            return [each for each in tried if each.ranked]

        terms = services.greeting
        for _ in range(arguments.rounds):
            trials = try_series("fitted", arguments.shapes, terms)
            print("before this round:", *regret_table(trials, family)[1][1:], file=sys.stderr)
            terms = fit_terms(Service(program, stack), trials, terms)
        print(
            *(f"double {name} = {value:g};" for name, value in terms.items()), sep="\n", flush=True
        )
        table = regret_table(try_series("judged", arguments.unseen, terms), family)

    print(f"\nOn shapes that are not fitted on:\n\n{documents.markdown(table)}")
    if arguments.write:
        documents.rewrite(ROOT / "docs/tuning.md", {family.table: table})


if __name__ == "__main__":
    try:
        main()
    except (Failure, OSError) as error:
        sys.exit(f"error: {error}")
