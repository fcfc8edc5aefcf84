"""Tensor maps, and the copies between global and shared memory that one thread starts."""

import itertools
import re

import numpy as np
import pytest
from hopper_ptx import findings, initialise, run, text_of, wait

import lanewise as lw

LOAD = "cp.async.bulk{}.shared::cluster.global.mbarrier::complete_tx::bytes [tile], {}, [full];"
STORE = "cp.async.bulk{}.global.shared::cta.bulk_group {};"
COMMIT, DRAIN = "cp.async.bulk.commit_group;", "cp.async.bulk.wait_group.read 0;"
START = initialise(full=1) + "@!%first ret;"
DRIVER_TYPES = {"uint8": 0, "uint16": 1, "uint32": 2, "int32": 3, "int64": 5, "float16": 6}


def expect(count):
    return f"mbarrier.arrive.expect_tx.shared.b64 _, [full], {count};"


def box_operand(first):
    return f".tensor.{len(first)}d", f"[%d3, {{{', '.join(map(str, first[::-1]))}}}]"


def map_of(array, box, steps=None, /, **changes):
    """From sides in NumPy's order."""
    fields = {
        "type": DRIVER_TYPES[array.dtype.name],
        "rank": array.ndim,
        "array": array,
        "sizes": array.shape[::-1],
        "strides": array.strides[-2::-1],
        "sides": box[::-1],
        "steps": (steps or [1] * array.ndim)[::-1],
    } | dict.fromkeys(["interleave", "swizzle", "promotion", "fill"], 0)
    return tuple((fields | changes).values())


def shared_after_loading(tensor_map, first, count):
    body = START + expect(count) + LOAD.format(*box_operand(first)) + wait("full", 0)
    body += STORE.format("", f"[%out], [tile], {count}") + COMMIT + DRAIN
    return run(body, out=np.zeros(count, np.uint8), tensor_map=tensor_map)


@pytest.mark.parametrize("seed", range(30))
def test_a_box_of_any_rank_is_loaded_and_stored(seed):
    random = np.random.default_rng(seed)
    rank, dtype = 1 + seed % 5, np.dtype(random.choice(["uint8", "uint16", "int32", "int64"]))
    piece = 16 // dtype.itemsize
    outer = random.integers(1, 5, rank - 1).tolist()
    whole = random.integers(1, 200, [*outer, 4 * piece]).astype(dtype)
    view = (..., slice(piece, 2 * piece + random.integers(piece + 1)))
    box = [*random.integers(1, 5, rank - 1).tolist(), piece * int(random.integers(1, 4))]
    steps = [*random.integers(1, 3, rank - 1).tolist(), 1]
    first = [*random.integers(-1, 2, rank - 1).tolist(), piece * int(random.integers(-1, 2))]
    if seed % 3 == 0:
        first = [0] * rank
    places = list(itertools.product(*map(range, first, np.add(first, box), steps)))
    is_inside = [
        all(0 <= i < n for i, n in zip(at, whole[view].shape, strict=True)) for at in places
    ]
    expected = [
        whole[view][at] if inside else 0 for at, inside in zip(places, is_inside, strict=True)
    ]
    count = len(places) * dtype.itemsize
    found = shared_after_loading(map_of(whole[view], box, steps), first, count)
    assert found.view(dtype).tolist() == expected

    target, wanted = np.zeros_like(whole), np.zeros_like(whole)
    for at in itertools.compress(places, is_inside):
        wanted[view][at] = whole[view][at]
    rank_name, operand = box_operand(first)
    body = START + expect(count) + LOAD.format("", f"[%in], {count}") + wait("full", 0)
    body += STORE.format(rank_name, f"{operand}, [tile]") + COMMIT + DRAIN
    run(body, given=found, tensor_map=map_of(target[view], box, steps))
    np.testing.assert_array_equal(target, wanted)


@pytest.mark.parametrize(
    ("swizzle", "rows"),  # The PTX manual's patterns: where each 16 bytes of 128 come from.
    [
        (1, "01234567 10325476"),
        (2, "01234567 10325476 23016745 32107654"),
        (3, "01234567 10325476 23016745 32107654 45670123 54761032 67452301 76543210"),
    ],
)
def test_swizzles_as_the_manual_shows(swizzle, rows):
    pieces = np.arange(128, dtype=np.uint8).repeat(16).reshape(-1, 16 << swizzle)
    found = shared_after_loading(map_of(pieces, pieces.shape, swizzle=swizzle), [0, 0], 2048)
    patterns = zip(range(16), itertools.cycle(rows.split()))
    assert found[::16].tolist() == [8 * row + int(at) for row, order in patterns for at in order]


MATRIX = np.zeros((8, 64), np.float16)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"type": 13}, "type must be from 0 to 12"),
        ({"array": MATRIX[:, 4:]}, "address must be a multiple of 16 bytes, but is 8 past"),
        ({"sizes": (64, 0)}, "sizes must be from 1 to 4294967296, not 0"),
        ({"sizes": (2**32 + 1, 8)}, "sizes must be from 1"),
        ({"strides": (136,)}, "stride must be a multiple of 16"),
        ({"strides": (2**40,)}, "strides must be from 0 to 1099511627775"),
        ({"sides": (32, 257)}, "box sides must be from 1 to 256"),
        ({"sides": (12, 8)}, "box row must be a multiple of 16"),
        ({"steps": (1, 9)}, "steps must be from 1 to 8"),
        ({"interleave": 1}, "rank must be from 3 to 5"),
        ({"swizzle": 1}, "rows of 64 bytes, but its swizzle spans only 32"),
        ({"swizzle": 4}, "swizzle must be from 0 to 3"),
        ({"promotion": 4}, "L2 promotion"),
        ({"type": 1, "fill": 1}, "u16 cannot fill with NaNs"),
        ({"rank": 3}, "needs as many sizes"),
        (
            {"rank": 6, "strides": [16] * 5} | dict.fromkeys(["sizes", "sides", "steps"], [8] * 6),
            "from 1 to 5",
        ),
        ({"steps": 1}, "must be a tensor map"),
    ],
)
def test_a_map_is_held_to_the_drivers_limits(changes, message):
    with pytest.raises(lw.InputError, match=message):
        run("", tensor_map=map_of(MATRIX, [8, 32], **changes))


@pytest.mark.parametrize(
    ("load", "changes", "message"),
    [
        (LOAD.format(*box_operand([0, 4])), {}, "element 4 of its row is misaligned"),
        (LOAD.format(*box_operand([0])), {}, "1 coordinates in a tensor of rank 2"),
        (LOAD.format(*box_operand([0, 0])).replace("tile", "tile+64"), {}, "multiple of 128"),
        (LOAD.format(*box_operand([0, 0])).replace("tile", "tile+32512"), {}, "outside the"),
        (LOAD.format(*box_operand([0, 0])), {"sides": (256, 256)}, "larger than the"),
        (LOAD.format(*box_operand([0, 0])), {"swizzle": 3}, "shorter than its swizzle"),
        (LOAD.format(".tensor.2d", "[%d3+16, {0, 0}]"), {}, "aligned to 64"),
        (LOAD.format(".tensor.2d", "[%d3+64, {0, 0}]"), {}, "ends past the kernel's"),
        (LOAD.format(".tensor.2d", "[%in, {0, 0}]"), {}, "a tensor map's"),
        (LOAD.format(".tensor.2d", "[0, {0, 0}]"), {}, "a parameter or in global memory"),
        (LOAD.format(".tensor.2d", "[%d3, {0}]"), {}, "2 coordinates in braces"),
        (
            LOAD.format(".tensor.2d.multicast::cluster", "[%d3, {0, 0}]"),
            {},
            "'.multicast::cluster'",
        ),
        (LOAD.format("", "[%in], 24"), {}, "a multiple of 16 bytes"),
        (LOAD.format("", "[%in+8], 16"), {}, "misaligned"),
    ],
)
def test_misuse_is_an_error(load, changes, message):
    with pytest.raises(lw.Error, match=message):
        run(START + load, tensor_map=map_of(MATRIX, [8, 32], **changes))


def test_the_command_line_takes_a_map_as_its_numbers(cli):
    body = START + expect(32) + LOAD.format(*box_operand([1, 4])) + wait("full", 0)
    body += STORE.format("", "[%out], [tile], 32") + COMMIT + DRAIN
    (cli.folder / "copy.ptx").write_text(text_of(body, has_map=True))
    np.save(cli.folder / "x.npy", np.arange(24, dtype=np.int32).reshape(3, 8))
    launch = ["launch", "copy.ptx", "--grid", 1, "--block", 32, "--sanitize", "null"]
    launch += ["out:y.npy:8xi32", "i32:3", "i32:2", "in:x.npy"]
    launch += [f"i32:{number}" for number in (8, 3, 32, 4, 2, 1, 1, 0, 0, 0, 0)]
    cli(*launch, "--shared", 32)
    assert np.load(cli.folder / "y.npy").tolist() == [12, 13, 14, 15, 20, 21, 22, 23]
    assert "--shared (in Python, shared=) may be missing" in cli(*launch, status=1).stderr
    assert "8 bytes, 8 bytes, a tensor map" in cli(*launch[:-1], status=2).stderr


def test_a_bulk_reduction_updates_each_element():
    body = START + expect(32) + LOAD.format("", "[%in], 32") + wait("full", 0)
    body += "cp.reduce.async.bulk.global.shared::cta.bulk_group.{} [%out], [tile], 32;"
    body = body.replace("{ ", "{{ ").replace(" }", " }}") + COMMIT + DRAIN
    for form, dtype, function in [
        ("max.f16", np.float16, np.maximum),
        ("min.s64", np.int64, np.minimum),
        ("xor.b32", np.int32, np.bitwise_xor),
    ]:
        given = np.arange(32 // np.dtype(dtype).itemsize).astype(dtype) - 2
        found = run(body.format(form), given=given, out=np.ones_like(given))
        np.testing.assert_array_equal(found, function(given, 1))


FETCH, ARRIVED = expect(16) + LOAD.format("", "[%in], 16"), wait("full", 0)
SEND = STORE.format("", "[%out], [tile], 16")
READ, WRITE = "ld.shared.b32 %r0, [tile];", "st.shared.v2.b64 [tile], {%in, %in};"
FENCE = "fence.proxy.async;"


@pytest.mark.parametrize(
    ("steps", "kind", "message"),
    [
        ([FETCH, ARRIVED, READ, FETCH, wait("full", 1)], None, ""),
        ([FETCH, READ, ARRIVED], "missing-wait", "no wait on its mbarrier"),
        (
            [FETCH, wait("full", 1).replace("@!%p3 bra again;", ""), READ, ARRIVED],
            "missing-wait",
            "reads",
        ),
        ([FETCH, ARRIVED, FETCH, READ, wait("full", 1)], "missing-wait", "reads"),
        ([FETCH], "missing-wait", "the block ends while"),
        ([FETCH.replace("], 16;", "], 32;", 1), ARRIVED], "deadlock", "and 16 bytes"),
        ([WRITE, FETCH, ARRIVED], "missing-fence", "this writes"),
        ([WRITE, FENCE, SEND, COMMIT, READ, DRAIN, WRITE], None, ""),
        ([WRITE, SEND, COMMIT, DRAIN], "missing-fence", "no fence.proxy.async"),
        ([WRITE, FENCE, SEND, COMMIT, WRITE, DRAIN], "missing-wait", "no cp.async.bulk.wait_group"),
        ([WRITE, FENCE, SEND, DRAIN], "missing-wait", "the warp ends while"),
        ([SEND, COMMIT, DRAIN], "undefined-value", ""),
        ([FETCH.replace("%in", "%in+256"), ARRIVED], "out-of-bounds", "'argument 1'"),
    ],
)
def test_the_sanitizer_follows_a_copy_until_its_wait(steps, kind, message):
    found = findings(START + "\n".join(steps))
    assert list(found) == [kind] * bool(kind)
    assert message in found.get(kind, "")


def test_a_kernel_may_change_a_map():
    """It copies its parameter to global memory, and there gives it another tensor and type."""
    body = START + "".join(
        f"ld.b64 %d0, [%d3+{at}]; st.global.b64 [%out+{128 + at}], %d0;" for at in range(0, 128, 8)
    )
    body += """tensormap.replace.tile.global_address.global.b1024.b64 [%out+128], %in;
               tensormap.replace.tile.elemtype.b1024.b32 [%out+128], 9;
               tensormap.replace.tile.global_dim.global.b1024.b32 [%out+128], 0, 3;
               prefetch.tensormap [%out+128]; fence.proxy.tensormap::generic.release.gpu;"""
    acquire = "fence.proxy.tensormap::generic.acquire.gpu [%out+128], 128;"
    use = expect(128) + LOAD.format(".tensor.1d", "[%out+128, {0}]") + ARRIVED
    use += STORE.format("", "[%out], [tile], 128") + COMMIT + DRAIN
    options = {
        "given": np.arange(1.0, 9),
        "out": np.ones(32),
        "tensor_map": map_of(MATRIX[0], [16]),
    }
    assert run(body + acquire + use, **options)[:16].tolist() == [1, 2, 3] + [0] * 13
    assert list(findings(body + use, **options)) == ["missing-fence"]


def test_damage_never_crashes():
    product = "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%r0, %r1}, 64, 64, 0, 1, 1, 0, 1;"
    steps = [initialise(full=1), "elect.sync _|%p0, -1; bar.sync 1, 128; @%first " + expect(512)]
    steps += ["@%first " + LOAD.format(*box_operand([0, 0])), ARRIVED, "wgmma.fence.sync.aligned;"]
    steps += [product, "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"]
    steps += ["@%first " + STORE.format(".tensor.2d", "[%d3, {8, 1}], [tile]"), COMMIT, DRAIN]
    body = " ".join(steps)
    options = {"tensor_map": map_of(MATRIX.copy(), [8, 32]), "max_instructions": 100_000}
    run(body, 128, **options)
    numbers = [match.span() for match in re.finditer(r"\b\d+\b", body)]
    random, refused = np.random.default_rng(0), 0
    for trial in range(600):
        start, source, length = random.integers([len(body), len(body), 6])
        end, put = start + length, body[source : source + random.integers(6)]
        if trial % 2:
            start, end = numbers[random.integers(len(numbers))]
            put = str(random.choice([0, 1, -1, 16, 32, 2**20, 2**31 - 16, -(2**31)]))
        try:
            run(body[:start] + put + body[end:], 128, **options)
        except lw.Error:
            refused += 1
    assert 200 < refused < 600
