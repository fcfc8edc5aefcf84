"""The benchmark's Triton kernel computes attention, so its times are those of the same work."""

import numpy as np
import pytest

from bench.attention_shapes import Shape
from bench.peers import triton_attention
from bench.problem import CHIPS
from differential.random_attention import Attention

PREFILL = Shape("", "", 4, 2, ((70, 150), (9, 9)), 72, 64, "f16", "f16", True, 90, 4.0, True)
DECODE = Shape("", "", 8, 2, ((1, 300),), 64, 64, "f16", "f16", True)


@pytest.mark.parametrize("shape", [PREFILL, DECODE], ids=["prefill", "decode"])
def test_the_peer_gives_the_right_answer(cli, shape):
    chip, rng = CHIPS["mi300x"], np.random.default_rng(0)
    setting = triton_attention.settings(shape, chip)[0]
    triton_attention.save_attention(shape, chip, setting, cli.folder / "bundle")
    tensors = triton_attention.tensors_of(shape)
    q, k, v = (rng.normal(size=extents).astype(np.float16) for *_, extents in tensors[:3])
    sinks = rng.normal(size=shape.heads).astype(np.float32)
    starts = [np.array(shape.starts(which), np.int32) for which in (0, 1)]
    result = cli.run("bundle", q, k, v, sinks, *starts)

    for first_query, first_key, (queries, keys) in zip(*starts, shape.lengths, strict=False):
        own, seen = slice(first_query, first_query + queries), slice(first_key, first_key + keys)
        attention = Attention(queries, keys, shape.size, group=shape.heads // shape.kv_heads)
        attention.causal, attention.window = shape.causal, shape.window
        attention.softcap, attention.sinks = shape.softcap, shape.sinks
        given = {"q": q[own], "k": k[seen], "v": v[seen]}
        given = {name: x.swapaxes(0, 1)[None] for name, x in given.items()} | {"sinks": sinks}
        exact = attention.exact(given)[0][0].swapaxes(0, 1)
        np.testing.assert_allclose(result[own], exact, atol=2e-3)
