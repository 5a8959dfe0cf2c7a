#pragma once

#include <odegraft/core/graph.hpp>
#include <odegraft/core/input.hpp>
#include <odegraft/core/learned_term.hpp>
#include <odegraft/core/processes.hpp>
#include <odegraft/core/tape.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace odegraft {

/// The names and default values of a system's quantities, in the order of every array.
struct Signature {
  struct State {
    std::string name;
    double initial = 0;  ///< Used unless the equations give the initial state.
  };
  struct Parameter {
    std::string name;
    double value = 0;
  };
  struct Forcing {
    std::string name;
    Interpolation interpolation = Interpolation::linear;  ///< How tables of it are read.
  };

  std::string name;
  std::vector<State> states;
  std::vector<Parameter> parameters;
  std::vector<Forcing> inputs;
  std::vector<std::string> outputs;
  double t0 = 0;
  /// For an opaque system: rate i reads no state beyond i - bandwidth and i + bandwidth.
  /// Stating it makes implicit solves of a large system much faster.
  std::optional<std::size_t> bandwidth;
  std::vector<LearnedTerm> terms;  ///< From add_term().

  /// How many of the parameters come before the terms' weights.
  [[nodiscard]] std::size_t named_parameters() const {
    return terms.empty() ? parameters.size() : terms[0].first_weight;
  }
};

/// Sizes, and the order of a system's variables in its graph: t, states, parameters, inputs.
struct Layout {
  std::size_t states = 0, parameters = 0, inputs = 0, outputs = 0;

  static constexpr std::size_t time = 0;
  static constexpr std::size_t state(std::size_t i) { return 1 + i; }
  [[nodiscard]] std::size_t parameter(std::size_t i) const { return 1 + states + i; }
  [[nodiscard]] std::size_t input(std::size_t i) const { return 1 + states + parameters + i; }
  [[nodiscard]] std::size_t variables() const { return input(inputs); }
  [[nodiscard]] Tape::Fixed fixed() const { return {parameter(0), parameters}; }
};

Layout layout_of(const Signature& signature);

/// Formulas over the variables of a Layout.
struct Equations {
  Graph graph;
  std::vector<NodeId> initial;  ///< Of the parameters alone. Empty: the Signature's values.
  std::vector<NodeId> rates;    ///< Empty for an opaque system.
  std::vector<NodeId> outputs;
};

/// Writes f(t, s, p, u) to `rates`. It may throw, and batches call it from several threads.
using RateFunction =
    std::function<void(double t, std::span<const double> states, std::span<const double> parameters,
                       std::span<const double> inputs, std::span<double> rates)>;

/// What the owner of a large opaque system can add to its rates.
struct OperatorTraits {
  /// Writes z, roughly (I - gamma J)^-1 r, where J is the rates' Jacobian at these states and
  /// `rates` is their value there. It speeds up implicit steps, and need not be exactly linear in
  /// r.
  std::function<void(double t, std::span<const double> states, std::span<const double> rates,
                     double gamma, std::span<const double> r, std::span<double> z)>
      precondition;
  /// The states are this process's part of a vector that all of these share. They must outlive the
  /// system, solve together, and get rates that are finite on all of them or on none.
  const Processes* processes = &Processes::alone();
};

/// One problem to solve with a system.
struct Case {
  double t0 = 0;
  /// One entry per state, or none. Where there is no value, the system's own initial state holds.
  std::vector<std::optional<double>> initial;
  std::vector<double> parameters;
  std::vector<Input> inputs;
};

/// s' = f(t, s, p, u(t)), with outputs y = g(t, s, p, u) and an initial state s0(p).
/// Immutable, cheap to copy, and shareable between threads.
///
/// Make one with load_model(), with trace(), or from a bare rate function.
class System {
 public:
  /// `native`, if given, computes the same rates as the equations, faster.
  System(Signature signature, Equations equations, RateFunction native = {},
         OperatorTraits traits = {});

  /// An opaque system: its derivatives come from differences, and it has no outputs.
  System(Signature signature, RateFunction rates, OperatorTraits traits = {});

  [[nodiscard]] const Signature& signature() const { return data_->signature; }
  [[nodiscard]] const Layout& layout() const { return data_->layout; }
  [[nodiscard]] const Equations& equations() const { return data_->equations; }
  /// Empty for a model file.
  [[nodiscard]] const RateFunction& native_rates() const { return data_->native; }
  [[nodiscard]] bool is_opaque() const { return equations().rates.empty(); }

  [[nodiscard]] const OperatorTraits& traits() const { return data_->traits; }
  [[nodiscard]] bool is_distributed() const { return traits().processes->size() > 1; }
  /// Whether the rates may depend on t other than through an input.
  [[nodiscard]] bool may_read_time() const;

  /// Identifies the rates and the names of what they read, whatever the parameters' values.
  [[nodiscard]] std::uint64_t fingerprint() const;

  [[nodiscard]] std::optional<std::size_t> find_state(std::string_view name) const;
  [[nodiscard]] std::optional<std::size_t> find_parameter(std::string_view name) const;
  [[nodiscard]] std::optional<std::size_t> find_input(std::string_view name) const;

  /// What can be measured: the states, then the outputs.
  [[nodiscard]] std::vector<std::string> observables() const;

  /// The system's own start time, initial state and parameters, with these inputs.
  [[nodiscard]] Case default_case(std::vector<Input> inputs = {}) const;

  /// Sets the parameter or the initial state called `name`.
  void set(Case& problem, std::string_view name, double value) const;

  [[nodiscard]] std::vector<double> initial_state(const Case& problem) const;

 private:
  struct Data {
    Signature signature;
    Layout layout;
    Equations equations;
    RateFunction native;
    OperatorTraits traits;
  };
  std::shared_ptr<const Data> data_;
};

}  // namespace odegraft
