#pragma once

#include "index/access_pattern.h"

namespace lanewise::attention {

/// What one region of an `lw.attention` reads, and computes from it.
struct Input {
  ElementType type = ElementType::F32;  ///< Of what it yields.
  std::vector<Transfer> reads;          ///< With those of its lookups, as if they had no shift.
  double arithmetic = 0;                ///< Vector instructions per element.
  bool looksUp = false;
  /// The read of the most elements, which decides how a tile is loaded.
  size_t largest = 0;

  /// That read, or null if there is none.
  [[nodiscard]] const Transfer* main() const { return reads.empty() ? nullptr : &reads[largest]; }
};

/// How many keys the queries see, from a sample of them.
struct BandShape {
  double mean = 0, longest = 0;
  /// If not, the band comes from a tensor, and sequences are taken to be of very unequal lengths.
  bool isKnown = true;
  int slantedEdges = 0;  ///< Of its two, those that move from one query to the next.
  /// Along m, the bands repeat so many times: once for each head of a group.
  int64_t repeats = 1;
  /// So many adjacent batches have the same bands, as the heads of one sequence do.
  int64_t batchesAlike = 1;
};

/// An `lw.attention` as plain values. As there, m counts queries, k keys and n the values' columns.
struct Problem {
  PerAxis<Polynomial> extents;
  PerAxis<int64_t> expected;  ///< The extents to schedule for.
  int depth = 0;              ///< Of a query and a key.
  Input query, key, value, band, score, epilogue;
  std::vector<Transfer> writes;
  BandShape seen;
  /// The widest global access per lane, and the width of an offset into a buffer.
  int vectorBytes = 16, addressBits = 32;

  /// All that a tuning result depends on.
  [[nodiscard]] std::string text() const;
};

/// The runs of batches that have the same bands.
inline Polynomial sequencesOf(const Problem& problem) {
  return problem.extents.batch.dividedBy(problem.seen.batchesAlike).value();
}

}  // namespace lanewise::attention
