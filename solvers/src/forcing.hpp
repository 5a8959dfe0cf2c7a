#pragma once

#include <odegraft/core/solver.hpp>

#include <algorithm>
#include <vector>

namespace odegraft {

/// Whether `t` has got to `stop`, rounding aside.
inline bool arrived(double t, double stop) { return stop <= just_after(t); }

/// The straight piece that each of a problem's inputs is on.
class Forcing {
 public:
  void start(const Problem& problem) {
    inputs_ = problem.inputs;
    pieces_.assign(inputs_.size(), {.end = problem.t0});
    level_limit_ = problem.wanted->inputs.empty() ? problem.times.back() : -infinity;
    move_to(problem.t0);
  }

  /// Takes up the pieces that follow `t`, and says whether an input may jump there.
  bool move_to(double t) {
    const double reach = just_after(t);
    bool jumps = false;
    double end = infinity;
    for (std::size_t i = 0; i < pieces_.size(); ++i) {
      Input::Piece& piece = pieces_[i];
      const double before = piece.value;
      while (piece.end <= reach) jumps |= inputs_[i].advance(piece);
      // Testing the slope first would make every step wait for its division.
      if (piece.value == before && piece.slope == 0) extend_level(inputs_[i], piece);
      end = std::min(end, piece.end);
    }
    end_ = end;
    return jumps;
  }

  [[nodiscard]] const std::vector<Input::Piece>& pieces() const { return pieces_; }
  /// The next breakpoint.
  [[nodiscard]] double end() const { return end_; }

 private:
  // A logged input that does not change need not stop the solver, unless each of its values has a
  // sensitivity of its own.
  [[gnu::noinline]] void extend_level(const Input& input, Input::Piece& piece) const {
    while (piece.end < level_limit_) {
      const Input::Piece next = input.piece(piece.end, piece.index);
      if (next.slope != 0 || next.value != piece.value) return;
      piece = next;
    }
  }

  std::span<const Input> inputs_;
  double level_limit_ = 0;
  std::vector<Input::Piece> pieces_;
  double end_ = infinity;
};

}  // namespace odegraft
