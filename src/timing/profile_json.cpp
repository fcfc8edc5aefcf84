#include "timing/profile_json.h"

#include <cmath>

#include "timing/line_profile.h"

namespace lanewise {
namespace {

using Json = nlohmann::ordered_json;

Json orNull(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

Json whole(double count) { return std::llround(count); }

Json jsonOf(const Counted& counted) {
  Json json;
  json["instructions"] = whole(counted.instructions());
  for (int kind = 0; kind < kInstructionClasses; ++kind) {
    json["instructions_by_class"][nameOf(static_cast<InstructionClass>(kind))] =
        whole(counted.instructionsByClass[kind]);
  }
  for (const auto& [name, count] : {std::pair("matrix_multiply_adds", counted.matrixMultiplyAdds),
                                    {"matrix_cycles", counted.matrixCycles},
                                    {"global_bytes_read", counted.globalBytesRead},
                                    {"global_bytes_written", counted.globalBytesWritten},
                                    {"scratch_bytes", counted.scratchBytes},
                                    {"lds_bytes_read", counted.ldsBytesRead},
                                    {"lds_bytes_written", counted.ldsBytesWritten},
                                    {"lds_cycles", counted.ldsCycles},
                                    {"lds_conflict_cycles", counted.ldsConflictCycles}}) {
    json[name] = whole(count);
  }
  return json;
}

Json jsonOf(const Modelled& modelled) {
  Json json;
  json["seconds"] = modelled.seconds;
  json["hertz"] = modelled.hertz;
  json["bottleneck"] = modelled.bottleneck;
  for (size_t i = 0; i < kResources; ++i) {
    json["busy"][nameOf(static_cast<Resource>(i))] = modelled.busy[i];
  }
  json["main_loop_matrix_busy"] = orNull(modelled.mainLoopMatrixBusy);
  json["l2_bytes"] = whole(modelled.l2Bytes);
  json["last_level_bytes"] = whole(modelled.lastLevelBytes);
  json["memory_bytes"] = whole(modelled.memoryBytes);
  for (size_t cause = 0; cause < kStalls; ++cause) {
    double cycles = 0;
    for (const auto& stalls : modelled.stalls) cycles += stalls[cause];
    json["stall_cycles"][nameOf(static_cast<Stall>(cause))] = whole(cycles);
  }
  return json;
}

Json jsonOf(const LineProfile& line, bool isModelled) {
  Json json = lanewise::jsonOf(line.source);
  json["instructions"] = whole(line.executions);
  json["lds_conflict_cycles"] = whole(line.conflictCycles);
  json["stall_cycles"] = nullptr;
  for (size_t cause = 0; isModelled && cause < kStalls; ++cause) {
    json["stall_cycles"][nameOf(static_cast<Stall>(cause))] = whole(line.stalls[cause]);
  }
  return json;
}

Json jsonOf(const LaunchProfile& launch) {
  const KernelInfo& kernel = *launch.kernel;
  Json json;
  json["kernel"] = kernel.name;
  json["grid"] = launch.geometry.grid;
  json["block"] = launch.geometry.block;
  json["vector_registers"] = kernel.vectorRegisters;
  json["accumulator_registers"] = kernel.accumulatorRegisters;
  json["scalar_registers"] = kernel.scalarRegisters;
  json["lds_bytes"] = launch.ldsBytes;
  json["scratch_bytes_per_lane"] = kernel.scratchBytesPerLane;
  json["workgroups_per_unit"] = launch.occupancy.workgroupsPerUnit;
  json["occupancy_limit"] = launch.occupancy.limit;
  json["counted"] = jsonOf(launch.counted);
  json["main_loop"] = launch.mainLoop ? jsonOf(launch.mainLoop->counted) : Json();
  if (launch.mainLoop) json["main_loop"]["overhead"] = orNull(launch.mainLoop->overhead());
  json["modelled"] = launch.modelled ? jsonOf(*launch.modelled) : Json();
  json["lines"] = Json::array();
  for (const LineProfile& line : profileByLine(launch)) {
    json["lines"].push_back(jsonOf(line, launch.modelled.has_value()));
  }
  return json;
}

}  // namespace

Json jsonOf(const SourcePlace& source) {
  const auto lineOf = [](const SourceLine& at) -> Json {
    if (at.line == 0) return {{"file", nullptr}, {"line", nullptr}};
    return {{"file", at.file}, {"line", at.line}};
  };
  Json json = lineOf(source.own);
  json["called_from"] = source.caller.line != 0 ? lineOf(source.caller) : Json();
  return json;
}

Json jsonOf(const Profile& profile) {
  const Counted& counted = profile.counted;
  const std::optional<Roofline>& roofline = profile.roofline;
  Json json;
  json["chip"] = profile.chip->name;
  json["instructions"] = whole(counted.instructions());
  json["matrix_instructions"] = whole(counted[InstructionClass::Matrix]);
  json["global_bytes"] = whole(counted.globalBytesRead + counted.globalBytesWritten);
  json["lds_conflict_cycles"] = whole(counted.ldsConflictCycles);
  json["useful_multiply_adds"] =
      profile.usefulMultiplyAdds ? whole(*profile.usefulMultiplyAdds) : Json();
  json["model_version"] = kTimingModelVersion;
  json["modelled_seconds"] = orNull(profile.modelledSeconds);
  json["roofline_seconds"] = roofline ? Json(roofline->seconds()) : Json();
  json["roofline_compute_seconds"] = roofline ? Json(roofline->computeSeconds) : Json();
  json["roofline_memory_seconds"] = roofline ? Json(roofline->memorySeconds) : Json();
  json["launch_seconds"] = orNull(profile.launchSeconds);
  json["known_error"] = nullptr;
  if (const std::optional<KnownError>& error = profile.knownError) {
    json["known_error"] = {
        {"rows", error->rows}, {"mean", error->mean}, {"ninth_decile", error->ninthDecile}};
  }
  json["counted"] = jsonOf(counted);
  json["launches"] = Json::array();
  for (const LaunchProfile& launch : profile.launches) json["launches"].push_back(jsonOf(launch));
  return json;
}

}  // namespace lanewise
