"""Gives pytest `--lanewise TARGET`, which runs a suite's Triton kernels on the emulator.

pytest loads this for every suite, so it imports Lanewise only when that option is given.
"""

import contextlib
from typing import Any

import pytest

_SESSION = pytest.StashKey[Any]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("lanewise").addoption
    add("--lanewise", metavar="TARGET", help="run Triton kernels on an emulator of this GPU")
    add("--lanewise-no-sanitize", action="store_true", help="leave the emulator's sanitizer off")
    add(
        "--lanewise-no-autotune", action="store_true", help="take the first configuration that fits"
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """As early as this, since a conftest.py may ask Triton for its device."""
    options = early_config.known_args_namespace
    if not options.lanewise:
        return
    import lanewise

    emulation = lanewise.triton.emulate(
        options.lanewise,
        sanitize=not options.lanewise_no_sanitize,
        autotune=not options.lanewise_no_autotune,
    )
    stack = contextlib.ExitStack()
    try:
        early_config.stash[_SESSION] = stack.enter_context(emulation)
    except lanewise.InputError as error:
        raise pytest.UsageError(f"--lanewise: {error}") from None
    early_config.add_cleanup(stack.close)


def pytest_report_header(config: pytest.Config) -> list[str]:
    session = config.stash.get(_SESSION, None)
    return [f"lanewise: Triton kernels run on an emulated {session.target}"] if session else []


def pytest_runtest_setup(item: pytest.Item) -> None:
    if session := item.config.stash.get(_SESSION, None):
        session.launches.clear()


@pytest.fixture
def lanewise_session(request: pytest.FixtureRequest) -> Any:
    """The emulator's session, with this test's launches. Without `--lanewise` the test skips."""
    return request.config.stash.get(_SESSION, None) or pytest.skip("this needs --lanewise TARGET")
