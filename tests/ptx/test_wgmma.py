"""`wgmma` in the forms that Triton never writes, and the rules on its registers and operands."""

import ml_dtypes
import numpy as np
import pytest
from hopper_ptx import findings, initialise, run, wait

import lanewise as lw

TYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "s8": np.int8,
    "u8": np.uint8,
    "f32": np.float32,
    "s32": np.int32,
}
FENCE, COMMIT = "wgmma.fence.sync.aligned;", "wgmma.commit_group.sync.aligned;"
WAIT = "wgmma.wait_group.sync.aligned {};".format
FINISH = COMMIT + WAIT(0)

# The first 12 KiB of the input, with every fence and barrier that a product needs.
FILL = """mad.wide.u32 %d0, %t, 96, %in; mad.lo.u32 %r150, %t, 96, %tile;""" + "".join(
    f"ld.global.v2.b64 {{%d1, %d2}}, [%d0+{at}]; st.shared.v2.b64 [%r150+{at}], {{%d1, %d2}};"
    for at in range(0, 96, 16)
)
FILL += "fence.proxy.async; bar.sync 0;"


def describe(register, start):
    """With no swizzle: core matrices lie 128 bytes apart along k, and 256 along m or n."""
    fields = start // 16 | 128 // 16 << 16 | 256 // 16 << 32
    return f"shr.u32 %r150, %tile, 4; cvt.u64.u32 %d3, %r150; add.u64 {register}, %d3, {fields};"


def in_cores(rows, transposed):
    """A core matrix has 8 rows and 16 bytes of k. Transposed, it is stored by k."""
    cores = rows.reshape(-1, 8, 2, rows.shape[1] // 2).swapaxes(1, 2)
    return (
        np.ascontiguousarray(cores.swapaxes(2, 3) if transposed else cores).view(np.uint8).ravel()
    )


def multiply(spelling, a, b, sum_type, trailing, start=0, transposed=(False, False)):
    """Gives a @ b.T, added to sums whose bits are `start`."""
    n = len(b)
    count = n // 2 * np.dtype(sum_type).itemsize // 4
    sums = [f"%r{r}" for r in range(count)]
    body = FILL + describe("%d1", 0) + describe("%d2", 2048)
    body += "".join(f"mov.b32 {r}, {start};" for r in sums) + FENCE
    body += f"wgmma.mma_async.sync.aligned.{spelling} {{{', '.join(sums)}}}, %d1, %d2, 1{trailing};"
    body += FINISH + f"mad.wide.u32 %d0, %t, {4 * count}, %out;"
    body += "".join(f"st.global.b32 [%d0+{4 * number}], {r};" for number, r in enumerate(sums))
    given = np.concatenate([*map(in_cores, (a, b), transposed), np.zeros(12288, np.uint8)])
    held = run(body, 128, given, np.zeros(64 * n, sum_type))
    # By warp, lane / 4, lane % 4, 8 columns, 8 rows and column.
    return held.reshape(4, 8, 4, n // 8, 2, 2).transpose(0, 4, 1, 3, 2, 5).reshape(64, n)


def operands(a_type, b_type, n):
    random = np.random.default_rng(n)
    return [
        random.integers(
            *{"u8": (0, 256), "s8": (-128, 128)}.get(name, (-4, 5)),
            (rows, 32 // np.dtype(TYPES[name]).itemsize),
        ).astype(TYPES[name])
        for name, rows in [(a_type, 64), (b_type, n)]
    ]


@pytest.mark.parametrize(
    ("types", "n", "signs", "transposed"),
    [
        ("f32.f16.f16", 256, (1, -1), (0, 1)),
        ("f16.f16.f16", 40, (-1, -1), (1, 0)),
        ("f32.bf16.bf16", 8, (-1, 1), (1, 1)),
        ("f32.tf32.tf32", 72, (1, -1), ()),
        ("f32.e4m3.e5m2", 24, (-1, 1), ()),
        ("f16.e5m2.e4m3", 16, (1, 1), ()),
        ("s32.s8.u8", 48, (), ()),
        ("s32.u8.s8", 24, (), ()),
        ("s32.u8.u8", 256, (), ()),
    ],
)
def test_multiplies_unswizzled_operands_of_every_type(types, n, signs, transposed):
    sum_type, a_type, b_type = types.split(".")
    a, b = operands(a_type, b_type, n)
    trailing = "".join(f", {number}" for number in (*signs, *transposed))
    spelling = f"m64n{n}k{a.shape[1]}.{types}"
    found = multiply(spelling, a, b, TYPES[sum_type], trailing, transposed=transposed or (0, 0))
    np.testing.assert_array_equal(found, np.prod(signs) * a.astype(float) @ b.astype(float).T)


def test_integers_wrap_or_saturate_and_bits_are_counted():
    a, b = operands("u8", "s8", 8)
    exact = a.astype(np.int64) @ b.T + (2**31 - 1)
    wrapped = multiply("m64n8k32.s32.u8.s8", a, b, np.int32, "", 2**31 - 1)
    np.testing.assert_array_equal(wrapped, exact.astype(np.int32))
    saturated = multiply("m64n8k32.satfinite.s32.u8.s8", a, b, np.int32, "", 2**31 - 1)
    np.testing.assert_array_equal(saturated, exact.clip(max=2**31 - 1))
    assert (wrapped != saturated).any()

    bits = [np.unpackbits(each.view(np.uint8), axis=1).astype(int) for each in (a, b)]
    counted = multiply("m64n8k256.s32.b1.b1.and.popc", a, b, np.int32, "")
    np.testing.assert_array_equal(counted, bits[0] @ bits[1].T)


def product(sums="%r0, %r1, %r2, %r3", a="%d1", adds=1):
    shape = f"m64n{2 * sums.count('%')}k16.f32.f16.f16"
    transposes = "0" if "{" in a else "0, 0"
    return f"wgmma.mma_async.sync.aligned.{shape} {{{sums}}}, {a}, %d1, {adds}, 1, 1, {transposes};"


def judge(steps, threads=128):
    zeros = "".join(f"mov.b32 %r{r}, 0;" for r in range(12))
    body = FILL + describe("%d1", 0) + zeros + steps
    return findings(body, threads, given=np.zeros(1 << 15, np.uint8))


PRODUCT, OTHER = product(), product("%r4, %r5, %r6, %r7")
FROM_REGISTERS = product(a="{%r8, %r9, %r10, %r11}")
WIDER = product(", ".join(f"%r{r}" for r in range(8)))
USE, CHANGE_A = "st.global.b32 [%mine], %r0;", "add.u32 %r8, %r8, 0;"
REPACK = "{ .reg .b16 %h<2>; mov.b32 {%h0, %h1}, %r4; mov.b32 %r0, {%h0, %h1}; }"
OVERWRITE = "@%first st.shared.b32 [tile], 1;"


@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        ([FENCE, PRODUCT, PRODUCT, FINISH, USE], None),
        ([PRODUCT, FINISH], "missing-fence"),
        ([FENCE, PRODUCT, USE], "hazard"),
        ([FENCE, PRODUCT, WAIT(0), USE], "hazard"),
        ([FENCE, PRODUCT, COMMIT, "bar.sync 0;", USE], "hazard"),
        ([FENCE, PRODUCT, COMMIT, "mov.b32 %r0, 0;"], "hazard"),
        ([FENCE, PRODUCT, COMMIT, OTHER, COMMIT, WAIT(1), USE], None),
        ([FENCE, PRODUCT, COMMIT, COMMIT, WAIT(1), USE], None),
        ([FENCE, OTHER, COMMIT, PRODUCT, COMMIT, WAIT(1), USE], "hazard"),
        ([FENCE, OTHER, COMMIT, "mov.b32 %r0, %r4;", WAIT(0), USE], None),
        ([FENCE, OTHER, COMMIT, "mov.b32 %r0, %r4;", USE], "hazard"),
        ([FENCE, OTHER, COMMIT, REPACK, WAIT(0), USE], None),
        ([FENCE, OTHER, COMMIT, REPACK, USE], "hazard"),
        ([FENCE, PRODUCT, FINISH, USE, PRODUCT], "missing-fence"),
        ([FENCE, "add.f32 %r0, %r0, 1.0;", PRODUCT], "missing-fence"),
        ([FENCE, PRODUCT, WIDER], "missing-fence"),
        ([FENCE, PRODUCT, FENCE, WIDER], None),
        ([FENCE, FROM_REGISTERS, FROM_REGISTERS, FINISH, CHANGE_A], None),
        ([FENCE, FROM_REGISTERS, COMMIT, CHANGE_A], "hazard"),
        ([FENCE, CHANGE_A, FROM_REGISTERS], "missing-fence"),
        ([FENCE, product("%r8, %r9, %r10, %r11"), FENCE, FROM_REGISTERS], "hazard"),
        ([FENCE, PRODUCT, FINISH, OVERWRITE], None),
        ([FENCE, PRODUCT, COMMIT, "bar.sync 0;", OVERWRITE], "missing-wait"),
        (["bar.sync 0;", OVERWRITE, "bar.sync 0;", FENCE, PRODUCT], "missing-fence"),
        ([OVERWRITE, "bar.sync 0; fence.proxy.async.shared::cta;", FENCE, PRODUCT], None),
        ([OVERWRITE, "bar.sync 0; fence.proxy.async.global;", FENCE, PRODUCT], "missing-fence"),
        (["fence.proxy.async;", OVERWRITE, "bar.sync 0;", FENCE, PRODUCT], "missing-fence"),
        ([FENCE, product("%r0, %r1, %r2, %r20"), FINISH, USE], None),
        ([FENCE, product("%r20, %r1, %r2, %r3", adds=0), FINISH, USE.replace("r0", "r20")], None),
        ([FENCE, product(a="{%r8, %r9, %r20, %r11}"), FINISH, USE], "undefined-value"),
        ([FENCE, "add.u64 %d1, %d1, 2040;", PRODUCT], "out-of-bounds"),
        (["setp.eq.u32 %p0, %w, 3; @%p0 ret;", FENCE, PRODUCT, FINISH], "deadlock"),
    ],
)
def test_the_sanitizer_holds_a_product_to_the_manuals_rules(steps, kind):
    assert list(judge("\n".join(steps))) == [kind] * bool(kind)


def test_a_warps_wait_covers_its_own_warpgroup_and_no_other():
    def freed_by(threads):
        return judge(
            f"""{initialise(empty=len(threads))} setp.eq.u32 %p0, %w, 8; @%p0 bra producer;
                {FENCE} {PRODUCT} {FINISH}"""
            + "".join(
                f"setp.eq.u32 %p0, %t, {t}; @%p0 mbarrier.arrive.shared.b64 _, [empty];"
                for t in threads
            )
            + f"ret; producer: {wait('empty', 0)} st.shared.b32 [tile], 1;",
            288,
        )

    assert freed_by([0, 160]) == {}
    assert "warpgroup 1's 'wgmma" in freed_by([0, 32])["lds-race"]


@pytest.mark.parametrize(
    ("body", "threads", "message"),
    [
        (FENCE, 96, "needs a whole warpgroup"),
        ("wgmma.mma_async.sync.aligned.m64n40k32.s32.s8.s8;", 128, "a multiple of 16"),
        (PRODUCT.replace("1, 1, 0", "1, 2, 0"), 128, "by 1 or -1"),
        (PRODUCT.replace("async", "async.sp"), 128, "only dense products"),
        (f"mov.b64 %d1, {1 << 49};" + PRODUCT, 128, "base offset"),
    ],
)
def test_misuse_is_an_error(body, threads, message):
    with pytest.raises(lw.Error, match=message):
        run(body, threads)
