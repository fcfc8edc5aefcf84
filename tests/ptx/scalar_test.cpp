// The corners that the PTX manual defines. test_compiled_ptx.py holds ordinary values against a
// CPU.

#include <gmock/gmock.h>

#include "ptx/harness.h"

namespace lanewise::ptx_test {
namespace {

/// The code leaves its result in the last of %p0, %h0, %r0 and %d0 that it names.
void expectResults(std::initializer_list<std::pair<std::string, uint64_t>> rows) {
  for (const auto& [code, expected] : rows) {
    std::string store;
    for (const auto& [name, how] : {std::pair("%p0", "@%p0 st.global.b32 [%out], 1;"),
                                    {"%h0", "st.global.b16 [%out], %h0;"},
                                    {"%r0", "st.global.b32 [%out], %r0;"},
                                    {"%d0", "st.global.b64 [%out], %d0;"}}) {
      if (code.find(name) != std::string::npos) store = how;
    }
    const auto output = outputOf({.body = code + ";" + store, .threads = 1});
    EXPECT_EQ(fmt::format("{:#x}", output[0] | uint64_t{output[1]} << 32),
              fmt::format("{:#x}", expected))
        << code;
  }
}

TEST(PtxIntegers, WrapSaturateAndCarry) {
  expectResults({
      {"add.sat.s32 %r0, 0x7fffffff, 1", 0x7fffffff},
      {"sub.sat.s32 %r0, -2, 0x7fffffff", 0x80000000},
      {"add.cc.u32 %r1, -1, 1; addc.u32 %r0, 5, 6", 12},
      {"mad.lo.cc.u32 %r1, -1, 3, 3; madc.hi.u32 %r0, -1, 3, 10", 13},
      {"mad.lo.cc.s64 %d1, -1, 3, 2; madc.hi.s64 %d0, -1, 3, 10", 9},
      {"sub.cc.u64 %d1, 0, 1; subc.cc.u64 %d1, 0, 0; subc.u64 %d0, 5, 1", 3},
      {"mov.b32 %r1, 0x0001ffff; add.s16x2 %r0, %r1, %r1", 0x0002fffe},
      {"mov.b32 %r1, 0xffff0003; mov.b32 %r2, 0xfff00002; max.relu.s16x2 %r0, %r1, %r2", 3},
      {"mul.hi.s16 %h0, -256, 256", 0xffff},
      {"mul.wide.s16 %r0, -2, 3", 0xfffffffa},
      {"mul.hi.s64 %d0, -1, 2", ~0ULL},
      {"mul.hi.u64 %d0, -1, 2", 1},
      {"mad.wide.u32 %d0, -1, 2, 2", 0x200000000},
      {"div.s32 %r0, 0x80000000, -1", 0x80000000},
      {"rem.s64 %d0, 0x8000000000000000, -1", 0},
      {"rem.s32 %r0, -7, 2", 0xffffffff},
      {"abs.s16 %h0, -5", 5},
      {"dp4a.s32.u32 %r0, 0xff010203, 0xff010101, 1", static_cast<uint32_t>(-255 + 6 + 1)},
      {"dp2a.hi.s32.s32 %r0, 0xffff0002, 0x03040000, 0", 5},
  });
}

TEST(PtxBits, ShiftsClampAndFieldsExtend) {
  expectResults({
      {"shl.b32 %r0, 1, 32", 0},
      {"shl.b16 %h0, 1, 16", 0},
      {"shr.s32 %r0, -8, 100", 0xffffffff},
      {"shr.u16 %h0, -1, 4", 0x0fff},
      {"shr.b64 %d0, -1, 64", 0},
      {"shf.l.wrap.b32 %r0, 0x80000000, 1, 33", 3},
      {"shf.r.clamp.b32 %r0, 1, 2, 40", 2},
      {"bfe.s32 %r0, 0x00000800, 8, 4", 0xfffffff8},
      {"bfe.u32 %r0, 0xf0000000, 28, 8", 15},
      {"bfe.s32 %r0, 0x80000000, 40, 8", 0xffffffff},
      {"bfe.s32 %r0, -1, 4, 0", 0},
      {"bfi.b32 %r0, 0xabc, 0x11111111, 24, 12", 0xbc111111},
      {"bfind.s32 %r0, -1", 0xffffffff},
      {"bfind.shiftamt.u64 %r0, 4", 61},
      {"clz.b64 %r0, 0", 64},
      {"brev.b32 %r0, 3", 0xc0000000},
      {"szext.wrap.s32 %r0, 0x18, 4", 0xfffffff8},
      {"bmsk.clamp.b32 %r0, 30, 40", 0xc0000000},
      {"lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x1a", 0x1a},
      {"prmt.b32 %r0, 0x33221180, 0x77665544, 0x7841U", 0x77804411 | 0x00ff0000},
      {"prmt.b32.f4e %r0, 0x33221100, 0x77665544, 1", 0x44332211},
      {"prmt.b32.b4e %r0, 0x33221100, 0x77665544, 0", 0x55667700},
      {"mov.b64 {%h1, %h2, %h0, _}, 0x4444333322221111", 0x3333},
      {"mov.b16 %h1, -1; mov.b16 %h2, 2; mov.b32 %r0, {%h1, %h2}", 0x0002ffff},
  });
}

TEST(PtxFloats, RoundAsTheirModifiersSay) {
  expectResults({
      {"add.rp.f32 %r0, 1.0, 1.0e-30", 0x3f800001},
      {"sub.rz.f32 %r0, 1.0, 1.0e-30", 0x3f7fffff},
      {"sub.rm.f32 %r0, 1.0, 1.0", 0x80000000},
      {"mul.rz.f32 %r0, 1.0e30, 1.0e30", 0x7f7fffff},
      {"mul.rm.f32 %r0, -1.0e30, 1.0e30", 0xff800000},
      {"add.rp.f64 %d0, 1.0, 1.0e-30", 0x3ff0000000000001},
      {"div.rz.f32 %r0, 1.0, 3.0", 0x3eaaaaaa},
      {"fma.rm.f32 %r0, 1.0, 1.0, -1.0e-30", 0x3f7fffff},
      // The product is a tie, which only the tiny addend breaks.
      {"fma.rn.ftz.f32 %r0, 0f3f800800, 0f3f800800, 1.0e-30", 0x3f801001},
      {"fma.rn.f32 %r0, 0f3f800800, 0f3f800800, 1.0e-30", 0x3f801001},
      {"mov.b16 %h1, 0x3f88; mov.b16 %h2, 0x0100; fma.rn.bf16 %h0, %h1, %h1, %h2", 0x3f91},
      {"add.f32 %r0, 0f00000001, 0f00000001", 2},
      {"add.ftz.f32 %r0, 0f80000001, 0f80000001", 0x80000000},
      {"add.sat.f32 %r0, 0.75, 0.75", 0x3f800000},
      {"mov.b32 %r1, 0xbc003c00; fma.rn.relu.f16x2 %r0, %r1, %r1, %r1", 0x00004000},
      {"div.approx.f32 %r0, 1.0e38, 1.0e38", 0},
      {"div.full.f32 %r0, 1.0e38, 1.0e38", 0x3f800000},
      {"ex2.approx.ftz.f32 %r0, -130.0", 0},
      {"lg2.approx.f32 %r0, 8.0", 0x40400000},
      {"rsqrt.approx.f32 %r0, 4.0", 0x3f000000},
  });
}

TEST(PtxFloats, TreatNanAndZeroAsTheManualSays) {
  expectResults({
      {"sub.f32 %r0, 0f7f800000, 0f7f800000", 0x7fffffff},
      {"add.sat.f32 %r0, 0f7fc00000, 1.0", 0},
      {"min.f32 %r0, 0f7fc00000, 1.0", 0x3f800000},
      {"max.NaN.f32 %r0, 1.0, 0f7fc00000", 0x7fffffff},
      {"min.f32 %r0, 0.0, -0.0", 0x80000000},
      {"max.f64 %d0, 0.0, -0.0", 0},
      {"copysign.f32 %r0, -1.0, 2.0", 0xc0000000},
      {"setp.ne.f32 %p0, 0f7fc00000, 1.0", 0},
      {"setp.neu.f32 %p0, 0f7fc00000, 1.0", 1},
      {"setp.eq.ftz.f32 %p0, 0f00000001, 0.0", 1},
      {"setp.hi.u32 %p0, -1, 1", 1},
      {"setp.lt.s16 %p1|%p0, -1, 1", 0},
      {"mov.pred %p1, 0; setp.eq.and.b32 %p0, 1, 1, !%p1", 1},
      {"mov.b32 %r1, 0x3c000000; mov.b32 %r2, 0; setp.gt.f16x2 %p1|%p0, %r1, %r2", 1},
      {"mov.b32 %r1, 0x3c000000; mov.b32 %r2, 0; set.gt.f16x2.f16x2 %r0, %r1, %r2", 0x3c000000},
      {"set.lt.u32.f64 %r0, 1.0, 2.0", 0xffffffff},
      {"testp.subnormal.f32 %p0, 0f00000001", 1},
      {"testp.finite.f64 %p0, 0d7ff0000000000000", 0},
  });
}

TEST(PtxConversions, RoundOnceAndSaturate) {
  expectResults({
      {"cvt.s32.s8 %r0, 0x180", 0xffffff80},
      {"cvt.s8.u32 %r0, 0x180", 0xffffff80},
      {"cvt.sat.u8.s32 %r0, -4", 0},
      {"cvt.sat.s8.u64 %r0, -4", 127},
      {"cvt.rzi.s32.f32 %r0, 3.0e9", 0x7fffffff},
      {"cvt.rmi.s8.f32 %r0, -1.5", 0xfffffffe},
      {"cvt.rni.u32.f32 %r0, 2.5", 2},
      {"cvt.rzi.u64.f64 %d0, 1.0e30", ~0ULL},
      {"cvt.rzi.s32.f32 %r0, 0f7fc00000", 0},
      {"cvt.rzi.s32.f64 %r0, 0d7ff8000000000000", 0x80000000},
      {"cvt.rn.f32.u64 %r0, 0x8000008000000001", 0x5f000001},
      {"cvt.rz.f32.s64 %r0, 0x7fffffffffffffff", 0x5effffff},
      {"cvt.rm.f64.s64 %d0, -0x20000000000001", 0xc340000000000001},
      {"cvt.rm.f64.u64 %d0, 0", 0},
      {"cvt.rn.f16.f64 %h0, 0d3ff0020000000001", 0x3c01},
      {"cvt.rn.f16.f32 %h0, 65520.0", 0x7c00},
      {"cvt.rz.f16.f32 %h0, 1.0e10", 0x7bff},
      {"cvt.rn.satfinite.f16.f32 %h0, 0fff800000", 0xfbff},
      {"cvt.rp.f16.f32 %h0, 1.0e-20", 1},
      {"cvt.rn.bf16x2.f32 %r0, 1.0, 2.0", 0x3f804000},
      {"cvt.rn.relu.f16x2.f32 %r0, -1.0, 0f7fc00000", 0x00007fff},
      {"cvt.rna.tf32.f32 %r0, 0f3f801000", 0x3f802000},
      {"cvt.rn.tf32.f32 %r0, 0f3f801000", 0x3f800000},
      {"cvt.rpi.f32.f32 %r0, -0.5", 0x80000000},
      {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1000.0, -1.0", 0x7eb8},
      {"cvt.rn.satfinite.e5m2x2.f32 %h0, 0f7f800000, 0f7fc00000", 0x7b7f},
      {"mov.b16 %h1, 0x7e01; cvt.rn.f16x2.e4m3x2 %r0, %h1", 0x5f001800},
      {"mov.b32 %r1, 0x3c00c000; cvt.rn.satfinite.e5m2x2.f16x2 %h0, %r1", 0x3cc0},
  });
}

TEST(PtxAtomics, GiveTheOldValueAndStoreTheNew) {
  const auto after = [](std::string_view old, std::string_view atomic) {
    return fmt::format("st.shared.b32 [tile], {}; {}; bar.sync 0; ld.shared.b32 %r0, [tile]", old,
                       atomic);
  };
  expectResults({
      {"st.shared.b32 [tile], 7; atom.shared.exch.b32 %r0, [tile], 1", 7},
      {after("3", "red.shared.inc.u32 [tile], 3"), 0},
      {after("0", "red.shared.dec.u32 [tile], 9"), 9},
      {after("3", "red.shared.min.s32 [tile], -1"), 0xffffffff},
      {after("3", "red.shared.min.u32 [tile], -1"), 3},
      {after("3", "atom.shared.cas.b32 _, [tile], 3, 4"), 4},
      {after("3", "atom.shared.cas.b32 _, [tile], 2, 4"), 3},
      {after("0f3f800000", "red.shared.add.f32 [tile], 2.0"), 0x40400000},
      {after("0x3c004000", "mov.b32 %r1, 0x3c003c00; red.shared.add.noftz.f16x2 [tile], %r1"),
       0x40004200},
  });
}

}  // namespace
}  // namespace lanewise::ptx_test
