#include <odegraft/core/error.hpp>
#include <odegraft/core/formulas.hpp>
#include <odegraft/core/model.hpp>
#include <odegraft/solvers/classical.hpp>

#include <fmt/format.h>

#include <algorithm>

#include "bindings.hpp"

namespace odegraft::python {
namespace {

// A classical solver that hands out its steps, for SciPy's solve_ivp.
class Stepper {
 public:
  // Without a model, the rates come from the function that run() is given.
  Stepper(const Model* model, std::size_t states, const std::string& method, double rtol,
          std::optional<double> atol, std::size_t max_steps, std::optional<double> longest_gap,
          std::vector<double> samples) {
    const auto* found = std::ranges::find(all_methods, method, name_of);
    if (found == all_methods.end()) throw InputError(method + " is not a classical solver.");
    solver_ = make_classical_solver(model != nullptr ? model->system : called_back(states),
                                    {.method = *found,
                                     .rtol = rtol,
                                     .atol = atol,
                                     .max_steps = max_steps,
                                     .longest_gap = longest_gap,
                                     .step_samples = std::move(samples)});
  }

  // Returns Trajectory::steps, whether they reach the end, and the message of any failure but the
  // limit on steps.
  nb::tuple run(double t, const Dense<1>& state, double end, nb::handle function) {
    function_ = function;
    const Case start{t, {state.data(), state.data() + state.size()}};
    {
      const nb::gil_scoped_release without_gil;
      solver_->solve(start, {&end, 1}, {}, result_);
    }
    const Outcome outcome = result_.status.outcome;
    return nb::make_tuple(array_of(result_.steps), outcome == Outcome::success,
                          outcome == Outcome::too_much_work ? "" : result_.status.message);
  }

  // Of a model.
  nb::object rates(double t, const Dense<1>& state) const {
    Formulas formulas(solver_->system(), solver_->system().equations().rates);
    formulas.variables()[Layout::time] = t;
    std::ranges::copy(span_of(state), &formulas.variables()[Layout::state(0)]);
    return array_of(formulas.values());
  }

 private:
  System called_back(std::size_t count) {
    Signature signature;
    for (std::size_t i = 0; i < count; ++i) signature.states.push_back({fmt::format("y_{}", i)});
    return {signature, [this](double t, auto states, auto, auto, std::span<double> rates) {
              const nb::gil_scoped_acquire gil;
              const auto given = nb::cast<Dense<1>>(function_(t, array_of(states)));
              if (given.size() != rates.size()) {
                throw InputError(fmt::format("The function returns {} rates for {} states.",
                                             given.size(), rates.size()));
              }
              std::ranges::copy(span_of(given), rates.begin());
            }};
  }

  nb::handle function_;  // To own it would make a cycle that Python cannot collect.
  std::unique_ptr<Solver> solver_;
  Trajectory result_;
};

}  // namespace

void bind_stepper(nb::module_& module) {
  using nb::arg;
  nb::class_<Stepper>(module, "Stepper")
      .def(nb::init<const Model*, std::size_t, const std::string&, double, std::optional<double>,
                    std::size_t, std::optional<double>, std::vector<double>>(),
           arg("model").none(), arg("states"), arg("method"), arg("rtol"), arg("atol").none(),
           arg("max_steps"), arg("longest_gap").none(), arg("samples"))
      .def("run", &Stepper::run)
      .def("rates", &Stepper::rates);
}

}  // namespace odegraft::python
