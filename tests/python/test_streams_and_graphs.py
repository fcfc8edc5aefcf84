"""Calls that never wait, and graphs of them, on a driver that runs work as late as it may."""

import gc
import sys

import numpy as np
import pytest
from arrays import TWO_LAYERS, assert_equal, product, whole
from stand_in_torch import Stream, Torch

import lanewise as lw

SPLIT = {"set": {"split_k": 4}, "dtype": "f32"}
A, B, BIAS = whole(8, 1024), whole(1024, 32), whole(32, dtype=np.float32)
# Each takes A, B and BIAS as device arrays.
CALLS = {
    "plain": lambda a, b, bias, **more: lw.matmul(a, b, dtype="f32", set={"split_k": 1}, **more),
    "split": lambda a, b, bias, **more: lw.matmul(a, b, **SPLIT, **more),
    "device bias": lambda a, b, bias, **more: lw.matmul(a, b, bias=bias, **SPLIT, **more),
    "host bias": lambda a, b, bias, **more: lw.matmul(a, b, bias=BIAS.copy(), **SPLIT, **more),
}
ENQUEUEING = {"select", "launch", "enqueueUpload"}


def expected(name, a=A):
    return product(a, B) + BIAS * name.endswith("bias")


def driver_calls(gpu):
    return {call for call in gpu.calls() if not call.startswith("stream=")}


@pytest.fixture
def torch(gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", Torch(gpu))
    return sys.modules["torch"]


@pytest.mark.parametrize("name", CALLS)
def test_a_warm_call_on_pytorch_tensors_only_enqueues(gpu, torch, name):
    tensors = [torch.put(each) for each in (A, B, BIAS)]
    gpu.calls()
    CALLS[name](*tensors)
    assert not {"allocate", "release", "synchronize"} & driver_calls(gpu)
    results = [CALLS[name](*tensors) for _ in range(3)]
    del results[1]
    assert driver_calls(gpu) <= ENQUEUEING
    for result in results:
        assert isinstance(result, torch.Tensor)
        assert_equal(result.host(), expected(name))


@pytest.mark.parametrize("gpu", ["cuda"], indirect=True)
def test_tensor_maps_are_encoded_for_each_launch_and_a_graph_keeps_its_own(gpu):
    mapped = {"set": {"lhs_path": "tensor", "rhs_path": "tensor"}, "dtype": "f32", "stream": 7}
    a, other, b = (gpu.put(each) for each in (A, -A, B))
    first, second = (gpu.put(np.zeros((8, 32), np.float32)) for _ in range(2))
    lw.matmul(a, b, out=first, **mapped)
    gpu.calls()
    with gpu.capture(7) as graph:
        lw.matmul(other, b, out=second, **mapped)
    assert driver_calls(gpu) - {"select"} == {"encodeTensorMap", "launch"}
    lw.matmul(a, b, out=first, **mapped)
    graph.replay(7)
    gpu.run_stream(7)
    assert_equal(first.numpy(), product(A, B))
    assert_equal(second.numpy(), -product(A, B))


@pytest.mark.parametrize("name", CALLS)
def test_a_warm_call_on_other_arrays_only_enqueues(gpu, name):
    arrays = [gpu.put(each) for each in (A, B, BIAS)]
    CALLS[name](*arrays, stream=7)
    gpu.calls()
    CALLS[name](*arrays, stream=7)
    result = CALLS[name](*arrays, stream=7)
    assert driver_calls(gpu) <= ENQUEUEING
    assert_equal(result, expected(name))


@pytest.mark.parametrize("name", CALLS)
def test_pytorch_captures_a_call_on_a_stream_that_was_never_warmed(gpu, torch, name):
    a, b, bias = (torch.put(each) for each in (A, B, BIAS))
    CALLS[name](a, b, bias)
    with torch.cuda.graph() as graph:
        result = CALLS[name](a, b, bias)
    for scale in (1, 2, -1):
        torch.fill(a, A * scale)
        graph.replay()
        assert_equal(result.host(), expected(name, A * scale))
        assert_equal(CALLS[name](a, b, bias).host(), expected(name, A * scale))


def test_a_graph_zeroes_its_counters_at_every_replay(gpu, torch):
    a, b, rubbish = torch.put(A), torch.put(B), np.full(256, 1, np.uint8)
    with torch.cuda.graph() as graph:
        result = lw.matmul(a, b, **SPLIT)
        # These are given the blocks that were the call's scratch.
        later = [torch.put(rubbish) for _ in range(2)]
    for scale in (1, 2):
        torch.fill(a, A * scale)
        graph.replay()
        assert_equal(result.host(), product(A * scale, B))
    assert_equal(later[0].host(), rubbish.astype(float))


@pytest.mark.parametrize("name", CALLS)
def test_a_graph_of_other_arrays_keeps_its_memory(gpu, name):
    arrays = [gpu.put(each) for each in (A, B, BIAS)]
    with gpu.capture(5) as graph:
        result = CALLS[name](*arrays, stream=5)
    gc.collect()
    lw.release_memory()
    graph.replay(5)
    assert_equal(result, expected(name))


def test_a_graph_of_several_launches_outlives_its_kernel(gpu, torch):
    x, w = whole(16, 32, dtype=np.float32), whole(32, 32, dtype=np.float32)
    tensors = torch.put(x), torch.put(w)
    kernel = lw.compile(TWO_LAYERS, device=gpu.kind)
    with torch.cuda.graph() as graph:
        result = kernel(*tensors)
    del kernel
    lw.release_memory()
    graph.replay()
    assert_equal(result.host(), product(product(x, w), w))


def test_a_view_is_gathered_inside_a_graph(gpu, torch):
    a, b = torch.put(whole(8, 48)), torch.put(whole(16, 8))
    a.shape, a.strides = (8, 16), (48, 3)
    with torch.cuda.graph() as graph:
        result = lw.matmul(a, b)
    graph.replay()
    assert_equal(result.host(), product(whole(8, 48)[:, ::3], whole(16, 8)))


def test_what_a_graph_cannot_hold_is_refused_and_the_capture_survives(gpu, torch):
    a, b = torch.put(A), torch.put(B)
    kernel = lw.compile("8x32x1024", data_tiling="rhs", device=gpu.kind)
    with torch.cuda.graph(), pytest.raises(lw.InputError, match="`pack` it before the capture"):
        kernel(a, b)
    ours = gpu.put(A), gpu.put(B)
    with gpu.capture(5), pytest.raises(lw.InputError, match="cannot wait for a stream"):
        lw.matmul(*ours, stream=5).numpy()


def test_dropping_arrays_and_kernels_never_calls_the_driver(gpu):
    kernel = lw.compile("8x32x1024", device=gpu.kind)
    a, b = gpu.put(A), gpu.put(B)
    kept, dropped = kernel(a, b, stream=7), kernel(a, b, stream=7)
    gpu.calls()
    del kernel, a, b, dropped
    gc.collect()
    assert gpu.calls() == []
    lw.release_memory()
    calls = gpu.calls()
    assert calls.index("synchronizeAll") < min(calls.index("release"), calls.index("unloadModule"))
    assert_equal(kept, product(A, B))


def test_streams_share_no_scratch_and_no_temporaries(gpu):
    a, b = gpu.put(A), gpu.put(B)
    biases = {stream: BIAS + stream for stream in (7, 8, 9)}
    results = {s: lw.matmul(a, b, bias=each, stream=s, **SPLIT) for s, each in biases.items()}
    for stream in (9, 7, 8):
        assert_equal(results[stream], product(A, B) + biases[stream])


def test_a_host_bias_may_change_as_soon_as_the_call_returns(gpu, torch):
    for put, read in ((gpu.put, np.asarray), (torch.put, lambda tensor: tensor.host())):
        bias = BIAS.copy()
        result = lw.matmul(put(A), put(B), bias=bias, **SPLIT)
        bias[:] = 100
        assert_equal(read(result), product(A, B) + BIAS)


def test_a_result_that_another_stream_reads_is_not_reused(gpu):
    x, identity = whole(32, 32), gpu.put(np.eye(32, dtype=np.float16))
    first = lw.matmul(gpu.put(x), identity, stream=7)
    second = lw.matmul(first, identity, stream=8)
    del first
    assert_equal(lw.matmul(identity, identity, stream=7), np.eye(32))
    assert_equal(second, x.astype(float))


def test_retired_memory_is_bounded(gpu):
    lw.release_memory()
    gpu.calls()
    for _ in range(600):
        gpu.put(BIAS)
    calls = gpu.calls()
    assert calls.count("allocate") - calls.count("release") < 300
    assert calls.count("synchronizeAll") == 2


def test_idle_memory_is_released_when_an_allocation_fails(gpu):
    a, b = gpu.put(A), gpu.put(B)
    lw.matmul(a, b, stream=7)
    gpu.calls()
    gpu.fail(b"allocate:1")
    assert_equal(gpu.put(A), A.astype(float))
    assert "release" in gpu.calls()


def test_counters_are_zeroed_again_after_a_failed_launch(gpu):
    a, b = gpu.put(A), gpu.put(B)
    lw.matmul(a, b, **SPLIT)
    gpu.fail(b"launch:1")
    with pytest.raises(lw.DeviceError):
        lw.matmul(a, b, **SPLIT)
    gpu.calls()
    assert_equal(lw.matmul(a, b, **SPLIT), product(A, B))
    assert "fill" in gpu.calls()


def test_pytorchs_current_stream_is_the_default(gpu, torch):
    with torch.cuda.stream(Stream(gpu, 9)):
        result = lw.matmul(torch.put(A), torch.put(B), **SPLIT)
        assert "stream=9" in gpu.calls()
        assert_equal(result.host(), product(A, B))


@pytest.mark.parametrize("side", [0, 8, "object"])
def test_a_result_from_a_side_stream_is_ready_on_the_current_one(gpu, torch, side):
    with torch.cuda.stream(Stream(gpu, 9)):
        stream = Stream(gpu, 8) if side == "object" else side
        gpu.calls()
        result = lw.matmul(torch.put(A), torch.put(B), bias=BIAS, stream=stream, **SPLIT)
        assert "synchronize" not in gpu.calls()
        assert_equal(result.host(), product(A, B) + BIAS)


def test_an_operand_that_a_side_stream_reads_is_not_reused(gpu, torch):
    side, b, out = Stream(gpu, 8), torch.put(B), torch.put(np.zeros((8, 32), np.float32))
    lw.matmul(torch.put(A), b, out=out, stream=side)
    assert_equal(torch.put(-A).host(), -A.astype(float))
    gpu.run_stream(8)
    assert_equal(out.host(), product(A, B))


def test_a_tensor_need_not_be_on_the_current_gpu(gpu, torch):
    result = lw.matmul(torch.put(A, device=1), torch.put(B, device=1), **SPLIT)
    assert (result.device, torch.cuda.current_device()) == (1, 0)
    assert_equal(result.host(), product(A, B))
    with pytest.raises(lw.InputError, match="another GPU"):
        lw.matmul(torch.put(A), torch.put(B, device=1))
