#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "emulate.h"
#include "view.h"

namespace lanewise::python {
namespace {

using Views = std::vector<const View*>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

std::vector<Tensor> tensorsOf(const Views& views) {
  std::vector<Tensor> tensors;
  tensors.reserve(views.size());
  for (const View* view : views) tensors.push_back(view->tensor());
  return tensors;
}

void* pointerTo(uintptr_t address) { return std::bit_cast<void*>(address); }

/// Device memory that is released, there and then, with its last owner.
struct Allocation {
  std::shared_ptr<void> memory;
};

View download(const Device& device, const View& dense) {
  if (dense.packed.handle) return View::ofTensor(dense.packed);
  const auto bytes = std::make_shared<std::vector<char>>(dense.bytes());
  device.download(bytes->data(), dense.data, bytes->size());
  return {.element = dense.element,
          .shape = dense.shape,
          .strides = dense.strides,
          .data = bytes->data(),
          .owner = bytes};
}

std::vector<View> run(const Kernel& kernel, const Views& arguments) {
  std::vector<View> results;
  for (const Tensor& result : kernel.run(tensorsOf(arguments)))
    results.push_back(View::ofTensor(result));
  return results;
}

/// `contents` has the values of some arguments, by their numbers.
std::string profile(const Bundle& bundle, const std::vector<int64_t>& sizes,
                    const std::vector<std::pair<size_t, const View*>>& contents) {
  std::vector<Tensor> kept;
  std::vector<const lanewise_tensor*> handles(bundle.count(LANEWISE_ARGUMENT));
  for (const auto& [number, view] : contents)
    handles.at(number) = kept.emplace_back(view->tensor()).handle.get();
  return detail::text(lanewise_bundle_profile_with, bundle.handle.get(), bundle.checked(sizes),
                      handles.data());
}

/// Checks a call's arguments. Gives its dynamic sizes, each result's type and shape, and the bytes
/// of its plain and its zeroed scratch.
auto plan(const Kernel& kernel, const Views& arguments) {
  std::vector<int64_t> sizes = kernel.bundle.bind(tensorsOf(arguments));
  std::vector<std::pair<std::string, std::vector<int64_t>>> results;
  for (size_t i = 0; i < kernel.bundle.count(LANEWISE_RESULT); ++i) {
    const lanewise_tensor_info info = kernel.bundle.describe(LANEWISE_RESULT, i, sizes);
    if (info.is_packed != 0)
      throw Exception(LANEWISE_BAD_INPUT, "error: a packed result needs host arrays");
    results.emplace_back(info.type, std::vector(info.shape, info.shape + info.rank));
  }
  const lanewise_scratch scratch = kernel.bundle.scratch(sizes);
  return std::tuple(std::move(sizes), std::move(results), scratch.plain_bytes,
                    scratch.zeroed_bytes);
}

/// `plain` and `zeroed` are null where the call needs none.
void launch(const Kernel& kernel, const std::vector<int64_t>& sizes, const Views& arguments,
            const Views& results, const View* plain, const View* zeroed, uintptr_t stream) {
  std::vector<const void*> inputs(arguments.size());
  std::vector<void*> outputs(results.size());
  std::ranges::transform(arguments, inputs.begin(), &View::data);
  std::ranges::transform(results, outputs.begin(), &View::data);
  lanewise_scratch scratch{};
  if (plain != nullptr) {
    scratch.plain = plain->data;
    scratch.plain_bytes = plain->bytes();
  }
  if (zeroed != nullptr) {
    scratch.zeroed = zeroed->data;
    scratch.zeroed_bytes = zeroed->bytes();
  }
  kernel.launch(sizes, inputs, outputs, pointerTo(stream), &scratch);
}

void defineErrors(nb::module_& module) {
  static std::array<PyObject*, LANEWISE_FAILED + 1> byStatus;
  const auto define = [&](const std::string& name, const char* doc, const nb::tuple& bases) {
    PyObject* type =
        PyErr_NewExceptionWithDoc(("lanewise." + name).c_str(), doc, bases.ptr(), nullptr);
    module.attr(name.c_str()) = nb::handle(type);
    return nb::handle(type);
  };
  const nb::handle base =
      define("Error", "Its text is the diagnostic.", nb::make_tuple(nb::handle(PyExc_Exception)));
  byStatus[LANEWISE_BAD_INPUT] = define("InputError", "Malformed or unsupported input.",
                                        nb::make_tuple(base, nb::handle(PyExc_ValueError)))
                                     .ptr();
  byStatus[LANEWISE_FAILED] = byStatus[LANEWISE_FAULT] =
      define("DeviceError", "A device, a kernel or the compiler failed.",
             nb::make_tuple(base, nb::handle(PyExc_RuntimeError)))
          .ptr();
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Exception& error) {
      std::string text = error.what();
      if (text.starts_with("error: ")) text.erase(0, text.find(' ') + 1);
      // A diagnostic may quote bytes that are not UTF-8.
      const nb::object message =
          nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
      PyErr_SetObject(byStatus[error.status()], message.ptr());
    }
  });
}

/// A path, as os.fsencode gives it.
std::string pathOf(const nb::bytes& path) { return {path.c_str(), path.size()}; }

void defineBundle(nb::module_& module) {
  using Words = std::vector<std::string>;
  nb::class_<Bundle>(module, "Bundle")
      .def_static(
          "load", [](const nb::bytes& folder) { return Bundle::load(pathOf(folder)); }, Unlocked())
      .def(
          "save", [](const Bundle& self, const nb::bytes& folder) { self.save(pathOf(folder)); },
          Unlocked())
      .def("source", [](const Bundle& self) { return nb::bytes(self.source()); })
      .def("manifest", &Bundle::manifest, Unlocked())
      .def("assembly", &Bundle::assembly, Unlocked())
      .def("profile", profile, Unlocked())
      .def(
          "pack",
          [](const Bundle& self, size_t argument, const View& plain) {
            return View::ofTensor(self.pack(argument, plain.tensor()));
          },
          Unlocked());
  module.def(
      "compile",
      [](const nb::bytes& problem, const std::string& target, const Words& options) {
        return compile(pathOf(problem), target, options);
      },
      Unlocked());
  module.def(
      "compile_file",
      [](const nb::bytes& path, const std::string& target, const Words& options) {
        return compileFile(pathOf(path), target, options);
      },
      Unlocked());
  module.def("type_name",
             [](const char* spelling) { return Tensor::view(spelling, {}, nullptr).type(); });
  module.def("compiler_stamp", [] { return detail::text(lanewise_compiler_stamp); });
  module.def("instruction_layout",
             [](const char* mnemonic, const char* target, const char* format) {
               return detail::text(lanewise_instruction_layout, mnemonic, target, format);
             });
  module.def(
      "load_tensor",
      [](const nb::bytes& path) { return View::ofTensor(Tensor::load(pathOf(path))); }, Unlocked());
  module.def(
      "save_tensor",
      [](const View& view, const nb::bytes& path) { view.tensor().save(pathOf(path)); },
      Unlocked());
}

void defineDevice(nb::module_& module) {
  nb::class_<Allocation>(module, "Allocation").def_prop_ro("address", [](const Allocation& self) {
    return reinterpret_cast<uintptr_t>(self.memory.get());
  });
  nb::class_<Device>(module, "Device")
      .def_static("open", &Device::open, Unlocked())
      .def_prop_ro("description", &Device::description)
      .def_prop_ro(
          "warning",
          [](const Device& self) { return self.warning() != nullptr ? self.warning() : ""; })
      .def(
          "allocate",
          [](const Device& self, size_t bytes) { return Allocation{self.allocate(bytes)}; },
          Unlocked())
      .def(
          "upload",
          [](const Device& self, const View& to, const View& dense) {
            self.upload(to.data, dense.data, dense.bytes());
          },
          Unlocked())
      .def(
          "enqueue_upload",
          [](const Device& self, const View& to, const View& dense, uintptr_t stream) {
            self.enqueueUpload(to.data, dense.data, dense.bytes(), pointerTo(stream));
          },
          Unlocked())
      .def(
          "enqueue_zero",
          [](const Device& self, const View& dense, uintptr_t stream) {
            self.enqueueZero(dense.data, dense.bytes(), pointerTo(stream));
          },
          Unlocked())
      .def("download", download, Unlocked())
      .def("is_capturing",
           [](const Device& self, uintptr_t stream) { return self.isCapturing(pointerTo(stream)); })
      .def(
          "synchronize",
          [](const Device& self, uintptr_t stream) { self.synchronize(pointerTo(stream)); },
          Unlocked())
      .def("synchronize_all", &Device::synchronizeAll, Unlocked());
  nb::class_<Kernel>(module, "Kernel")
      .def_static("load", &Kernel::load, Unlocked())
      .def("run", run, Unlocked())
      .def("plan", plan)
      .def("launch", launch, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg(), Unlocked());
  module.def("detect_target", detectTarget, Unlocked());
  module.def("detect_chip", detectChip, Unlocked());
  module.def("add_hip_folder", [](const nb::bytes& folder) {
    detail::check(lanewise_add_hip_folder(pathOf(folder).c_str()));
  });
}

}  // namespace
}  // namespace lanewise::python

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_core, module) {
  using namespace lanewise::python;
  // PyTorch keeps compiled graphs, and so our kernels, past the interpreter's end.
  nb::set_leak_warnings(false);
  module.attr("VERSION") = lanewise_version();
  defineErrors(module);
  defineView(module);
  defineBundle(module);
  defineDevice(module);
  defineEmulation(module);
}
