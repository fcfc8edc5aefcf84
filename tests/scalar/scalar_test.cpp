#include <fmt/format.h>
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <random>

#include "harness.h"

namespace lanewise::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// It has no conversion or transcendental instructions, so its code runs on the host too.
constexpr const char* kPortable = "sm_80";
const std::vector<std::string> kFp8Types = {"f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ"};

int widthOf(const std::string& type) {
  return std::stoi(type.substr(type.find_first_of("123456789")));
}

/// A function on raw bits, whose body makes `%r` from `%x` and `%y`.
std::string onBits(const std::string& body, const std::string& in, const std::string& out,
                   const std::string& name = "f") {
  const auto resize = [](const std::string& type, const char* op) {
    return widthOf(type) == 64 ? "bitcast" : op;
  };
  return fmt::format(
      "func.func @{7}(%a: i64, %b: i64) -> i64 {{\n"
      "%a1 = arith.{5} %a : i64 to i{2}\n%x = arith.bitcast %a1 : i{2} to {1}\n"
      "%b1 = arith.{5} %b : i64 to i{2}\n%y = arith.bitcast %b1 : i{2} to {1}\n{0}\n"
      "%r1 = arith.bitcast %r : {3} to i{4}\n%r2 = arith.{6} %r1 : i{4} to i64\n"
      "return %r2 : i64 }}\n",
      body, in, widthOf(in), out, widthOf(out), resize(in, "trunci"), resize(out, "extui"), name);
}

std::string conversion(const std::string& from, const std::string& to) {
  const char* op = widthOf(from) < widthOf(to) ? "extf" : "truncf";
  return onBits(fmt::format("%r = arith.{} %x : {} to {}", op, from, to), from, to);
}

void expectExactConversion(const std::string& from, const std::string& to,
                           const std::vector<uint64_t>& inputs) {
  const auto convert = compileForHost(conversion(from, to), kPortable);
  for (const uint64_t bits : inputs) {
    const auto [expected, isNan] = convertExactly(bits, from, to);
    const uint64_t found = convert(bits, 0);
    ASSERT_TRUE(isNan ? convertExactly(found, to, "f64").second : found == expected)
        << from << " " << std::hex << bits << " gave " << to << " " << found << ", not "
        << expected;
  }
}

std::vector<uint64_t> everyCode(int width) {
  std::vector<uint64_t> codes(size_t{1} << width);
  std::iota(codes.begin(), codes.end(), 0);
  return codes;
}

TEST(Fp8, EveryValueExtendsExactly) {
  for (const auto& from : kFp8Types) {
    for (const char* to : {"f16", "f32", "f64"}) expectExactConversion(from, to, everyCode(8));
  }
}

TEST(Fp8, RoundsAsApfloatDoesOnBothSidesOfEveryTie) {
  for (const auto& to : kFp8Types) {
    for (const char* from : {"f16", "bf16"}) expectExactConversion(from, to, everyCode(16));
    for (const char* from : {"f32", "f64"}) {
      std::vector<uint64_t> inputs;
      for (const uint64_t top : everyCode(16)) {
        const uint64_t bits = top << (widthOf(from) - 16);
        inputs.insert(inputs.end(), {bits, bits + 1, bits == 0 ? 0 : bits - 1});
      }
      expectExactConversion(from, to, inputs);
    }
  }
}

TEST(Microscaling, EveryCodeExtendsExactly) {
  for (const char* from : {"f4E2M1FN", "f6E2M3FN", "f6E3M2FN", "f8E8M0FNU"}) {
    for (const char* to : {"f16", "f32", "f64"})
      expectExactConversion(from, to, everyCode(widthOf(from)));
  }
}

TEST(Microscaling, CodesRoundToNearestEvenAndSaturate) {
  std::vector<uint64_t> inputs;
  for (const uint64_t top : everyCode(16)) {
    if ((top & 0x7f80) != 0x7f80 && (top & 0x7fff) != 0)
      inputs.insert(inputs.end(), {(top << 16) - 1, top << 16, (top << 16) + 1});
  }
  for (const char* to : {"f4E2M1FN", "f6E2M3FN", "f6E3M2FN"})
    expectExactConversion("f32", to, inputs);
}

TEST(Fp8, ArithmeticRoundsOnce) {
  const auto add = compileForHost(
      onBits("%r = arith.addf %x, %y : f8E4M3FN", "f8E4M3FN", "f8E4M3FN"), kPortable);
  EXPECT_EQ(add(0x38, 0x38), 0x40);  // 1 + 1
  EXPECT_EQ(add(0x58, 0x38), 0x58);  // 16 + 1 is a tie, and 16 is even
}

TEST(Fp8, ExtendsInHardwareOnlyTheHardwaresOwnFormat) {
  EXPECT_THAT(assemblyOf(conversion("f8E4M3FNUZ", "f32"), "gfx942"), HasSubstr("v_cvt_f32_fp8"));
  EXPECT_THAT(assemblyOf(conversion("f8E5M2", "f32"), "gfx950"), HasSubstr("v_cvt_f32_bf8"));
  EXPECT_THAT(assemblyOf(conversion("f8E4M3FN", "f32"), "gfx942"), Not(HasSubstr("_fp8")));
  EXPECT_THAT(assemblyOf(conversion("f8E4M3FNUZ", "f32"), "gfx950"), Not(HasSubstr("_fp8")));
}

struct Function {
  std::string op;
  long double (*exact)(long double, long double);
  int f32Ulps, f64Ulps;  ///< docs/numerics.md states these.
  bool binary = false;

  [[nodiscard]] std::string source(const std::string& type, const std::string& name = "f") const {
    return onBits(fmt::format("%r = math.{} %x{} : {}", op, binary ? ", %y" : "", type), type, type,
                  name);
  }
};

#define UNARY(name) #name, [](long double x, long double) { return name##l(x); }
const std::vector<Function> kFunctions = {{UNARY(exp), 2, 2},
                                          {UNARY(exp2), 1, 2},
                                          {UNARY(expm1), 6, 6},
                                          {UNARY(log), 1, 4},
                                          {UNARY(log2), 1, 4},
                                          {UNARY(log10), 1, 4},
                                          {UNARY(log1p), 4, 6},
                                          {UNARY(tanh), 8, 6},
                                          {UNARY(erf), 4, 4},
                                          {UNARY(erfc), 1, 12},
                                          {UNARY(sin), 1, 4},
                                          {UNARY(cos), 1, 4},
                                          {UNARY(tan), 1, 6},
                                          {UNARY(asin), 1, 6},
                                          {UNARY(acos), 1, 6},
                                          {UNARY(atan), 1, 6},
                                          {UNARY(sinh), 6, 6},
                                          {UNARY(cosh), 6, 6},
                                          {UNARY(asinh), 6, 6},
                                          {UNARY(acosh), 6, 6},
                                          {UNARY(atanh), 6, 6},
                                          {UNARY(cbrt), 1, 2},
                                          {"atan2", atan2l, 1, 6, true},
                                          {"powf", powl, 1, 2048, true}};

template <class Float, class Bits>
void expectAccurate(const Function& function, const std::string& type, int allowed) {
  using Limits = std::numeric_limits<Float>;
  const auto compiled = compileForHost(function.source(type), kPortable);
  const std::vector<Float> specials = {
      0, -0.0, 1, -1, 2, -3, 0.5, Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()};
  std::vector<std::pair<Float, Float>> inputs;
  for (const Float x : specials) {
    for (const Float y : specials) inputs.emplace_back(x, y);
  }
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto moderate = [&] {
    return std::ldexp(std::uniform_real_distribution<Float>(-1, 1)(random), random() % 14 - 3);
  };
  for (int i = 0; i < 20000; ++i) {
    inputs.emplace_back(i % 2 == 0 ? moderate() : std::bit_cast<Float>(Bits(random())), moderate());
  }
  const bool periodic = function.op == "sin" || function.op == "cos" || function.op == "tan";
  long double worst = 0;
  std::string where;
  for (const auto& [x, y] : inputs) {
    const Float found =
        std::bit_cast<Float>(Bits(compiled(std::bit_cast<Bits>(x), std::bit_cast<Bits>(y))));
    const long double exact = periodic && std::abs(x) > 0x1p50 ? NAN : function.exact(x, y);
    if (found == Float(exact) || (std::isnan(found) && std::isnan(exact))) continue;
    // Results below the least normal number may be flushed to zero.
    if (std::abs(exact) < Limits::min() && std::abs(found) <= Limits::min()) continue;
    long double ulps =
        std::abs(found - exact) / std::ldexp(Limits::epsilon() * 1.0L, std::ilogb(exact));
    if (std::isnan(ulps)) ulps = INFINITY;
    if (ulps > worst) {
      worst = ulps;
      where = fmt::format("({}, {}) = {}, not {}", x, y, found, Float(exact));
    }
  }
  EXPECT_LE(worst, allowed) << type << " " << function.op << where;
}

TEST(Math, StaysWithinItsStatedError) {
  for (const Function& function : kFunctions) {
    expectAccurate<float, uint32_t>(function, "f32", function.f32Ulps);
    expectAccurate<double, uint64_t>(function, "f64", function.f64Ulps);
  }
}

TEST(Math, NarrowFunctionsAreTheF32OnesRoundedOnce) {
  for (const Function& function : kFunctions) {
    const auto wide = compileForHost(function.source("f32"), kPortable);
    const auto narrow = compileForHost(function.source("f16"), kPortable);
    const auto widen = [](uint64_t bits) { return convertExactly(bits, "f16", "f32").first; };
    constexpr uint64_t kOneAndAHalf = 0x3e00;
    for (uint64_t x = 0; x < 0x10000; x += 17) {
      const auto [expected, isNan] =
          convertExactly(wide(widen(x), widen(kOneAndAHalf)), "f32", "f16");
      if (!isNan) ASSERT_EQ(narrow(x, kOneAndAHalf), expected) << function.op << " " << x;
    }
  }
}

TEST(Math, NeedsNoDeviceLibrary) {
  std::string source;
  for (const std::string type : {"f8E5M2FNUZ", "f16", "bf16", "f32", "f64"}) {
    for (const Function& function : kFunctions) source += function.source(type, function.op + type);
    for (const std::string op : {"rsqrt", "round", "roundeven", "trunc", "floor", "ceil", "absf"}) {
      source += Function{op}.source(type, op + type);
    }
    source += onBits(fmt::format("%s, %c = math.sincos %x : {0}\n%n = math.isnormal %s : {0}\n"
                                 "%i = math.isinf %y : {0}\n%b2 = arith.xori %n, %i : i1\n"
                                 "%p = math.fpowi %x, %a : {0}, i64\n%m = arith.remf %x, %y : {0}\n"
                                 "%l = math.clampf %p to [%m, %y] : {0}\n"
                                 "%r = arith.select %b2, %c, %l : {0}",
                                 type),
                     type, type, "others" + type);
  }
  EXPECT_THAT(assemblyOf(source, "gfx90a"), Not(HasSubstr("s_swappc")));
  EXPECT_THAT(assemblyOf(source, "sm_80"), Not(HasSubstr("call")));
}

TEST(Integers, DivideByZeroAndOverflowWithoutTrapping) {
  for (const char* op : {"divsi", "remsi", "divui", "remui", "ceildivsi", "floordivsi"}) {
    const auto divide = compileForHost(
        onBits(fmt::format("%r = arith.{} %x, %y : i32", op), "i32", "i32"), kPortable);
    divide(7, 0);
    divide(0x80000000, 0xffffffff);
    EXPECT_EQ(divide(12, 4), op[0] == 'r' ? 0 : 3) << op;
  }
}

TEST(Integers, RaiseToAnyPower) {
  const auto power =
      compileForHost(onBits("%r = math.ipowi %x, %y : i32", "i32", "i32"), kPortable);
  EXPECT_EQ(power(3, 13), 1594323);
  EXPECT_EQ(power(5, 0), 1);
  EXPECT_EQ(power(3, -2), 0);
  EXPECT_EQ(power(-1, -3), 0xffffffff);
}

}  // namespace
}  // namespace lanewise::testing
