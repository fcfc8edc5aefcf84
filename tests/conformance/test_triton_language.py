"""The parts of Triton's language that the published kernels of the other tests leave out."""

import pytest

import lanewise as lw
from lanewise.triton import emulate

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language

from triton.language.extra import libdevice  # noqa: E402

SIZE = 256


def pytest_generate_tests(metafunc):
    others = ["mi210", "mi300x", "rx7900xtx", "rx9070xt", "rtx4090"]
    metafunc.parametrize("chip", ["mi355x", "h100", *others * metafunc.config.option.thorough])


@triton.jit
def apply(x, out, FUNCTION: tl.constexpr, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    results = FUNCTION(tl.load(x + i, eviction_policy="evict_last"), i)
    for row in tl.static_range(len(results)):
        tl.store(out + row * SIZE + i, results[row], cache_modifier=".cs")


def check(chip, function, x, expected, **tolerances):
    out = torch.zeros(len(expected), SIZE, dtype=expected[0].dtype)
    with emulate(chip, sanitize=True):
        apply[(1,)](x, out, function, SIZE)
    torch.testing.assert_close(out, torch.stack(expected), **tolerances)


def normal(dtype=torch.float32):
    return torch.randn(SIZE, dtype=dtype, generator=torch.Generator().manual_seed(0))


@triton.jit
def elementary(x, _):
    return (
        tl.sin(1000 * x),
        tl.erf(x),
        libdevice.tanh(x),
        libdevice.pow(x * x, x),
        libdevice.log1p(x * x),
        libdevice.atan2(x, x + 1),
        tl.floor(x) / (x * x + 1),
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_elementary_functions(chip, dtype):
    x = normal(dtype)
    if dtype == torch.float64 and chip in ("h100", "rtx4090"):
        with pytest.raises(lw.InputError, match=r"'call\.uni' of '__internal_"):
            check(chip, elementary, x, [x])
        return
    expected = [(1000 * x).sin(), x.erf(), x.tanh(), (x * x) ** x, (x * x).log1p()]
    check(chip, elementary, x, [*expected, x.atan2(x + 1), x.floor() / (x * x + 1)])


@triton.jit
def integers(x, i):
    return (
        tl.sort(x),
        tl.cumsum(x),
        tl.flip(x, 0),
        tl.gather(x, i * 7 % x.numel, 0),
        tl.histogram(x.to(tl.int32), x.numel),
        (x << 40) // (i + 3),
        tl.argmax(x, 0) + 0 * x,
    )


def test_sorts_scans_and_integers(chip):
    x, i = (normal().abs() * 40).long(), torch.arange(SIZE)
    expected = [
        x.sort().values,
        x.cumsum(0),
        x.flip(0),
        x[i * 7 % SIZE],
        x.bincount(minlength=SIZE),
    ]
    check(chip, integers, x, [*expected, (x << 40) // (i + 3), x.argmax() + 0 * x])


@triton.jit
def narrowed(x, _):
    return x.to(tl.float8e4nv).to(tl.float32), x.to(tl.float8e5).to(tl.float32)


def test_eight_bit_floats(chip):
    x = normal() * 300  # Triton saturates.
    expected = [x.clamp(-448, 448).to(torch.float8_e4m3fn), x.to(torch.float8_e5m2)]
    check(chip, narrowed, x, [each.float() for each in expected], rtol=0, atol=0)


@triton.jit
def locked_sum(x, lock, total, largest, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    values = tl.load(x + i) * tl.program_id(0)
    tl.atomic_max(largest + i, values)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + i, tl.load(total + i) + values)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_a_lock_orders_workgroups(chip):
    x, lock = normal().round(), torch.zeros(1, dtype=torch.int32)
    total, largest = torch.zeros(SIZE), torch.zeros(SIZE)
    with emulate(chip, sanitize=True):
        locked_sum[(9,)](x, lock, total, largest, SIZE)
    assert torch.equal(total, 36 * x)
    assert torch.equal(largest, (8 * x).relu())
