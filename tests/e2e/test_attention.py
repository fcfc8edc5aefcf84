"""Fused attention: what takes one launch, what does not, and the traps in its numbers."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from differential.random_attention import DTYPES, Attention
from differential.random_pages import Pages

HERE = Path(__file__).parent
SDPA = HERE / "sources/sdpa_from_torch_mlir.mlir"
TARGETS = ["gfx942", "gfx1100", "sm_90"]
# Keys shared in each way: by none, by the waves of a workgroup, and by workgroups.
WAYS = {
    "one wave": ["waves_k=1", "split=1", "tile_k=32", "path=lds"],
    "waves": ["waves_k=4", "split=1"],
    "workgroups": ["waves_k=1", "split=3", "tile_k=32"],
}
each_way = pytest.mark.parametrize(
    ("target", "settings"), list(zip(TARGETS, WAYS.values(), strict=True)), ids=WAYS
)


def build(cli, attention, target="gfx942", settings=(), options=()):
    """Makes "bundle", and gives its kernels."""
    (cli.folder / "f.mlir").write_text(attention.text())
    wishes = [f"--set=attention_{each}" for each in settings]
    return cli.json("compile", "f.mlir", "-t", target, "-o", "bundle", *wishes, *options)["kernels"]


def run(cli, attention, given, *options):
    arrays = attention.in_memory(given)
    return cli.run("bundle", *arrays, options=options, results=1 + attention.lse)


def assert_near(result, exact, element="f16"):
    """NaNs and infinities must be in the same places."""
    unit = {"f16": 2**-11, "bf16": 2**-8, "f32": 2**-19}[element]
    size = np.abs(exact[np.isfinite(exact)]).max(initial=0)
    np.testing.assert_allclose(result.astype(np.float64), exact, rtol=2 * unit, atol=unit * size)


def given_for(attention, deviation=1.0):
    return attention.arguments(np.random.default_rng(0), deviation)


def holds(cli, attention, given, target, settings):
    """One launch gives what f64 does, and passes the check."""
    assert len(build(cli, attention, target, settings)) == 1
    result = run(cli, attention, given, "--check")
    assert_near(result, attention.exact(given)[0], attention.element)
    return result


# What is fused.


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "source", [SDPA, *sorted(HERE.glob("cases/attention_*"))], ids=lambda x: x.stem
)
def test_exported_attention_is_one_launch_on_16_bit_instructions(cli, source, target):
    (kernel,) = cli.json("explain", source, "-t", target)["kernels"]
    assert "f16" in kernel["schedule"]["instruction"]
    if source == SDPA:  # test_cases.py runs the others.
        assert cli.checks(source, "-t", target)["check"]["verdict"] == "passed"


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "gfx1100", "gfx1201", "sm_80"])
def test_the_weights_reach_the_second_product_with_no_lds(cli, target):
    settings = ["--set=attention_path=registers,attention_waves_k=1,attention_split=1"]
    settings += ["--set=attention_queries=registers"]
    problem = "attention:queries=16,keys=256,size=64"
    (kernel,) = cli.json("explain", problem, "-t", target, *settings)["kernels"]
    assert kernel["lds_bytes"] == 0


@pytest.mark.parametrize("option", ["--strict", "--fuse=none", "--set=tile_m=32"])
def test_some_options_keep_the_separate_launches(cli, option):
    attention = Attention(causal=True)
    assert len(build(cli, attention, options=[option])) >= 3
    assert "softmax is taken online" not in cli("explain", "f.mlir", "-t", "gfx942", option).stdout
    given = given_for(attention)
    assert_near(run(cli, attention, given, "--check"), attention.exact(given)[0])


def test_explain_lists_what_moved(cli):
    (kernel,) = cli.json("explain", SDPA, "-t", "gfx942")["kernels"]
    notes = "\n".join(kernel["notes"])
    assert "weights enter the second product in f16" in notes
    assert "scales of the operands are applied to the sums" in notes
    assert "tiles of keys that the mask hides are not read" in notes


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("arith.divf", "arith.subf"),  # A row's value that is no factor.
        ("math.exp", "math.tanh"),
        ("arith.maximumf", "arith.minimumf"),
    ],
)
def test_what_the_rule_does_not_cover_keeps_its_launches(cli, old, new):
    (cli.folder / "f.mlir").write_text(Attention(queries=12, keys=20).text().replace(old, new))
    assert len(cli.checks("f.mlir", "-t", "gfx942")["kernels"]) >= 3


def test_weights_that_are_a_result_keep_their_launches(cli):
    text = SDPA.read_text().replace("return %42 : tensor<1x2x40x64xf16>", "return %42, %37 : A, B")
    text = text.replace("-> tensor<1x2x40x64xf16> {\n    %c", "-> (A, B) {\n    %c", 1)
    text = text.replace("A, B", "tensor<1x2x40x64xf16>, tensor<1x2x40x40xf32>")
    (cli.folder / "f.mlir").write_text(text)
    assert len(cli.checks("f.mlir", "-t", "gfx942")["kernels"]) >= 3


@pytest.mark.parametrize(
    ("target", "element", "depth", "columns"),
    [("gfx942", "bf16", 576, 512), ("gfx1100", "f16", 576, 512), ("sm_86", "f32", 192, 256)],
)
def test_long_heads(cli, target, element, depth, columns):
    attention = Attention(3, 70, depth, columns, group=4, element=element, causal=True)
    holds(cli, attention, given_for(attention), target, [])


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("gfx942", ["waves_n=4", "path=registers"]),
        ("gfx950", ["waves_n=2", "waves_k=2", "path=async"]),
        ("gfx1100", ["waves_n=4", "split=2"]),
        ("gfx1201", ["waves_n=8", "waves_m=2"]),
        ("sm_80", ["waves_n=2", "queries=lds"]),
    ],
)
def test_waves_share_a_head(cli, target, settings):
    attention = Attention(21, 90, 200, 256, causal=True)
    holds(cli, attention, given_for(attention), target, settings)


def test_a_radeon_computes_the_scores_of_a_long_head_once(cli):
    problem = "attention:heads=1,queries=4096,size=512"
    [launch] = cli.json("profile", problem, "-t", "rx9070xt")["launches"]
    assert launch["counted"]["matrix_multiply_adds"] == pytest.approx(4096**2 * 1024, rel=0.01)


def test_one_bundle_takes_any_batch_and_lengths(cli):
    attention = Attention(depth=32, columns=32, group=2, dynamic="bqk", causal=True)
    attention.masked_rows = "all"
    kernels = build(cli, attention)
    used = set()
    for batch, queries, keys in [(1, 1, 700), (160, 1, 9), (1, 70, 50), (2, 3, 0), (1, 0, 5)]:
        sized = replace(attention, batch=batch, queries=queries, keys=keys)
        given = given_for(sized)
        assert_near(run(cli, sized, given), sized.exact(given)[0])
        inputs = [f"--input=in{number}.npy" for number in range(3)]
        used.add(tuple(cli.json("run", "bundle", *inputs)["kernels"]))
    assert len(used) == len(kernels)  # The one for huge tensors stays idle, and so do all at 0.


def test_memory_does_not_grow_with_the_keys(cli):
    for queries in (1, 131072):
        problem = f"attention:heads=8,queries={queries},keys=131072,size=128,causal"
        cli("compile", problem, "-t", "mi300x", "-o", "bundle")
        manifest = json.loads((cli.folder / "bundle/manifest.json").read_text())
        assert sum(each["bytes"] for each in manifest["variants"][0]["scratch"]) < 2**21


def test_grouped_heads_are_rows_of_one_batch(cli):
    problem = "attention:batch=2,heads=12,kv_heads=3,queries=2,keys=64,size=32"
    (kernel,) = cli.json("explain", problem, "-t", "gfx942")["kernels"]
    assert (kernel["extents"]["b"], kernel["extents"]["m"]) == (6, 8)


def test_a_setting_that_cannot_work_is_refused(cli):
    message = cli.refuses("compile", SDPA, "-t", "gfx942", "--set=attention_path=async", "-o", "b")
    assert "no schedule of attention" in message
    assert "attention_path=async" in message


# Numerical traps.


@each_way
@pytest.mark.parametrize("masked_rows", ["nan", "all"])
def test_a_row_that_sees_no_key_is_as_the_source_has_it(cli, target, settings, masked_rows):
    # Early queries come before all keys, and the others see only the last few: their first tiles
    # are hidden, where minus infinity less itself lies in wait.
    attention = Attention(queries=20, keys=300, mask="boolean", masked_rows=masked_rows)
    given = given_for(attention)
    given["mask"][:, :, :280] = False
    given["mask"][:, :5] = False
    result = holds(cli, attention, given, target, settings)
    np.testing.assert_array_equal(result[:, :, :5], np.nan if masked_rows == "nan" else 0)


def test_the_log_sum_exp_of_a_row_that_sees_no_key_is_minus_infinity(cli):
    given = given_for(Attention(queries=9, keys=5))
    problem = "attention:queries=9,keys=5,size=64,causal,lse"
    result, lse = cli.run(problem, *given.values(), options=["-t", "gfx1201"], results=2)
    assert (result[0, 0, :4] == 0).all()
    assert (lse[0, 0, :4] == -np.inf).all()
    assert np.isfinite(lse[0, 0, 4:]).all()


@each_way
def test_scores_of_any_size(cli, target, settings):
    # No finite number may stand for minus infinity, and a shift that is part of a multiply-add
    # leaves its rounding in the exponent.
    attention = Attention(queries=8, keys=200, depth=16, element="bf16")
    given = given_for(attention)
    sizes = np.array([1, 30, 1e3, 245000 / 4, 133120, 1e12, 1e30, -133120])
    given["q"] = (np.ones(given["q"].shape) * sizes[:, None]).astype(DTYPES["bf16"])
    given["k"] = -np.ones_like(given["k"])
    given["k"][..., 150, 0], given["k"][..., 170, 0] = -0.5, -1.5
    assert len(build(cli, attention, target, settings)) == 1
    assert_near(run(cli, attention, given), attention.exact(given)[0], "bf16")


@each_way
def test_a_mask_of_the_least_float_gives_the_mean_of_the_values(cli, target, settings):
    attention = Attention(queries=4, keys=200, mask="additive")
    given = given_for(attention)
    given["mask"][:, 0] = given["mask"][:, 1, :150] = np.finfo(np.float32).min
    result = holds(cli, attention, given, target, settings)
    assert_near(result[0, 0, 0], given["v"][0, 0].astype(np.float64).mean(axis=0))


@each_way
def test_rising_scores_move_the_shift_again_and_again(cli, target, settings):
    attention = Attention(queries=16, keys=640, depth=16, mask="additive")
    given = given_for(attention)
    slopes = np.geomspace(0.002, 2, 16)[:, None]
    given["mask"] = (slopes * np.arange(640))[None].astype(np.float32)
    holds(cli, attention, given, target, settings)


@each_way
def test_infinities_and_nans_reach_only_their_own_results(cli, target, settings):
    attention = Attention(queries=6, keys=150, depth=40, columns=40, mask="additive")
    given = given_for(attention)
    given["mask"][0, 0, 140], given["mask"][0, 1, 3] = np.nan, np.inf
    given["q"][0, 0, 3, 0] = np.nan  # It lies just past the end of the query before.
    given["v"][0, 0, 149, 7], given["v"][0, 0, 0, 9] = np.inf, np.nan
    result = holds(cli, attention, given, target, settings)
    assert np.isnan(result[0, 0, [0, 1, 3]]).all()
    assert (result[0, 0, [2, 4, 5], 7] == np.inf).all()


@pytest.mark.parametrize("adds_band", [False, True])
def test_hidden_tiles_are_not_read(cli, adds_band):
    attention = Attention(3, 2000, causal=True, window=70, adds_band=adds_band)
    given = given_for(attention)
    exact = attention.exact(given)[0]
    given["v"][:, :, :1400] = np.nan
    build(cli, attention)
    assert_near(run(cli, attention, given, "--check"), exact)


@pytest.mark.parametrize("element", ["f16", "bf16"])
@pytest.mark.parametrize("deviation", [1, 3])
def test_the_error_is_at_most_twice_that_of_rounding_the_exact_result(cli, element, deviation):
    attention = Attention(16, 4096, 128, 128, element=element)
    given = given_for(attention, deviation)
    build(cli, attention, settings=["split=1", "waves_k=1"])
    exact = attention.exact(given)[0]
    error = run(cli, attention, given).astype(np.float64) - exact
    assert np.linalg.norm(error) <= 2 * np.linalg.norm(exact.astype(DTYPES[element]) - exact)
    # Weights that are cut to bf16, and not rounded, shrink every result by 0.28%.
    assert abs(np.vdot(error, exact)) < 5e-4 * np.vdot(exact, exact)


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_the_check_sees_one_key_too_few(cli, element):
    attention = Attention(32, 300, element=element, causal=True, window=200)
    build(cli, attention)
    assert cli.checks("bundle")["check"]["verdict"] == "passed"
    (cli.folder / "bundle/source.mlir").write_text(replace(attention, window=201).text())
    assert "should be" in cli("run", "bundle", "--check", status=1).stderr


# The shorthand.


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ("size=64", "attention needs queries"),
        ("queries=4,size=64,heads=6,kv_heads=4", "multiple of kv_heads, but they are 6 and 4"),
        ("queries=4,size=?", "size must be a whole number"),
        ("queries=4,size=64,window=0", "window must be a whole number from 1"),
        ("queries=4,size=64,scale=inf", "scale must be a finite number"),
        ("queries=4,size=64,softcap=0", "softcap must be above 0"),
        ("queries=4,size=64,type=i8", "type must be f16, bf16 or f32"),
        ("queries=4,size=64,mask,mask_axes=kq", "some of the letters bhqk"),
        ("queries=4,size=64,casual", "no field 'casual'"),
        ("queries=4,size=64,queries=5", "queries twice"),
    ],
)
def test_a_bad_shorthand_is_refused_by_name(cli, fields, complaint):
    assert complaint in cli.refuses("explain", f"attention:{fields}", "-t", "gfx942")


def test_a_tuned_schedule_is_used(cli, monkeypatch):
    monkeypatch.setenv("LANEWISE_TUNING_DIR", str(cli.folder / "store"))
    problem = ["attention:heads=4,kv_heads=1,queries=1,keys=300,size=32", "-t", "mi300x"]
    (tuned,) = cli.json("tune", *problem, "--candidates=3", "--device=emulator")["kernels"]
    assert [trial["outcome"] for trial in tuned["trials"]] == ["timed"] * 3
    (kernel,) = cli.json("explain", *problem)["kernels"]
    fields = [f"{name}={value}" for name, value in kernel["schedule"].items()]
    assert " ".join(fields[1:]) == tuned["remembered"]["schedule"]
    assert any("`lanewise tune` found" in note for note in kernel["notes"])


@pytest.mark.parametrize("target", ["gfx942", "sm_90"])
def test_wild_tables_touch_nothing_outside_their_tensors(cli, target):
    pages = Pages([(3, 40), (9, 70)], block=4)
    cli("compile", pages.shorthand(), "-t", target, "-o", "bundle")
    wild = [-1, -(2**31), 2**31 - 1, 11]
    for name, values in ("block_table", wild), ("query_starts", wild[1:]), ("kv_lengths", wild[1:]):
        given = pages.arguments(np.random.default_rng(0))
        given[name] = np.resize(np.array(values, np.int32), given[name].shape)
        for number, array in enumerate(given.values()):
            np.save(cli.folder / f"in{number}.npy", array)
        inputs = [f"--input=in{number}.npy" for number in range(len(given))]
        report = json.loads(
            cli("run", "bundle", *inputs, "--sanitize", "--json", status=None).stdout
        )
        # The kernel's own report of a bad index is no access.
        assert all("index" in finding["message"] for finding in report["findings"])
        assert report["findings"] or name != "block_table"


@pytest.mark.parametrize("batch", [1, 8, 16])
def test_a_paged_cache_is_read_in_place_and_once_for_a_group_of_heads(cli, batch):
    problem = f"paged_attention:heads=64,kv_heads=8,batch={batch},queries={batch},size=128,causal"
    problem += ",cache=f8E4M3FN,pages=3000,table_width=2000"
    text = cli("explain", problem, "-t", "mi300x").stdout
    assert f"b = {8 * batch}, m = 8," in text
    assert text.count("\nkernel ") == (1 if batch == 1 else 2)


def run_pages(cli, pages, target, *settings):
    """Checks the result, and gives the options that name the inputs."""
    given = pages.arguments(np.random.default_rng(0))
    for name, array in given.items():
        np.save(cli.folder / f"{name}.npy", array)
    inputs = [f"--input={name}.npy" for name in given]
    wishes = [f"--set=attention_{each}" for each in settings]
    cli("compile", pages.shorthand(), "-t", target, "-o", "bundle", *wishes)
    cli("run", "bundle", *inputs, "-oout.npy", "-olse.npy", "--sanitize")
    assert_near(np.load(cli.folder / "out.npy"), pages.exact(given)[0])
    return inputs


@pytest.mark.parametrize("target", ["gfx942", "gfx1201", "sm_80"])
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_long_sequences_anywhere_among_very_many_short_ones(cli, target, dynamic):
    """Only the first 256 are split."""
    lengths = [(1, number % 7) for number in range(270)]
    lengths[0] = lengths[255] = lengths[256] = lengths[-1] = (1, 700)
    pages = Pages(lengths, kv_heads=1, causal=False, dynamic=dynamic)
    run_pages(cli, pages, target, "split=2", "tile_k=32", "waves_k=1")


def test_one_long_sequence_takes_no_longer_than_its_keys_would_if_shared_out(cli):
    def seconds(lengths):
        pages = Pages([(1, keys) for keys in lengths], kv_heads=2, size=128)
        inputs = run_pages(cli, pages, "rx9070xt")
        return cli.json("profile", "bundle", *inputs)["launches"][-1]["modelled"]["seconds"]

    assert seconds([40] * 7 + [15720]) < 1.5 * seconds([2000] * 8)


def test_a_paged_batch_may_have_no_token(cli):
    problem = "paged_attention:queries=?,batch=?,table_width=?,heads=4,size=32,pages=4"
    cli("compile", problem, "-t", "gfx942", "-o", "bundle")
    cache, none = np.ones((4, 16, 4, 32), np.float16), np.zeros(3, np.int32)
    arrays = [np.ones((0, 4, 32), np.float16), cache, cache, np.zeros((2, 9), np.int32)]
    for number, array in enumerate([*arrays, none, none[1:]]):
        np.save(cli.folder / f"in{number}.npy", array)
    inputs = [f"--input=in{number}.npy" for number in range(6)]
    assert cli.json("run", "bundle", *inputs, "--sanitize")["findings"] == []
