"""`torch.compile` with the back end, on the emulator, against PyTorch's own results."""

import sys
import types

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch_cases import compiled

import lanewise as lw
import lanewise.torch
from built import BUILD, ROOT, run
from docs.run_page import run_page
from lanewise.torch import _progress, _weights


@pytest.fixture
def arguments(monkeypatch):
    """All that kernels are called with."""
    given, call = [], lw.Kernel.__call__
    monkeypatch.setattr(lw.Kernel, "__call__", lambda *all: given.extend(all[1:]) or call(*all))
    return given


def check_gradients(model, loss):
    gradients = []
    for forward in (model, compiled(model)):
        model.zero_grad()
        loss(forward).backward()
        gradients.append([each.grad for each in model.parameters()])
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_training_gives_pytorchs_gradients():
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, 0, "gelu", batch_first=True)
    x = torch.randn(2, 5, 16)
    check_gradients(layer, lambda forward: forward(x).sin().sum())


@pytest.mark.parametrize(
    ("norm_first", "masks"),
    [
        (False, {"src_key_padding_mask": torch.arange(5) >= torch.tensor([[3], [5]])}),
        (True, {"src_mask": torch.ones(5, 5).bool().triu(1)}),
    ],
)
@torch.no_grad()
def test_pytorchs_encoder_layer_is_compiled_on_its_fast_path(norm_first, masks):
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, norm_first=norm_first)
    x = torch.randn(2, 5, 16)
    torch.testing.assert_close(compiled(layer.eval())(x, **masks), layer(x, **masks))


def test_a_convolutional_network_trains():
    nn, image = torch.nn, torch.randn(2, 4, 10, 9)
    model = nn.Sequential(
        nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2),
        nn.BatchNorm2d(6),
        nn.MaxPool2d(3, 2, 1),
        nn.ConvTranspose2d(6, 3, 2, stride=2),
    )
    check_gradients(model, lambda forward: forward(image).sin().sum())


def test_views_are_read_in_place_and_results_have_pytorchs_strides(arguments):
    def function(turned, stepped, repeated):
        return turned.exp(), (turned + stepped * repeated)[1:].t(), turned[2]

    base = torch.randn(24, 24)
    views = (base[:6].t(), base[:, 1::4], base[0, :6].expand(24, 6))
    torch.testing.assert_close(compiled(function)(*views), function(*views), check_stride=True)
    assert [(x.data_ptr(), x.is_contiguous()) for x in arguments] == [
        (x.data_ptr(), True) for x in views
    ]


def test_one_compile_serves_every_length(sources):
    def function(x, length):
        joined = torch.cat([x[:, -1:], x.softmax(1)], 1).flatten()
        return joined * torch.arange(length).sum() + x.size(1)

    forward = compiled(function, dynamic=True)
    for rows, columns, length in ((3, 5, 7), (4, 9, 11), (2, 130, 6)):
        x = torch.randn(rows, columns)
        torch.testing.assert_close(forward(x, length), function(x, length))
    assert len(sources) == 1


def test_a_slice_of_any_length_is_read_in_place(sources, arguments):
    forward = compiled(lambda x: x.softmax(-1), dynamic=True)
    for rows, columns, width in ((3, 5, 12), (4, 9, 11), (7, 6, 40)):
        x = torch.randn(rows, width)[:, :columns]
        arguments.clear()
        torch.testing.assert_close(forward(x), x.softmax(-1))
        assert arguments[0].data_ptr() == x.data_ptr() and arguments[0].is_contiguous()
    assert len(sources) == 1


def test_an_op_that_is_lacking_runs_in_pytorch_and_is_reported():
    def function(x):
        return (x + 1).t().cummax(1).values * 2

    x = torch.randn(4, 6)
    with pytest.warns(
        lanewise.torch.FallbackWarning, match=r"aten.cummax \(1\): it has no lowering"
    ):
        torch.testing.assert_close(compiled(function, fallback=True)(x), function(x))
    with pytest.raises(RuntimeError, match=r"fallback is False.*\n  aten.cummax"):
        compiled(function)(x)


def by_indices(cache, places, values):
    cache.index_copy_(1, places, values * 2)
    return cache.sum(1)


def by_slices(cache, places, values):
    cache[:2, 3:5] = values * 2
    return cache[:, :5].sum(1)


def layer_by_layer(cache, places, values):
    cache[0, places] = values[0] * 2
    first = cache.sum(1)
    cache[1, places] = first[:2]
    return cache.sum(1)


def keeping_the_old(cache, places, values):
    old = cache.clone()
    cache.index_copy_(1, places, values)
    return cache - old


def from_itself(cache, places, values):
    cache[:, 1:] = cache[:, :-1].clone()
    return cache.sum(1)


def by_a_copy(cache, places, values):
    new = cache.index_copy(1, places, values)
    change = (new - cache).sum(1)
    cache.copy_(new)
    return change


class Writes(TorchDispatchMode):
    """How many elements PyTorch writes in place."""

    elements = 0

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        if op._schema.is_mutable:
            self.elements += arguments[2 if "index_put" in op.name() else 1].numel()
        return op(*arguments, **options or {})


@pytest.mark.parametrize(
    "step", [by_indices, by_slices, layer_by_layer, keeping_the_old, from_itself, by_a_copy]
)
def test_a_store_into_a_cache_reaches_the_callers_tensor(step, monkeypatch):
    cache, places, values = torch.randn(3, 8, 4), torch.tensor([5, 1]), torch.randn(3, 2, 4)
    values = values[:2] if step is by_slices else values
    expected, writes = cache.clone(), Writes()

    def watched(partition, make=lanewise.torch._partition.Partition.executable):
        module = make(partition)
        forward = module.forward

        def under_watch(*inputs):
            with writes:
                return forward(*inputs)

        module.forward = under_watch
        return module

    monkeypatch.setattr(lanewise.torch._partition.Partition, "executable", watched)
    total = compiled(step)(cache, places, values)
    torch.testing.assert_close((total, cache), (step(expected, places, values), expected))
    if step in (by_indices, by_slices, layer_by_layer):
        assert 0 < writes.elements <= values.numel()


@torch.no_grad()
def test_layers_that_share_one_cache_compile_once(sources):
    class Layer(torch.nn.Sequential):
        def forward(self, x, cache, places):
            cache[places] = self[0](x)
            return x + cache.sum(0)

    def function(x, cache, places):
        for number, layer in enumerate(layers):
            x = layer(x, cache[number], places)
        return x

    layers = torch.nn.ModuleList(Layer(torch.nn.Linear(12, 12)) for _ in range(3))
    x, cache, places = torch.randn(2, 12), torch.randn(3, 5, 12), torch.tensor([4, 1])
    expected = cache.clone()
    result = compiled(function)(x, cache, places)
    torch.testing.assert_close((result, cache), (function(x, expected, places), expected))
    assert len(sources) == 2  # Before the store, and after it.


class KByN(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(16, 24))
        self.plain = torch.nn.Linear(24, 8)

    def forward(self, x):
        return self.plain(x @ self.weight)


@torch.no_grad()
def test_weights_are_packed_once_and_again_if_they_change(monkeypatch, arguments):
    packings, pack = [], _weights._with_innermost
    monkeypatch.setattr(_weights, "_with_innermost", lambda *x: packings.append(x) or pack(*x))
    model, x = KByN(), torch.randn(3, 16)
    forward = compiled(model)
    forward(x)
    assert (24, 16) in [each.shape for each in arguments]
    assert model.plain.weight.data_ptr() in [each.data_ptr() for each in arguments]
    changes = [
        lambda: model.weight.mul_(2),
        lambda: model.weight.data.add_(1),
        lambda: model.load_state_dict(KByN().state_dict(), assign=True),
        lanewise.torch.forget_packed_weights,
    ]
    for change in changes:
        packings.clear()
        forward(x)
        assert not packings
        change()
        torch.testing.assert_close(forward(x), model(x), rtol=1e-4, atol=1e-4)
        assert len(packings) == 1


def test_a_fused_optimizers_step_is_seen_without_a_checksum(monkeypatch):
    monkeypatch.setattr(_weights, "zlib", types.SimpleNamespace(crc32=lambda _: 0))  # As on a GPU.
    model, x = KByN(), torch.randn(3, 16)
    forward, optimizer = compiled(model), torch.optim.AdamW(model.parameters(), 0.5, fused=True)
    for _ in range(2):
        with torch.no_grad():
            torch.testing.assert_close(forward(x), model(x), rtol=1e-4, atol=1e-4)
        model(x).sum().backward()
        optimizer.step()


@torch.no_grad()
def test_tiled_weights_are_packed_once_too(monkeypatch):
    packings, pack = [], lw.Kernel._pack
    monkeypatch.setattr(lw.Kernel, "_pack", lambda *all: packings.append(all) or pack(*all))
    layer, x = torch.nn.Linear(64, 32), torch.randn(5, 64)
    forward = compiled(layer, data_tiling="rhs")
    for count in (1, 2):
        for _ in range(2):
            torch.testing.assert_close(forward(x), layer(x))
        assert len(packings) == count
        layer.weight.neg_()


@pytest.mark.parametrize("is_wanted", [True, False])
def test_a_long_compile_shows_progress(is_wanted, monkeypatch, capsys):
    compiled(lambda x: x + 1, progress=is_wanted)(torch.ones(2))
    assert not capsys.readouterr().err
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    compiled(lambda x: x @ x, progress=is_wanted)(torch.ones(64, 64))
    assert ("compiling the model for mi300x" in capsys.readouterr().err) == is_wanted


def test_the_disk_cache_serves_the_next_process(sources, monkeypatch, tmp_path):
    monkeypatch.setenv("LANEWISE_KERNEL_CACHE", str(tmp_path))
    script = """import torch, lanewise.torch
options = {"target": "mi210"}
torch.compile(lambda x: x.cos() @ x, backend="lanewise", options=options)(torch.eye(7))"""
    run(sys.executable, "-c", script, PYTHONPATH=f"{BUILD}/python", PYTHONHASHSEED=1)
    x = torch.randn(7, 7)
    torch.testing.assert_close(compiled(lambda x: x.cos() @ x, target="mi210")(x), x.cos() @ x)
    assert not sources


@pytest.mark.parametrize(
    ("options", "message"),
    [({"target": None}, r'pass options=\{"target": "mi300x"\}'), ({"tile": 1}, "option 'tile'")],
)
def test_options_that_cannot_work_say_why(options, message, monkeypatch):
    for name in ("LANEWISE_HIP_LIBRARY", "LANEWISE_CUDA_LIBRARY"):
        monkeypatch.setenv(name, "/nonexistent")
    with pytest.raises(RuntimeError, match=message):
        compiled(lambda x: x + 1, **{"device": "auto", **options})(torch.ones(2))


def test_explain_models_a_call_on_meta_tensors():
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(256, 256, dtype=torch.float16)

        def forward(self, x):
            return self.layer(x).relu()

    with torch.device("meta"):
        blocks = torch.nn.Sequential(Block(), Block(), Block())
        x = torch.empty(8, 256, dtype=torch.float16)
    last = lanewise.torch.QuantizedLinear(lw.quantize(torch.ones(64, 256), "fp8"))
    report = lanewise.torch.explain(lambda x: last(blocks(x).cummax(0).values), x, target="mi300x")
    assert [len(part.launches) for part in report.parts[:3]] == [1, 1, 1]
    assert report.parts[3].launches[0].kernel.startswith("linear")
    alone = lw.compile(
        "8x256x256", "mi300x", rhs="nk", types="f16,f16,f16", bias=True, activation="relu"
    )
    assert report.parts[0].seconds == pytest.approx(alone.profile()["modelled_seconds"], rel=0.05)
    assert "In PyTorch: aten.cummax (1)" in str(report)
    assert all(x.seconds / x.roofline_seconds > 1 for x in report.launches)
    assert report.html().count("<rect") == len(report.launches)


def test_the_docs_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(ROOT / "docs/pytorch.md")
    assert "<svg" in (tmp_path / "launches.html").read_text()
