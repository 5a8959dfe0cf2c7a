#pragma once

#include <odegraft/core/accuracy.hpp>
#include <odegraft/core/domain.hpp>
#include <odegraft/core/solver.hpp>

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

namespace odegraft {

struct FlowMap;

/// A trained DeepONet: the solution over one window as a function of the initial state, the
/// parameters and the inputs. Immutable, cheap to copy, and shareable between threads.
class Surrogate {
 public:
  explicit Surrogate(std::shared_ptr<const FlowMap> map) : map_(std::move(map)) {}

  /// Throws InputError if the file is damaged, or was trained for other equations.
  static Surrogate load(const std::filesystem::path& path, const System& system);
  /// One self-contained safetensors file, written whole or not at all.
  void save(const std::filesystem::path& path) const;

  /// The same two on the file's bytes. Messages call them `origin`.
  static Surrogate from_bytes(std::string_view bytes, const System& system,
                              const std::string& origin);
  [[nodiscard]] std::string to_bytes() const;

  /// The bare network as the bytes of an ONNX file, for other runtimes. The guard is not in it.
  [[nodiscard]] std::string to_onnx(const System& system) const;

  /// Throws InputError if it was trained for other equations.
  void check_made_for(const System& system) const;

  [[nodiscard]] const Domain& domain() const;
  /// Over one window, against the classical solver, on cases held out of training.
  [[nodiscard]] const Accuracy& accuracy() const;
  /// Each state's typical size: the unit of the guard's tolerance.
  [[nodiscard]] std::span<const double> sizes() const;
  /// The work that training took, in seconds on two ordinary cores. It is counted, not timed, so
  /// that the same seed gives the same file.
  [[nodiscard]] double training_cost() const;
  /// The network's shape, in words.
  [[nodiscard]] std::string describe() const;

  [[nodiscard]] const FlowMap& map() const { return *map_; }

 private:
  std::shared_ptr<const FlowMap> map_;
};

/// Collects the windows that a guard rejects, to train on next time. Thread-safe.
class Rejections {
 public:
  static constexpr std::size_t most = 20'000;  ///< Later ones are not kept.

  void add(const Problem& window, double duration);
  [[nodiscard]] std::vector<Case> cases() const;

 private:
  mutable std::mutex mutex_;
  std::vector<Case> cases_;
};

/// The default bound on a guarded surrogate's error per window, relative to each state's size.
inline constexpr double default_surrogate_rtol = 1e-3;

/// The surrogate behind its guard. Each window is checked against the domain, and its error is
/// estimated from the equation; one that fails either is solved by `classical` instead, and is
/// counted in Work::fallbacks. The check is on the states, not on their sensitivities.
///
/// A solve whose error builds up over its windows to ten times `rtol` is solved again from its
/// start, and all its windows count as fallbacks. A classical solver's errors build up too, so a
/// solve of several windows falls back on `precise`, if there is one.
std::unique_ptr<Solver> make_guarded_solver(Surrogate surrogate, std::unique_ptr<Solver> classical,
                                            double rtol = default_surrogate_rtol,
                                            std::shared_ptr<Rejections> rejections = nullptr,
                                            std::unique_ptr<Solver> precise = nullptr);

/// The bare network: smooth, as optimisers need, but it extrapolates without warning. It fails
/// only where a quantity that was fixed in training has another value.
std::unique_ptr<Solver> make_unguarded_solver(Surrogate surrogate, System system);

}  // namespace odegraft
