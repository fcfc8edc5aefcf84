import re

import numpy as np
import pytest

PROBLEM = ["256x256x512", "-t", "mi300x", "--set", "tile_m=64", "--set", "tile_n=64"]
PROBLEM += ["--set", "split_k=1"]


def test_roofline_is_the_larger_of_arithmetic_and_memory(cli):
    profile = cli.json("profile", *PROBLEM)
    (chip,) = [each for each in cli.json("targets")["targets"] if each["chip"] == "mi300x"]
    operand_bytes = 2 * 256 * 512 * 2 + 256 * 256 * 4
    memory = operand_bytes / chip["memory_bytes_per_second"]
    assert profile["roofline_seconds"] == pytest.approx(memory)
    assert 0 < profile["roofline_compute_seconds"] < memory
    assert profile["useful_multiply_adds"] == profile["counted"]["matrix_multiply_adds"] == 2**25


def test_roofline_takes_the_best_instruction_for_the_stored_types(cli):
    def seconds(operands, chip):
        types = f"{operands},{operands},f32"
        profile = cli.json("profile", "512x512x512", "--types", types, "-t", chip)
        return profile["roofline_compute_seconds"]

    assert seconds("f16", "mi300x") == pytest.approx(2 * 512**3 / 1307.4e12, rel=1e-3)
    # gfx942 widens OCP fp8 to f16, though it has 8-bit instructions. gfx90a has no quicker one.
    assert seconds("f8E4M3FN", "mi300x") == pytest.approx(seconds("f16", "mi300x") / 2)
    assert seconds("f8E4M3FN", "mi210") == pytest.approx(seconds("f16", "mi210"))


def test_roofline_counts_only_the_part_of_a_tensor_that_is_used(cli):
    (cli.folder / "part.mlir").write_text("""
func.func @part(%all: tensor<65536x1024xf32>) -> tensor<1024x1024xf32> {
  %rows = tensor.extract_slice %all[4096, 0] [1024, 1024] [1, 1]
      : tensor<65536x1024xf32> to tensor<1024x1024xf32>
  return %rows : tensor<1024x1024xf32>
}""")
    profile = cli.json("profile", "part.mlir", "-t", "mi300x")
    assert profile["roofline_seconds"] == pytest.approx(8 * 2**20 / 3.96e12, rel=0.02)
    assert profile["modelled_seconds"] > profile["roofline_seconds"]


@pytest.mark.parametrize("block", [1, 4])
def test_spare_workgroups_hide_none_of_the_bytes_that_others_read(cli, block):
    """Half the blocks have no token, or most slices of the split no key."""
    sequences, pages = 16, 128
    tables = [np.arange(sequences * pages).reshape(sequences, -1)]
    tables += [np.arange(sequences + 1) * block, np.full(sequences, pages * 16)]
    cache = np.zeros((sequences * pages, 16, 1, 128), np.float16)
    inputs = [np.zeros((sequences * block, 8, 128), np.float16), cache, cache]
    for number, array in enumerate(inputs + [table.astype(np.int32) for table in tables]):
        np.save(cli.folder / f"{number}.npy", array)
    problem = f"paged_attention:heads=8,kv_heads=1,batch={sequences},size=128,block={block}"
    problem += f",queries={sequences * block},pages={len(cache)},table_width={pages}"
    given = [f"--input={number}.npy" for number in range(6)]
    profile = cli.json("profile", problem, *given, "-t", "mi300x", "--set", "attention_split=32")
    assert profile["roofline_memory_seconds"] == pytest.approx(2 * cache.nbytes / 3.96e12, rel=0.1)


def test_a_persistent_workgroup_is_counted_for_every_block_that_it_finds_used(cli):
    tokens, top, hidden, width = 2048, 4, 1024, 256
    problem = f"moe:tokens={tokens},experts=8,top={top},hidden={hidden},width={width},block=32"
    settings = "tile_m=32,tile_n=64,tile_k=32,persistent=1"
    down = cli.json("profile", problem, "-t", "rx9070xt", "--set", settings)["launches"][-2]
    work = tokens * top * hidden * width
    assert down["counted"]["matrix_multiply_adds"] == pytest.approx(work, rel=0.05)


def test_the_models_error_is_stated_or_said_to_be_unknown(cli):
    known, unknown = (["profile", "64x64x64", "-t", chip] for chip in ("mi355x", "mi210"))
    assert re.search(r"measured on mi355x, the model errs by \d+%", cli(*known).stdout)
    assert (
        0
        < cli.json(*known)["known_error"]["mean"]
        < cli.json(*known)["known_error"]["ninth_decile"]
    )
    assert "error on mi210 is not known" in cli(*unknown).stdout
    assert cli.json(*unknown)["known_error"] is None


def test_inputs_give_the_sizes(cli):
    np.save(cli.folder / "a.npy", np.ones((40, 256), np.float16))
    np.save(cli.folder / "b.npy", np.ones((256, 128), np.float16))
    problem = ["profile", "?x128x256", "-t", "mi300x", "--data-tiling", "rhs"]
    given = cli.json(*problem, "-i", "a.npy", "-i", "b.npy")
    assert given == cli.json(*problem, "--size", "m=40")
    assert "needs -i once for each" in cli.refuses(*problem, "-i", "a.npy")
    assert "a.npy" in cli.refuses(*problem, "-i", "a.npy", "-i", "b.npy", "--html", "a.npy")


def test_text_keeps_counted_and_modelled_figures_apart(cli):
    text = cli("profile", *PROBLEM).stdout
    assert re.search(r"(?s)counted .*occupancy.*modelled .*bottleneck.*times the roofline", text)


def test_dynamic_sizes_choose_the_work(cli):
    cli("compile", "?x256x256", "-t", "mi300x", "-o", "bundle")
    none, few, many = (cli.json("profile", "bundle", "--size", f"m={m}") for m in (0, 1, 65536))
    assert none["modelled_seconds"] == none["instructions"] == 0
    assert few["useful_multiply_adds"] == 256 * 256
    assert many["modelled_seconds"] > 3 * few["modelled_seconds"]
    assert "m" in cli.refuses("profile", "bundle")


def test_nvidia_gets_counted_figures_only(cli):
    problem = ["256x256x2048", "-t", "a100", "--set", "split_k=4", "--device", "emulator"]
    problem += ["--set", "tile_m=64", "--set", "tile_n=64"]
    profile = cli.json("profile", *problem)
    assert profile["counted"]["matrix_multiply_adds"] == 2**27
    assert profile["counted"]["global_bytes_written"] >= (4 + 1) * 256 * 256 * 4
    assert profile["modelled_seconds"] is None


def test_page_is_self_contained(cli):
    cli("profile", *PROBLEM, "--html", "page.html")
    page = (cli.folder / "page.html").read_text()
    assert "<canvas" in page
    assert "v_mfma" in page
    assert not re.search(r"(src|href)=|url\(", page)
