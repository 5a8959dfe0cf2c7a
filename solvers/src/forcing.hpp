#pragma once

#include <odegraft/core/solver.hpp>

#include <algorithm>
#include <vector>

namespace odegraft {

/// Whether `t` has got to `stop`, rounding aside.
inline bool arrived(double t, double stop) { return t >= stop || same_time(stop, t); }

/// The straight piece that each of a problem's inputs is on.
class Forcing {
 public:
  void start(const Problem& problem) {
    inputs_ = problem.inputs;
    pieces_.assign(inputs_.size(), {.end = problem.t0});
    move_to(problem.t0);
  }

  /// Takes up the pieces that follow `t`, and says whether an input may jump there.
  bool move_to(double t) {
    bool jumps = false;
    end_ = infinity;
    for (std::size_t i = 0; i < pieces_.size(); ++i) {
      Input::Piece& piece = pieces_[i];
      const std::size_t from = piece.index;
      while (piece.end < infinity && arrived(t, piece.end)) {
        piece = inputs_[i].piece(piece.end, piece.index);
      }
      jumps |= piece.index > from + (piece.weight_slope != 0 ? 1 : 0);
      end_ = std::min(end_, piece.end);
    }
    return jumps;
  }

  /// Carries each level piece on over the following ones of the same value, as far as `limit`:
  /// a logged input that does not change need not stop the solver.
  void extend_levels(double limit) {
    end_ = infinity;
    for (std::size_t i = 0; i < pieces_.size(); ++i) {
      for (Input::Piece& piece = pieces_[i]; piece.slope == 0 && piece.end < limit;) {
        const Input::Piece next = inputs_[i].piece(piece.end, piece.index);
        if (next.slope != 0 || next.value != piece.value) break;
        piece = next;
      }
      end_ = std::min(end_, pieces_[i].end);
    }
  }

  [[nodiscard]] const std::vector<Input::Piece>& pieces() const { return pieces_; }
  /// The next breakpoint.
  [[nodiscard]] double end() const { return end_; }

 private:
  std::span<const Input> inputs_;
  std::vector<Input::Piece> pieces_;
  double end_ = infinity;
};

}  // namespace odegraft
