"""Sizes and einsums, judged by NumPy rather than by our own reference."""

import ml_dtypes
import numpy as np
import pytest

VENDORS = ["gfx942", "gfx1100", "sm_80"]


def whole(*shape, dtype=np.float16):
    """Small whole numbers, whose products and sums are exact."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@pytest.mark.parametrize(
    ("size", "lhs", "rhs", "target"),
    [
        ("128x256x192", "mk", "nk", "mi300x"),
        ("1x1x1", "mk", "kn", "gfx908"),
        ("77x45x131", "km", "kn", "gfx90a"),
        ("77x45x131", "km", "nk", "gfx950"),
        ("130x3x515", "mk", "kn", "gfx1201"),
        ("5x257x33", "km", "kn", "gfx1100"),
        ("65x129x67", "mk", "nk", "sm_90"),
    ],
)
def test_a_size(cli, size, lhs, rhs, target):
    m, n, k = map(int, size.split("x"))
    a, b = whole(m, k), whole(k, n)
    stored = a if lhs == "mk" else a.T.copy(), b if rhs == "kn" else b.T.copy()
    result = cli.run(size, *stored, options=["-t", target, "--lhs", lhs, "--rhs", rhs])
    assert result.dtype == np.float32
    np.testing.assert_array_equal(result, exact(a, b))


@pytest.mark.parametrize(
    "einsum", ["bmk,bnk->bmn", "mk,k->m", "k,k->", "m,n->mn", "bmjk,jnk->nbm", "kbm,nbk->mnb"]
)
def test_an_einsum(cli, einsum):
    extents = {"b": 3, "m": 37, "n": 20, "j": 5, "k": 24}
    a, b = (whole(*(extents[x] for x in labels)) for labels in einsum.split("->")[0].split(","))
    sizes = ",".join(f"{x}={extent}" for x, extent in extents.items() if x in einsum)
    result = cli.run(einsum, a, b, options=["-t", "gfx942", "--size", sizes])
    np.testing.assert_array_equal(result, np.einsum(einsum, a.astype(float), b.astype(float)))


def test_a_batch_with_a_bias_and_an_activation(cli):
    a, b, bias = whole(3, 20, 40), whole(3, 40, 50), whole(50, dtype=np.float32)
    options = ["-t", "gfx1201", "--batch", 3, "--bias", "--activation", "relu"]
    result = cli.run("20x50x40", a, b, bias, options=options)
    np.testing.assert_array_equal(result, np.maximum(exact(a, b) + bias, 0))


def test_bf16_is_read_from_float32_or_raw_and_rounded_once(cli):
    a, b = whole(16, 512, dtype=np.float32) * 7, whole(512, 16, dtype=ml_dtypes.bfloat16)
    result = cli.run(
        "16x16x512", a, b.view(np.uint16), options=["-t", "gfx942", "--types", "bf16,bf16,bf16"]
    )
    expected = exact(a, b).astype(ml_dtypes.bfloat16).astype(np.float32)
    assert (expected != exact(a, b)).any()
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("target", VENDORS)
@pytest.mark.parametrize(("lhs", "rhs"), [("mk", "nk"), ("km", "kn")])
def test_padding_takes_nothing_from_neighbouring_nan_or_infinity(cli, target, lhs, rhs):
    a, b = whole(3, 19, 37), whole(3, 37, 21)
    a[1], b[1] = np.nan, np.inf
    a[:, ::2], b[:, :, 1::2] = np.inf, np.nan
    stored = (a, b.mT.copy()) if lhs == "mk" else (a.mT.copy(), b)
    result = cli.run(
        "19x21x37", *stored, options=["-t", target, "--batch", 3, "--lhs", lhs, "--rhs", rhs]
    )
    np.testing.assert_array_equal(result[::2, 1::2, ::2], exact(a[::2, 1::2], b[::2, :, ::2]))
    assert not np.isfinite(result[1]).any()


@pytest.mark.parametrize("target", VENDORS)
def test_a_ragged_k_in_a_loop_that_is_not_pipelined(cli, target):
    a, b = whole(20, 150), whole(150, 24)
    schedule = "stages=1,tile_k=64,waves_k=2,lhs_path=lds,rhs_path=registers"
    result = cli.run("20x24x150", a, b, options=["-t", target, "--set", schedule])
    np.testing.assert_array_equal(result, exact(a, b))


@pytest.mark.parametrize("target", VENDORS)
def test_one_bundle_serves_every_size(cli, target):
    cli("compile", "?x?x?", "-t", target, "-o", "any")
    sizes = [
        (0, 5, 7),
        (5, 0, 7),
        (5, 7, 0),
        (0, 0, 0),
        (1, 1, 1),
        (1, 70, 515),
        (9, 3, 2),
        (300, 130, 65),
    ]
    for m, n, k in sizes:
        a, b = whole(m, k), whole(k, n)
        np.testing.assert_array_equal(cli.run("any", a, b), exact(a, b), strict=False)


@pytest.mark.parametrize("target", VENDORS)
@pytest.mark.parametrize("split", ["split_k=7", "split_k=12,split_groups=3"])
def test_a_split_reduction_is_right_and_the_same_bit_for_bit(cli, target, split):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=shape).astype(np.float16) for shape in [(20, 5000), (5000, 40)])
    cli("compile", "20x40x5000", "-t", target, "--set", f"{split},waves_k=2", "-o", "split")
    first, *others = (cli.run("split", a, b) for _ in range(4))
    np.testing.assert_allclose(first, exact(a, b), atol=2e-3)
    assert all(other.tobytes() == first.tobytes() for other in others)


@pytest.mark.parametrize("target", ["gfx942", "gfx1201", "sm_80"])
def test_weights_packed_once_serve_every_m_and_a_later_compile(cli, target):
    problem = ["?x72x200", "--rhs", "nk", "-t", target]
    weights = whole(72, 200)
    np.save(cli.folder / "w.npy", weights)
    cli("compile", *problem, "--data-tiling", "rhs", "-o", "first")
    cli("pack", "first", "--arg", 1, "-i", "w.npy", "-o", "w.safetensors")
    cli("compile", *problem, "--packed-like", "w.safetensors", "-o", "later")
    for bundle, m in [("first", 1), ("first", 150), ("later", 33)]:
        a = whole(m, 200)
        np.testing.assert_array_equal(cli.run(bundle, a, "w.safetensors"), exact(a, weights.T))


def test_every_way_to_save_an_array_reads_alike(cli):
    a, b = whole(9, 12), whole(12, 7)
    cli("compile", "9x7x12", "-t", "gfx942", "-o", "small")
    for array, version in [(np.asfortranarray(a), (1, 0)), (a.astype(">f2"), (2, 0)), (a, (3, 0))]:
        with (cli.folder / "a.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version)
        np.testing.assert_array_equal(cli.run("small", "a.npy", b), exact(a, b))


def test_fp8_is_widened_once_in_a_large_product_on_a_target_without_it(cli):
    problem = ["--types", "f8E4M3FN,f8E4M3FN,bf16", "--rhs", "nk", "-t", "rx7900xtx"]
    assert len(cli.json("compile", "16x64x64", *problem, "-o", "small")["kernels"]) == 1
    assert len(cli.json("compile", "2040x4096x1000", *problem, "-o", "large")["kernels"]) == 3
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-8, 9, (rows, 1000)).astype(np.float32) / 8 for rows in (2040, 4096))
    rounded = (a @ b.T).astype(ml_dtypes.bfloat16).astype(np.float32)
    np.testing.assert_array_equal(cli.run("large", a, b), rounded)
