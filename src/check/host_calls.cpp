#include "check/host_calls.h"

#include <llvm/ADT/APFloat.h>

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "support/arithmetic.h"

namespace lanewise::check {
namespace {

/// The K of the usual matrix instruction.
constexpr double kStepTerms = 16;
/// A product of two uniform numbers has a standard deviation of 1/3, and a mean size of 1/4.
constexpr double kDeviationOverMean = 4.0 / 3;

/// Along a side of one or two tiles everything is an edge, so it does not count.
bool isEdge(int64_t tile, int64_t extent) {
  const int64_t tiles = ceilDiv(extent, kSampleTile);
  return tiles > 2 && (tile == 0 || tile == tiles - 1);
}

}  // namespace

int64_t takeTile(Sampler* sampler, int64_t row, int64_t rows, int64_t column, int64_t columns,
                 int64_t work) {
  // The R2 sequence, which spreads evenly along every row and column.
  const double position = std::fmod(
      0.7548776662 * static_cast<double>(row) + 0.5698402910 * static_cast<double>(column), 1.0);
  const bool small = std::max(rows, columns) <= 2 * kSampleTile;
  const bool taken = small || isEdge(row, rows) || isEdge(column, columns) ||
                     position * static_cast<double>(work) < static_cast<double>(sampler->budget);
  const int64_t elements = std::min(kSampleTile, rows - row * kSampleTile) *
                           std::min(kSampleTile, columns - column * kSampleTile);
  sampler->offered += elements;
  sampler->taken += taken ? elements : 0;
  return taken ? 1 : 0;
}

void weighSum(Tally* tally, double low, double high, double magnitudes, double terms) {
  if (terms == 0) return;
  ++tally->sums;
  // Terms of either sign partly cancel, so a step is worth the root of their number.
  const double step =
      kDeviationOverMean * magnitudes / terms * std::sqrt(std::min(terms, kStepTerms));
  // Where all terms are zero, or one is infinite or NaN, no bound could show a dropped step.
  const bool tooWide = step > 0 && (high - low) / 2 > step;
  if (tooWide || std::isnan(low) != std::isnan(high)) ++tally->blind;
}

int64_t roundToBits(int64_t semantics, double value) {
  const llvm::fltSemantics& type =
      llvm::APFloat::EnumToSemantics(static_cast<llvm::APFloat::Semantics>(semantics));
  // APFloat converts only numbers to a type that has nothing else. Those saturate.
  if (!llvm::APFloat::semanticsHasNaN(type)) value = std::fmin(std::fmax(value, -FLT_MAX), FLT_MAX);
  llvm::APFloat number(value);
  bool inexact = false;
  number.convert(type, llvm::APFloat::rmNearestTiesToEven, &inexact);
  return static_cast<int64_t>(number.bitcastToAPInt().getZExtValue());
}

_Float16 roundToBf16(float value) {
  return std::bit_cast<_Float16>(
      static_cast<uint16_t>(roundToBits(llvm::APFloat::S_BFloat, value)));
}

}  // namespace lanewise::check
