"""Named barriers, mbarriers and the pool of registers, and the order that they give."""

import pytest
from hopper_ptx import findings, initialise, run, wait

import lanewise as lw


def by_warp(*roles):
    """Each warp runs its own lines."""
    labels = [f"role{number}" for number in range(len(roles))]
    parts = [f"{label}: {role} ret;" for label, role in zip(labels, roles, strict=True)]
    return f"roles: .branchtargets {', '.join(labels)}; brx.idx %w, roles;\n" + "\n".join(parts)


WRITE, READ = "st.shared.b32 [tile], 7;", "ld.shared.b32 %r0, [tile]; st.global.b32 [%mine], %r0;"
ARRIVE = "mbarrier.arrive.shared.b64 _, [full];"


def test_an_indexed_branch_splits_a_warp_which_then_meets_again():
    body = """ways: .branchtargets a, b, c; rem.u32 %r1, %t, {}; brx.idx %r1, ways;
              join: activemask.b32 %r1; and.b32 %r0, %r0, %r1; st.global.b32 [%mine], %r0; ret;
              a: mov.b32 %r0, -5; bra join; b: mov.b32 %r0, -6; bra join;
              c: mov.b32 %r0, -7; bra join;"""
    assert run(body.format(3)).tolist() == [-5 - lane % 3 for lane in range(32)]
    with pytest.raises(lw.DeviceError, match="target 3 of a list of 3"):
        run(body.format(4))


def test_one_of_the_members_is_elected():
    body = """setp.lt.u32 %p0, %t, 8; @%p0 ret; elect.sync %r0|%p1, 0xffffff00;
              @%p1 add.u32 %r0, %r0, 100; st.global.b32 [%mine], %r0;"""
    assert run(body).tolist() == [0] * 8 + [108] + [8] * 23


def test_a_named_barrier_orders_only_those_who_wait_at_it():
    reader, writer = f"bar.sync 1, 64; {READ}", f"{WRITE} bar.arrive 1, 64;"
    assert run(by_warp(reader, writer), 64)[:32].tolist() == [7] * 32
    assert "wave 1's 'st.shared.b32'" in findings(by_warp(reader, writer, READ), 96)["lds-race"]
    late = by_warp(f"{WRITE} bar.sync 1, 64;", f"bar.arrive 1, 64; {READ}")
    assert findings(late, 64).keys() == {"lds-race"}
    relay = by_warp(reader, "bar.sync 2, 64; bar.arrive 1, 64;", f"{WRITE} bar.arrive 2, 64;")
    assert findings(relay, 96) == {}


def test_warps_may_share_a_dword():
    body = "add.u32 %r0, %tile, %w; st.shared.b8 [%r0], %w; {} ld.shared.b32 %r0, [tile];"
    assert set(run(body.format("bar.sync 1;") + "st.global.b32 [%mine], %r0;", 128)) == {0x03020100}
    assert "lds-race" in findings(body.format("") + "bar.sync 1;", 128)


@pytest.mark.parametrize(
    ("form", "expected"),
    [("popc.u32 %r0, 0, %p0", 40), ("and.pred %p1, 3, 64, %p0", 0), ("or.pred %p1, 0, !%p0", 1)],
)
def test_a_barrier_reduces(form, expected):
    as_number = "" if "popc" in form else "selp.b32 %r0, 1, 0, %p1;"
    body = f"setp.lt.u32 %p0, %t, 40; bar.red.{form}; {as_number} st.global.b32 [%mine], %r0;"
    assert set(run(body, 64)) == {expected}


def test_an_mbarrier_orders_a_waiter_after_every_arrival():
    def roles(writer, reader=wait("full", 0)):  # noqa: B008
        return initialise(full=64) + by_warp(f"{reader} {READ}", writer, ARRIVE)

    assert run(roles(WRITE + ARRIVE), 96)[:32].tolist() == [7] * 32
    relaxed = ARRIVE.replace("arrive", "arrive.relaxed.cta")
    for wrong in [
        roles(ARRIVE + WRITE),
        roles(WRITE + relaxed),
        roles(WRITE + ARRIVE, wait("full", 1)),
    ]:
        assert "lds-race" in findings(wrong, 96)


def test_phases_follow_arrivals_and_bytes():
    steps = [
        ("mbarrier.arrive.expect_tx.shared.b64 %d0, [full], 48;", 0),
        ("mbarrier.complete_tx.shared.b64 [full], 16;", 0),
        ("mbarrier.arrive_drop.shared.b64 _, [full], 2;", 0),
        ("mbarrier.complete_tx.shared.b64 [full], 32;", 1),
        ("mbarrier.expect_tx.shared.b64 [full], 8; mbarrier.arrive.shared.b64 %d0, [full];", 0),
        ("mbarrier.complete_tx.shared.b64 [full], 8;", 1),
    ]
    look = "mbarrier.test_wait.shared.b64 %p0, [full], %d0; @%p0 st.global.b32 [%out+{}], 1;"
    body = "".join(step + look.format(4 * number) for number, (step, _) in enumerate(steps))
    found = run(initialise(full=3) + "@!%first ret;" + body)
    assert found[: len(steps)].tolist() == [is_over for _, is_over in steps]


def test_an_mbarrier_can_follow_cp_async():
    copy = "cp.async.ca.shared.global [tile], [%in+28], 4;"
    follow, reader = "cp.async.mbarrier.arrive{}.shared.b64 [full];", wait("full", 0) + READ
    for writer in [copy + follow.format(".noinc"), copy + follow.format("") + ARRIVE]:
        assert run(initialise(full=32) + by_warp(reader, writer), 64)[0] == 7
    found = findings(initialise(full=32) + by_warp(reader, copy + ARRIVE), 64)
    assert "no cp.async.wait_group and barrier" in found["lds-race"]


def test_an_mbarrier_is_initialised_before_others_use_it():
    body = "@%first mbarrier.init.shared.b64 [full], 64;" + ARRIVE
    assert "'mbarrier.init.shared.b64'" in findings(body, 64)["lds-race"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            initialise(full=33) + by_warp(wait("full", 0), ARRIVE + "bar.sync 2, 64;"),
            "for ever for phase 0 of the mbarrier at shared address 0, which lacks 1 arrival;"
            " wave 1 waits in 'bar.sync' at line 11 for barrier 2, where 32 of 64 threads",
        ),
        (
            initialise(full=1)
            + "@%first mbarrier.arrive.expect_tx.shared.b64 _, [full], 16;"
            + wait("full", 0),
            "lacks 0 arrivals and 16 bytes",
        ),
        ("bar.sync 1, 96;", "64 of 96 threads"),
        (by_warp("bar.sync 1;", "bar.sync 2;"), "barrier 1, where 32 of 64"),
    ],
)
def test_a_barrier_that_never_completes_is_found(body, message):
    [(kind, found)] = findings(body, 64).items()
    assert kind == "deadlock"
    assert message in found
    with pytest.raises(lw.DeviceError, match=message):
        run(body, 64, sanitize=False)


def test_a_long_wait_is_no_deadlock():
    work = (
        "mov.b32 %r0, 0; work: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 6000000; @%p0 bra work;"
    )
    body = initialise(full=32) + by_warp(wait("full", 0) + READ, work + WRITE + ARRIVE)
    assert run(body, 64)[0] == 7


def test_registers_are_taken_only_once_they_are_given_up():
    def roles(taken, kept):
        return f"""setp.lt.u32 %p0, %w, 4; @%p0 bra take;
                   setmaxnreg.dec.sync.aligned.u32 {kept}; ret;
                   take: setmaxnreg.inc.sync.aligned.u32 {taken};"""

    for directives in [".maxnreg 128", ".maxntid 256 .minnctapersm 2"]:
        assert findings(roles(232, 24), 256, directives=directives) == {}
        assert (
            "112 more registers" in findings(roles(240, 24), 256, directives=directives)["deadlock"]
        )
    assert findings(roles(240, 24), 256) == {}  # With no bound on them, ptxas ignores it.
    with pytest.raises(
        lw.DeviceError, match="cannot increase a thread's registers from 128 to 120"
    ):
        run(roles(120, 24), 256, directives=".maxnreg 128")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("bar.sync 16;", "no barrier 16"),
        ("bar.sync 1, 48;", "whole warps"),
        (by_warp("bar.sync 1, 64;", "bar.sync 1, 96;"), "for 96 threads, and another warp for 64"),
        ("bar.arrive 1, 64; bar.sync 1, 64;", "again before it has opened"),
        (ARRIVE, "holds no mbarrier"),
        (initialise(full=64) + "mbarrier.inval.shared.b64 [full];" + ARRIVE, "holds no mbarrier"),
        (initialise(full=64) + "st.shared.b32 [full], 0;" + ARRIVE, "holds no mbarrier"),
        (initialise(full=0), "from 1 to 1048575 arrivals"),
        (initialise(full=1) + "mbarrier.arrive.shared.b64 _, [full], 2;", "count of 2"),
        (initialise(full=1) + "mbarrier.expect_tx.shared.b64 [full], 1048576;", "at most 1048575"),
        (initialise(full=1) + "mbarrier.arrive.noComplete.shared.b64 _, [full], 1;", "completes"),
        ("mbarrier.init.shared.b64 [tile+4], 1;", "misaligned"),
        ("mbarrier.init.shared.b64 [tile+32768], 1;", "outside the"),
        ("mbarrier.init.b64 [%out], 1;", "must be in shared memory"),
        ("setmaxnreg.inc.sync.aligned.u32 100;", "multiple of 8"),
        ("barrier.cluster.arrive;", "'barrier.cluster.arrive'"),
    ],
)
def test_misuse_is_an_error(body, message):
    with pytest.raises(lw.Error, match=message):
        run(body, 64)
