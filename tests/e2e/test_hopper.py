"""Kernels with wgmma and tensor copies: when they are chosen, and that each wait is needed."""

import json
import re
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

F16 = "instruction=wgmma.m64k16.f16.f16,swap_operands=off,split_k=1"
TENSORS = f"{F16},lhs_path=tensor,rhs_path=tensor"
SMALL = "tile_m=128,waves_m=8,tile_n=32,tile_k=32"


def manifest_of(cli, *problem, target="h100"):
    cli("compile", *problem, "-t", target, "-o", "bundle")
    return json.loads((cli.folder / "bundle/manifest.json").read_text())


def ptx_of(cli):
    return "".join(path.read_text() for path in (cli.folder / "bundle").glob("*.ptx"))


@pytest.mark.parametrize("types", ["bf16,bf16,bf16", "i8,i8,i32", "f8E4M3FN,f8E4M3FN,bf16"])
def test_a_large_product_has_a_loader_two_consumers_and_persistent_tiles(cli, types):
    manifest = manifest_of(cli, "8192x8192x8192", "--rhs", "nk", "--types", types)
    (launch,) = manifest["variants"][0]["launches"]
    assert (manifest["version"], manifest["target"]) == (2, "sm_90a")
    assert (launch["grid"][0], launch["block"][0], len(launch["tensor_maps"])) == (132, 384, 2)
    assert re.search(r"\.target sm_90a.*setmaxnreg.*wgmma\.mma_async", ptx_of(cli), re.DOTALL)


def test_only_sm_90_code_runs_on_later_gpus(cli):
    manifest = manifest_of(cli, "256x256x256", target="sm_90")
    assert (manifest["version"], manifest["target"]) == (1, "sm_90")
    assert "wgmma" not in ptx_of(cli)
    assert cli.json("compile", "bundle", "-o", "again")["target"] == "sm_90"
    for target in ("h100", "b200"):
        cli.checks("bundle", "-t", target)
    manifest_of(cli, "256x256x256")
    assert "the bundle is for sm_90a, not sm_100" in cli.refuses("run", "bundle", "-t", "b200")


def test_rows_that_are_not_aligned_still_reach_wgmma_in_a_bundle_of_version_1(cli):
    assert manifest_of(cli, "4096x4096x4098", "--rhs", "nk")["version"] == 1
    assert "wgmma" in ptx_of(cli)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("lhs_path=tensor", "cannot come by tensor copies"),
        (f"{F16},waves_m=2", "it needs 4 or 8 waves, all along m"),
        (f"{F16},lhs_path=async,lds_buffers=2,prefetch_fragments=on", "needs three buffers"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(cli, settings, message):
    assert message in cli.refuses("explain", "128x128x132", "-t", "h100", "--set", settings)


def test_fp8_sums_go_to_f32_after_128_products_at_most(cli):
    types = ["--types", "f8E4M3FN,f8E4M3FN,f32", "--rhs", "nk"]
    settings = "instruction=wgmma.m64k32.e4m3.e4m3,tile_k=256,tile_m=64,tile_n=64,split_k=1"
    manifest_of(cli, "64x64x1024", *types, "--set", settings)
    adds = "".join(re.findall(r"wgmma\.mma_async.*, (\d), 1, 1;", ptx_of(cli)))
    assert re.fullmatch("(0111)+", adds)
    cli.checks("bundle")


@pytest.mark.parametrize("overlaps", ["on", "off"])
def test_a_persistent_ring_goes_on_from_tile_to_tile(cli, overlaps):
    # 150 tiles on 132 units, each of 5 steps in a ring of 3.
    settings = f"{TENSORS},{SMALL},persistent=1,lds_buffers=3,promote_result=on"
    cli.checks("600x960x136", "-t", "h100", "--set", f"{settings},prefetch_fragments={overlaps}")


def test_maps_follow_dynamic_sizes_and_empty_tensors_need_none(cli):
    manifest = manifest_of(cli, "?x64x?", "--rhs", "nk", "--range", "m=0..4096", "--set", F16)
    assert any("tensor_maps" in launch for launch in manifest["variants"][0]["launches"])
    for m, k in [(300, 256), (1, 64), (70, 33), (64, 0), (0, 64)]:
        a, b = np.arange(m * k).reshape(m, k) % 7 - 3, np.arange(64 * k).reshape(64, k) % 5 - 2
        found = cli.run("bundle", a.astype(np.float16), b.astype(np.float16))
        np.testing.assert_array_equal(found, a @ b.T)


def test_experts_weights_come_by_tensor_copies_beside_gathered_rows(cli):
    problem = "moe:tokens=40,experts=4,top=2,hidden=128,width=64"
    manifest_of(cli, problem, "--set", "rhs_path=tensor")
    assert "cp.async.bulk.tensor.3d" in ptx_of(cli)
    cli.checks("bundle")


def test_a_profile_and_the_page_cover_tensor_copies(cli):
    problem = ["128x64x256", "-t", "h100", "--set", f"{F16},lhs_path=tensor,rhs_path=lds"]
    assert cli.json("profile", *problem)["matrix_instructions"] > 0
    cli("explain", *problem, "--html", "page.html")
    assert "The copy unit brings each tile" in (cli.folder / "page.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"argument": 9}, "is not of one of its buffers"),
        ({"sizes": [64]}, "a box of as many"),
        ({"box": [24, 8]}, "rows of 16, 32, 64 or 128 bytes"),
        ({"sizes": [0, 64]}, "leave a tensor map empty"),
        ({"strides": [8]}, "must be a multiple of 16 bytes"),
    ],
)
def test_a_damaged_tensor_map_is_refused(cli, change, message):
    manifest = manifest_of(cli, "64x64x64", "--set", TENSORS)
    manifest["variants"][0]["launches"][0]["tensor_maps"][0] |= change
    (cli.folder / "bundle/manifest.json").write_text(json.dumps(manifest))
    assert message in cli.refuses("run", "bundle")


def test_a_schedule_of_mma_sync_that_was_tuned_for_h100_still_applies(cli, monkeypatch):
    monkeypatch.setenv("LANEWISE_TUNING_DIR", str(Path(__file__).parent / "tuning-v1-h100"))
    (kernel,) = cli.json("explain", "256x256x256", "--rhs", "nk", "-t", "h100")["kernels"]
    assert kernel["schedule"]["instruction"] == "mma.m16n8k16.f16.f16"
    assert "the schedule was found by `lanewise tune`" in kernel["notes"]


ATTENTION = "attention:heads=1,queries=128,keys=256,size=32"
ATTENDING = "attention_side=64,attention_waves_m=8,attention_tile_k=32,attention_split=1"
MUTATED = {
    "ring": ["600x960x136", f"{TENSORS},{SMALL},persistent=1,lds_buffers=2,prefetch_fragments=on"],
    "copies": ["128x32x512", f"{F16},{SMALL},lhs_path=async,rhs_path=lds,lds_buffers=3,stages=2"],
    "attention": [ATTENTION, f"{ATTENDING},attention_path=tensor,attention_queries=lds"],
}
WAITS = r"wgmma\.(fence|commit|wait)|fence\.proxy|mbarrier\.(try_wait|arrive)|bar\.sync"
# By their place among their kind: what the sanitizer does not ask for.
NEEDLESS = {
    # It takes a barrier to be enough between `mbarrier.init` and a tensor copy's use of it.
    "ring": {("fence.proxy", 0)},
    # The same; and every use of LDS starts with a barrier, which the very first could do without.
    "attention": {("fence.proxy", 0), ("bar.sync", 1)},
}


@pytest.mark.parametrize("name", MUTATED)
def test_each_wait_fence_and_arrival_is_needed(cli, name):
    problem, settings = MUTATED[name]
    manifest = manifest_of(
        cli, problem, "--set", settings + ",promote_result=off" * ("x" in problem)
    )
    (module,) = manifest["modules"]
    lines, seen, missed = ptx_of(cli).split("\n"), Counter(), set()
    cli.checks("bundle")
    for number, line in enumerate(lines):
        if not (kind := re.search(WAITS, line)):
            continue
        passes = re.search(r"try_wait\S*\s+(%p\d+)", line)
        instead = f"setp.eq.u32 {passes[1]}, 0, 0;" if passes else ""
        code = "\n".join([*lines[:number], instead, *lines[number + 1 :]]).encode()
        (cli.folder / "bundle" / module["file"]).write_bytes(code)
        module |= {"bytes": len(code), "crc32": zlib.crc32(code)}
        (cli.folder / "bundle/manifest.json").write_text(json.dumps(manifest))
        done = cli("run", "bundle", "--sanitize", status=None)
        if not re.search(
            r"missing-(wait|fence)|lds-race|hazard|deadlock", done.stdout + done.stderr
        ):
            assert done.returncode == 0, done.stderr
            missed.add((kind[0], seen[kind[0]]))
        seen[kind[0]] += 1
    assert seen.total() >= 8
    assert missed == NEEDLESS.get(name, set())
