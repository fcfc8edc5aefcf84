#include <lanewise/emulate.h>

#include <bit>

#include "api/handles.h"
#include "launch/host_launch.h"
#include "report/profile_views.h"

using namespace lanewise;
using namespace lanewise::api;

namespace {

using Json = nlohmann::ordered_json;

/// Names in foreign code need not be UTF-8.
char* textOf(const Json& json) {
  return newText(json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

const char* orEmpty(const char* text) { return text != nullptr ? text : ""; }

std::span<const std::byte> imageOf(const lanewise_code& code) {
  return {static_cast<const std::byte*>(code.image), code.bytes};
}

Result<Target> targetOf(const lanewise_code& code) {
  LW_REQUIRE(code.image);
  return parseTarget(code.target != nullptr ? code.target
                                            : LW_TRY(architectureOfImage(imageOf(code))));
}

Result<HostArgument> argumentOf(const lanewise_host_argument& given, size_t buffers) {
  HostArgument argument{orEmpty(given.name)};
  if (given.scalar_bytes != 0) {
    LW_REQUIRE(given.scalar);
    if (!std::has_single_bit(given.scalar_bytes) || given.scalar_bytes > 8) {
      return badInput("'{}' has {} bytes, but a scalar has 1, 2, 4 or 8", argument.name,
                      given.scalar_bytes);
    }
    argument.scalar = {static_cast<const std::byte*>(given.scalar), given.scalar_bytes};
  } else if (given.buffer != LANEWISE_NO_BUFFER) {
    if (given.buffer >= buffers) {
      return badInput("'{}' points into buffer {}, but there are {}", argument.name, given.buffer,
                      buffers);
    }
    argument.buffer = given.buffer;
    argument.start = given.start;
  }
  return argument;
}

Status addMemory(const lanewise_emulation& given, HostLaunch& launch) {
  if (given.buffer_count != 0) LW_REQUIRE(given.buffers);
  if (given.argument_count != 0) LW_REQUIRE(given.arguments);
  for (const lanewise_host_buffer& buffer : std::span(given.buffers, given.buffer_count)) {
    if (buffer.bytes != 0) LW_REQUIRE(buffer.data);
    launch.buffers.push_back({.name = orEmpty(buffer.name),
                              .bytes = {static_cast<std::byte*>(buffer.data), buffer.bytes},
                              .isReadOnly = buffer.is_read_only != 0});
  }
  for (const lanewise_host_argument& argument : std::span(given.arguments, given.argument_count)) {
    launch.arguments.push_back(LW_TRY(argumentOf(argument, given.buffer_count)));
  }
  return {};
}

Result<HostLaunch> launchOf(const lanewise_emulation& given) {
  HostLaunch launch{imageOf(given.code),
                    orEmpty(given.code.kernel),
                    {std::to_array(given.grid), std::to_array(given.block), given.shared_bytes}};
  if (std::ranges::min(given.grid) == 0) return badInput("the grid has no workgroups");
  LW_TRY(addMemory(given, launch));
  launch.runs = (given.flags & LANEWISE_RUN) != 0;
  launch.options.sanitize = (given.flags & LANEWISE_SANITIZE) != 0;
  if (given.max_instructions != 0) launch.options.instructionBudget = given.max_instructions;
  if (given.print != nullptr) {
    launch.options.print = [&given](std::string_view text) {
      given.print(text.data(), text.size(), given.print_context);
    };
  }
  if ((given.flags & (LANEWISE_PROFILE | LANEWISE_PROFILE_PAGE)) != 0) {
    launch.profile = {.timeline = (given.flags & LANEWISE_PROFILE_PAGE) != 0};
  }
  return launch;
}

}  // namespace

lanewise_status lanewise_emulate(const lanewise_emulation* emulation, char** json) {
  return produce(json, [&]() -> Result<char*> {
    LW_REQUIRE(emulation);
    const Target target = LW_TRY(targetOf(emulation->code));
    const LaunchOutcome outcome = LW_TRY(launchOnHost(LW_TRY(launchOf(*emulation)), target));
    Json report = jsonOf(outcome, target);
    report["findings"] = Json::array();
    for (const Finding& finding : outcome.findings) {
      report["findings"].push_back(jsonOf(finding));
      report["findings"].back()["text"] = finding.text();
    }
    if (outcome.profile && (emulation->flags & LANEWISE_PROFILE_PAGE) != 0) {
      report["page"] = profilePage(*outcome.profile);
    }
    return textOf(report);
  });
}

lanewise_status lanewise_code_describe(const lanewise_code* code, char** json) {
  return produce(json, [&]() -> Result<char*> {
    LW_REQUIRE(code);
    const auto emulator = LW_TRY(makeEmulator(LW_TRY(targetOf(*code))));
    const auto kernel = LW_TRY(findKernel(*emulator, imageOf(*code), orEmpty(code->kernel)));
    Json parameters = Json::array();
    for (const KernelParameter& parameter :
         kernel->parameters.value_or(std::vector<KernelParameter>())) {
      parameters.push_back(parameter.bytes);
    }
    return textOf({{"kernel", kernel->name},
                   {"vector_registers", kernel->vectorRegisters},
                   {"scratch_bytes_per_lane", kernel->scratchBytesPerLane},
                   {"max_workgroup_size", kernel->maxWorkgroupSize},
                   {"parameter_bytes", parameters}});
  });
}

lanewise_status lanewise_target_describe(const char* target, char** json) {
  return produce(json, [&]() -> Result<char*> {
    LW_REQUIRE(target);
    const Target found = LW_TRY(parseTarget(target));
    const Architecture& architecture = *found.architecture;
    return textOf({{"chip", found.chip->name},
                   {"architecture", architecture.name},
                   {"wave_size", architecture.waveSize},
                   {"units", found.chip->units},
                   {"registers_per_unit", architecture.registersPerSimd *
                                              architecture.simdsPerUnit * architecture.waveSize},
                   {"lds_bytes", architecture.ldsBytesPerWorkgroup},
                   {"peak_hertz", found.chip->peakHertz}});
  });
}
