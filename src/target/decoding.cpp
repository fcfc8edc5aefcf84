#include "target/decoding.h"

#include <algorithm>
#include <array>

namespace lanewise {
namespace {

using enum ElementType;

constexpr std::array<std::string_view, 4> kEncodings = {"unsigned", "signed", "float", "halved"};

bool isFp8(ElementType type) { return isFloat(type) && bitsOf(type) == 8; }

double costOfIntegers(ElementType codes, ElementType to, const Architecture& architecture) {
  if (to == F16) return codes == U4 ? 9 / 8.0 : 1;
  const bool inPairs = codes == U4 && architecture.fp8Conversions != Fp8Encoding::None;
  return (codes == U4 ? 3 / 8.0 : 0) + (inPairs ? 1 : 1.5) + (to == BF16 ? 0.5 : 0);
}

std::optional<double> costOfFp8(ElementType codes, ElementType to,
                                const Architecture& architecture) {
  if (convertsNatively(architecture, codes))
    return to == F32 || architecture.hasScaledConversions ? 0.5 : 1;
  if (codes != F8E4M3FN && codes != F8E5M2) return std::nullopt;
  return (codes == F8E5M2 ? 0.5 : 3) + (to == F16 ? 0 : to == F32 ? 1 : 1.5);
}

}  // namespace

std::string_view nameOf(Encoding encoding) { return kEncodings[static_cast<size_t>(encoding)]; }

std::optional<Encoding> parseEncoding(std::string_view name) {
  const auto* found = std::ranges::find(kEncodings, name);
  if (found == kEncodings.end()) return std::nullopt;
  return static_cast<Encoding>(found - kEncodings.begin());
}

bool convertsNatively(const Architecture& architecture, ElementType fp8) {
  const bool isOcp = fp8 == F8E4M3FN || fp8 == F8E5M2;
  return architecture.fp8Conversions == (isOcp ? Fp8Encoding::Ocp : Fp8Encoding::Fnuz);
}

std::optional<double> costOf(const Decoding& decoding, ElementType to,
                             const Architecture& architecture) {
  const auto [codes, encoding] = decoding;
  if (encoding == Encoding::Halved)
    return codes == F8E4M3FN && to == F8E4M3FNUZ ? std::optional(2.0) : std::nullopt;
  if (codes == U4 && encoding == Encoding::Float && isFp8(to)) return 1.5;
  if (to != F16 && to != BF16 && to != F32) return std::nullopt;
  if (encoding != Encoding::Float) {
    if (codes != U4 && codes != I8) return std::nullopt;
    return costOfIntegers(codes, to, architecture);
  }
  if (codes == U4) return (architecture.hasScaledConversions ? 0.5 : 2.25) + (to == F32 ? 1 : 0);
  return isFp8(codes) ? costOfFp8(codes, to, architecture) : std::nullopt;
}

}  // namespace lanewise
