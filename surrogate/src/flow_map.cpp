#include "flow_map.hpp"

#include "kernels.hpp"

namespace odegraft {

WindowBlock::WindowBlock(const FlowMap& map)
    : map_(map),
      features_(map.encoder, map.window()),
      pass_(map.branch),
      feature_changes_(map.branch.inputs(), lanes),
      output_changes_(map.branch.outputs(), lanes),
      coefficients_(map.mixing.rows(), lanes),
      reduced_(rows_at_once, map.modes() * lanes),
      reduced_row_(map.modes(), lanes),
      change_(map.basis.rows(), lanes) {}

void WindowBlock::begin(std::span<const Start> starts) {
  features_.encode(starts, pass_.inputs());
  pass_.forward();
  apply(map_.mixing, pass_.outputs(), coefficients_[0]);
}

// The lanes are about to hold columns, so each needs this start's activations.
void WindowBlock::linearize(const Start& start) {
  float* features = pass_.inputs();
  features_.encode({&start, 1}, features);
  for (std::size_t f = 0; f < map_.branch.inputs(); ++f) {
    std::fill_n(features + f * lanes + 1, lanes - 1, features[f * lanes]);
  }
  pass_.forward();
}

void WindowBlock::differentiate(const Start& start, const Problem& problem,
                                const double* sensitivities, std::size_t first) {
  features_.differentiate(start, problem, sensitivities, first, feature_changes_[0]);
  pass_.tangent(feature_changes_[0], output_changes_[0]);
  apply(map_.mixing, output_changes_[0], coefficients_[0]);
}

void WindowBlock::combine(const Matrix& table, std::size_t first, std::size_t count) {
  const std::size_t width = reduced_.stride();
  multiply(Product<float>{count,
                          map_.trunk.size,
                          width,
                          {table[first], table.stride(), 1},
                          coefficients_[0],
                          width,
                          reduced_[0],
                          width});
}

// In doubles, which keeps the invariants to rounding.
const DoubleMatrix& WindowBlock::expand(std::size_t row) {
  std::copy_n(reduced_[row], reduced_.stride(), reduced_row_[0]);
  apply(map_.basis, reduced_row_[0], change_[0]);
  return change_;
}

}  // namespace odegraft
