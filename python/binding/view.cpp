#include "view.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

namespace lanewise::python {
namespace {

constexpr std::array<Element, 15> kElements = {{
    {"f16", 2, 2},
    {"f32", 2, 4},
    {"bf16", 4, 2},
    {"f64", 2, 8},
    {"i8", 0, 1},
    {"ui8", 1, 1},
    {"i16", 0, 2},
    {"i32", 0, 4},
    {"i64", 0, 8},
    {"i1", 6, 1},
    {"f8E4M3FN", 10, 1},
    {"f8E4M3FNUZ", 11, 1},
    {"f8E5M2", 12, 1},
    {"f8E5M2FNUZ", 13, 1},
    {"f8E8M0FNU", 14, 1},
}};

Place placeOf(int dlpackDevice) {
  switch (dlpackDevice) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
    case nb::device::rocm_host::value: return Place::Host;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return Place::Cuda;
    case nb::device::rocm::value: return Place::Hip;
    default: throw nb::type_error("the tensor is in neither host, ROCm nor CUDA memory");
  }
}

const char* nameOf(Place place) {
  return place == Place::Host ? "cpu" : place == Place::Hip ? "hip" : "cuda";
}

nb::tuple tupleOf(const std::vector<int64_t>& values) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(values)));
  for (Py_ssize_t i = 0; i < std::ssize(values); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, PyLong_FromLongLong(values[i]));
  }
  return tuple;
}

nb::capsule keeperOf(const std::shared_ptr<void>& owner) {
  return {new std::shared_ptr<void>(owner),
          [](void* kept) noexcept { delete static_cast<std::shared_ptr<void>*>(kept); }};
}

/// Holds a Python object for a view, whose last copy may go on a thread that has not the GIL.
struct PythonOwner {
  PyObject* object;

  void operator()(void* /*unused*/) const {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire locked;
    Py_DECREF(object);
  }
};

/// The bytes from `begin` to `end`, counted from the first element of a host view.
nb::ndarray<nb::numpy, uint8_t> memoryOf(const View& view, int64_t begin, int64_t end) {
  return {static_cast<uint8_t*>(view.data) + begin,
          {static_cast<size_t>(end - begin)},
          keeperOf(view.owner)};
}

}  // namespace

const Element& elementNamed(std::string_view name) {
  const auto* found = std::ranges::find(kElements, name, &Element::name);
  if (found == kElements.end()) throw nb::type_error("unknown element type");
  return *found;
}

View View::ofBuffer(nb::handle object, std::string_view type) {
  Py_buffer buffer;
  // With no format asked for, NumPy exports ml_dtypes' types too.
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_STRIDES) != 0) throw nb::python_error();
  const std::shared_ptr<void> owner(nullptr, [buffer](void*) mutable {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire locked;
    PyBuffer_Release(&buffer);
  });
  return {.element = &elementNamed(type),
          .shape = {buffer.shape, buffer.shape + buffer.ndim},
          .strides = {buffer.strides, buffer.strides + buffer.ndim},
          .data = buffer.buf,
          .writable = buffer.readonly == 0,
          .owner = owner};
}

View View::ofCapsule(nb::handle capsule) {
  const auto array =
      std::make_shared<nb::ndarray<nb::ro>>(nb::cast<nb::ndarray<nb::ro>>(capsule, false));
  const nb::dlpack::dtype type = array->dtype();
  const auto* element = std::ranges::find_if(kElements, [&](const Element& known) {
    return known.dlpackCode == type.code && 8 * known.bytes == type.bits && type.lanes == 1;
  });
  if (element == kElements.end()) throw nb::type_error("the tensor's element type is unsupported");
  View view = {.element = element,
               .data = const_cast<void*>(array->data()),
               .place = placeOf(array->device_type()),
               .owner = array};
  if (view.place != Place::Host) view.ordinal = array->device_id();
  view.shape.assign(array->shape_ptr(), array->shape_ptr() + array->ndim());
  view.strides.assign(array->stride_ptr(), array->stride_ptr() + array->ndim());
  for (int64_t& stride : view.strides) stride *= element->bytes;
  return view;
}

View View::ofTensor(const Tensor& tensor) {
  const View view = {.element = &elementNamed(tensor.type()),
                     .data = const_cast<void*>(tensor.data()),
                     .owner = tensor.handle,
                     .packed = tensor.layout() != nullptr ? tensor : Tensor()};
  return view.reshaped(tensor.shape());
}

View View::ofDeviceMemory(uintptr_t address, std::string_view type, std::vector<int64_t> shape,
                          std::string_view place, int ordinal, nb::object keeper) {
  const View view = {.element = &elementNamed(type),
                     .data = std::bit_cast<void*>(address),
                     .place = place == "cuda" ? Place::Cuda : Place::Hip,
                     .ordinal = ordinal,
                     .owner = {nullptr, PythonOwner{keeper.release().ptr()}}};
  return view.reshaped(std::move(shape));
}

nb::object View::keeper() const {
  const auto* python = std::get_deleter<PythonOwner>(owner);
  return python != nullptr ? nb::borrow(python->object) : nb::none();
}

size_t View::bytes() const {
  if (packed.handle) return packed.bytes();
  size_t total = element->bytes;
  for (const int64_t extent : shape) total *= extent;
  return total;
}

bool View::isDense() const {
  int64_t step = element->bytes;
  bool dense = true;
  for (size_t i = shape.size(); i-- > 0; step *= shape[i])
    dense &= shape[i] == 1 || strides[i] == step;
  return dense || step == 0;
}

View View::reshaped(std::vector<int64_t> dense, int64_t offset) const {
  std::vector<int64_t> steps(dense.size());
  int64_t step = element->bytes;
  for (size_t i = dense.size(); i-- > 0; step *= dense[i]) steps[i] = step;
  return {element, std::move(dense), std::move(steps), static_cast<char*>(data) + offset,
          place,   ordinal,          writable,         owner,
          packed};
}

Tensor View::tensor() const {
  return packed.handle ? packed
                       : Tensor::view(element->name, shape, place == Place::Host ? data : nullptr);
}

nb::object View::capsule() const {
  const std::vector<size_t> extents(shape.begin(), shape.end());
  std::vector<int64_t> steps = strides;
  for (int64_t& step : steps) step /= element->bytes;
  const nb::dlpack::dtype type = {element->dlpackCode, static_cast<uint8_t>(8 * element->bytes), 1};
  return nb::cast(nb::ndarray<>(data, extents.size(), extents.data(), keeperOf(owner), steps.data(),
                                type, static_cast<int>(place), ordinal));
}

void defineView(nb::module_& module) {
  nb::class_<View>(module, "View")
      .def_prop_ro("type", [](const View& view) { return view.element->name; })
      .def_prop_ro("shape", [](const View& view) { return tupleOf(view.shape); })
      .def_prop_ro("strides", [](const View& view) { return tupleOf(view.strides); })
      .def_prop_ro("address",
                   [](const View& view) { return reinterpret_cast<uintptr_t>(view.data); })
      .def_prop_ro("place", [](const View& view) { return nameOf(view.place); })
      .def_ro("ordinal", &View::ordinal)
      .def_ro("writable", &View::writable)
      .def_prop_ro("dense", &View::isDense)
      .def_prop_ro("layout",
                   [](const View& view) -> std::optional<std::string_view> {
                     if (!view.packed.handle) return std::nullopt;
                     return view.packed.layout();
                   })
      .def_prop_ro("key",
                   [](const View& view) {
                     return nb::make_tuple(view.element->name, tupleOf(view.shape),
                                           tupleOf(view.strides), nameOf(view.place), view.ordinal);
                   })
      .def_prop_ro("nbytes", &View::bytes)
      .def_prop_ro("keeper", &View::keeper)
      .def("like",
           [](View view, const View& model) {
             view.element = model.element;
             view.packed = model.packed;
             return view.reshaped(model.shape);
           })
      .def("reshaped", &View::reshaped, nb::arg("shape"), nb::arg("offset") = 0)
      .def("memory", memoryOf)
      .def("capsule", &View::capsule);
  module.def("view_buffer", &View::ofBuffer);
  module.def("view_device_memory", &View::ofDeviceMemory);
  module.def("view_capsule", &View::ofCapsule);
}

}  // namespace lanewise::python
