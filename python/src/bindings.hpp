#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <span>
#include <string>

/// As nanobind's own, but a message may quote a user's file, and so need not be valid UTF-8.
template <>
struct nanobind::detail::type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle text, auto /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    Py_ssize_t size = 0;
    const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
    bytes != nullptr ? void(value.assign(bytes, size)) : PyErr_Clear();
    return bytes != nullptr;
  }
  static handle from_cpp(const std::string& text, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
  }
};

namespace odegraft::python {

namespace nb = nanobind;

/// A caller's array, seen in place.
template <int dimensions, class T = const double>
using Dense = nb::ndarray<T, nb::ndim<dimensions>, nb::c_contig, nb::device::cpu>;

inline std::span<const double> span_of(const Dense<1>& x) { return {x.data(), x.size()}; }

/// A NumPy array with its own copy of the values.
inline nb::object array_of(std::span<const double> values) {
  return nb::ndarray<nb::numpy, double>(const_cast<double*>(values.data()), {values.size()})
      .cast(nb::rv_policy::copy);
}

void bind_command(nb::module_& module);
void bind_solver(nb::module_& module);
void bind_stepper(nb::module_& module);

}  // namespace odegraft::python
