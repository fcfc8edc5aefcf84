// spot-check BUNDLE mk|km kn|nk [ties-away]: runs a few workgroups of a matmul that is too large to
// emulate whole, and compares what they store with exact sums, rounded to nearest. Ties go to even,
// or else away from zero. Exits with 1 if any element differs.
#include <algorithm>
#include <numeric>
#include <random>
#include <ranges>
#include <set>

#include "support/encoding.h"
#include "timing/loaded_call.h"
#include "timing/recording.h"

namespace lanewise::timing {
namespace {

constexpr size_t kResult = 2;  // Among the buffers.
constexpr int kBlockBytes = 64;
constexpr size_t kComparedElements = 512;

/// Small integers, whose sums are exact in any order. The period is prime, so rows differ.
class Pattern {
 public:
  explicit Pattern(unsigned seed) : values_(kPeriod) {
    std::mt19937 random(seed);
    for (int& value : values_) value = static_cast<int>(random() % 5) - 2;
  }

  int operator[](int64_t position) const { return values_[position % kPeriod]; }

  Status fill(Emulator& emulator, const Buffer& buffer, ElementType type) const {
    std::vector<std::byte> period(kPeriod * bytesOf(type));
    for (int64_t i = 0; i < kPeriod; ++i)
      encodeElement(type, values_[i], &period[i * bytesOf(type)]);
    for (uint64_t done = 0; done < buffer.bytes; done += period.size()) {
      const size_t bytes = std::min(period.size(), buffer.bytes - done);
      LW_TRY(emulator.upload(buffer.address + done, std::span(period).first(bytes)));
    }
    return {};
  }

 private:
  static constexpr int64_t kPeriod = 65521;
  std::vector<int> values_;
};

/// A workgroup of one of the call's launches.
using Place = std::pair<size_t, uint64_t>;

struct Accesses {
  std::vector<uint64_t> scratchRead, scratchWritten;  ///< Blocks.
  std::vector<uint64_t> resultWritten;                ///< Elements, by address over their size.
};

class Watcher final : public WorkgroupTracer {
 public:
  /// Where `skimmed` holds an instruction's index, the wave skims on from there.
  Watcher(const Subject& subject, int elementBytes, int blockBytes,
          const std::vector<bool>& skimmed, Accesses& accesses)
      : subject_(subject),
        elementBytes_(elementBytes),
        blockBytes_(blockBytes),
        skimmed_(skimmed),
        accesses_(accesses) {}

  Tracing record(const TraceEvent& event) override {
    const InstructionInfo& instruction = *event.instruction;
    const size_t buffer = subject_.bufferOf(event);
    const bool stores = instruction.kind == InstructionClass::GlobalStore;
    if (buffer == kResult && stores) {
      appendBlocks(event, instruction.bytesPerLane, elementBytes_, accesses_.resultWritten);
    } else if (buffer < subject_.buffers.size() && subject_.buffers[buffer].isTemporary &&
               instruction.kind != InstructionClass::GlobalAtomic) {
      appendBlocks(event, instruction.bytesPerLane, blockBytes_,
                   stores ? accesses_.scratchWritten : accesses_.scratchRead);
    }
    const bool skims =
        std::cmp_less(event.next, skimmed_.size()) && event.next >= 0 && skimmed_[event.next];
    return skims ? Tracing::Skim : Tracing::Full;
  }

 private:
  const Subject& subject_;
  int elementBytes_, blockBytes_;
  const std::vector<bool>& skimmed_;
  Accesses& accesses_;
};

/// By instruction: whether it lies in a loop that multiplies and stores nothing.
std::vector<bool> mainLoopsOf(const KernelInfo& kernel) {
  const std::vector<int> ends = loopEnds(kernel);
  std::vector<bool> inside(ends.size());
  for (int first = 0; first < std::ssize(ends); ++first) {
    if (ends[first] < 0) continue;
    const auto loop = std::span(kernel.instructions).subspan(first, ends[first] + 1 - first);
    const auto has = [&](InstructionClass kind) {
      return std::ranges::count(loop, kind, &InstructionInfo::kind) > 0;
    };
    if (has(InstructionClass::Matrix) && !has(InstructionClass::GlobalStore)) {
      std::fill_n(inside.begin() + first, loop.size(), true);
    }
  }
  return inside;
}

bool multiplies(const KernelInfo& kernel) {
  return std::ranges::count(kernel.instructions, InstructionClass::Matrix, &InstructionInfo::kind) >
         0;
}

class SpotCheck {
 public:
  SpotCheck(const Bundle& bundle, const Target& target, bool lhsIsMk, bool rhsIsNk, bool tiesAway)
      : bundle_(bundle),
        target_(target),
        lhsIsMk_(lhsIsMk),
        rhsIsNk_(rhsIsNk),
        tiesAway_(tiesAway),
        type_(bundle.results[0].type) {}

  Status run() {
    const LoadedCall call = LW_TRY(loadCall(bundle_, {}, target_));
    const std::set<Place> all = LW_TRY(everyWorkgroup(call));
    if (call.buffers.size() == kResult + 1) return check(firstMiddleAndLast(all));
    const bool addsSlices = call.subjects.size() == 2 && call.buffers.size() == kResult + 2 &&
                            !multiplies(*LW_TRY(call.subjects[1].describe()).kernel);
    return check(LW_TRY(addsSlices ? withSlices(call, *all.rbegin()) : withProducers(call, all)));
  }

 private:
  static Result<std::set<Place>> everyWorkgroup(const LoadedCall& call) {
    std::set<Place> places;
    for (size_t launch = 0; launch < call.subjects.size(); ++launch) {
      const uint64_t count = LW_TRY(call.subjects[launch].describe()).workgroups();
      for (uint64_t number = 0; number < count; ++number) places.emplace(launch, number);
    }
    return places;
  }

  static std::set<Place> firstMiddleAndLast(const std::set<Place>& places) {
    if (places.empty()) return {};
    return {*places.begin(), *std::next(places.begin(), std::ssize(places) / 2), *places.rbegin()};
  }

  enum class Depth { Skim, Addresses, Values };

  Result<std::map<Place, Accesses>> watch(const LoadedCall& call, const std::set<Place>& places,
                                          Depth depth, int blockBytes = kBlockBytes) const {
    std::map<Place, Accesses> accesses;
    for (size_t launch = 0; launch < call.subjects.size(); ++launch) {
      Subject subject = call.subjects[launch];
      subject.maySkim = subject.maySkipProducts = depth != Depth::Values;
      const LaunchRecord record = LW_TRY(subject.describe());
      const std::vector<bool> skimmed =
          depth == Depth::Skim ? mainLoopsOf(*record.kernel) : std::vector<bool>();
      std::vector<uint64_t> workgroups;
      for (const Place& place : places) {
        if (place.first == launch) workgroups.push_back(place.second);
      }
      if (workgroups.empty()) continue;
      LW_TRY(subject.run(workgroups, [&](uint64_t number) {
        return std::make_unique<Watcher>(subject, bytesOf(type_), blockBytes, skimmed,
                                         accesses[{launch, number}]);
      }));
    }
    return accesses;
  }

  /// The last workgroup to store results, and all that write the scratch which it needs.
  Result<std::set<Place>> withProducers(const LoadedCall& call, const std::set<Place>& all) const {
    const std::map<Place, Accesses> accesses = LW_TRY(watch(call, all, Depth::Skim));
    std::set<Place> chosen;
    std::set<uint64_t> needed;
    // In the order that they ran, backwards: a producer comes before its consumer.
    for (const auto& [place, each] : std::views::reverse(accesses)) {
      const auto isNeeded = [&](uint64_t block) { return needed.contains(block); };
      if (std::ranges::any_of(each.scratchWritten, isNeeded)) chosen.insert(place);
      if (chosen.empty() && !each.resultWritten.empty()) {
        chosen.insert(place);
        // Packed operands are scratch that the main loop reads. Skimming missed those reads.
        const Accesses whole = LW_TRY(watch(call, chosen, Depth::Addresses)).at(place);
        needed.insert(whole.scratchRead.begin(), whole.scratchRead.end());
      }
      if (chosen.contains(place)) {
        needed.insert(each.scratchRead.begin(), each.scratchRead.end());
      }
    }
    return chosen;
  }

  /// The same, where a second launch adds up the slices of the first. Skimming all of that may take
  /// an hour, so this starts where the last tile's slices probably are, and stops once it has them.
  Result<std::set<Place>> withSlices(const LoadedCall& call, const Place& adder) const {
    constexpr int kSumBytes = 4;
    const Accesses read = LW_TRY(watch(call, {adder}, Depth::Addresses, kSumBytes)).at(adder);
    std::set<uint64_t> missing(read.scratchRead.begin(), read.scratchRead.end());
    const uint64_t slices =
        std::ranges::count_if(missing, [&](uint64_t word) { return !missing.contains(word - 1); });
    std::vector<uint64_t> order(LW_TRY(call.subjects[0].describe()).workgroups());
    std::iota(order.begin(), order.end(), 0);
    const uint64_t tiles = std::max<uint64_t>(order.size() / std::max<uint64_t>(slices, 1), 1);
    std::ranges::sort(order, std::greater(), [&](uint64_t number) { return number % tiles; });

    std::set<Place> chosen = {adder};
    for (const uint64_t number : order) {
      if (missing.empty()) break;
      const Place place(0, number);
      const Accesses each = LW_TRY(watch(call, {place}, Depth::Skim, kSumBytes)).at(place);
      for (const uint64_t word : each.scratchWritten) {
        if (missing.erase(word) > 0) chosen.insert(place);
      }
    }
    return chosen;
  }

  [[nodiscard]] double exactAt(int64_t position) const {
    const auto extent = [](const TensorSpec& spec, size_t fromEnd) {
      return *spec.shape[spec.shape.size() - fromEnd].asConstant();
    };
    const int64_t rows = extent(bundle_.results[0], 2), columns = extent(bundle_.results[0], 1);
    const int64_t depth = extent(bundle_.arguments[0], lhsIsMk_ ? 1 : 2);
    const int64_t batch = position / (rows * columns), m = position / columns % rows,
                  n = position % columns;
    int64_t sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += lhs_[batch * rows * depth + (lhsIsMk_ ? m * depth + k : k * rows + m)] *
             rhs_[batch * columns * depth + (rhsIsNk_ ? n * depth + k : k * columns + n)];
    }
    const auto rounded = [&](double value) { return decodeBits(type_, encodeBits(type_, value)); };
    const double even = rounded(sum), other = 2.0 * sum - even;
    const bool isTie = rounded(other) == other;
    return tiesAway_ && isTie && std::abs(other) > std::abs(even) ? other : even;
  }

  Status check(const std::set<Place>& places) const {
    const LoadedCall call = LW_TRY(loadCall(bundle_, {}, target_));
    LW_TRY(lhs_.fill(*call.emulator, call.buffers[0], bundle_.arguments[0].type));
    LW_TRY(rhs_.fill(*call.emulator, call.buffers[1], bundle_.arguments[1].type));
    std::vector<uint64_t> written;
    for (const auto& [place, each] : LW_TRY(watch(call, places, Depth::Values))) {
      written.insert(written.end(), each.resultWritten.begin(), each.resultWritten.end());
    }
    if (written.empty()) return fault("no result was stored");
    std::vector<uint64_t> compared;
    std::ranges::sample(written, std::back_inserter(compared), kComparedElements,
                        std::mt19937(written.size()));
    std::vector<std::byte> bytes(bytesOf(type_));
    for (const uint64_t element : compared) {
      LW_TRY(call.emulator->download(bytes, element * bytes.size()));
      const auto position =
          static_cast<int64_t>(element - call.buffers[kResult].address / bytes.size());
      const double found = decodeElement(type_, bytes.data()), exact = exactAt(position);
      if (found != exact) return fault("element {} is {}, not {}", position, found, exact);
    }
    return {};
  }

  const Bundle& bundle_;
  const Target& target_;
  const bool lhsIsMk_, rhsIsNk_, tiesAway_;
  const ElementType type_;
  const Pattern lhs_{1}, rhs_{2};
};

Status spotCheck(const std::vector<std::string_view>& arguments) {
  const bool tiesAway = arguments.size() == 4 && arguments[3] == "ties-away";
  if (arguments.size() != 3 && !tiesAway)
    return badInput("usage: spot-check BUNDLE mk|km kn|nk [ties-away]");
  const Bundle bundle = LW_TRY(loadBundle(arguments[0]));
  if (bundle.arguments.size() != 2 || bundle.results.size() != 1 || !bundle.sizes.empty() ||
      bundle.results[0].shape.size() < 2 || bundle.arguments[0].packed ||
      bundle.arguments[1].packed) {
    return badInput("the bundle is not a plain matmul of static sizes");
  }
  const Target target = LW_TRY(parseTarget(bundle.chip));
  return SpotCheck(bundle, target, arguments[1] == "mk", arguments[2] == "nk", tiesAway).run();
}

}  // namespace
}  // namespace lanewise::timing

int main(int count, char** words) {
  const lanewise::Status status = lanewise::timing::spotCheck({words + 1, words + count});
  if (status) return 0;
  fmt::print(stderr, "{}\n", status.error().message);
  return static_cast<int>(status.error().kind);
}
