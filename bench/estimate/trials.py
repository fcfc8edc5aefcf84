"""The modelled times of the schedules that the estimate ranks first."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

from bench.estimate import shapes
from bench.estimate.attention_shapes import AttentionShape
from bench.least_squares import Constants
from bench.service import Service
from bench.tools import write_json

Shape = shapes.Shape | AttentionShape
CANDIDATES = 24  # As many as `lanewise tune` tries.
OUTSIDERS, SPREAD = 8, 0.9


@dataclass(frozen=True)
class Trials:
    shape: Shape
    ranked: list[str]  # The best first, less those that spill.
    seconds: dict[str, float]  # Of those, and of any that earlier terms ranked.

    @property
    def regret(self) -> float:
        """The time of the default schedule over that of the best that tuning would find."""
        times = [self.seconds[schedule] for schedule in self.ranked]
        return times[0] / min(times)


def _outsiders(service: Service, shape: Shape, terms: Constants) -> list[str]:
    """The favourites of terms that are wrong at random. Without them, a fit never learns of a good
    schedule that the estimate thinks little of."""
    draw = random.Random(str(shape))
    found = []
    for _ in range(OUTSIDERS):
        wrong = {name: value * draw.lognormvariate(0, SPREAD) for name, value in terms.items()}
        found += service.ask(rank=shape.words, count=1, terms=wrong)
    return found


def try_shape(
    service: Service,
    shape: Shape,
    terms: Constants,
    cache: Path,
    *,
    explores: bool = False,
    count: int = CANDIDATES,
) -> Trials:
    path = cache / f"{shape}.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    ranked = service.ask(rank=shape.words, count=count, terms=terms)
    for schedule in ranked + (_outsiders(service, shape, terms) if explores else []):
        if schedule not in known:
            known[schedule] = service.ask(time=shape.words, schedule=schedule)
    write_json(path, known)
    seconds = {schedule: time for schedule, time in known.items() if time is not None}
    return Trials(shape, [schedule for schedule in ranked if schedule in seconds], seconds)
