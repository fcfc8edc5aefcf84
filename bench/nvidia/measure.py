"""The second step, on the GPU's machine and in the folder that bench.nvidia.prepare made: checks
every bundle, then times it beside cuBLAS and tuned Triton, or beside PyTorch's attention."""

import argparse
import json
import sys
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from bench.attention_shapes import Shape
from bench.nvidia import cublas, gpu
from bench.nvidia.runtime import Runtime, build
from bench.problem import Matmul, Row

FOLDER = Path(__file__).resolve().parents[2]
PEERS = ("cublas", "triton")
PRODUCTS_SHARE = 0.7  # Of the time. Attention and the model have the rest.


@dataclass
class Outcome:
    row: Row
    right: bool = False
    seconds: dict[str, float] = field(default_factory=dict)
    triton_setting: str = ""
    triton_tried: str = ""
    notes: list[str] = field(default_factory=list)

    def speed_against(self, peer: str) -> float | None:
        timed = {"lanewise", peer} <= self.seconds.keys()
        return self.seconds[peer] / self.seconds["lanewise"] if timed else None

    def note(self, who: str, error: Exception) -> None:
        self.notes.append(f"{who}: {(str(error).strip() or repr(error)).splitlines()[0][:200]}")


def verify(check: gpu.Check, contender: gpu.Contender) -> None:
    if wrong := check.wrong_elements(contender):
        raise ValueError(f"{wrong} elements are wrong")


def load_and_check(runtime: Runtime, outcome: Outcome) -> gpu.Contender | None:
    def contender(a: gpu.Tensor, b: gpu.Tensor, c: gpu.Tensor) -> gpu.Call:
        def call() -> gpu.Tensor:
            runtime.launch(kernel, a, b, c)
            return c

        return call

    try:
        kernel = runtime.load(FOLDER / "bundles" / outcome.row.name)
        for _ in range(2):  # The second call finds the scratch as the first left it.
            verify(gpu.Check(outcome.row.matmul), contender)
        outcome.right = True
    except (RuntimeError, ValueError) as error:
        outcome.note("lanewise", error)
    print(f"{outcome.row.name}: {'right' if outcome.right else outcome.notes[-1]}", file=sys.stderr)
    return contender if outcome.right else None


def time_row(outcome: Outcome, ours: gpu.Contender, deadline: float) -> None:
    matmul = outcome.row.matmul
    check, timer = gpu.Check(matmul), gpu.Timer(matmul)

    def attempt(who: str, contender: gpu.Contender) -> float | None:
        try:
            verify(check, contender)
            return timer.seconds(contender)
        except Exception as error:  # A peer may refuse a type or a tile, in any way.
            outcome.note(who, error)
            return None

    for who, contender in [("lanewise", ours), ("cublas", cublas.contender(matmul))]:
        if seconds := attempt(who, contender):
            outcome.seconds[who] = seconds
    if not find_spec("triton"):
        return
    from bench.nvidia import triton_tuning

    settings = triton_tuning.candidates(matmul)
    for tried, setting in enumerate(settings, 1):
        seconds = attempt(f"triton {setting}", triton_tuning.contender(matmul, setting))
        if seconds and seconds < outcome.seconds.get("triton", float("inf")):
            outcome.seconds["triton"], outcome.triton_setting = seconds, str(setting)
        outcome.triton_tried = f"{tried}/{len(settings)}"
        if time.monotonic() > deadline:
            break


def measure(target: str, stream: int, rows: list[Row], seconds: float) -> list[Outcome]:
    begun = time.monotonic()
    outcomes = [Outcome(row) for row in rows]
    with ExitStack() as stack:
        compiled = None
        if find_spec("triton"):
            from bench.nvidia import triton_tuning

            compiled = stack.enter_context(triton_tuning.compiling([row.matmul for row in rows]))
        runtime = Runtime(build(FOLDER), target, stream)
        checked = [(outcome, load_and_check(runtime, outcome)) for outcome in outcomes]
        if compiled:
            compiled.wait(max(0, begun + seconds / 2 - time.monotonic()))

    for index, (outcome, ours) in enumerate(checked):
        now = time.monotonic()
        if now > begun + seconds:
            outcome.notes.append("no time was left to time it")
        elif ours:
            time_row(outcome, ours, now + (begun + seconds - now) / (len(rows) - index + 1))
    return outcomes


def compare_layers(plan: dict[str, Any], stream: int, deadline: float) -> list[Any]:
    from bench.nvidia import layers

    runtime = Runtime(build(FOLDER), plan["target"], stream)
    jobs = {
        shape["name"]: partial(
            layers.compare_attention, runtime, FOLDER / "bundles" / shape["name"], Shape(**shape)
        )
        for shape in plan["attention"]
    }
    if plan["model"]:
        jobs["the model"] = partial(layers.compare_model, plan["target"])
    return [
        job()
        if time.monotonic() < deadline
        else layers.Comparison(name, notes=["no time was left"])
        for name, job in jobs.items()
    ]


def table(outcomes: list[Outcome]) -> str:
    def cell(value: float | None, scale: float = 1) -> str:
        return "-" if value is None else f"{value * scale:.2f}"

    heads = ["row", "check", "Lanewise us", "cuBLAS us", "Triton us", "speed / cuBLAS"]
    lines = [[*heads, "speed / Triton", "Triton tried"]]
    for outcome in outcomes:
        times = [cell(outcome.seconds.get(who), 1e6) for who in ("lanewise", *PEERS)]
        speeds = [cell(outcome.speed_against(peer)) for peer in PEERS]
        verdict = "right" if outcome.right else "WRONG"
        lines.append([outcome.row.name, verdict, *times, *speeds, outcome.triton_tried or "-"])
    for kind in dict.fromkeys(outcome.row.kind for outcome in outcomes):
        means = []
        for peer in PEERS:
            known = [s for o in outcomes if o.row.kind == kind and (s := o.speed_against(peer))]
            means.append(cell(geometric_mean(known) if known else None))
        lines.append([f"{kind} (geometric mean)", "", "", "", "", *means, ""])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
        for line in lines
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=420, help="Triton's tuning is cut to fit")
    parser.add_argument("--output", type=Path, default=FOLDER / "results.json")
    options = parser.parse_args()
    if not (FOLDER / "plan.json").exists():
        parser.error("run this in the folder that bench.nvidia.prepare made")
    plan = json.loads((FOLDER / "plan.json").read_text())
    rows = [Row(row["name"], row["kind"], Matmul(**row["matmul"])) for row in plan["rows"]]

    stream, deadline = gpu.start(), time.monotonic() + options.seconds
    outcomes = measure(plan["target"], stream, rows, PRODUCTS_SHARE * options.seconds)

    print(f"{plan['target']} code on {gpu.describe()}\n{table(outcomes)}")
    for outcome in outcomes:
        for note in outcome.notes:
            print(f"note: {outcome.row.name}: {note}")
    layers = compare_layers(plan, stream, deadline) if plan["attention"] or plan["model"] else []
    print(*layers, sep="\n")
    report = {
        "device": gpu.describe(),
        "rows": [asdict(outcome) for outcome in outcomes],
        "layers": [asdict(comparison) for comparison in layers],
    }
    options.output.write_text(json.dumps(report, indent=2))
    return 0 if all(each.right is not False for each in [*outcomes, *layers]) else 1


if __name__ == "__main__":
    sys.exit(main())
