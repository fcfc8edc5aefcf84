import os
import sys

import pytest
import run_page

from built import BUILD, ROOT, run

PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
# These need PyTorch, so tests/pytorch and tests/conformance run them.
PAGES = [page for page in PAGES if page.name not in ("pytorch.md", "triton.md")]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(run_page.steps_of(page))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    run(
        sys.executable,
        run_page.__file__,
        page,
        cwd=tmp_path,
        PATH=f"{BUILD}/bin:{os.environ['PATH']}",
        PYTHONPATH=f"{BUILD}/python:{ROOT}/tests",
        XDG_CACHE_HOME=tmp_path / "cache",
    )
