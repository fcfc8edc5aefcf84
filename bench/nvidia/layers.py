"""Attention beside PyTorch's own kernels, and a model under `torch.compile` beside PyTorch's."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from bench.attention_shapes import Shape
from bench.nvidia import gpu
from bench.nvidia.runtime import Runtime

SDPA_PEERS = {"flash": SDPBackend.FLASH_ATTENTION, "cudnn": SDPBackend.CUDNN_ATTENTION}
# BERT-large's layers: their count, width and heads, and the batch and length of the input.
MODEL = {"layers": 4, "width": 1024, "heads": 16, "batch": 8, "length": 512}


@dataclass
class Comparison:
    name: str
    right: bool | None = None  # None if ours was not run.
    seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def attempt(self, who: str, timed: Callable[[], float]) -> None:
        try:
            self.seconds[who] = timed()
        except Exception as error:  # A peer may refuse a shape, in any way.
            self.notes.append(f"{who}: {(str(error).strip() or repr(error)).splitlines()[0][:200]}")

    def hold(self, found: gpu.Tensor, exact: gpu.Tensor, theirs: gpu.Tensor) -> None:
        """Ours may be twice as far from the f32 result as PyTorch is in the same types."""
        ours, usual = (float((x.float() - exact).square().mean().sqrt()) for x in (found, theirs))
        if not ours <= 2 * usual:
            raise ValueError(f"its error is {ours:.2g}, where PyTorch's is {usual:.2g}")
        self.right = True

    def __str__(self) -> str:
        own = self.seconds.get("lanewise")
        cells = [
            f"{who} {seconds * 1e6:.2f} us"
            + (f" (speed / it {seconds / own:.2f})" if own and who != "lanewise" else "")
            for who, seconds in self.seconds.items()
        ]
        verdict = {True: "right", False: "WRONG", None: "-"}[self.right]
        notes = [f"note: {self.name}: {note}" for note in self.notes]
        return "\n".join([f"{self.name:28}{verdict:>6}  {', '.join(cells)}", *notes])


def compare_attention(runtime: Runtime, bundle: Path, shape: Shape) -> Comparison:
    comparison = Comparison(shape.name, right=False)
    batch, (queries, keys) = len(shape.lengths), shape.lengths[0]
    extents = [
        (batch, shape.heads, queries, shape.size),
        (batch, shape.kv_heads, keys, shape.size),
        (batch, shape.kv_heads, keys, shape.value_size),
        (batch, shape.heads, queries, shape.value_size),
    ]
    copies = gpu.cold_copies(
        [torch.randn(each, device=gpu.DEVICE).to(gpu.DTYPES[shape.type]) for each in extents]
    )
    sdpa = partial(
        scaled_dot_product_attention, is_causal=shape.causal and queries > 1, enable_gqa=True
    )

    def ours() -> float:
        kernel = runtime.load(bundle)
        runtime.launch(kernel, *copies[0])
        # The f32 scores of every head would not fit, so the first and the last stand for them.
        q, k, v, found = (torch.cat([x[:1, :1], x[-1:, -1:]]) for x in copies[0])
        comparison.hold(found, sdpa(q.float(), k.float(), v.float()), sdpa(q, k, v))
        return gpu.replayed_seconds([partial(runtime.launch, kernel, *each) for each in copies])

    def theirs(backend: SDPBackend) -> float:
        with sdpa_kernel(backend):
            return gpu.replayed_seconds([partial(sdpa, *each[:3]) for each in copies])

    comparison.attempt("lanewise", ours)
    for who, backend in SDPA_PEERS.items():
        comparison.attempt(who, partial(theirs, backend))
    return comparison


def compare_model(target: str, peer: str = "inductor") -> Comparison:
    comparison = Comparison("encoder under torch.compile")
    width = MODEL["width"]
    layer = partial(
        torch.nn.TransformerEncoderLayer,
        width,
        MODEL["heads"],
        4 * width,
        0,
        "gelu",
        batch_first=True,
    )
    model = torch.nn.Sequential(*(layer() for _ in range(MODEL["layers"])))
    model = model.to(gpu.DEVICE, torch.bfloat16).requires_grad_(False)
    x = torch.randn(MODEL["batch"], MODEL["length"], width, device=gpu.DEVICE).bfloat16()
    exact = model.float()(x.float())
    model.bfloat16()

    def ours() -> float:
        comparison.right = False
        import lanewise.torch  # noqa: F401

        compiled = torch.compile(model, backend="lanewise", options={"target": target})
        comparison.hold(compiled(x), exact, model(x))
        return gpu.replayed_seconds([partial(compiled, x)])

    if find_spec("lanewise"):
        comparison.attempt("lanewise", ours)
    else:
        comparison.notes.append("lanewise: its Python package, which compiles, is not installed")
    for who, run in [("eager", model), (peer, torch.compile(model, backend=peer))]:
        comparison.attempt(who, partial(gpu.replayed_seconds, [partial(run, x)]))
    return comparison
