"""Runs a few lines of PTX for sm_90a under the sanitizer."""

import numpy as np

import lanewise as lw

SHARED_BYTES = 1 << 15

# %t is the thread's number, %w its warp's, and %first is true in thread 0. %mine is the address of
# word %t of the output. The mbarriers `full` and `empty` lie before `tile`.
TEXT = """.version 8.7
.target sm_90a
.address_size 64
.shared .align 8 .b64 full; .shared .align 8 .b64 empty; .extern .shared .align 1024 .b8 tile[];
.entry test(.param .u64 in, .param .u64 out{parameters}) {directives} {{
.reg .pred %p<4>, %first; .reg .b32 %r<160>, %t, %w, %tile; .reg .b64 %d<4>, %in, %out, %mine;
ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; mov.u32 %t, %tid.x; shr.u32 %w, %t, 5;
setp.eq.u32 %first, %t, 0; mov.u32 %tile, tile; mad.wide.u32 %mine, %t, 4, %out;
{body}
}}"""


def wait(barrier, parity):
    test = f"mbarrier.try_wait.parity.shared.b64 %p3, [{barrier}], {parity};"
    return f"{{ again: {test} @!%p3 bra again; }}"


def initialise(**arrivals):
    steps = [f"@%first mbarrier.init.shared.b64 [{name}], {n};" for name, n in arrivals.items()]
    return " ".join([*steps, "bar.sync 0;"])


def text_of(body, has_map=False, directives=""):
    """With a tensor map, %d3 is its address."""
    return TEXT.format(
        parameters=", .param .align 64 .b8 map[128]" * has_map,
        directives=directives,
        body="mov.b64 %d3, map; cvta.param.u64 %d3, %d3;" * has_map + body,
    )


def run(body, threads=32, given=None, out=None, tensor_map=None, directives="", **options):
    """Gives the output."""
    given = np.arange(64, dtype=np.int32) if given is None else given
    out = np.zeros(threads, np.int32) if out is None else out
    maps = [tensor_map] if tensor_map else []
    text = text_of(body, bool(maps), directives)
    options = {"shared": SHARED_BYTES, "sanitize": True} | options
    lw.launch(text, 1, threads, given, out, *maps, **options)
    return out


def findings(body, threads=32, **options):
    """Their messages, by kind."""
    try:
        run(body, threads, **options)
    except lw.SanitizerError as error:
        return {finding.kind: finding.message for finding in error.findings}
    return {}
