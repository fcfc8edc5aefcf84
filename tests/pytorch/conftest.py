import pytest
import torch

import lanewise.torch
from lanewise import _core


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setenv("LANEWISE_KERNEL_CACHE", "")
    torch.manual_seed(0)
    torch._dynamo.reset()
    yield
    lanewise.torch.set_default_target(None)


@pytest.fixture
def sources(monkeypatch):
    """Of the graphs' parts that the compiler is given."""
    seen, compile_ = [], _core.compile

    def spy(source, *rest):
        seen.extend([source] * source.startswith(b"func.func @graph"))
        return compile_(source, *rest)

    monkeypatch.setattr(_core, "compile", spy)
    return seen


@pytest.fixture
def thorough(pytestconfig):
    if not pytestconfig.getoption("thorough"):
        pytest.skip("needs --thorough")
