#pragma once

#include <odegraft/core/expression.hpp>
#include <odegraft/core/system.hpp>

#include <span>
#include <utility>
#include <vector>

namespace odegraft {

/// The symbolic arguments of a system's equations while they are being recorded.
class Recording {
 public:
  using Arguments = std::span<const Expression>;

  explicit Recording(const Layout& layout);
  Recording(const Recording&) = delete;  // The expressions point into it.
  Recording& operator=(const Recording&) = delete;

  [[nodiscard]] const Expression& t() const { return variables_[Layout::time]; }
  [[nodiscard]] Arguments states() const { return part(Layout::state(0), layout_.states); }
  [[nodiscard]] Arguments parameters() const {
    return part(layout_.parameter(0), layout_.parameters);
  }
  [[nodiscard]] Arguments inputs() const { return part(layout_.input(0), layout_.inputs); }
  [[nodiscard]] Graph& graph() { return graph_; }

  /// Ends the recording.
  Equations finish(Arguments initial, Arguments rates, Arguments outputs);

 private:
  [[nodiscard]] Arguments part(std::size_t first, std::size_t count) const {
    return Arguments(variables_).subspan(first, count);
  }

  Layout layout_;
  Graph graph_;
  std::vector<Expression> variables_;
};

/// A system from a functor that is generic in its scalar:
///
///     [](auto t, auto s, auto p, auto u, auto rate) { rate[0] = p[0] * u[0] - sin(s[0]); }
///
/// It is called once with Expression, which gives the derivatives and the SIMD tape, and is kept
/// for calls with double. A functor may also have `outputs(t, s, p, u, y)` and `initial(p, s)`.
template <class Functor>
System trace(Signature signature, Functor functor) {
  const Layout layout = layout_of(signature);
  Recording x(layout);
  std::vector<Expression> initial;
  std::vector<Expression> rates(layout.states);
  std::vector<Expression> outputs;

  functor(x.t(), x.states(), x.parameters(), x.inputs(), std::span(rates));
  if constexpr (requires { functor.initial(x.parameters(), std::span(initial)); }) {
    for (const auto& state : signature.states) initial.emplace_back(state.initial);
    functor.initial(x.parameters(), std::span(initial));
  }
  if constexpr (requires {
                  functor.outputs(x.t(), x.states(), x.parameters(), x.inputs(),
                                  std::span(outputs));
                }) {
    outputs.resize(layout.outputs);
    functor.outputs(x.t(), x.states(), x.parameters(), x.inputs(), std::span(outputs));
  }
  // A learned term is faster on the tape.
  RateFunction native = signature.terms.empty() ? RateFunction(std::move(functor)) : nullptr;
  return {std::move(signature), x.finish(initial, rates, outputs), std::move(native)};
}

}  // namespace odegraft
