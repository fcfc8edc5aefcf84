"""`lw.launch`, on code objects that clang builds and on PTX text."""

import struct
import subprocess

import numpy as np
import pytest

import lanewise as lw

SOURCE = """\
#define KERNEL extern "C" __attribute__((amdgpu_kernel)) void
using Floats = __attribute__((address_space(1))) float*;
extern __attribute__((address_space(3))) float staged[];

KERNEL scale(Floats to, Floats from, double factor, long offset) {
  const int i = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
  to[i] = from[i] * factor + offset;
}

KERNEL reverse(Floats data) {
  const int i = __builtin_amdgcn_workitem_id_x();
  staged[i] = data[i];
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
  __builtin_amdgcn_s_barrier();
  data[i] = staged[63 - i];
}

KERNEL peek(Floats data) {
  data[1 + __builtin_amdgcn_workgroup_id_x()] = *data;
  __builtin_amdgcn_sched_barrier(0);
  __atomic_fetch_add((__attribute__((address_space(1))) int*)data, 1, __ATOMIC_RELAXED);
}
"""

PTX = """\
.version 8.0
.target sm_80
.address_size 64
.extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 arguments);
.global .b8 format[] = {FORMAT};
.visible .entry say(.param .u64 arguments) {
  .reg .b64 %rd<2>;
  ld.param.u64 %rd0, [arguments];
  mov.b64 %rd1, format;
  { .param .b64 p0; .param .b64 p1; .param .b32 result;
    st.param.b64 [p0], %rd1;
    st.param.b64 [p1], %rd0;
    .loc 1 7 1
    call.uni (result), vprintf, (p0, p1); }
}
.file 1 "say.cu"
"""


def line_of(text):
    return SOURCE[: SOURCE.index(text)].count("\n") + 1


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    source = tmp_path_factory.mktemp("foreign") / "<b>kernels.cpp"
    source.write_text(SOURCE)
    target = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib"]
    output = source.with_name("kernels.hsaco")
    subprocess.run(["clang-22", *target, "-O2", "-g", source, "-o", output], check=True)
    return output


def test_numbers_take_their_parameters_widths_and_views_alias(code):
    whole = np.arange(300, dtype=np.float32)
    expected = np.concatenate([whole[:128], whole[:128] * 0.5 - 3, whole[256:]])
    done = lw.launch(code, 2, 64, whole[128:], whole, 0.5, -3, kernel="scale", sanitize=True)
    np.testing.assert_array_equal(whole, expected)
    assert (done.kernel, done.findings) == ("scale", [])


def test_findings_name_their_line(code):
    to, source = np.zeros(128, np.float32), np.zeros(100, np.float32)
    with pytest.raises(lw.SanitizerError) as raised:
        lw.launch(code.read_bytes(), 2, 64, to, source, 1.0, 0, kernel="scale", sanitize=True)
    [finding] = raised.value.findings  # What the load gave is not reported too, as undefined.
    assert (finding.kind, finding.line) == ("out-of-bounds", line_of("to[i] ="))
    assert finding.file.endswith("kernels.cpp")
    assert "'argument 2' (400 bytes)" in finding.message


def test_forgotten_dynamic_lds_is_one_finding_that_says_so(code):
    data = np.arange(64, dtype=np.float32)
    with pytest.raises(lw.SanitizerError, match="--shared") as raised:
        lw.launch(code, 1, 64, data.copy(), kernel="reverse", sanitize=True)
    assert len(raised.value.findings) == 1
    lw.launch(code, 1, 64, data, kernel="reverse", shared=256, sanitize=True)
    assert data.tolist() == list(range(63, -1, -1))


def test_a_plain_load_of_a_counter_is_still_a_race_if_it_seeds_no_swap(code):
    with pytest.raises(lw.SanitizerError, match=r"reads offset 0 .* updated atomically"):
        lw.launch(code, 200, 1, np.zeros(201, np.float32), kernel="peek", sanitize=True)


def test_the_profile_page_shows_the_source_as_text(code, tmp_path):
    data = np.zeros(64, np.float32)
    done = lw.launch(code, 1, 64, data, kernel="reverse", shared=256, profile=True)
    lines = {each["line"] for each in done.profile["launches"][0]["lines"]}
    assert {line_of("staged[i] ="), line_of("data[i] = staged")} <= lines
    done.save_profile(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "data[i] = staged[63 - i];" in page
    assert "<b>" not in page


def saying(format_):
    return PTX.replace("FORMAT", ", ".join(map(str, format_.encode() + b"\0")))


def test_prints_as_c_does(capsys):
    packed = struct.pack("@iIqdhxxi", -5, 255, -(2**40), 2.5, -2, ord("z"))
    text = saying("%+4d|%#06x|%lld|%-6.2f|%hu|%c|%%|%n|%99999d\n")
    lw.launch(text, 1, 1, np.frombuffer(packed, np.uint8), sanitize=True)
    assert capsys.readouterr().out == "  -5|0x00ff|-1099511627776|2.50  |65534|z|%|%n|%99999d\n"
    with pytest.raises(lw.DeviceError, match=r"(?s)out of bounds.*say\.cu:7"):
        lw.launch(saying("%d"), 1, 1, None)


def test_refuses_bad_input_by_name(code):
    data, frozen = np.ones(64, np.float32), np.frombuffer(bytes(256), np.float32)
    for message, geometry, arguments, options in [
        ("choose a kernel", (1, 64), [data], {"kernel": None}),
        ("too few", (1, 64), [data], {}),
        ("argument 3.* must be 8 bytes", (1, 64), [data, data, np.float32(1), 0], {}),
        ("argument 4' must be from", (1, 64), [data, data, 1.0, 2**64], {}),
        ("argument 2' must be a NumPy array", (1, 64), [data, [1.0], 1.0, 0], {}),
        ("argument 1', which is read-only", (1, 64), [frozen, data, 1.0, 0], {}),
        ("grid must be from 1", (0, 64), [data, data, 1.0, 0], {}),
        ("block takes one to three", (1, (1, 1, 1, 1)), [data, data, 1.0, 0], {}),
        ("gfx942, not gfx950", (1, 64), [data, data, 1.0, 0], {"target": "mi355x"}),
    ]:
        with pytest.raises(lw.InputError, match=message):
            lw.launch(code, *geometry, *arguments, **{"kernel": "scale"} | options)
    with pytest.raises(lw.InputError, match=r"cannot read 'missing\.hsaco'"):
        lw.launch("missing.hsaco", 1, 1)
    assert not frozen.any()
