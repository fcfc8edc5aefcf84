#include "cli/command.h"
#include "hardware/chip.h"
#include "support/table.h"
#include "target/instruction.h"

namespace lanewise::cli {
namespace {

nlohmann::ordered_json instructionsJson(const Architecture& architecture) {
  nlohmann::ordered_json rows;
  for (const Instruction& row : instructionsOf(architecture)) {
    rows.push_back({{"mnemonic", row.mnemonic},
                    {"m", row.m() * (row.readsLds() ? kWarpgroupWaves : 1)},
                    {"n", row.n()},
                    {"k", row.k()},
                    {"lhs", nameOf(row.lhs().type)},
                    {"rhs", nameOf(row.rhs().type)},
                    {"accumulator", nameOf(row.result().type)},
                    {"cycles", row.cycles}});
    if (!row.caveat.empty()) rows.back()["caveat"] = row.caveat;
  }
  return rows;
}

class Targets : public Command {
 public:
  Options options() override { return {}; }

  Result<Report> run() override {
    Report report;
    TableRows rows = {{"chip", "architecture", "wave", "units", "LDS", "memory"}};
    for (const Chip& chip : chips()) {
      const Architecture& architecture = *findArchitecture(chip.architecture);
      rows.push_back({std::string(chip.name), std::string(architecture.name),
                      std::to_string(architecture.waveSize), std::to_string(chip.units),
                      fmt::format("{} KiB", architecture.ldsBytesPerWorkgroup / 1024),
                      fmt::format("{:.0f} GB/s", chip.memoryBytesPerSecond / 1e9)});
      report.json["targets"].push_back({{"chip", chip.name},
                                        {"architecture", architecture.name},
                                        {"default_chip", architecture.defaultChip == chip.name},
                                        {"wave_size", architecture.waveSize},
                                        {"units", chip.units},
                                        {"lds_bytes", architecture.ldsBytesPerWorkgroup},
                                        {"memory_bytes_per_second", chip.memoryBytesPerSecond}});
    }
    for (const Architecture& architecture : architectures()) {
      report.json["instructions"][std::string(architecture.name)] = instructionsJson(architecture);
    }
    report.text = formatTable(rows);
    return report;
  }
};

}  // namespace

std::unique_ptr<Command> targetsCommand() { return std::make_unique<Targets>(); }

}  // namespace lanewise::cli
