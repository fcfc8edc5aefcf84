#include <gmock/gmock.h>

#include <random>

#include "ptx/harness.h"

namespace lanewise::ptx_test {
namespace {

using testing::Each;
using testing::HasSubstr;

std::string errorOf(const std::string& text, std::string_view target = "sm_90") {
  const auto kernels =
      (*makeEmulator(*parseTarget(target)))->inspect(std::as_bytes(std::span(text)));
  if (kernels) return "";
  EXPECT_EQ(kernels.error().kind, ErrorKind::BadInput);
  return kernels.error().text();
}

TEST(PtxText, WhatIsNotEmulatedIsRefusedByName) {
  for (const auto& [body, message] : std::initializer_list<std::pair<const char*, const char*>>{
           {"tcgen05.wait::ld.sync.aligned;",
            ":10:1: error: the emulator does not know the instruction "
            "'tcgen05.wait::ld.sync.aligned'"},
           {"add.u32.odd %r0, 1, 2;", "'.odd'"},
           {"add.rn.rz.f32 %r0, 1.0, 2.0;", "'.rz'"},
           {"add.u8 %r0, 1, 2;", "'add.u8' needs one of these types"},
           {"mul.u32 %r0, 1, 2;", "needs .lo or .hi or .wide"},
           {"add.u32 %r0, 1;", "too few operands"},
           {"add.u32 %r0, 1, 2, 3;", "too many operands"},
           {"add.u32 %r32, 1, 2;", ":10:9: error: '%r32' is neither declared"},
           {"add.u32 %d0, 1, 2;", "'%d0' has 64 bits"},
           {"add.f32 %r0, 1, 2;", "no .f32 value"},
           {"mov.u32 %r0, %clock;", "'%clock'"},
           {"bra nowhere;", "no label 'nowhere'"},
           {"a: a: ret;", "defined twice"},
           {"wgmma.fence.sync.aligned;", "needs .target sm_90a"},
           {"mapa.shared::cluster.u32 %r0, %r1, 0;", "'mapa.shared::cluster.u32'"},
           {"brx.idx %r0, nowhere;", "a .branchtargets list"},
           {"ld.global.v8.b32 {%r0, %r1}, [%in];", "the instruction is 'ld.global.v8.b32'"},
           {"red.global.add.v8.f32 [%in], {%r0, %r1};", "up to 16 bytes"},
           {"ld.global.b32 %r0, [tile];", "state space"},
           {"ld.global.v2.b32 {%r0}, [%in];", "expected 2 operands"},
           {"ld.global.v4.b64 {%d0, %d1, %d2, %d3}, [%in];", "more than 16 bytes"},
           {"cp.async.cg.shared.global [tile], [%in], 8;", "copies 16 bytes"},
           {"mma.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32;", "no shape"},
           {"call.uni (), f, ();", "'call.uni'"},
           {"add.u32 %r0, 1, 2 ret;", "expected ';', but found 'ret'"},
           {".shared .b8 big[50000]; mov.u32 %r0, big;", "more memory than CUDA allows"}}) {
    EXPECT_THAT(errorOf(textOf({body})), HasSubstr(message));
  }
  EXPECT_THAT(errorOf(textOf({std::string(100'000, '{')})), HasSubstr("nest more than 64 deep"));
}

TEST(PtxText, MustSuitItsTarget) {
  EXPECT_THAT(errorOf(textOf({"ret;"}), "sm_89"),
              HasSubstr("is for sm_90, which sm_89 cannot run"));
  EXPECT_THAT(errorOf(textOf({.body = "cvt.rn.f16x2.e4m3x2 %r0, %h0;", .target = "sm_80"})),
              HasSubstr("needs sm_89"));
  EXPECT_THAT(errorOf(textOf({.target = "sm_90a"}), "sm_100"),
              HasSubstr("is for sm_90a, which sm_100 cannot run"));
  const std::string older = textOf({.target = "sm_87"});
  EXPECT_EQ(architectureOfImage(std::as_bytes(std::span(older))), "sm_89");
}

TEST(PtxText, InnerScopesHideOuterNames) {
  EXPECT_THAT(outputOf({R"(mov.b32 %r0, 1;
                           { .reg.b32 %r0; bra skip; trap; skip: mov.b32 %r0, 2; } /* ; */
                           { .loc 1 2 3
                             bra skip; trap; skip: }
                           .pragma "nounroll"; st.global.b32 [%mine], %r0; // done)"}),
              Each(1));
}

TEST(PtxText, ReadsAlikeWithCrlfAByteOrderMarkAndATerminator) {
  std::string text = "\xef\xbb\xbf";
  for (const char character : textOf({"ret;"}))
    text += character == '\n' ? "\r\n" : std::string(1, character);
  EXPECT_EQ(errorOf(text + '\0'), "");
}

TEST(PtxText, ALaunchMustKeepToCudasLimitsAndTheKernelsOwn) {
  std::string text = textOf({"ret;"});
  text.insert(text.find(") {") + 1, " .reqntid 64, 2");
  const auto emulator = *makeEmulator(*parseTarget("sm_90"));
  const auto kernel = *(*emulator->load(std::as_bytes(std::span(text))))->kernel("test");
  const std::array<std::byte, 16> arguments = {};
  EXPECT_TRUE(kernel->launch({.block = {64, 2, 1}}, arguments, nullptr));
  EXPECT_THAT(kernel->launch({.block = {128, 1, 1}}, arguments, nullptr).error().message,
              HasSubstr("needs a block of 64x2x1"));
  EXPECT_THAT(kernel->launch({{1, 65536, 1}, {64, 2, 1}}, arguments, nullptr).error().message,
              HasSubstr("past CUDA's limit"));
}

TEST(PtxText, CutShortIsRefused) {
  const std::string text =
      textOf({"add.u32 %r0, 1, 2; /* a */ st.global.v2.b32 [%out], {%r0, %r0};"});
  for (size_t size = text.find(".entry"); size < text.size(); ++size) {
    EXPECT_THAT(errorOf(text.substr(0, size)), HasSubstr("<ptx>:")) << size;
  }
}

TEST(PtxText, DamageNeverCrashes) {
  const std::string body = R"(.local .b32 a[2]; setp.lt.u32 %p0|%p1, %t, 3; @!%p0 bra next;
    mov.b64 {%r1, %r2}, %in; cvt.rn.f16x2.f32 %r3, 1.5, 0f3F800000; st.local.v2.b16 [a+4], {%h0, 1};
    next: cp.async.ca.shared.global [tile+8], [%in], 4, 2; cp.async.wait_group 0;
    shfl.sync.up.b32 %r4|%p2, %t, 1, 0, -1; atom.global.cas.b32 %r5, [%out], 0, 1;
    ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r6, %r7}, [%tile];
    mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r0, %r1}, {%r6, %r7}, {%r3}, {%r3, %r3};)";
  ASSERT_EQ(run({body}).error, "");
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string damaged = body;
    damaged.replace(random() % body.size(), random() % 6,
                    body.substr(random() % body.size(), random() % 6));
    refused += run({damaged}).error.empty() ? 0 : 1;
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace lanewise::ptx_test
