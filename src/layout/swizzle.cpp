#include "layout/swizzle.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace lanewise {
namespace {

constexpr int kBankBytes = 4;

int vectorBits(const LdsUser& user, int elementBits) {
  return log2Of(std::max(1, user.maxBytes * 8 / elementBits));
}

/// The bases at the lowest offsets, and how many of them each side's vector takes.
struct Vectors {
  std::vector<Point> bases;
  int writerBits = 0, readerBits = 0;
  const LdsUser* wider = nullptr;
};

Vectors chooseVectors(const LdsUser& writer, const LdsUser& reader, int elementBits) {
  Vectors vectors;
  const auto limit = [&](const LdsUser& user) {
    return static_cast<size_t>(vectorBits(user, elementBits));
  };
  for (const auto& [writerBit, readerBit] : commonRegisters(writer.layout, reader.layout)) {
    if (vectors.bases.size() == std::min(limit(writer), limit(reader))) break;
    vectors.bases.push_back(reader.layout[Dim::Register][readerBit]);
  }
  const size_t common = vectors.bases.size();
  vectors.writerBits = vectors.readerBits = static_cast<int>(common);
  for (const LdsUser* user : {&reader, &writer}) {
    vectors.wider = user;
    for (int bit = 0; bit < user->layout.bits(Dim::Register); ++bit) {
      const Point basis = user->layout[Dim::Register][bit];
      if (vectors.bases.size() < limit(*user) && isSeparable(user->layout, bit) &&
          std::ranges::count(vectors.bases, basis) == 0) {
        vectors.bases.push_back(basis);
      }
    }
    (user == &reader ? vectors.readerBits : vectors.writerBits) =
        static_cast<int>(vectors.bases.size());
    if (vectors.bases.size() > common) break;
  }
  return vectors;
}

/// A basis of what the vectors leave, such that the wider side's accesses stay aligned. It is
/// sorted so that, where the banks allow, the tile is stored row by row.
std::vector<Point> remainingBases(const Vectors& vectors) {
  std::vector<Point> rest;
  Subspace seen(vectors.bases);
  for (const Dim in : kPositionDims) {
    for (const Point basis : vectors.wider->layout[in]) {
      if (seen.add(basis)) rest.push_back(basis);
    }
  }
  std::ranges::sort(rest, {}, [](Point basis) { return std::pair(basis[Dim::K] == 0, basis); });
  return rest;
}

/// The last of `candidates`, or else the XOR of two, that lies in none of `spaces`. Two proper
/// subspaces never cover a space, so with two there is always one.
std::optional<Point> outside(std::span<const Point> candidates, std::span<const Subspace> spaces) {
  const auto isFree = [&](Point point) {
    return std::ranges::none_of(spaces,
                                [&](const Subspace& space) { return space.contains(point); });
  };
  for (const Point single : std::views::reverse(candidates)) {
    if (isFree(single)) return single;
  }
  for (const Point first : std::views::reverse(candidates)) {
    for (const Point second : candidates) {
      if (isFree(first ^ second)) return first ^ second;
    }
  }
  return std::nullopt;
}

/// What a side's lanes cover in one phase, and the lowest offset bit that selects no bank.
struct PhaseCover {
  Subspace covered;
  int firstSegmentBit = 0;
};

PhaseCover coverOf(const LdsUser& user, std::span<const Point> lowBases, int bits,
                   int elementBits) {
  const LdsPhases& phases = user.phases[(elementBits << bits) / 8];
  const int wordBits = log2Of(std::max(1, kBankBytes * 8 / elementBits));
  Subspace covered(lowBases.first(std::min<size_t>(std::max(bits, wordBits), lowBases.size())));
  covered.add(phaseSpread(user.layout, phases));
  return {covered, log2Of(phases.banks * kBankBytes * 8 / elementBits)};
}

}  // namespace

std::vector<Point> phaseSpread(const LinearLayout& layout, const LdsPhases& phases) {
  std::vector<Point> spread;
  spread.reserve(phases.generators.size());
  for (const int lane : phases.generators) spread.push_back(layout({Dim::Lane, lane}));
  return spread;
}

std::vector<std::pair<int, int>> commonRegisters(const LinearLayout& first,
                                                 const LinearLayout& second) {
  // Each must be separable from the other bases of both at once, or no one layout aligns both.
  std::vector<std::pair<int, int>> pairs;
  const std::vector<Point>& registers = first[Dim::Register];
  for (int bit = 0; bit < second.bits(Dim::Register); ++bit) {
    const auto found = std::ranges::find(registers, second[Dim::Register][bit]);
    if (found == registers.end()) continue;
    const int firstBit = static_cast<int>(found - registers.begin());
    Subspace others;
    for (const Dim in : kPositionDims) {
      for (const auto& [layout, own] : {std::pair(&first, firstBit), std::pair(&second, bit)}) {
        for (int other = 0; other < layout->bits(in); ++other) {
          if (in != Dim::Register || other != own) others.add((*layout)[in][other]);
        }
      }
    }
    if (!others.contains(*found)) pairs.emplace_back(firstBit, bit);
  }
  return pairs;
}

LinearLayout synthesiseSwizzle(const LdsUser& writer, const LdsUser& reader, int elementBits) {
  const Vectors vectors = chooseVectors(writer, reader, elementBits);
  std::vector<Point> rest = remainingBases(vectors);
  std::vector<Point> bases = vectors.bases;
  while (!rest.empty() && (elementBits << bases.size()) < 8 * kBankBytes) {
    bases.push_back(rest.front());
    rest.erase(rest.begin());
  }
  std::array covers = {coverOf(reader, bases, vectors.readerBits, elementBits),
                       coverOf(writer, bases, vectors.writerBits, elementBits)};

  const int lowBits = static_cast<int>(bases.size());
  bases.resize(bases.size() + rest.size());
  Subspace placed;
  for (int bit = static_cast<int>(bases.size()) - 1; bit >= lowBits; --bit) {
    std::vector<Subspace> avoided = {placed};
    for (const PhaseCover& cover : covers) {
      const auto isCovered = [&](Point basis) { return cover.covered.contains(basis); };
      // A side that already covers every direction must take the conflict.
      if (bit >= cover.firstSegmentBit && !std::ranges::all_of(rest, isCovered)) {
        avoided.push_back(cover.covered);
      }
    }
    bases[bit] = outside(rest, avoided).value();
    placed.add(bases[bit]);
    for (PhaseCover& cover : covers) cover.covered.add(bases[bit]);
  }
  return {{.offsets = bases}};
}

LinearLayout swizzleForCopy(std::span<const Point> order, int vectorBits, const LdsUser& reader,
                            int readBytes, int elementBits) {
  const LinearLayout plain({.offsets = {order.begin(), order.end()}});
  const LdsPhases& phases = reader.phases[readBytes];
  const int bits = static_cast<int>(order.size());
  const int bankBits = log2Of(phases.banks * kBankBytes * 8 / elementBits);

  // The directions in which one phase spreads, such that no two have the same highest bit.
  std::vector<int> byHighestBit(bits);
  for (const Point spread : phaseSpread(locate(reader.layout, plain), phases)) {
    int rest = spread[Dim::Offset];
    while (rest != 0 && byHighestBit[log2Of(rest)] != 0) rest ^= byHighestBit[log2Of(rest)];
    if (rest != 0) byHighestBit[log2Of(rest)] = rest;
  }

  // Each must reach banks that the others do not. Its highest bit is free to see to that.
  LinearLayout bankOf({.offsets = bitRange(Dim::Offset, 0, std::min(bits, bankBits))});
  bankOf[Dim::Offset].resize(bits);
  Subspace reached(
      bitRange(Dim::Offset, 0, log2Of(std::max(readBytes, kBankBytes) * 8 / elementBits)));
  LinearLayout storage = plain;
  for (int bit = 0; bit < bits; ++bit) {
    const Point bank = bankOf({Dim::Offset, byHighestBit[bit]});
    if (byHighestBit[bit] == 0 || reached.add(bank) || bit < bankBits) continue;
    for (int flipped = bankBits - 1; flipped >= vectorBits; --flipped) {
      if (!reached.add(bank ^ Point::bit(Dim::Offset, flipped))) continue;
      bankOf[Dim::Offset][bit] = Point::bit(Dim::Offset, flipped);
      storage[Dim::Offset][bit] ^= order[flipped];
      break;
    }
  }
  return storage;
}

LdsAccess planAccess(const LdsUser& user, const LinearLayout& storage, int elementBits) {
  LdsAccess access{.offsets = locate(user.layout, storage)};
  access.vector = vectorRegisters(access.offsets, Dim::Offset, 1 << vectorBits(user, elementBits));

  const LdsPhases& phases = user.phases[static_cast<int>(access.vector.size()) * elementBits / 8];
  Subspace words;
  Subspace banks;
  for (const Point spread : phaseSpread(access.offsets, phases)) {
    const int word = spread[Dim::Offset] * elementBits / 8 / kBankBytes;
    words.add({Dim::Offset, word});
    banks.add({Dim::Offset, word % phases.banks});
  }
  access.conflictWays = 1 << (words.dimension() - banks.dimension());
  return access;
}

}  // namespace lanewise
