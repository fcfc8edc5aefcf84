"""`lw.attention` and `lw.paged_attention`, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from differential.random_attention import Attention
from differential.random_pages import Pages

ON = {"target": "mi300x", "device": "emulator"}


def assert_near(result, exact):
    np.testing.assert_allclose(result.astype(np.float64), exact, rtol=1e-3, atol=1e-3)


def arrays_for(attention):
    given = attention.arguments(np.random.default_rng(0))
    return given, [given[name] for name in "qkv"]


def test_every_option_at_once():
    attention = Attention(21, 90, 48, 32, batch=2, kv_heads=2, group=3, causal=True, window=40)
    attention.softcap, attention.sinks, attention.mask = 3.0, True, "additive"
    given, qkv = arrays_for(attention)
    options = {"window": 40, "softcap": 3, "sinks": given["sinks"], "mask": given["mask"][:, None]}
    result, lse = lw.attention(*qkv, **options, return_lse=True, **ON)
    assert (result.dtype, lse.dtype) == (np.float16, np.float32)
    assert_near(result, attention.exact(given)[0])
    np.testing.assert_allclose(lse, attention.exact(given)[1], rtol=1e-5)


def test_a_boolean_mask_broadcasts_and_a_hidden_row_is_zero():
    attention = Attention(5, 30, mask="boolean", masked_rows="all", kv_heads=2)
    given, qkv = arrays_for(attention)
    given["mask"][0, 2] = False
    assert_near(lw.attention(*qkv, mask=given["mask"][0], **ON), attention.exact(given)[0])


def test_views_of_length_first_arrays_a_scale_and_out():
    attention = Attention(7, 33, kv_heads=2, group=2, causal=True)
    given, qkv = arrays_for(attention)
    q, k, v = (np.ascontiguousarray(x.swapaxes(1, 2)).swapaxes(1, 2) for x in qkv)
    out = np.empty((1, 4, 7, 64), np.float32)
    assert lw.attention(q * 4, k, v, 1 / 32, True, out=out, **ON) is out
    assert_near(out, attention.exact(given)[0])


def test_a_growing_cache_soon_stops_compiling(monkeypatch):
    compiled = []
    compile_ = lw._core.compile
    monkeypatch.setenv("LANEWISE_KERNEL_CACHE", "")
    monkeypatch.setattr(lw._core, "compile", lambda *x: compiled.append(x[0]) or compile_(*x))
    for keys in range(10, 16):
        attention = Attention(1, keys, 16, 16, group=2)
        given, qkv = arrays_for(attention)
        assert_near(lw.attention(*qkv, **ON), attention.exact(given)[0])
    assert [b"keys=?" in problem for problem in compiled] == [False, False, True]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"q": (2, 5, 16)}, r"q must be \[batch, heads, queries, size\], but its shape is"),
        ({"k": (1, 2, 9, 24)}, "size is 16 in q, but 24 in k"),
        ({"v": (1, 2, 8, 16)}, "keys is 9 in k, but 8 in v"),
        ({"q": (1, 3, 5, 16)}, "heads must be a multiple of kv_heads"),
        ({"mask": (5, 8)}, r"mask has the shape \(5, 8\), which does not broadcast"),
        ({"sinks": (2,)}, "heads is 4 in q, but 2 in sinks"),
    ],
)
def test_shapes_that_disagree_are_refused_by_name(changes, complaint):
    shapes = {"q": (1, 4, 5, 16), "k": (1, 2, 9, 16), "v": (1, 2, 9, 16)} | changes
    with pytest.raises(lw.InputError, match=complaint):
        lw.attention(**{name: np.zeros(x, np.float16) for name, x in shapes.items()}, **ON)


def test_an_option_cannot_smuggle_in_a_field():
    _, qkv = arrays_for(Attention(2, 4))
    with pytest.raises(lw.InputError, match="scale must be a number or None"):
        lw.attention(*qkv, scale="1,causal", **ON)


@pytest.mark.parametrize(
    "pages",
    [
        Pages([(1, 70), (1, 1), (1, 33)], cache="f8E4M3FN"),
        Pages([(30, 41), (0, 9), (1, 50), (17, 17)], window=20, sinks=True),
    ],
    ids=["decode", "mixed"],
)
def test_paged(pages):
    given = pages.arguments(np.random.default_rng(0))
    assert pages.cache == "f16" or given["key_cache"].dtype == ml_dtypes.float8_e4m3fn
    options = {"causal": True, "window": pages.window, "return_lse": True}
    result, lse = lw.paged_attention(**given, **options, **ON)
    assert_near(result, pages.exact(given)[0])
    np.testing.assert_allclose(lse, pages.exact(given)[1], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("query_starts", lambda x: x[1:], r"query_starts must be \[sequences \+ 1\]"),
        ("kv_lengths", lambda x: x[1:], "sequences is 2 in block_table, but 1 in kv_lengths"),
        ("block_table", lambda x: x.astype(np.int64), "block_table must be int32, not i64"),
    ],
)
def test_tables_that_disagree_are_refused_by_name(name, change, complaint):
    given = Pages([(1, 5), (1, 6)]).arguments(np.random.default_rng(0))
    with pytest.raises(lw.InputError, match=complaint):
        lw.paged_attention(**given | {name: change(given[name])}, **ON)


def test_a_profile_follows_the_lengths_that_it_is_given():
    problem = "paged_attention:queries=1,size=64,pages=256,table_width=256"
    kernel = lw.compile(problem, "mi300x")
    tables = {3: np.arange(256, dtype=np.int32)[None], 4: np.array([0, 1], np.int32)}
    short, long = (
        kernel.profile({**tables, 5: np.array([length], np.int32)})["roofline_memory_seconds"]
        for length in (1024, 4096)
    )
    assert long / short == pytest.approx(4, rel=0.05)
    for contents, message in [
        ({5: np.ones(2, np.int32)}, r"argument 5 must be plain, with the shape \[1\]"),
        ({5: np.ones(1, np.float32)}, "i32"),
        ({6: np.ones(1, np.int32)}, r"contents\[6\] must be an argument's values"),
    ]:
        with pytest.raises(lw.InputError, match=message):
            kernel.profile(contents)
