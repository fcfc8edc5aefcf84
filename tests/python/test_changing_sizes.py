import pytest
from arrays import assert_equal, product, whole

import lanewise as lw
from lanewise import _cache, _contract, _core
from lanewise._changing_sizes import ChangingSizes


@pytest.fixture
def compiled(monkeypatch):
    """The sizes of each problem that reaches the compiler, in a process that has just started."""
    for remembering in (_cache._compile, _contract._plan, _contract._history):
        remembering.cache_clear()
    sizes, real = [], _core.compile

    def compile_(problem, target, words):
        sizes.extend(word.removeprefix("size=") for word in words if word.startswith("size="))
        return real(problem, target, words)

    monkeypatch.setattr(_core, "compile", compile_)
    return sizes


def multiply(*rows, **options):
    a, b = whole(*rows, 32), whole(32, 24)
    result = lw.matmul(a, b, dtype="f32", target="gfx942", device="emulator", **options)
    assert_equal(result, product(a, b))


def test_a_loop_over_changing_rows_stops_compiling(compiled):
    for m in (5, 9, 5, 7, 300, 1, 0, 64, 9):
        multiply(m)
    assert compiled == ["m=5,k=32,n=24", "m=9,k=32,n=24", "m=?,k=32,n=24"]


def test_a_batch_and_a_length_may_change_together(compiled):
    for rows in ((2, 5), (3, 9), (4, 7), (2, 8), (6, 5), (5, 33)):
        multiply(*rows)
    assert [sizes.count("?") for sizes in compiled] == [0, 0, 2]


def test_a_range_makes_a_size_dynamic_at_once(compiled):
    for m in (5, 40):
        multiply(m, range={"m": range(1, 33)})
    assert compiled == ["m=?,k=32,n=24"]
    kernel = lw.compile("?x24x32", "gfx942", device="emulator", range={"m": (None, 16)})
    assert_equal(kernel(whole(50, 32), whole(32, 24)), product(whole(50, 32), whole(32, 24)))


def test_the_widths_of_a_models_layers_stay_static():
    history = ChangingSizes("m")
    layers = [(4096, 4096), (1024, 4096), (14336, 4096), (4096, 14336), (32000, 4096)]
    found = [
        {history.dynamic_labels({"m": m, "n": n, "k": k}) for n, k in layers} for m in range(1, 9)
    ]
    assert found == [{frozenset()}] * 2 + [{frozenset("m")}] * 6


def test_a_width_that_keeps_changing_settles_too():
    history = ChangingSizes("m")
    found = [history.dynamic_labels({"m": 1, "n": n, "k": 64}) for n in range(1, 12)]
    assert found == [frozenset()] * 8 + [frozenset("n")] * 3
