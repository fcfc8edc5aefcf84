"""Triton's sm_90 kernels are right and clean, and stop being so when a wait or fence is removed."""

import collections
import contextlib
import re
from unittest import mock

import pytest

import lanewise as lw
from lanewise.triton import emulate

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language

import hopper_kernels  # noqa: E402
from triton.tools.tensor_descriptor import TensorDescriptor  # noqa: E402

# What each must compile to, to be a test of what it is named for.
KERNELS = {
    "pointers": r"cp\.async\.cg.*wgmma\.mma_async",
    "pointers_and_registers": r"wgmma\.mma_async\S* \{[^}]*\}, \{",
    "descriptors": r"cvta\.param.*cp\.async\.bulk\.tensor\.2d\.global",
    "own_descriptors": r"tensormap\.replace",
    "warp_specialised": r"\.reqntid 384.*setmaxnreg.*bar\.sync\s+3, 128",
    "attention": r"tensor\.2d.*ex2.*wgmma\.mma_async",
    "ring": r"setmaxnreg.*mbarrier\.arrive\.shared",
}

# By instruction: the findings of which its removal must give one.
RACES = {"missing-wait", "lds-race"}
SYNCHRONISATION = {
    "wgmma.fence": {"missing-fence"},
    "fence.proxy.async": {"missing-fence"},
    "fence.proxy.tensormap": {"missing-fence"},
    "wgmma.commit_group": RACES | {"hazard"},
    "wgmma.wait_group": RACES | {"hazard"},
    "cp.async.wait_group": RACES,
    "cp.async.bulk.commit_group": RACES,
    "cp.async.bulk.wait_group": RACES,
    "mbarrier.try_wait": RACES,
    "mbarrier.arrive": {"deadlock"},
}

# What Triton writes though the manual does not ask for it, by its place among its kind.
NEEDLESS = {
    # Nothing is written to shared memory between it and the one before.
    "pointers_and_registers": {("fence.proxy.async", 1)},
    # Each tile ends with a wait for all products, and none is started after the last tile's.
    "descriptors": {("wgmma.wait_group", 2)},
    # A consumer frees its lhs and then the rhs with no product between. So of the producer's two
    # waits for each consumer, the first says all that the second does.
    "warp_specialised": {("mbarrier.try_wait", 2), ("mbarrier.try_wait", 3)},
}


@pytest.mark.parametrize("name", KERNELS)
def test_gives_pytorchs_result_and_no_finding(name):
    with emulate("h100", sanitize=True) as session:
        kernel, found, expected = getattr(hopper_kernels, name)()
    assert re.search(KERNELS[name], kernel.asm["ptx"], re.DOTALL)
    assert not any(launch.findings for launch in session.launches)
    # Attention rounds its weights to f16, and its values are at most 3.
    torch.testing.assert_close(found, expected, rtol=0, atol=3 * 2**-11 * (name == "attention"))

    with emulate("h100", profile=True) as session:
        assert torch.equal(getattr(hopper_kernels, name)()[1], found)
    assert session.launches[-1].profile["matrix_instructions"] > 0


def mutants(ptx):
    """Pairs of an instruction, with its place among its kind, and the PTX without it."""
    lines, seen = ptx.split("\n"), collections.Counter()
    for number, line in enumerate(lines):
        kind = next((kind for kind in SYNCHRONISATION if kind in line.partition("//")[0]), None)
        # Triton follows a tensor map's fence with an empty group of stores, and a wait for that.
        if kind is None or (
            ".bulk." in kind and "proxy.tensormap" in "".join(lines[number - 2 : number])
        ):
            continue
        succeeds = "setp.eq.u32 complete, 0, 0;" if kind == "mbarrier.try_wait" else ""
        yield (kind, seen[kind]), "\n".join([*lines[:number], succeeds, *lines[number + 1 :]])
        seen[kind] += 1


@pytest.mark.filterwarnings(r"ignore:.*\[hazard\]")
@pytest.mark.parametrize("name", KERNELS)
def test_every_missing_wait_fence_and_arrival_is_found(name):
    launch, missed = getattr(hopper_kernels, name), set()
    with emulate("h100", sanitize=True) as session:
        everyone = dict(mutants(launch()[0].asm["ptx"]))
        for removed, ptx in everyone.items():
            session.launches.clear()
            with (
                mock.patch("lanewise._triton_driver._ptx_of", return_value=ptx.encode()),
                contextlib.suppress(lw.SanitizerError),
            ):
                launch()
            kinds = {finding.kind for each in session.launches for finding in each.findings}
            if not kinds & SYNCHRONISATION[removed[0]]:
                assert not kinds, removed
                missed.add(removed)
    print(f"{name}: {len(everyone) - len(missed)} of {len(everyone)} found")
    assert len(everyone) > 5
    assert missed == NEEDLESS.get(name, set())


@triton.jit
def move_box(source, target, total, first):
    box = source.load([1, first, 8])
    target.store([0, 0, 0], box)
    total.atomic_add([0, 0, 0], box)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.int32], ids=str)
@pytest.mark.parametrize("width", [8, 16, 32, 128])  # Each swizzle, and several boxes side by side.
def test_a_box_is_filled_outside_its_tensor_and_clipped_to_it(dtype, width):
    whole = hopper_kernels.small_integers(3, 10, 136, dtype=dtype)
    source, box = whole[:, :, 8:131], [2, 8, width]
    target, total = torch.ones(2, 2, 8, width, dtype=dtype)
    padding = "nan" if dtype == torch.float32 else "zero"
    maps = [
        TensorDescriptor.from_tensor(each, box, padding) for each in (source, target, total[:, :7])
    ]
    with emulate("h100", sanitize=True):
        move_box[(1,)](*maps, 4)
    fill = float("nan") if padding == "nan" else 0
    expected = torch.nn.functional.pad(source, (0, 16, 0, 2), value=fill)[1:, 4:, 8 : 8 + width]
    torch.testing.assert_close(target, expected, rtol=0, atol=0, equal_nan=True)
    expected[:, 7] = 0
    torch.testing.assert_close(total, expected + 1, rtol=0, atol=0, equal_nan=True)


@triton.jit
def fetch_box(source, out):
    tl.store(out + tl.arange(0, 8)[:, None] * 32 + tl.arange(0, 32), source.load([0, 0]))


def test_rounds_to_tf32_as_triton_does_without_tensor_maps():
    x = 1 + torch.arange(-128, 128).reshape(8, 32) * 2.0**-13
    results = torch.zeros(2, 8, 32)
    for chip, out in zip(["h100", "a100"], results, strict=True):
        with emulate(chip, sanitize=True):
            fetch_box[(1,)](TensorDescriptor.from_tensor(x, [8, 32], round_f32_to_tf32=True), out)
    assert torch.equal(*results)
    assert not torch.equal(results[0], x)


def test_a_descriptor_that_overstates_its_tensor_is_out_of_bounds():
    source = TensorDescriptor(torch.ones(7, 32), [8, 32], [32, 1], [8, 32])
    with emulate("h100", sanitize=True), pytest.raises(lw.SanitizerError) as raised:
        fetch_box[(1,)](source, torch.zeros(8, 32))
    [finding] = raised.value.findings
    assert (finding.kind, finding.file) == ("out-of-bounds", __file__)
    assert "'source' (896 bytes)" in finding.message


def test_a_kernel_outlives_tritons_cache(monkeypatch, tmp_path):
    x, out = torch.ones(8, 32), torch.zeros(8, 32)
    with emulate("h100"):
        fetch_box[(1,)](TensorDescriptor.from_tensor(x, [8, 32]), out)
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
        fetch_box[(1,)](TensorDescriptor.from_tensor(x + 1, [8, 32]), out)
    assert out.unique().tolist() == [2]


@triton.jit
def promoting(a, c):
    rows, k = tl.arange(0, 64), tl.arange(0, 64)
    lhs = tl.load(a + rows[:, None] * 64 + k)
    tl.store(c + rows[:, None] * 64 + k, tl.dot(lhs, lhs.T, max_num_imprecise_acc=32))


def test_tritons_own_read_of_sums_in_flight_is_a_warning():
    a, c = hopper_kernels.small_integers(64, 64, dtype=torch.float8_e4m3fn), torch.zeros(64, 64)
    with emulate("h100", sanitize=True), pytest.warns(RuntimeWarning, match="reads a sum of"):
        promoting[(1,)](a, c)
    assert torch.equal(c, a.float() @ a.float().T)
