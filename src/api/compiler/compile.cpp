#include <dlfcn.h>
#include <sys/stat.h>

#include <algorithm>

#include "api/handles.h"
#include "compiler/compiler.h"
#include "frontend/import/shorthand.h"
#include "frontend/import/source_file.h"
#include "hardware/identify.h"
#include "runtime/safetensors.h"
#include "support/spelling.h"

using namespace lanewise;
using namespace lanewise::api;

namespace {

struct Request {
  std::string name = "<source>";
  Shorthand shorthand;
  std::string shorthandOption;  ///< The name of one that was given.
  CompileOptions options;
};

Result<bool> parseSwitch(std::string_view name, std::string_view value) {
  const auto on = findWord(value, kOffOn);
  if (!on) return badInput("{} must be true or false, not '{}'", name, value);
  return *on == 1;
}

/// False if `name` is no option of a size or an einsum.
Result<bool> setShorthandOption(Shorthand& shorthand, std::string_view name,
                                std::string_view value) {
  const std::pair<std::string_view, std::string*> fields[] = {
      {"types", &shorthand.types},
      {"lhs", &shorthand.lhs},
      {"rhs", &shorthand.rhs},
      {"batch", &shorthand.batch},
      {"size", &shorthand.sizes},
      {"activation", &shorthand.activation},
      {"bias-type", &shorthand.biasType},
      {"weights", &shorthand.weights},
      {"lhs-format", &shorthand.lhsFormat},
      {"quantize-lhs", &shorthand.quantizeLhs}};
  for (const auto& [known, field] : fields) {
    if (name != known) continue;
    *field = value;
    return true;
  }
  if (name != "bias") return false;
  shorthand.bias = LW_TRY(parseSwitch(name, value));
  return true;
}

Status setEmitted(CompileOptions& options, std::string_view list) {
  for (const auto part : std::views::split(list, ',')) {
    const std::string form = folded({part.begin(), part.end()});
    bool* flag = form == "asm"     ? &options.emitAssembly
                 : form == "llvm"  ? &options.emitLlvm
                 : form == "mlir"  ? &options.emitMlir
                 : form == "lines" ? &options.emitLines
                                   : nullptr;
    if (flag == nullptr)
      return badInput("cannot emit '{}'", form).note("the forms are asm, llvm, mlir and lines");
    *flag = true;
  }
  return {};
}

Status setOption(Request& request, std::string_view option) {
  const size_t equals = option.find('=');
  if (equals == std::string_view::npos)
    return badInput("the option '{}' is not name=value", option);
  std::string name(option.substr(0, equals));
  std::ranges::replace(name, '_', '-');
  const std::string_view value = option.substr(equals + 1);

  CompileOptions& options = request.options;
  if (LW_TRY(setShorthandOption(request.shorthand, name, value))) {
    request.shorthandOption = name;
  } else if (name == "name") {
    request.name = value;
  } else if (name == "function") {
    options.function = value;
  } else if (name == "emit") {
    LW_TRY(setEmitted(options, value));
  } else if (name == "set") {
    LW_TRY(options.set(value));
  } else if (name == "range") {
    LW_TRY(options.setRanges(value));
  } else if (name == "fuse") {
    options.fusing = LW_TRY(parseFusing(value));
  } else if (name == "strict") {
    options.strict = LW_TRY(parseSwitch(name, value));
  } else if (name == "data-tiling") {
    options.gemm.dataTiling = LW_TRY(parseDataTiling(value));
  } else if (name == "virtual-dense") {
    options.gemm.constraints.virtualDense = LW_TRY(parsePreference(value));
  } else if (name == "packed-like") {
    options.gemm.packedLike = LW_TRY(readPackedLayout(value));
  } else if (name == "packed-layout") {
    options.gemm.packedLike = LW_TRY(parsePackedLayout(value));
  } else {
    return badInput("unknown option '{}'", option.substr(0, equals))
        .note(
            "the options are types, lhs, rhs, batch, size, range, fuse, bias, bias-type, "
            "activation, weights, lhs-format, quantize-lhs, set, "
            "data-tiling, virtual-dense, packed-like, packed-layout, strict, function, emit and "
            "name");
  }
  return {};
}

/// MLIR text always has a brace, and a size or an einsum never does.
bool isShorthand(std::string_view problem) {
  return problem.find('{') == std::string_view::npos && looksLikeShorthand(problem);
}

Result<lanewise_bundle*> compileRequest(Request request, std::string source, const char* target,
                                        const char* const* options) {
  for (; options != nullptr && *options != nullptr; ++options) LW_TRY(setOption(request, *options));
  request.options.target =
      LW_TRY(target != nullptr ? parseTarget(target) : detectGpu().and_then(identifyChip));
  if (!request.shorthand.problem.empty()) {
    source = LW_TRY(shorthandToMlir(request.shorthand));
  } else if (!request.shorthandOption.empty()) {
    return badInput("the option {} is for a size or an einsum, not for MLIR",
                    request.shorthandOption);
  }
  return newBundle(LW_TRY(compile(source, request.name, request.options)).bundle);
}

}  // namespace

lanewise_status lanewise_compile(const char* problem, const char* target,
                                 const char* const* options, lanewise_bundle** bundle) {
  return produce(bundle, [&]() -> Result<lanewise_bundle*> {
    LW_REQUIRE(problem);
    if (isShorthand(problem)) return compileRequest({problem, {problem}}, "", target, options);
    return compileRequest({}, problem, target, options);
  });
}

lanewise_status lanewise_compile_file(const char* path, const char* target,
                                      const char* const* options, lanewise_bundle** bundle) {
  return produce(bundle, [&]() -> Result<lanewise_bundle*> {
    LW_REQUIRE(path);
    return compileRequest({path}, LW_TRY(readSource(path)), target, options);
  });
}

lanewise_status lanewise_detect_chip(const char* kind, int ordinal, char** target) {
  return produce(target, [&]() -> Result<char*> {
    LW_REQUIRE(kind);
    const Target found = LW_TRY(detectGpu(kind, ordinal).and_then(identifyChip));
    return newText(std::string(found.chip->name) + found.features);
  });
}

lanewise_status lanewise_compiler_stamp(char** stamp) {
  const ForkGuard guard;
  // Builds between two releases share a version, so the library's own file is part of the stamp.
  static const std::string kBuild = [] {
    Dl_info library{};
    struct stat file{};
    if (dladdr(reinterpret_cast<void*>(&isShorthand), &library) != 0)
      stat(library.dli_fname, &file);
    return fmt::format("+{}+{}", file.st_size, file.st_mtime);
  }();
  return produce(stamp, []() -> Result<char*> { return newText(compilerStamp() + kBuild); });
}
