#include <odegraft/core/error.hpp>
#include <odegraft/core/file.hpp>
#include <odegraft/core/model.hpp>
#include <odegraft/core/text.hpp>
#include <odegraft/surrogate/surrogate.hpp>

#include <nanobind/stl/filesystem.h>
#include <omp.h>

#include "bindings.hpp"

namespace odegraft::python {
namespace {

void translate(const std::exception_ptr& exception, void* input_error) {
  const auto raise = [](void* type, const std::string& message) {
    PyErr_SetObject(static_cast<PyObject*>(type), nb::cast(message).ptr());
  };
  try {
    std::rethrow_exception(exception);
  } catch (const Interrupted&) {
    PyErr_SetNone(PyExc_KeyboardInterrupt);
  } catch (const OutputError& error) {
    raise(PyExc_OSError, error.what());
  } catch (const InputError& error) {
    raise(input_error, error.what());
  }
}

std::vector<std::tuple<std::string, double>> parameters_of(const Model& model) {
  const Signature& signature = model.system.signature();
  std::vector<std::tuple<std::string, double>> named;
  for (const auto& x : std::span(signature.parameters).first(signature.named_parameters()))
    named.emplace_back(x.name, x.value);
  return named;
}

void bind_model(nb::module_& module) {
  module.def("load_model", load_model);
  module.def("parse_model", parse_model);
  nb::class_<Model>(module, "Model")
      .def_ro("text", &Model::source)
      .def_prop_ro("name", [](const Model& x) { return x.system.signature().name; })
      .def_prop_ro("states", [](const Model& x) { return names_of(x.system.signature().states); })
      .def_prop_ro("inputs", [](const Model& x) { return names_of(x.system.signature().inputs); })
      .def_prop_ro("observables", [](const Model& x) { return x.system.observables(); })
      .def_prop_ro("parameters", parameters_of)
      .def("load_surrogate",
           [](const Model& x, const std::filesystem::path& path) {
             return Surrogate::load(path, x.system);
           })
      .def("surrogate_from_bytes", [](const Model& x, const nb::bytes& bytes) {
        return Surrogate::from_bytes({bytes.c_str(), bytes.size()}, x.system, "<pickle>");
      });
  nb::class_<Surrogate>(module, "Surrogate")
      .def("save", &Surrogate::save)
      .def("to_bytes",
           [](const Surrogate& x) {
             const std::string bytes = x.to_bytes();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("describe", &Surrogate::describe)
      .def_prop_ro("error", [](const Surrogate& x) { return x.accuracy().mean; })
      .def("export", [](const Surrogate& x, const Model& model, const std::filesystem::path& path) {
        write_file(path, x.to_onnx(model.system));
      });
}

}  // namespace

NB_MODULE(_core, module) {
  module.attr("version") = ODEGRAFT_VERSION;
  module.def("write_file",
             [](const std::filesystem::path& path, const std::string& x) { write_file(path, x); });
  // A forked child would wait for ever for its parent's OpenMP threads.
  module.def("end_threads", [] { omp_pause_resource_all(omp_pause_soft); });
  PyObject* input_error = PyErr_NewException("odegraft.InputError", PyExc_ValueError, nullptr);
  module.attr("InputError") = nb::handle(input_error);
  nb::register_exception_translator(translate, input_error);
  bind_model(module);
  bind_command(module);
  bind_solver(module);
  bind_stepper(module);
}

}  // namespace odegraft::python
