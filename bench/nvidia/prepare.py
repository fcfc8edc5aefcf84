"""The first step, with no GPU: compiles the shapes into a folder that holds all that
bench.nvidia.measure needs of this project."""

import argparse
import json
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from bench.attention_shapes import Shape
from bench.nvidia.compiler import ROOT, add_options, lanewise
from bench.nvidia.shapes import attention_rows, nvidia_rows, shorthand_of, suits_sdpa
from bench.problem import Row

LARGEST_FOLDER_MIB = 40
OUR_FILES = [
    "LICENSE",
    "include/lanewise/lanewise.h",
    "src/api/*.h",
    "src/api/runtime/*",
    "src/bundle/*",
    "src/runtime/*",
    "src/support/*",
    "bench/__init__.py",
    "bench/attention_shapes.py",
    "bench/problem.py",
    "bench/nvidia/*.py",
    "bench/peers/*.py",
]
LIBRARIES = ["fmt", "nlohmann", "tl"]


def copy_sources(folder: Path, headers: Path) -> None:
    for pattern in OUR_FILES:
        for source in ROOT.glob(pattern):
            copy = folder / source.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)
    for library in LIBRARIES:
        shutil.copytree(headers / library, folder / "include" / library)


def prepare(
    folder: Path,
    target: str,
    rows: Sequence[Row],
    program: Path,
    headers: Path = Path("/usr/include"),
    attention: Sequence[Shape] = (),
    model: bool = False,
) -> float:
    """The folder appears whole or not at all. Gives its size in MiB."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        draft = Path(temporary, "draft")
        (draft / "bundles").mkdir(parents=True)
        copy_sources(draft, headers)
        problems = {row.name: row.matmul.arguments for row in rows}
        for name, problem in (problems | {x.name: [shorthand_of(x)] for x in attention}).items():
            report = lanewise(
                program, "compile", *problem, "-t", target, "-o", draft / "bundles" / name
            )
            if not report["target"].startswith("sm_"):
                raise SystemExit(f"{target} is not an NVIDIA target")
        plan = {"target": report["target"], "rows": [asdict(row) for row in rows]}
        plan |= {"attention": [asdict(shape) for shape in attention], "model": model}
        (draft / "plan.json").write_text(json.dumps(plan, indent=2))
        size = sum(file.stat().st_size for file in draft.rglob("*")) / 2**20
        if size >= LARGEST_FOLDER_MIB:
            raise SystemExit(
                f"the folder would take {size:.0f} MiB, not under {LARGEST_FOLDER_MIB}"
            )
        draft.rename(folder)
    return size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="to be made")
    parser.add_argument("-t", "--target", default="h100")
    parser.add_argument(
        "--headers",
        type=Path,
        default=Path("/usr/include"),
        help=f"where {', '.join(LIBRARIES)} are",
    )
    add_options(parser)
    options = parser.parse_args()
    rows = nvidia_rows(options.only)
    attention = list(filter(suits_sdpa, attention_rows(options.only)))
    if not rows and not attention:
        parser.error(f"no row matches '{options.only}'")
    if options.folder.exists() or not options.folder.parent.is_dir():
        parser.error(f"{options.folder} must be a new name in a folder that exists")
    size = prepare(
        options.folder,
        options.target,
        rows,
        options.program,
        options.headers,
        attention,
        not options.only,
    )
    print(f"wrote {len(rows) + len(attention)} bundles to {options.folder} ({size:.1f} MiB)")
    print("On the GPU's machine, in that folder: python3 -m bench.nvidia.measure")


if __name__ == "__main__":
    main()
