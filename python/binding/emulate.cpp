#include "emulate.h"

#include <lanewise/emulate.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <lanewise/lanewise.hpp>

namespace lanewise::python {
namespace {

namespace nb = nanobind;

// The fields of the C structures, in their order.
using Code = std::tuple<nb::bytes, std::string, std::string>;
using Buffer = std::tuple<std::string, uintptr_t, size_t, bool>;
using Argument = std::tuple<std::string, nb::bytes, std::optional<size_t>, size_t>;
using Extents = std::array<uint32_t, 3>;

lanewise_code codeOf(const Code& code) {
  const auto& [image, kernel, target] = code;
  return {image.data(), image.size(), detail::orNull(kernel), detail::orNull(target)};
}

/// An exception must not pass through the C API, so a failure to print is only shown.
void print(const char* text, size_t bytes, void* callable) {
  const nb::gil_scoped_acquire locked;
  try {
    (*static_cast<const nb::callable*>(callable))(nb::bytes(text, bytes));
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("printing from a kernel");
  }
}

std::string emulate(const Code& code, const std::tuple<Extents, Extents, uint32_t>& geometry,
                    const std::vector<Buffer>& buffers, const std::vector<Argument>& arguments,
                    unsigned flags, uint64_t mostInstructions, nb::callable printer) {
  std::vector<lanewise_host_buffer> memory;
  memory.reserve(buffers.size());
  for (const auto& [name, address, bytes, isReadOnly] : buffers) {
    memory.push_back({name.c_str(), std::bit_cast<void*>(address), bytes, isReadOnly ? 1 : 0});
  }
  std::vector<lanewise_host_argument> values;
  values.reserve(arguments.size());
  for (const auto& [name, scalar, buffer, start] : arguments) {
    values.push_back(
        {name.c_str(), scalar.data(), scalar.size(), buffer.value_or(LANEWISE_NO_BUFFER), start});
  }
  lanewise_emulation emulation{.code = codeOf(code),
                               .shared_bytes = std::get<2>(geometry),
                               .buffers = memory.data(),
                               .buffer_count = memory.size(),
                               .arguments = values.data(),
                               .argument_count = values.size(),
                               .flags = flags,
                               .max_instructions = mostInstructions,
                               .print = print,
                               .print_context = &printer};
  std::ranges::copy(std::get<0>(geometry), emulation.grid);
  std::ranges::copy(std::get<1>(geometry), emulation.block);
  const nb::gil_scoped_release unlocked;
  return detail::text(lanewise_emulate, &emulation);
}

}  // namespace

void defineEmulation(nb::module_& module) {
  module.attr("RUN") = unsigned{LANEWISE_RUN};
  module.attr("SANITIZE") = unsigned{LANEWISE_SANITIZE};
  module.attr("PROFILE") = unsigned{LANEWISE_PROFILE};
  module.attr("PROFILE_PAGE") = unsigned{LANEWISE_PROFILE_PAGE};
  module.def("emulate", emulate);
  module.def("describe_code", [](const Code& code) {
    const lanewise_code described = codeOf(code);
    return detail::text(lanewise_code_describe, &described);
  });
  module.def("describe_target",
             [](const char* target) { return detail::text(lanewise_target_describe, target); });
}

}  // namespace lanewise::python
