"""What AMD's fastest kernels have: copies into LDS, sums in AGPRs and non-temporal loads."""

import re

import pytest

COPIES = "lhs_path=async,rhs_path=async,waves_k=1"
FOUR_WAVES = "tile_m=256,tile_n=256,tile_k=64,waves_m=2,waves_n=2,split_k=1,prefetch_fragments=on"


def assembly_of(cli, *problem):
    cli("compile", *problem, "--emit", "asm", "-o", "bundle")
    assert cli.json("hazards", "bundle")["findings"] == []
    (listing,) = (cli.folder / "bundle").glob("*.s")
    return listing.read_text()


def main_loop_of(assembly):
    return re.search(r"(?s)(\.LBB\w+):(?:(?!\.LBB\w+:).)*v_mfma.*?s_cbranch\w+ \1\n", assembly)[0]


@pytest.mark.parametrize(
    ("element", "layouts"),
    [("f16", "mk,nk"), ("bf16", "km,kn"), ("i8", "mk,kn"), ("f8E4M3FN", "mk,nk"), ("f32", "mk,kn")],
)
@pytest.mark.parametrize(
    "pipeline",
    [
        "stages=1,split_k=1",
        "lds_buffers=2,prefetch_fragments=on,split_k=1",
        "lds_buffers=2,prefetch_fragments=off,drain=on,split_k=2",
        "lds_buffers=3,prefetch_fragments=on,drain=on,split_k=1",
        "lds_buffers=4,drain=off,split_k=3",
    ],
)
def test_copies_into_lds_give_the_right_result(cli, element, layouts, pipeline):
    """Every tile hangs over an edge, and the last K step is partial."""
    lhs, rhs = layouts.split(",")
    types = f"{element},{element},{'i32' if element == 'i8' else 'f32'}"
    problem = ["80x48x1488", "--types", types, "--lhs", lhs, "--rhs", rhs, "-t", "gfx950"]
    tile = f"tile_m=64,tile_n=64,tile_k={32 if element == 'f32' else 128},waves_m=2,waves_n=2"
    cli.checks(*problem, "--set", f"{COPIES},{tile},{pipeline}")


@pytest.mark.parametrize("other", ["lds", "registers"])
def test_one_operand_may_be_copied_and_the_other_not(cli, other):
    schedule = f"lhs_path=async,rhs_path={other},tile_m=32,tile_n=32,tile_k=64,stages=3"
    cli.checks("40x40x712", "--rhs", "nk", "-t", "gfx950", "--set", schedule)


@pytest.mark.parametrize("layouts", ["mk,nk", "km,kn"])
def test_copies_take_whole_lines_and_their_readers_have_no_conflicts(cli, layouts):
    lhs, rhs = layouts.split(",")
    problem = ["128x128x512", "--lhs", lhs, "--rhs", rhs, "-t", "mi355x", "--set"]
    tile = "tile_m=128,tile_n=128,tile_k=64,waves_m=2,waves_n=2,split_k=1,promote_result=off"
    (launch,) = cli.json("profile", *problem, f"{COPIES},{tile}")["launches"]
    assert launch["counted"]["lds_conflict_cycles"] == 0
    assert launch["counted"]["instructions_by_class"].get("lds_write", 0) == 0
    operands, result = 2 * 128 * 512 * 2, 128 * 128 * 4
    assert launch["modelled"]["l2_bytes"] == pytest.approx(operands + result, rel=0.05)


@pytest.mark.parametrize(("buffers", "barriers"), [(2, 2), (3, 1)])
def test_a_barrier_lets_the_later_steps_copies_go_on(cli, buffers, barriers):
    tile = "tile_m=128,tile_n=256,tile_k=64,waves_m=1,waves_n=2,split_k=1,drain=off"
    schedule = f"{COPIES},{tile},lds_buffers={buffers}"
    problem = ["256x256x4096", "--rhs", "nk", "-t", "gfx950", "--set", schedule]
    loop = main_loop_of(assembly_of(cli, *problem))
    (unfinished,) = re.findall(r"vmcnt\((\d+)\)", loop)
    assert int(unfinished) > 0
    assert loop.count("s_barrier") == barriers


@pytest.mark.parametrize(
    ("problem", "options"),
    [("64x64x100", "-t gfx950"), ("64x64x128", "-t gfx950 --set address_bits=64")],
)
def test_a_copy_needs_whole_vectors_and_a_descriptor(cli, problem, options):
    message = cli.refuses("explain", problem, *options.split(), "--set", "lhs_path=async")
    assert "cannot be copied straight into LDS" in message


@pytest.mark.parametrize(
    ("target", "instruction", "paths"),
    [
        ("gfx90a", "v_mfma_f32_16x16x16f16", "lds"),
        ("gfx942", "v_mfma_f32_16x16x16_f16", "lds"),
        ("gfx950", "v_mfma_f32_16x16x32_f16", "lds"),
        ("gfx950", "v_mfma_f32_16x16x32_f16", "async"),
    ],
)
@pytest.mark.parametrize("result", ["f16", "f32"])
def test_four_waves_keep_256_sums_in_agprs_with_no_moves(cli, target, instruction, paths, result):
    schedule = f"{FOUR_WAVES},{instruction=!s},lhs_path={paths},rhs_path={paths},swap_operands=off"
    problem = ["256x256x448", "--types", f"f16,f16,{result}", "--rhs", "nk", "-t", target]
    assembly = assembly_of(cli, *problem, "--set", f"{schedule},drain=off")
    loop = main_loop_of(assembly)
    assert len(set(re.findall(r"v_mfma\w+ (a\[\d+)", loop))) == 64
    assert "v_accvgpr" not in loop
    assert ".vgpr_spill_count: 0\n" in assembly
    cli.checks(*problem, "--set", schedule)


@pytest.mark.parametrize(
    ("target", "mark"),
    [("gfx90a", "slc"), ("gfx942", " nt"), ("gfx1100", "slc"), ("gfx1201", "TH_LOAD_NT")],
)
@pytest.mark.parametrize("address_bits", [32, 64])
def test_only_the_named_operands_loads_are_non_temporal(cli, target, mark, address_bits):
    def marked_share(operands):
        tile = "tile_m=32,tile_n=32,waves_m=1,waves_n=1,split_k=1,lhs_path=lds,rhs_path=lds"
        schedule = f"{tile},{address_bits=},non_temporal={operands}"
        assembly = assembly_of(cli, "32x32x512", "--rhs", "nk", "-t", target, "--set", schedule)
        loads = re.findall(r"(?:buffer|global)_load.*", assembly)
        return sum(mark in load for load in loads) / len(loads)

    assert [marked_share(each) for each in ("off", "rhs", "both")] == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("problem", "chip", "operands"),
    [
        ("4x8192x4096", "mi300x", "rhs"),
        ("8192x4x4096", "mi355x", "lhs"),
        ("4x256x512", "mi300x", "off"),  # It fits in the caches.
        ("4096x4096x4096", "mi300x", "off"),  # Each line is read many times.
        ("4x8192x4096", "rx7900xtx", "off"),  # Nothing is gained.
    ],
)
def test_large_operands_that_are_read_once_are_streamed(cli, problem, chip, operands):
    (kernel,) = cli.json("explain", problem, "--rhs", "nk", "-t", chip)["kernels"]
    assert kernel["schedule"]["non_temporal"] == operands


@pytest.mark.parametrize("path", ["registers", "async"])
def test_streamed_weights_arrive_sooner_in_the_model(cli, path):
    def seconds(operands):
        schedule = f"lhs_path={path},rhs_path={path},non_temporal={operands}"
        problem = ["16x16384x4096", "--rhs", "nk", "-t", "mi355x", "--set", schedule]
        return cli.json("profile", *problem)["modelled_seconds"]

    assert seconds("rhs") < 0.95 * seconds("off")
