"""Published Triton kernels, unmodified, forwards and backwards, against PyTorch in float64."""

import collections
import importlib.util

import pytest

from lanewise.triton import emulate

torch = pytest.importorskip("torch")
pytest.importorskip("triton")

from package_cases import CASES, LIGER  # noqa: E402

QUICK = {
    "mi300x": ["liger_kernel-RMSNorm", "liger_kernel-Embedding", "fla-fused_recurrent_hgrn"],
    "mi355x": ["liger_kernel-CrossEntropy", "fla-parallel_attn"],
    "rx9070xt": ["liger_kernel-SiLUMul", "fla-l2norm"],
    # For NVIDIA, flash-linear-attention asks PyTorch about a real GPU as it is imported.
    "a100": ["liger_kernel-LayerNorm"],
    "h100": ["liger_kernel-Embedding"],
}
# Where Triton's LLVM leaves fewer wait states than the manual asks. docs/conformance.md lists it.
KNOWN_HAZARDS = {("fla-chunk_delta_rule", "mi355x"): ["the data of a wide store are overwritten"]}
# As a share of the largest expected value: two of a 16-bit type's last places, or 64 of f32's.
TOLERANCES = {torch.float16: 2**-9, torch.bfloat16: 2**-6, torch.float32: 2**-17}


def pytest_generate_tests(metafunc):
    thorough = metafunc.config.getoption("--thorough")
    chosen = [
        (case, chip)
        for chip, quick in QUICK.items()
        for case in (LIGER if chip in ("a100", "h100") else CASES)
        if thorough or str(case) in quick
    ]
    metafunc.parametrize(("case", "chip"), chosen, ids=str)


@pytest.fixture(scope="module")
def kernels_run():
    """Their names by chip. `-s` shows how many there were."""
    names = collections.defaultdict(set)
    yield names
    print({chip: f"{len(found)} kernels" for chip, found in names.items()})


def results_and_gradients(function, inputs, constants):
    """Operators may work in place, so each gets copies."""
    varied = [x.is_floating_point() and i < len(inputs) - constants for i, x in enumerate(inputs)]
    leaves = [x.clone().requires_grad_(varies) for x, varies in zip(inputs, varied, strict=True)]
    results = function(*[leaf.clone() for leaf in leaves])
    results = results if isinstance(results, tuple) else (results,)
    kept = [result.detach().clone() for result in results]
    random = torch.Generator().manual_seed(1)
    weights = [torch.randint(1, 9, r.shape, generator=random).to(r.dtype) / 4 - 1.125 for r in kept]
    return [*kept, *torch.autograd.grad(results, [x for x in leaves if x.requires_grad], weights)]


def test_agrees_with_pytorch_and_has_no_finding(case, chip, monkeypatch, kernels_run):
    package = str(case).partition("-")[0]
    if not importlib.util.find_spec(package):
        pytest.skip(f"{package} is not installed")
    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")  # On gfx942 it is tf32.
    torch.manual_seed(0)
    inputs = [
        each(case.dtype) if callable(each) else torch.randn(each).to(case.dtype)
        for each in case.inputs
    ]
    exact = [x.double() if x.is_floating_point() else x for x in inputs]
    expected = results_and_gradients(case.reference, exact, case.constant_inputs)

    with emulate(chip, sanitize=True, autotune=False) as session:
        found = results_and_gradients(case.run, inputs, case.constant_inputs)

    kernels_run[chip] |= {launch.kernel for launch in session.launches}
    assert session.launches
    findings = [finding.message for launch in session.launches for finding in launch.findings]
    known = KNOWN_HAZARDS.get((str(case), chip), [])
    assert [message.rpartition(": ")[2] for message in findings] == known, findings
    for number, (got, wanted) in enumerate(zip(found, expected, strict=True)):
        allowed = TOLERANCES[case.dtype] * wanted.abs().max().item()
        torch.testing.assert_close(
            got.double(), wanted, rtol=0, atol=allowed, msg=f"tensor {number}: {{}}".format
        )
