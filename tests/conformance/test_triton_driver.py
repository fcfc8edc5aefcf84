"""`lanewise.triton.emulate`, as a Triton user meets it."""

import inspect
import os
import re
import subprocess
import sys

import pytest

import lanewise as lw
from built import BUILD, ROOT, run
from lanewise.triton import emulate

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language

VENDORS = ["mi300x", "a100"]
CHIPS = [*VENDORS, "rx9070xt"]


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return first + next(number for number, line in enumerate(lines) if text in line)


@triton.jit
def axpy(x, y, out, scale, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, scale * tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


@triton.jit
def fetch(pointers):
    return tl.load(pointers)


@triton.jit
def unmasked(x, out, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    values = fetch(x + i)
    tl.store(out + i, values + tl.sum(values), mask=i < n)


@pytest.mark.parametrize("chip", CHIPS)
def test_runs_on_views_and_aliases(chip):
    whole = torch.arange(700.0)
    expected = torch.cat([whole[:3], 2 * whole[3:303] + whole[400:], whole[303:]])
    with emulate(chip, sanitize=True) as session:
        axpy[(3,)](whole[3:], whole[400:], whole[3:], 2.0, 300, BLOCK=128)
        axpy[(0,)](whole, whole, whole, 2.0, 0, BLOCK=128)
    assert torch.equal(whole, expected)
    assert [(launch.kernel, launch.findings) for launch in session.launches] == [("axpy", [])]


@pytest.mark.parametrize("chip", VENDORS)
def test_a_missing_mask_is_one_finding_at_its_line(chip):
    x, out = torch.ones(1100), torch.zeros(1100)
    with emulate(chip, sanitize=True), pytest.raises(lw.SanitizerError) as raised:
        unmasked[(2,)](x, out, 1100)
    [finding] = raised.value.findings
    assert (finding.kind, finding.file) == ("out-of-bounds", __file__)
    assert finding.line == line_of(fetch, "tl.load")
    assert finding.details["called_from"]["line"] == line_of(unmasked, "fetch(")
    assert "'x' (4400 bytes)" in str(raised.value)

    where = f"{__file__}:{finding.line}"
    with emulate(chip), pytest.raises(lw.Error, match=f"(?s)out of bounds.*{where}"):
        unmasked[(2,)](x, out, 1100)
    with emulate(chip, sanitize=True):  # A view's bounds are those of its storage.
        unmasked[(2,)](torch.ones(2048)[:1100], out, 1100)


@triton.jit
def mixed(pair, flag, big, half: tl.float16, nothing, descriptor):
    out, offset = pair
    tile = descriptor.load([0, 16])
    tl.store(out, tl.sum(tile) + offset + flag + (big >> 40) + half + (nothing is None))


@pytest.mark.parametrize("chip", VENDORS)
def test_takes_tuples_descriptors_and_every_kind_of_scalar(chip):
    from triton.tools.tensor_descriptor import TensorDescriptor

    out, table = torch.zeros(1), torch.arange(256.0).reshape(8, 32)
    with emulate(chip, sanitize=True):
        mixed[(1,)](
            (out, -7), True, 3 << 40, 0.5, None, TensorDescriptor.from_tensor(table, [4, 16])
        )
    assert out.item() == table[:4, 16:].sum() - 7 + 1 + 3 + 0.5 + 1


@triton.jit(debug=True)
def chatty(x, n):
    i = tl.arange(0, 128)
    tl.device_print("x", tl.load(x + i))
    tl.device_assert(i < n, "i is too large")


@pytest.mark.parametrize("chip", CHIPS)
def test_prints_and_asserts(chip, capsys):
    x = torch.arange(128.0) / 4
    with emulate(chip, sanitize=True, profile=True):
        chatty[(2,)](x, 128, num_warps=2)
        expected = [
            f"pid ({pid}, 0, 0) idx ({i:3}) x: {i / 4:f}" for pid in range(2) for i in range(128)
        ]
        assert sorted(capsys.readouterr().out.splitlines()) == expected
        where = f"{__file__}:{line_of(chatty, 'device_assert')}"
        with pytest.raises(lw.Error, match=f"assertion failed: 'i is too large'.*{where}"):
            chatty[(2,)](x, 112, num_warps=2)


@triton.jit
def accumulate(total, n):
    i = tl.arange(0, 64)
    tl.atomic_add(total + i, tl.full([64], 1, total.dtype.element_ty), mask=i < n)


@pytest.mark.parametrize("chip", [*CHIPS, "mi210"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_narrow_atomic_add_is_no_race_even_at_the_end_of_its_tensor(chip, dtype):
    total = torch.zeros(33, dtype=dtype)
    with emulate(chip, sanitize=True):
        accumulate[(8,)](total, 33)
        assert total.tolist() == [8] * 33
        with pytest.raises(lw.SanitizerError, match="out-of-bounds"):
            accumulate[(1,)](total, 34)


@triton.jit
def add_rows(total, x, before):
    i = tl.arange(0, 1024)
    at = tl.program_id(0) * 1024 + i
    tl.store(before + at, tl.atomic_add(total + i, tl.load(x + at)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_hoppers_atomics_add_vectors(dtype):
    first = (torch.arange(1024) % 61).to(dtype)
    total, x, before = first.clone(), first.flip(0).repeat(3, 1), torch.zeros(3, 1024, dtype=dtype)
    with emulate("h100", sanitize=True):
        assert re.search(r"atom\S*\.v[48]", add_rows[(3,)](total, x, before).asm["ptx"])
    assert torch.equal(total, first + 3 * x[0])
    assert torch.equal(before.sort(0).values, first + torch.arange(3)[:, None] * x[0])


@triton.jit
def histogram(x, counts, ATOMIC: tl.constexpr):
    bins = counts + tl.load(x + tl.arange(0, 128))
    if ATOMIC:
        tl.atomic_add(bins, 1)
    else:
        tl.store(bins, tl.load(bins) + 1)


@pytest.mark.parametrize("chip", VENDORS)
def test_finds_an_update_that_is_lost_between_waves(chip):
    x, counts = torch.arange(128) % 64, torch.zeros(64, dtype=torch.int32)
    with emulate(chip, sanitize=True):
        histogram[(1,)](x, counts, True, num_warps=2)
        assert counts.tolist() == [2] * 64
        with pytest.raises(lw.SanitizerError, match="wave 0 of the same workgroup") as raised:
            histogram[(1,)](x, counts, False, num_warps=4 if chip == "a100" else 2)
    [finding] = raised.value.findings
    assert (finding.kind, finding.line) == ("global-race", line_of(histogram, "tl.store"))


def test_autotunes_by_modelled_time_and_keeps_its_choices_apart():
    blocks = [16, 1024, 65536]
    configurations = [triton.Config({"BLOCK": block}) for block in blocks]
    tuned = triton.autotune(configurations, key=["n"], cache_results=True)(axpy)
    n = 1 << 17
    x, y = torch.ones(n), torch.zeros(n)

    def grid(meta):
        return (n // meta["BLOCK"],)

    with emulate("mi300x", profile=True) as session:
        tuned[grid](x, y, y, 1.0, n)
        assert len(session.launches) == 1
        assert torch.equal(y, x), "a trial changed a tensor"
        for block in blocks:
            axpy[grid](x, y, y, 1.0, n, BLOCK=block)
    seconds = [launch.profile["modelled_seconds"] for launch in session.launches[1:]]
    assert [tuned.configs_timings[each][0] for each in configurations] == [1e3 * s for s in seconds]
    assert tuned.best_config.kwargs["BLOCK"] == blocks[seconds.index(min(seconds))] == 1024
    assert (tuned.cache, tuned.cache_results) == ({}, True)
    assert "do_bench" not in vars(tuned)

    for chip, options in [("mi300x", {"autotune": False}), ("a100", {})]:
        with emulate(chip, **options):
            tuned[(1,)](x, y, y, 1.0, n)
        assert tuned.best_config.kwargs["BLOCK"] == 16


def test_profiles_by_source_line(tmp_path):
    with emulate("mi300x", profile=True) as session:
        unmasked[(2,)](torch.ones(2048), torch.zeros(2048), 2048)
    [launch] = session.launches
    [profile] = launch.profile["launches"]
    assert sum(line["instructions"] for line in profile["lines"]) == launch.instructions
    waits = sum(line["stall_cycles"]["memory_wait"] for line in profile["lines"])
    assert waits == pytest.approx(profile["modelled"]["stall_cycles"]["memory_wait"], abs=10)
    assert waits > 0
    launch.save_profile(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "tl.store(out + i, values + tl.sum(values), mask=i &#60; n)" in page


@triton.jit
def square(a, c):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(a + at)))


def test_names_what_it_cannot_do(monkeypatch):
    a, c = torch.ones(64, 64, dtype=torch.float16), torch.zeros(64, 64)
    with emulate("b200"), pytest.raises(lw.InputError, match=r"the instruction '(tcgen05|elect)"):
        square[(1,)](a, c)
    with emulate("mi300x") as session:
        with pytest.raises(lw.InputError, match="'a' is on meta"):
            square[(1,)](a.to("meta"), c)
        with pytest.raises(lw.InputError, match="no clock"):
            triton.testing.do_bench(lambda: None)
        square[(1,)](a, c)
        with pytest.raises(lw.InputError, match="profile=True"):
            _ = session.launches[0].profile
    with pytest.raises(lw.InputError, match="mi999"), emulate("mi999"):
        pass
    monkeypatch.setattr(triton, "__version__", "3.1.0")
    with pytest.raises(lw.InputError, match=r"Triton 3\.1\.0 is unsupported"), emulate("mi300x"):
        pass
    assert triton.runtime.driver._active is None


SUITE = """
import torch, triton, triton.language as tl

DEVICE = triton.runtime.driver.active.get_active_torch_device()

@triton.jit
def fill(out):
    tl.store(out + tl.arange(0, 64), 1.0)

def test_fits(lanewise_session):
    out = torch.zeros(64, device=DEVICE)
    fill[(1,)](out)
    assert out.sum() == 64 and len(lanewise_session.launches) == 1

def test_overruns():
    fill[(1,)](torch.zeros(60, device=DEVICE))
"""


def test_the_pytest_option_emulates_a_whole_suite(tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "-p", "lanewise_pytest", "--lanewise", "gfx1201"]
    environment = os.environ | {"PYTHONPATH": f"{BUILD}/python:{ROOT}/python"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, text=True, capture_output=True)
    assert "1 failed, 1 passed" in done.stdout, done.stdout + done.stderr
    assert "out-of-bounds" in done.stdout
    assert "test_suite.py:8" in done.stdout


def test_the_tutorial_runs(tmp_path):
    script, page = ROOT / "tests/docs/run_page.py", ROOT / "docs/triton.md"
    folders = f"{BUILD}/python:{ROOT}/tests:{tmp_path}"
    done = run(sys.executable, script, page, cwd=tmp_path, PYTHONPATH=folders)
    assert done.stdout.partition("\n")[0] in page.read_text()
