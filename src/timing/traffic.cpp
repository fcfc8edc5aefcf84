#include "timing/traffic.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "support/arithmetic.h"

namespace lanewise::timing {
namespace {

/// Bytes of whole lines, for one workgroup and one buffer, cut trips included.
struct TouchedLines {
  double read = 0, written = 0;
  double requested = 0;  ///< Lines read again count again.
};

std::vector<TouchedLines> footprintsOf(const Recording& recording, size_t buffers, int lineBytes) {
  std::vector<TouchedLines> footprints(buffers + 1);
  std::vector<bool> read(recording.distinctLines), written(recording.distinctLines);
  for (const bool spare : {false, true}) {
    const double bytes = lineBytes * (spare ? 1 + recording.cutSteps / recording.spareSteps : 1);
    for (const std::vector<RecordedStep>& wave : recording.waves) {
      for (const RecordedStep& step : wave) {
        if (step.spare != spare) continue;
        TouchedLines& footprint = footprints[step.buffer];
        const bool stores = step.sectors > 0;
        if (!stores) footprint.requested += bytes * step.lines;
        for (const uint32_t line : std::span(recording.lines).subspan(step.firstLine, step.lines)) {
          auto seen = (stores ? written : read)[line];
          if (!seen) (stores ? footprint.written : footprint.read) += bytes;
          seen = true;
        }
      }
    }
  }
  return footprints;
}

/// Remembers whole rounds: a line stays until the rounds since its last use have filled the cache.
class RoundCache {
 public:
  explicit RoundCache(int64_t capacity) : capacity_(static_cast<double>(capacity)) {}

  void startRound(double bytes) { filled_ += bytes; }

  [[nodiscard]] bool holds(uint64_t line) const {
    const auto found = lastUse_.find(line);
    return found != lastUse_.end() && filled_ - found->second <= capacity_;
  }

  void use(std::span<const uint64_t> lines) {
    for (const uint64_t line : lines) lastUse_[line] = filled_;
  }

 private:
  double capacity_, filled_ = 0;
  std::unordered_map<uint64_t, double> lastUse_;
};

/// Glimpsed lines of one buffer, over some rounds.
struct LineCounts {
  double asked = 0;                       ///< By each workgroup.
  double onDie = 0;                       ///< Once for each die that asked.
  double missedL2 = 0, wereInMemory = 0;  ///< Of those.
  double fetched = 0;                     ///< From memory, once for the chip.
};

class TrafficEstimator {
 public:
  TrafficEstimator(const Subject& subject, const Sample& sample, const Chip& chip, int lineBytes)
      : subject_(subject),
        sample_(sample),
        chip_(chip),
        lineBytes_(lineBytes),
        buffers_(subject.buffers.size()),
        usual_(footprintsOf(sample.usual, buffers_, lineBytes)),
        finisher_(sample.finisher ? footprintsOf(*sample.finisher, buffers_, lineBytes) : usual_),
        glimpseLines_(buffers_ + 1),
        l2s_(chip.dies, RoundCache(chip.l2BytesPerDie)),
        lastLevel_(chip.lastLevelBytes) {}

  LaunchTraffic estimate(int64_t round) && {
    for (const Glimpse& glimpse : sample_.glimpses) {
      const std::vector<double> lines = linesByBuffer(glimpse);
      for (size_t i = 0; i < buffers_; ++i) glimpseLines_[i] = std::max(glimpseLines_[i], lines[i]);
    }

    // A glimpse stands for as much as the recorded workgroup's own does, where that is known.
    if (sample_.usualWorkgroup < sample_.glimpses.size()) {
      const std::vector<double> own = linesByBuffer(sample_.glimpses[sample_.usualWorkgroup]);
      for (size_t i = 0; i < buffers_; ++i) {
        if (own[i] > 0) glimpseLines_[i] = own[i];
      }
    }

    std::vector<LineCounts> first(buffers_ + 1), later(buffers_ + 1);
    const int64_t glimpses = std::ssize(sample_.glimpses);
    for (int64_t start = 0; start < glimpses; start += round) {
      countRound(start, std::min(start + round, glimpses), start == 0 ? first : later);
    }
    const int64_t together = std::min(round, sample_.workgroups);
    LaunchTraffic traffic{trafficOf(first, together),
                          trafficOf(glimpses > round ? later : first, together)};
    const auto working =
        static_cast<double>(std::ranges::count(sample_.glimpses, false, &Glimpse::idle));
    for (size_t i = 0; i < buffers_; ++i) {
      // Edge tiles load less than the recorded workgroup does.
      const double asked = first[i].asked + later[i].asked;
      double readers = sample_.multiplyingShare;
      if (asked > 0 && readers < 1) {
        // Spare workgroups make the reads of the others no cheaper.
        const double seen = glimpsesOf(i);
        scale(traffic, i, asked / (seen * glimpseLines_[i]));
        if (working >= static_cast<double>(sample_.workgroups)) readers = seen / working;
      } else if (asked > 0) {
        scale(traffic, i, asked / (working * glimpseLines_[i]));
        fetchOnceIfAllFits(traffic, i, together);
        reconcileWithSize(traffic, i, together);
      }
      traffic.touchedBytes.push_back(touchedBytes(traffic, i, together, readers));
    }
    return traffic;
  }

 private:
  [[nodiscard]] size_t bufferOf(uint64_t line) const {
    return subject_.bufferAt(line * lineBytes_);
  }

  [[nodiscard]] std::vector<double> linesByBuffer(const Glimpse& glimpse) const {
    std::vector<double> lines(buffers_ + 1);
    for (const uint64_t line : glimpse.lines) ++lines[bufferOf(line)];
    return lines;
  }

  /// How many load anything from the buffer.
  [[nodiscard]] double glimpsesOf(size_t buffer) const {
    return static_cast<double>(std::ranges::count_if(
        sample_.glimpses, [&](const Glimpse& each) { return linesByBuffer(each)[buffer] > 0; }));
  }

  [[nodiscard]] int64_t largestCache() const {
    return std::max(chip_.lastLevelBytes, chip_.l2BytesPerDie);
  }

  /// What a round brings into a cache, given the distinct lines that were glimpsed.
  [[nodiscard]] double bytesBehind(std::span<const uint64_t> lines, double workgroups) const {
    double bytes = 0;
    for (const uint64_t line : lines) {
      const size_t i = bufferOf(line);
      if (i < buffers_) bytes += usual_[i].read / glimpseLines_[i];
    }
    for (size_t i = 0; i < buffers_; ++i) bytes += usual_[i].written * workgroups;
    return bytes;
  }

  void countRound(int64_t start, int64_t end, std::vector<LineCounts>& counts) {
    const auto makeDistinct = [](std::vector<uint64_t>& lines) {
      std::ranges::sort(lines);
      lines.erase(std::ranges::unique(lines).begin(), lines.end());
    };
    std::vector<std::vector<uint64_t>> byDie(chip_.dies);
    for (int64_t workgroup = start; workgroup < end; ++workgroup) {
      for (const uint64_t line : sample_.glimpses[workgroup].lines) {
        ++counts[bufferOf(line)].asked;
        byDie[workgroup % chip_.dies].push_back(line);
      }
    }
    std::vector<uint64_t> missed;
    const auto workgroups = static_cast<double>(end - start);
    for (int die = 0; die < chip_.dies; ++die) {
      makeDistinct(byDie[die]);
      l2s_[die].startRound(bytesBehind(byDie[die], workgroups / chip_.dies));
      for (const uint64_t line : byDie[die]) {
        ++counts[bufferOf(line)].onDie;
        if (!l2s_[die].holds(line)) missed.push_back(line);
      }
      l2s_[die].use(byDie[die]);
    }
    std::vector<uint64_t> distinct = missed;
    makeDistinct(distinct);
    lastLevel_.startRound(bytesBehind(distinct, workgroups));
    for (const uint64_t line : missed) {
      ++counts[bufferOf(line)].missedL2;
      counts[bufferOf(line)].wereInMemory += lastLevel_.holds(line) ? 0 : 1;
    }
    for (const uint64_t line : distinct) {
      counts[bufferOf(line)].fetched += lastLevel_.holds(line) ? 0 : 1;
    }
    lastLevel_.use(distinct);
  }

  /// If every workgroup's footprint adds up to more than the buffer, they must overlap.
  [[nodiscard]] double distinctShare(size_t buffer, double TouchedLines::* field) const {
    const double usual = usual_[buffer].*field;
    const double each = usual + (finisher_[buffer].*field - usual) / sample_.finisherPeriod;
    const auto bytes = static_cast<double>(roundUp(subject_.buffers[buffer].bytes, lineBytes_));
    return std::min(1.0, bytes / std::max(1.0, each * sample_.workgroups));
  }

  [[nodiscard]] BufferTraffic trafficOf(size_t buffer, const LineCounts& lines) const {
    BufferTraffic traffic{.written = distinctShare(buffer, &TouchedLines::written)};
    if (lines.asked > 0) {
      traffic.lastLevel = lines.missedL2 / lines.asked;
      traffic.memory = lines.fetched / lines.asked;
      traffic.waitsPastL2 = lines.missedL2 / lines.onDie;
      traffic.waitsOnMemory = lines.wereInMemory / lines.onDie;
    } else {
      traffic.memory = distinctShare(buffer, &TouchedLines::read);
      traffic.lastLevel = std::min(1.0, traffic.memory * chip_.dies);
      traffic.waitsPastL2 = traffic.waitsOnMemory = 1;
    }
    const Buffer& facts = subject_.buffers[buffer];
    if (facts.isTemporary && std::cmp_less_equal(facts.bytes, largestCache())) {
      traffic.memory = traffic.waitsOnMemory = 0;
      if (chip_.lastLevelBytes == 0) traffic.lastLevel = traffic.waitsPastL2 = 0;
    }
    return traffic;
  }

  [[nodiscard]] CacheTraffic trafficOf(const std::vector<LineCounts>& counts,
                                       int64_t together) const {
    CacheTraffic traffic;
    double intoL2s = 1, intoLastLevel = 1;
    for (size_t i = 0; i < buffers_; ++i) {
      const BufferTraffic& buffer = traffic.buffers.emplace_back(trafficOf(i, counts[i]));
      intoL2s += together * (usual_[i].requested * buffer.lastLevel + usual_[i].written);
      intoLastLevel += together * (usual_[i].requested * buffer.memory + usual_[i].written);
    }
    traffic.buffers.emplace_back();  // Private scratch stays in L2.
    traffic.l2Reach = 1.0 * chip_.l2BytesPerDie * chip_.dies / intoL2s;
    traffic.lastLevelReach = std::max(traffic.l2Reach, 1.0 * chip_.lastLevelBytes / intoLastLevel);
    return traffic;
  }

  /// Fewer lines are fewer at every level. More from memory need not be more from the caches.
  static void scale(LaunchTraffic& traffic, size_t buffer, double factor) {
    for (CacheTraffic* round : {&traffic.firstRound, &traffic.laterRounds}) {
      BufferTraffic& shares = round->buffers[buffer];
      shares.memory *= factor;
      shares.lastLevel = std::max(shares.memory, shares.lastLevel * std::min(factor, 1.0));
      shares.l2 = std::max(shares.lastLevel, shares.l2 * std::min(factor, 1.0));
    }
  }

  /// The glimpsed rounds may fetch more than their share of what all the rounds use.
  void fetchOnceIfAllFits(LaunchTraffic& traffic, size_t buffer, int64_t together) const {
    uint64_t allBytes = 0;
    for (const Buffer& each : subject_.buffers) allBytes += each.bytes;
    const auto later = static_cast<double>(sample_.workgroups - together);
    if (later == 0 || std::cmp_greater(allBytes, largestCache())) return;
    const double workgroupsToCover = subject_.buffers[buffer].bytes / usual_[buffer].read;
    const double left = workgroupsToCover - together * traffic.firstRound.buffers[buffer].memory;
    double& share = traffic.laterRounds.buffers[buffer].memory;
    share = std::clamp(left / later, 0.0, share);
  }

  [[nodiscard]] double fetchedBytes(const LaunchTraffic& traffic, size_t buffer,
                                    int64_t together) const {
    const auto later = static_cast<double>(sample_.workgroups - together);
    return usual_[buffer].read * (together * traffic.firstRound.buffers[buffer].memory +
                                  later * traffic.laterRounds.buffers[buffer].memory);
  }

  /// `readers` is the share of the workgroups that read it.
  [[nodiscard]] double touchedBytes(const LaunchTraffic& traffic, size_t buffer, int64_t together,
                                    double readers) const {
    const Buffer& facts = subject_.buffers[buffer];
    if (facts.isTemporary) return 0;
    const double written =
        std::max(usual_[buffer].written * sample_.workgroups,
                 finisher_[buffer].written * sample_.workgroups / sample_.finisherPeriod);
    return std::min(static_cast<double>(facts.bytes),
                    std::max(fetchedBytes(traffic, buffer, together) * readers, written));
  }

  /// Workgroups whose loops differ in length look alike in a glimpse. So the buffer's size is
  /// trusted over an estimate that is a little below it, or above it though one round reads it all.
  void reconcileWithSize(LaunchTraffic& traffic, size_t buffer, int64_t together) const {
    const auto later = static_cast<double>(sample_.workgroups - together);
    const double coverage = fetchedBytes(traffic, buffer, together) /
                            static_cast<double>(subject_.buffers[buffer].bytes);
    if (coverage > 1 ? later == 0 : coverage > 0.5) scale(traffic, buffer, 1 / coverage);
  }

  const Subject& subject_;
  const Sample& sample_;
  const Chip& chip_;
  const int lineBytes_;
  const size_t buffers_;
  const std::vector<TouchedLines> usual_, finisher_;
  std::vector<double> glimpseLines_;  ///< By buffer: the lines in a whole glimpse.
  std::vector<RoundCache> l2s_;
  RoundCache lastLevel_;
};

}  // namespace

double LaunchTraffic::allTouchedBytes() const {
  return std::accumulate(touchedBytes.begin(), touchedBytes.end(), 0.0);
}

LaunchTraffic estimateTraffic(const Subject& subject, const Sample& sample, const Chip& chip,
                              int lineBytes, int64_t round) {
  return TrafficEstimator(subject, sample, chip, lineBytes).estimate(round);
}

}  // namespace lanewise::timing
