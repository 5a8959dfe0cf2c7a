#include <odegraft/core/error.hpp>
#include <odegraft/core/model.hpp>
#include <odegraft/core/parallel.hpp>
#include <odegraft/core/text.hpp>
#include <odegraft/plugin/solvers.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "bindings.hpp"
#include "native_work.hpp"

namespace odegraft::python {
namespace {

// A name, an input's sample times if it has any, and values as [case][sample]. One row serves all
// cases.
using NamedValues = std::tuple<std::string, std::optional<Dense<1>>, Dense<2>>;

using States = nb::ndarray<double, nb::ndim<2>, nb::device::cpu>;

struct Setting {
  enum Kind { state, parameter, input } kind;
  std::size_t index;
  Strided<const double> values;  // The first of each case's.
};

// What a call's values make of the system's own case.
struct Conditions {
  Conditions(const System& system, std::span<const NamedValues> given, std::size_t count)
      : base(system.default_case(std::vector<Input>(system.layout().inputs))) {
    for (const auto& [name, knots, values] : given) {
      if (values.shape(0) != 1 && values.shape(0) != count) {
        throw InputError(fmt::format("'{}' has values for {} cases. Give one, or all {}.", name,
                                     values.shape(0), count));
      }
      add(system, name, knots, values);
    }
    for (const auto& input : system.signature().inputs) {
      if (std::ranges::none_of(given,
                               [&](const auto& x) { return std::get<0>(x) == input.name; })) {
        throw InputError(fmt::format(
            "The model has the input '{0}'. Give {0}=(times, values), or a constant.", input.name));
      }
    }
  }

  void add(const System& system, const std::string& name, const std::optional<Dense<1>>& knots,
           const Dense<2>& values) {
    const Strided<const double> rows{values.data(), values.shape(0) > 1 ? values.shape(1) : 0};
    const auto input = system.find_input(name);
    if (values.size() == 0 || (knots ? !input : values.shape(1) != 1)) {
      throw InputError(fmt::format(
          "Give '{}' a number, or one for each case. Only an input takes (times, values).", name));
    }
    if (input && knots) {
      base.inputs[*input] = Input({knots->data(), knots->data() + knots->size()},
                                  {values.data(), values.data() + values.shape(1)},
                                  system.signature().inputs[*input].interpolation);
    } else if (input) {
      base.inputs[*input] = Input(rows[0]);
    } else {
      system.set(base, name, rows[0]);
    }
    const auto state = system.find_state(name);
    settings.push_back(input   ? Setting{Setting::input, *input, rows}
                       : state ? Setting{Setting::state, *state, rows}
                               : Setting{Setting::parameter, *system.find_parameter(name), rows});
  }

  // Turns a copy of `base` into case i.
  void assign(std::size_t i, Case& to) const {
    for (const auto& [kind, index, values] : settings) {
      if (values.stride == 0) continue;
      if (kind == Setting::state) to.initial[index] = values[i];
      if (kind == Setting::parameter) to.parameters[index] = values[i];
      if (kind == Setting::input)
        std::copy_n(&values[i], values.stride, to.inputs[index].values().begin());
    }
  }

  Case base;
  std::vector<Setting> settings;
};

// The derivatives that a call asks for by name. A solve groups them by kind, and the caller gets
// them in the order of the names.
struct Derivatives {
  Derivatives(const System& system, std::span<const std::string> names, const Case& base) {
    for (const std::string& name : names) want(system, name);
    std::size_t next_state = 0;
    std::size_t next_parameter = wanted.states.size();
    std::size_t next_sample = next_parameter + wanted.parameters.size();
    for (const std::string& name : names) {
      if (const auto input = system.find_input(name)) {
        for (std::size_t k = 0; k < base.inputs[*input].values().size(); ++k)
          order.push_back(next_sample++);
      } else {
        order.push_back(system.find_state(name) ? next_state++ : next_parameter++);
      }
    }
  }

  void want(const System& system, const std::string& name) {
    if (const auto input = system.find_input(name)) return wanted.inputs.push_back(*input);
    if (const auto state = system.find_state(name)) return wanted.states.push_back(*state);
    if (const auto index = system.find_parameter(name)) return wanted.parameters.push_back(*index);
    const Signature& signature = system.signature();
    std::vector<std::string> known = names_of(signature.parameters);
    known.resize(signature.named_parameters());
    for (const auto& x : signature.states) known.push_back(x.name);
    for (const auto& x : signature.inputs) known.push_back(x.name);
    throw InputError(fmt::format("The model has no parameter, state or input called '{}'. {}", name,
                                 suggestion(name, known)));
  }

  Sensitivities wanted;
  std::vector<std::size_t> order;  // The solve's column for each of the caller's.
};

// What the threads of one solve share.
struct Batch {
  // Writes case i's part of both arrays.
  void store(std::size_t i, const Trajectory& result) const {
    const std::size_t columns = result.state_count + result.output_count;
    double* value = answers + i * result.rows * columns;
    double* slope = jacobian + i * result.rows * columns * derivatives.order.size();
    for (std::size_t row = 0; row < result.rows; ++row) {
      for (std::size_t c = 0; c < columns; ++c) {
        *value++ = result.value(row, c);
        for (const std::size_t k : derivatives.order) *slope++ = result.sensitivities(row, c)[k];
      }
    }
  }

  const Conditions& conditions;
  const Derivatives& derivatives;
  std::span<const double> times;
  double* answers;   // [case][time][column]
  double* jacobian;  // [case][time][column][derivative]
};

// A Solver on NumPy's arrays. Calls from several threads take turns.
class ArraySolver {
 public:
  ArraySolver(const Model& model, const std::string& name, std::optional<Surrogate> surrogate,
              bool guard, std::optional<double> rtol, std::optional<double> atol,
              std::optional<std::size_t> max_steps, std::optional<double> step, std::size_t threads)
      : system_(model.system), workers_(thread_count(threads)) {
    workers_[0].solver = make_solver(system_, {.name = name,
                                               .surrogate = std::move(surrogate),
                                               .guard = guard,
                                               .rtol = rtol,
                                               .atol = atol,
                                               .max_steps = max_steps,
                                               .fixed_step = step,
                                               .threads = threads,
                                               .interruption = &interrupted_});
    for (Worker& x : std::span(workers_).subspan(1)) x.solver = workers_[0].solver->clone();
  }

  [[nodiscard]] std::string name() const { return workers_[0].solver->name(); }

  // Each thread poses a chunk of cases at a time, so that they never leave its cache. The chunks
  // are even, and so all are large enough for SIMD lanes.
  AdvanceSummary solve(const Dense<1>& times, std::optional<double> t0,
                       const std::vector<NamedValues>& given, const Dense<3, double>& answers,
                       const std::vector<std::string>& by,
                       const std::optional<Dense<4, double>>& jacobian) {
    constexpr std::size_t largest_chunk = 256;
    const std::size_t count = answers.shape(0);
    if (count == 0) return {};
    const std::size_t chunks = (count + largest_chunk - 1) / largest_chunk;
    Conditions conditions(system_, given, count);
    conditions.base.t0 = t0.value_or(conditions.base.t0);
    const Derivatives derivatives(system_, by, conditions.base);
    if ((jacobian ? jacobian->size() : 0) != answers.size() * derivatives.order.size())
      throw std::logic_error("The Jacobian's array does not fit the derivatives asked for.");
    const Batch batch{conditions, derivatives, span_of(times), answers.data(),
                      jacobian ? jacobian->data() : nullptr};
    return work([&] {
      for (Worker& x : workers_) x.posed = 0;
      std::vector<AdvanceSummary> parts(chunks);
      parallel_for(chunks, workers_.size(), [&](std::size_t chunk, std::size_t thread) {
        parts[chunk] =
            workers_[thread].solve(batch, chunk * count / chunks, (chunk + 1) * count / chunks);
      });
      AdvanceSummary total;
      for (const AdvanceSummary& part : parts) total += part;
      return total;
    });
  }

  AdvanceSummary advance(const States& states, double t, double dt,
                         const std::vector<NamedValues>& given,
                         const Dense<1, std::uint8_t>& outcomes) {
    if (states.shape(0) == 0) return {};
    check_points(states, given);
    const Conditions conditions(system_, given, states.shape(0));
    std::vector<Strided<const double>> parameters;
    parameters.reserve(system_.layout().parameters);
    for (const double& x : conditions.base.parameters) parameters.push_back({&x, 0});
    std::vector<Strided<const double>> inputs(system_.layout().inputs);
    for (const auto& [kind, index, values] : conditions.settings)
      (kind == Setting::input ? inputs : parameters).at(index) = values;
    const Points points{states.shape(0),
                        {states.data(), static_cast<std::size_t>(states.stride(0)),
                         static_cast<std::size_t>(states.stride(1))},
                        {.columns = parameters.data()},
                        {.columns = inputs.data()},
                        reinterpret_cast<Outcome*>(outcomes.data())};
    return work([&] { return workers_[0].solver->advance(points, t, dt); });
  }

 private:
  struct Worker {
    AdvanceSummary solve(const Batch& batch, std::size_t first, std::size_t end) {
      const std::size_t count = end - first;
      cases.resize(std::max(cases.size(), count));
      results.resize(cases.size());
      for (; posed < count; ++posed) cases[posed] = batch.conditions.base;
      for (std::size_t i = 0; i < count; ++i) batch.conditions.assign(first + i, cases[i]);
      solver->solve(std::span(cases).first(count), batch.times, batch.derivatives.wanted,
                    std::span(results).first(count));
      AdvanceSummary summary;
      for (std::size_t i = 0; i < count; ++i) {
        const Trajectory& x = results[i];
        batch.store(first + i, x);
        summary.work += x.work;
        if (!x.status.ok()) summary += {1, first + i, x.status};
      }
      return summary;
    }

    std::unique_ptr<Solver> solver;
    std::vector<Case> cases;
    std::vector<Trajectory> results;
    std::size_t posed = 0;  // How many of the cases are copies of this call's base.
  };

  void check_points(const States& states, std::span<const NamedValues> given) const {
    const std::size_t n = system_.layout().states;
    if (states.shape(1) != n || states.stride(0) < 0 || states.stride(1) < 0) {
      throw InputError(
          fmt::format("Give the states the shape (points, {}), with no axis reversed.", n));
    }
    for (const auto& [name, knots, values] : given) {
      if (!knots && !system_.find_state(name)) continue;
      throw InputError(
          fmt::format("advance takes parameters and constant inputs, and '{}' is neither.", name));
    }
  }

  template <class Task>
  AdvanceSummary work(const Task& task) {
    const NativeWork native(interrupted_);
    const std::scoped_lock turn(mutex_);
    AdvanceSummary summary = task();
    workers_[0].solver->check_interruption();
    return summary;
  }

  System system_;
  std::vector<Worker> workers_;
  std::atomic<bool> interrupted_ = false;
  std::mutex mutex_;
};

}  // namespace

void bind_solver(nb::module_& module) {
  using Number = std::optional<double>;
  using nb::arg;
  nb::class_<Work>(module, "Work")
      .def_ro("steps", &Work::steps)
      .def_ro("rate_evaluations", &Work::rate_evaluations)
      .def_ro("jacobians", &Work::jacobians)
      .def_ro("windows", &Work::windows)
      .def_ro("fallbacks", &Work::fallbacks)
      .def_ro("extrapolations", &Work::extrapolations);
  nb::class_<AdvanceSummary>(module, "Summary")
      .def_ro("failed", &AdvanceSummary::failed)
      .def_ro("first_failed", &AdvanceSummary::first_failed)
      .def_prop_ro("message", [](const AdvanceSummary& x) { return x.status.message; })
      .def_ro("work", &AdvanceSummary::work);
  nb::class_<ArraySolver>(module, "Solver")
      .def(nb::init<const Model&, const std::string&, std::optional<Surrogate>, bool, Number,
                    Number, std::optional<std::size_t>, Number, std::size_t>(),
           arg("model"), arg("name"), arg("surrogate").none(), arg("guard"), arg("rtol").none(),
           arg("atol").none(), arg("max_steps").none(), arg("step").none(), arg("threads"))
      .def_prop_ro("name", &ArraySolver::name)
      .def("solve", &ArraySolver::solve, arg("times"), arg("t0").none(), arg("given"),
           arg("answers").noconvert(), arg("by"), arg("jacobian").noconvert().none())
      .def("advance", &ArraySolver::advance, arg("states").noconvert(), arg("t"), arg("dt"),
           arg("given"), arg("outcomes").noconvert());
}

}  // namespace odegraft::python
