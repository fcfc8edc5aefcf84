#pragma once

#include <nanobind/nanobind.h>

namespace lanewise::python {

void defineEmulation(nanobind::module_& module);

}  // namespace lanewise::python
