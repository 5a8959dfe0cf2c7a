#include "pool.hpp"

#include <odegraft/core/parallel.hpp>

#include "kernels.hpp"

namespace odegraft {

Pool::Pool(ExampleSource& source, const FlowMap& map, const Collocation& nodes, bool labels,
           bool physics)
    : source_(source),
      map_(map),
      nodes_(nodes),
      labels_(labels),
      physics_(physics),
      reduction_(map.reduction()),
      maker_(source.system().layout(), map, nodes, physics) {}

void Pool::grow(double budget, std::size_t most) {
  constexpr std::size_t cases_at_once = 1024;
  constexpr std::size_t most_bytes = std::size_t{1} << 29;
  const Layout& layout = source_.system().layout();
  const std::size_t bytes_per_case =
      sizeof(float) * (map_.encoder.features() + (labels_ ? nodes_.size() * map_.modes() : 0)) +
      sizeof(double) * (physics_ ? layout.input(0) + layout.inputs * nodes_.size() : 0) + 1;
  most = std::min(most, most_bytes / bytes_per_case);

  std::vector<FeatureBlock> encoders(thread_count(source_.threads()),
                                     FeatureBlock(map_.encoder, map_.window()));
  const double limit = source_.cost() + budget;
  while (blocks_.empty() || (source_.cost() < limit && size() < most)) {
    const Examples examples = source_.draw(
        cases_at_once, labels_ ? nodes_.times : std::span<const double>(), Use::training);
    const std::vector<Start> starts = examples.starts();
    const std::size_t old = blocks_.size();
    blocks_.resize(old + examples.size() / lanes);
    parallel_for(blocks_.size() - old, encoders.size(), [&](std::size_t b, std::size_t thread) {
      blocks_[old + b] = maker_.make(std::span(starts).subspan(b * lanes, lanes), encoders[thread]);
      if (labels_) blocks_[old + b].labels = labels_of(examples, b * lanes);
    });
  }
}

Matrix Pool::labels_of(const Examples& examples, std::size_t first) const {
  const std::size_t states = source_.system().layout().states;
  Matrix labels(nodes_.size(), map_.modes() * lanes);
  DoubleMatrix change(states, lanes);
  DoubleMatrix reduced(map_.modes(), lanes);
  for (std::size_t q = 0; q < nodes_.size(); ++q) {
    for (std::size_t l = 0; l < lanes; ++l) {
      for (std::size_t i = 0; i < states; ++i) change[i][l] = examples.change(first + l, q, i);
    }
    apply(reduction_, change[0], reduced[0]);
    std::ranges::copy(reduced.all(), labels[q]);
  }
  return labels;
}

}  // namespace odegraft
