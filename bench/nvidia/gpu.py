"""Data, the float64 reference and timing, in PyTorch."""

import statistics
from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import torch

from bench.problem import Matmul

DEVICE = "cuda"
DTYPES = {
    "i8": torch.int8,
    "i32": torch.int32,
    "f8E4M3FN": torch.float8_e4m3fn,
    "f8E5M2": torch.float8_e5m2,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
MOST_COPIES = 2048
REPLAYS = 5

Tensor = Any
# It enqueues one product, and gives the tensor that will hold it.
Call = Callable[[], Tensor]
# Given A, B and room for C, it does whatever need not be timed.
Contender = Callable[[Tensor, Tensor, Tensor], Call]


def start() -> int:
    """Gives the stream that all work goes on: the default one cannot be captured."""
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no CUDA GPU")
    torch.manual_seed(0)
    # cuBLAS is to compute what the others do.
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.cuda.set_stream(torch.cuda.Stream())
    return int(torch.cuda.current_stream().cuda_stream)


def describe() -> str:
    return f"{torch.cuda.get_device_properties(0).name}, PyTorch {torch.__version__}"


def oriented(matmul: Matmul, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Views that are M by K and K by N."""
    return a if matmul.lhs == "mk" else a.mT, b if matmul.rhs == "kn" else b.mT


def _poisoned_result(matmul: Matmul) -> Tensor:
    shape, element = matmul.tensors[2]
    poison = -(2**31) if element == "i32" else float("nan")
    return torch.full(shape, poison, dtype=DTYPES[element], device=DEVICE)


def _integers(shape: Sequence[int], element: str) -> Tensor:
    low, high = (-128, 128) if element == "i8" else (-3, 4)
    return torch.randint(low, high, shape, dtype=torch.int8, device=DEVICE).to(DTYPES[element])


class Check:
    """Random integers, so small that sums are exact in any order. A right result then equals the
    float64 one, rounded once, and no tolerance can hide a dropped term."""

    def __init__(self, matmul: Matmul) -> None:
        self._matmul = matmul
        self._operands = [_integers(*tensor) for tensor in matmul.tensors[:2]]
        exact = torch.matmul(*oriented(matmul, *(x.to(torch.float64) for x in self._operands)))
        self._expected = exact.to(DTYPES[matmul.result_type])

    def wrong_elements(self, contender: Contender) -> int:
        a, b = self._operands
        result = contender(a, b, _poisoned_result(self._matmul))()
        return int((result != self._expected).sum())


def _typical(shape: Sequence[int], element: str) -> Tensor:
    """Power, and so the clock, depends on the data: small integers would flatter everyone."""
    if element == "i8":
        return _integers(shape, element)
    drawn = torch.float64 if element == "f64" else torch.float32
    return torch.randn(shape, dtype=drawn, device=DEVICE).to(DTYPES[element])


def cold_copies(tensors: Sequence[Tensor]) -> list[list[Tensor]]:
    """Enough to fill L2 twice, so that calls which rotate through them each start cold."""
    cache = torch.cuda.get_device_properties(0).L2_cache_size
    copies = min(ceil(2 * cache / sum(tensor.nbytes for tensor in tensors)) + 1, MOST_COPIES)
    return [[tensor.clone() for tensor in tensors] for _ in range(copies)]


def replayed_seconds(calls: Sequence[Call]) -> float:
    """Of one call: the median of a graph's replays, which leave out the host's time to launch."""
    calls[0]()  # A library sets itself up on its first call, which cannot be captured.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for call in calls:
            call()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    milliseconds = [events[i].elapsed_time(events[i + 1]) for i in range(REPLAYS)]
    return float(statistics.median(milliseconds)) / 1e3 / len(calls)


class Timer:
    def __init__(self, matmul: Matmul) -> None:
        operands = [_typical(*tensor) for tensor in matmul.tensors[:2]]
        self._copies = cold_copies([*operands, _poisoned_result(matmul)])

    def seconds(self, contender: Contender) -> float:
        return replayed_seconds([contender(a, b, c) for a, b, c in self._copies])
