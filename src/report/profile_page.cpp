#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "report/picture.h"
#include "report/profile_views.h"
#include "support/files.h"
#include "timing/line_profile.h"

namespace lanewise {
namespace {

/// What a wave is doing. Issuing is drawn in a strong colour, and waiting for the same in a pale
/// one.
struct TimelineKind {
  std::string_view name, colour;
};

constexpr auto kActivities = std::to_array<TimelineKind>({
    // In the order of Stall.
    {"waits to issue", "#e3e3e3"},
    {"waits for the matrix pipe", "#a9dcb4"},
    {"waits for the vector pipe", "#d9c9ee"},
    {"waits for the LDS queue", "#ffd089"},
    {"waits for the memory queue", "#8fc1ec"},
    {"waits for LDS", "#ffe9bd"},
    {"waits for memory", "#cfe4f7"},
    {"waits at a barrier", "#f6b9b9"},
    {"matrix", "#1b7f3b"},
    {"vector", "#7646b8"},
    {"LDS", "#e07b00"},
    {"memory", "#1763b8"},
    {"scalar and control", "#555555"},
});

size_t activityOf(InstructionClass kind) {
  switch (kind) {
    using enum InstructionClass;
    case Matrix: return kStalls;
    case Vector:
    case Transcendental: return kStalls + 1;
    case LdsRead:
    case LdsWrite:
    case LdsPermute: return kStalls + 2;
    case GlobalLoad:
    case GlobalStore:
    case GlobalAtomic: return kStalls + 3;
    default: return kStalls + 4;
  }
}

constexpr std::string_view kStyle = R"(
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 76em; margin: 2em auto; padding: 0 1em }
pre, table, output { font: 12.5px/1.45 ui-monospace, monospace }
pre { background: #f6f6f6; padding: 1em; overflow-x: auto }
canvas { width: 100%; border: 1px solid #ccc; cursor: crosshair; touch-action: none }
output { display: block; min-height: 1.5em }
.legend span { white-space: nowrap; margin-right: 1em; font-size: 13px }
i { display: inline-block; height: .85em; vertical-align: -.05em }
.legend i { width: .85em; margin-right: .3em }
table { border-collapse: collapse; width: 100% }
th { position: sticky; top: 0; background: #fff; border-bottom: 1px solid #ccc }
td, th { padding: 0 .6em; text-align: right; white-space: nowrap }
:is(td, th):nth-child(n + 5) { text-align: left }
td:last-child { width: 100%; white-space: normal }
.loop td:last-child { border-left: 3px solid #1b7f3b }
.lines td:last-child { white-space: pre }
.cold { color: #aaa }
tr:hover, tr:target { background: #fff6cc }
tr { scroll-margin-top: 30vh }
)";

// A span is [start, end, activity, instruction].
constexpr std::string_view kScript = R"(
function timeline(id, waves) {
  const canvas = document.getElementById(id), tip = canvas.nextElementSibling;
  const pen = canvas.getContext('2d'), left = 110, top = 20, row = waves.length > 16 ? 13 : 20;
  const total = Math.max(...waves.map(wave => wave.spans.at(-1)[1]));
  let from = 0, to = total, dragged = 0;
  const scale = () => (canvas.clientWidth - left) / (to - from);
  const timeAt = event => from + (event.offsetX - left) / scale();
  const spanAt = event => waves[Math.floor((event.offsetY - top) / row)]?.spans
      .find(span => span[0] <= timeAt(event) && timeAt(event) < span[1]);
  function show(start, length) {
    length = Math.min(Math.max(length, 64), total);
    from = Math.min(Math.max(start, 0), total - length);
    to = from + length;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = (top + row * waves.length) * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = '11px system-ui';
    const x = time => left + (Math.max(time, from) - from) * scale();
    waves.forEach((wave, i) => {
      for (const [start, end, activity] of wave.spans) {
        if (end <= from || start >= to) continue;
        pen.fillStyle = activities[activity][1];
        pen.fillRect(x(start), top + i * row, x(end) - x(start), row - 2);
      }
      pen.fillStyle = '#222';
      pen.fillText(wave.name, 4, top + i * row + row / 2 + 3);
    });
    const step = 10 ** Math.floor(Math.log10(length / 2));
    for (let time = Math.ceil(from / step) * step; time < to; time += step) {
      pen.fillRect(x(time), 4, 1, 14);
      pen.fillText(time, x(time) + 3, 14);
    }
    pen.fillText('cycles', 4, 14);
  }
  canvas.onwheel = event => {
    event.preventDefault();
    const factor = event.deltaY < 0 ? 0.7 : 1 / 0.7, at = timeAt(event);
    show(at - (at - from) * factor, (to - from) * factor);
  };
  canvas.onpointerdown = () => dragged = 0;
  canvas.onpointermove = event => {
    if (event.buttons) {
      dragged += Math.abs(event.movementX);
      show(from - event.movementX / scale(), to - from);
    }
    const span = spanAt(event);
    tip.value = !span ? '' : `${span[1] - span[0]} cycles, ${activities[span[2]][0]}: ` +
        document.getElementById(`${id}-${span[3]}`).lastChild.textContent;
  };
  canvas.onclick = event => {
    if (dragged < 3 && spanAt(event)) location.hash = `${id}-${spanAt(event)[3]}`;
  };
  addEventListener('resize', () => show(from, to - from));
  show(0, total);
}
)";

std::string timelineOf(const LaunchProfile& launch, const std::string& id) {
  constexpr size_t kMostSpans = 200'000;  // About 4 MB of page.
  std::vector<const WaveTimeline*> waves;
  for (const WaveTimeline& wave : launch.modelled->timeline) waves.push_back(&wave);
  std::ranges::sort(waves, {},
                    [](const WaveTimeline* wave) { return std::pair(wave->simd, wave); });
  std::string data;
  for (const WaveTimeline* wave : waves) {
    data += fmt::format("{{name:'SIMD {}, wave {}.{}',spans:[", wave->simd, wave->workgroup,
                        wave->wave);
    for (const TimelineSpan& span : wave->spans | std::views::take(kMostSpans / waves.size())) {
      const size_t activity = span.stall
                                  ? static_cast<size_t>(*span.stall)
                                  : activityOf(launch.kernel->instructions[span.instruction].kind);
      data += fmt::format("[{},{},{},{}],", span.start, span.end, activity, span.instruction);
    }
    data += "]},\n";
  }
  std::string legend;
  for (const TimelineKind& activity : kActivities) {
    legend += fmt::format("<span><i style='background:{}'></i>{}</span> ", activity.colour,
                          activity.name);
  }
  return fmt::format(
      "<h3>Modelled timeline</h3><p>The first workgroups on one unit, with long loops cut short. "
      "Scroll to zoom, drag to pan, and click to find the instruction.</p>"
      "<canvas id='{0}'></canvas><output></output><p class='legend'>{1}</p>"
      "<script>timeline('{0}', [{2}])</script>\n",
      id, legend, data);
}

double sumOf(const std::array<double, kStalls>& stalls) {
  return std::accumulate(stalls.begin(), stalls.end(), 0.0);
}

std::string barOf(const std::array<double, kStalls>& stalls, double longest) {
  constexpr double kPixels = 160;
  std::string bar;
  for (size_t cause = 0; cause < kStalls; ++cause) {
    if (const double width = kPixels * stalls[cause] / longest; width >= 0.5) {
      bar += fmt::format("<i title='{}' style='background:{};width:{:.0f}px'></i>",
                         kActivities[cause].name, kActivities[cause].colour, width);
    }
  }
  return bar;
}

std::string unlessZero(double count) { return count < 0.5 ? "" : fmt::format("{:.0f}", count); }

std::string shareOf(const std::array<double, kStalls>& stalls, double total) {
  const double share = 100 * sumOf(stalls) / total;
  return share < 0.05 ? "" : fmt::format("{:.1f}%", share);
}

/// Such as "softmax.py:12", with the whole place as its tip.
std::string labelOf(const SourcePlace& source) {
  if (!source.isKnown()) return "";
  return fmt::format("<span title=\"{}\">{}:{}</span>", escapeMarkup(source.text()),
                     escapeMarkup(std::filesystem::path(source.own.file).filename().string()),
                     source.own.line);
}

/// Reads each source file once, if it is still there.
class SourceTexts {
 public:
  std::string at(const SourceLine& place) {
    constexpr uint64_t kLargestFile = 1 << 22;
    constexpr size_t kLongestLine = 160;
    const auto [entry, isNew] = files_.try_emplace(place.file);
    if (std::error_code error; isNew && std::filesystem::is_regular_file(place.file, error)) {
      const std::string text = readFile(place.file, kLargestFile).value_or("");
      for (const llvm::StringRef line : llvm::split(text, '\n')) {
        entry->second.emplace_back(line.take_front(kLongestLine));
      }
    }
    const bool exists = place.line > 0 && place.line <= std::ssize(entry->second);
    return exists ? entry->second[place.line - 1] : "";
  }

 private:
  std::map<std::string, std::vector<std::string>> files_;
};

std::string linesOf(const LaunchProfile& launch, const std::string& id) {
  const std::vector<LineProfile> lines = profileByLine(launch);
  if (lines.empty()) return "";
  double total = 1, longest = 1;
  for (const LineProfile& line : lines) {
    total += sumOf(line.stalls);
    longest = std::max(longest, sumOf(line.stalls));
  }
  std::string html =
      "<h3>Source</h3><p>The figures of the assembly below, summed by source line. A function that "
      "was inlined follows the line that calls it.</p><table class='lines'>"
      "<tr><th>line<th>instructions<th>conflicts<th>stalls<th>cause<th>source</tr>\n";
  SourceTexts texts;
  for (const LineProfile& line : lines) {
    const std::string caller = labelOf({.own = line.source.caller});
    html += fmt::format("<tr><td><a href='#{}-{}'>{}{}</a><td>{}<td>{}<td>{}<td>{}<td>{}</tr>\n",
                        id, line.firstInstruction, caller.empty() ? "" : caller + " &rarr; ",
                        line.source.isKnown() ? labelOf(line.source) : "no line",
                        unlessZero(line.executions), unlessZero(line.conflictCycles),
                        shareOf(line.stalls, total), barOf(line.stalls, longest),
                        escapeMarkup(texts.at(line.source.own)));
  }
  return html + "</table>\n";
}

std::string assemblyOf(const LaunchProfile& launch, const std::string& id) {
  std::vector<std::array<double, kStalls>> stalls(launch.executions.size());
  if (launch.modelled) stalls = launch.modelled->stalls;
  double total = 1, longest = 1;
  for (const auto& each : stalls) {
    total += sumOf(each);
    longest = std::max(longest, sumOf(each));
  }
  std::string html =
      "<h3>Assembly</h3><p>Executions and conflict cycles are counted, over the whole launch. "
      "Stalls are "
      "modelled, as shares of all the unit's stalls. A green rule marks the main loop.</p><table>"
      "<tr><th>address<th>executions<th>conflicts<th>stalls<th>cause<th>line<th>instruction</tr>\n";
  bool hasStarted = false;  // Preloading arguments skips the first 256 bytes.
  for (const InstructionInfo& instruction : launch.kernel->instructions) {
    const int i = instruction.index;
    hasStarted |= launch.executions[i] > 0;
    if (!hasStarted) continue;
    const bool inLoop =
        launch.mainLoop && i >= launch.mainLoop->first && i <= launch.mainLoop->last;
    html += fmt::format(
        "<tr id='{}-{}' class='{}'><td>{:x}<td>{}<td>{}<td>{}<td>{}<td>{}<td>{}</tr>\n", id, i,
        inLoop                       ? "loop"
        : launch.executions[i] < 0.5 ? "cold"
                                     : "",
        instruction.offset, unlessZero(launch.executions[i]), unlessZero(launch.conflictCycles[i]),
        shareOf(stalls[i], total), barOf(stalls[i], longest), labelOf(instruction.source),
        escapeMarkup(instruction.text));
  }
  return html + "</table>\n";
}

}  // namespace

std::string profilePage(const Profile& profile) {
  std::string activities;
  for (const TimelineKind& activity : kActivities) {
    activities += fmt::format("['{}','{}'],", activity.name, activity.colour);
  }
  std::string html = fmt::format(
      "<!doctype html><html lang='en'><meta charset='utf-8'><title>Profile on {0}</title>"
      "<style>{1}</style><script>const activities = [{2}];{3}</script>\n"
      "<h1>Profile on {0}</h1><pre>{4}</pre>\n",
      profile.chip->name, kStyle, activities, kScript, escapeMarkup(profileText(profile)));
  for (size_t i = 0; i < profile.launches.size(); ++i) {
    const LaunchProfile& launch = profile.launches[i];
    const std::string id = fmt::format("launch{}", i);
    html += fmt::format("<h2>{}</h2>\n", escapeMarkup(launch.kernel->name));
    if (launch.modelled) html += timelineOf(launch, id);
    html += linesOf(launch, id) + assemblyOf(launch, id);
  }
  return html + "</html>\n";
}

}  // namespace lanewise
