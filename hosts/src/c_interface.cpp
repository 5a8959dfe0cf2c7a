#include <odegraft/hosts/odegraft.h>
#include <odegraft/core/solver.hpp>
#include <odegraft/core/text.hpp>
#include <odegraft/hosts/point_stepper.hpp>

#include <fmt/format.h>

#include <array>
#include <numeric>

using namespace odegraft;

struct odegraft_solver {
  template <class Model>
  odegraft_solver(const Model& model, const std::string& backend, const StepOptions& options)
      : stepper(model, backend, options),
        problem(system().default_case(std::vector(system().layout().inputs, Input(not_a_number)))) {
  }

  [[nodiscard]] const System& system() const { return stepper.solver().system(); }

  PointStepper stepper;
  Case problem;
  Trajectory result;
  std::vector<Strided<double>> columns;
};

namespace {

// Of a fixed size, so that keeping a message cannot itself fail.
thread_local std::array<char, 2048> message{};

odegraft_status report(odegraft_status status, std::string_view text) noexcept {
  message[text.copy(message.data(), message.size() - 1)] = '\0';
  return status;
}

odegraft_status report(const Status& status) {
  return status.ok() ? ODEGRAFT_OK : report(ODEGRAFT_FAILED, status.message);
}

template <class Action>
odegraft_status guarded(const Action& action) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(action())>) {
      action();
      return ODEGRAFT_OK;
    } else {
      return action();
    }
  } catch (const InputError& error) {
    return report(ODEGRAFT_BAD_INPUT, error.what());
  } catch (const std::exception& error) {
    return report(ODEGRAFT_ERROR, error.what());
  } catch (...) {
    return report(ODEGRAFT_ERROR, "The rate function threw an exception.");
  }
}

template <class T>
T* given(T* pointer, const char* name) {
  if (pointer == nullptr)
    throw InputError(fmt::format("The argument '{}' is a null pointer.", name));
  return pointer;
}

template <class Model>
void create(const Model& model, const char* backend, const odegraft_options* options,
            odegraft_solver** solver) {
  const odegraft_options x = options != nullptr ? *options : odegraft_options{};
  const auto unless_zero = [](auto value) {
    return value != 0 ? std::optional(value) : std::nullopt;
  };
  *solver = new odegraft_solver(model, given(backend, "backend"),
                                {unless_zero(x.rtol), unless_zero(x.atol), unless_zero(x.max_steps),
                                 unless_zero(x.longest_gap), x.threads});
}

std::vector<std::string> numbered(char letter, std::size_t count) {
  std::vector<std::string> names(count);
  for (std::size_t i = 0; i < count; ++i) names[i] = fmt::format("{}{}", letter, i);
  return names;
}

void check_all_set(const System& system, const Case& problem) {
  const auto check = [](double value, const std::string& name) {
    if (std::isnan(value)) throw InputError(fmt::format("'{}' has no value. Set it.", name));
  };
  for (std::size_t i = 0; i < problem.parameters.size(); ++i)
    check(problem.parameters[i], system.signature().parameters[i].name);
  for (std::size_t i = 0; i < problem.inputs.size(); ++i)
    check(problem.inputs[i].values()[0], system.signature().inputs[i].name);
}

}  // namespace

const char* odegraft_message(void) { return message.data(); }

odegraft_status odegraft_from_file(const char* model, const char* backend,
                                   const odegraft_options* options, odegraft_solver** solver) {
  return guarded([&] {
    *given(solver, "solver") = nullptr;
    create(std::filesystem::path(given(model, "model")), backend, options, solver);
  });
}

odegraft_status odegraft_from_function(size_t states, size_t parameters, odegraft_rates rates,
                                       void* user, const char* backend,
                                       const odegraft_options* options, odegraft_solver** solver) {
  return guarded([&] {
    *given(solver, "solver") = nullptr;
    const auto call = [function = given(rates, "rates"), user](double t, const double* s,
                                                               const double* p, double* f) {
      if (function(t, s, p, f, user) != 0) f[0] = not_a_number;
    };
    create(PointFunction{numbered('s', states), numbered('p', parameters), call}, backend, options,
           solver);
  });
}

odegraft_status odegraft_clone(const odegraft_solver* solver, odegraft_solver** copy) {
  return guarded([&] {
    *given(copy, "copy") = nullptr;
    *copy = new odegraft_solver(*given(solver, "solver"));
  });
}

void odegraft_free(odegraft_solver* solver) { delete solver; }

size_t odegraft_states(const odegraft_solver* solver) {
  return solver != nullptr ? solver->system().layout().states : 0;
}

size_t odegraft_outputs(const odegraft_solver* solver) {
  return solver != nullptr ? solver->system().layout().outputs : 0;
}

size_t odegraft_parameters(const odegraft_solver* solver) {
  return solver != nullptr ? solver->system().signature().named_parameters() : 0;
}

odegraft_status odegraft_set(odegraft_solver* solver, const char* name, double value) {
  return guarded([&] {
    const System& system = given(solver, "solver")->system();
    if (!system.find_state(given(name, "name"))) solver->stepper.set(name, value);
    if (const auto input = system.find_input(name)) {
      solver->problem.inputs[*input] = Input(value);
    } else {
      system.set(solver->problem, name, value);
    }
  });
}

odegraft_status odegraft_set_input(odegraft_solver* solver, const char* name, size_t count,
                                   const double* times, const double* values) {
  return guarded([&] {
    const auto& inputs = given(solver, "solver")->system().signature().inputs;
    const auto input = solver->system().find_input(given(name, "name"));
    if (!input) {
      throw InputError(fmt::format("The model has no input called '{}'. {}", name,
                                   suggestion(name, names_of(inputs))));
    }
    solver->problem.inputs[*input] =
        Input({given(times, "times"), times + count}, {given(values, "values"), values + count},
              inputs[*input].interpolation);
  });
}

odegraft_status odegraft_solve(odegraft_solver* solver, size_t count, const double* times,
                               double* values, double* sensitivities) {
  return guarded([&] {
    check_all_set(given(solver, "solver")->system(), solver->problem);
    given(values, "values");
    Sensitivities wanted;
    wanted.parameters.resize(sensitivities != nullptr ? odegraft_parameters(solver) : 0);
    std::iota(wanted.parameters.begin(), wanted.parameters.end(), 0);
    Trajectory& result = solver->result;
    solver->stepper.solver().solve(solver->problem, {given(times, "times"), count}, wanted, result);
    for (std::size_t row = 0; row < count; ++row) {
      for (std::size_t i = 0; i < result.state_count + result.output_count; ++i) {
        *values++ = result.value(row, i);
        sensitivities = std::copy_n(result.sensitivities(row, i), result.columns, sensitivities);
      }
    }
    return report(result.status);
  });
}

odegraft_status odegraft_bind(odegraft_solver* solver, const char* name, const double* values,
                              size_t count, size_t stride) {
  return guarded([&] {
    given(solver, "solver")->stepper.bind(given(name, "name"), values, count, stride);
    // It no longer has one value for a single solve.
    if (const auto i = solver->system().find_parameter(name))
      solver->problem.parameters[*i] = not_a_number;
    if (const auto i = solver->system().find_input(name))
      solver->problem.inputs[*i] = Input(not_a_number);
  });
}

odegraft_status odegraft_set_mask(odegraft_solver* solver, const uint8_t* mask, size_t count) {
  return guarded([&] { given(solver, "solver")->stepper.set_mask(mask, count); });
}

odegraft_status odegraft_advance(odegraft_solver* solver, size_t count, double* states,
                                 size_t point_stride, size_t component_stride, double t, double dt,
                                 uint8_t* failed, odegraft_summary* summary) {
  bool started = false;
  const odegraft_status status = guarded([&] {
    const StridedView<double> view{count > 0 ? given(states, "states") : states, point_stride,
                                   component_stride};
    given(solver, "solver")->columns.resize(odegraft_states(solver));
    for (std::size_t c = 0; c < solver->columns.size(); ++c) solver->columns[c] = view.column(c);
    started = true;
    const AdvanceSummary result = solver->stepper.advance(solver->columns.data(), count, t, dt);
    if (summary != nullptr)
      *summary = {result.failed, result.first_failed, result.work.windows, result.work.fallbacks};
    return report(result.status);
  });
  for (std::size_t i = 0; failed != nullptr && i < count; ++i) {
    const bool known = started && i < solver->stepper.outcomes().size();
    failed[i] = known && solver->stepper.outcomes()[i] == Outcome::success ? 0 : 1;
  }
  return status;
}

odegraft_status odegraft_train(const odegraft_solver* solver, const char* file, double window,
                               size_t count, const odegraft_range* ranges, double seconds) {
  return guarded([&] {
    std::vector<std::pair<std::string, Range>> named;
    for (const auto& [name, low, high] : std::span(given(ranges, "ranges"), count)) {
      named.emplace_back(given(name, "a range's name"), Range{low, high});
    }
    return report(
        ODEGRAFT_OK,
        given(solver, "solver")->stepper.train(given(file, "file"), window, named, seconds));
  });
}
