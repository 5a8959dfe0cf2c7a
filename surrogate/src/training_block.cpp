#include "training_block.hpp"

#include "kernels.hpp"

namespace odegraft {

BlockMaker::BlockMaker(const Layout& layout, const FlowMap& map, const Collocation& nodes,
                       bool physics)
    : layout_(layout), map_(map), nodes_(nodes.size()), physics_(physics) {
  for (const Encoder::Sensors& sensors : map.encoder.inputs) {
    if (physics) input_projections_.push_back(nodes.input_projection(map.trunk.clock, sensors));
  }
}

TrainingBlock BlockMaker::make(std::span<const Start> starts, FeatureBlock& encoder) const {
  TrainingBlock block{Matrix(map_.encoder.features(), lanes)};
  encoder.encode(starts, block.features[0]);
  if (!physics_) return block;

  block.start = tabulate<double>(layout_.input(0), lanes,
                                 [&](auto v, auto l) { return starts[l].variable(v); });
  block.inputs = DoubleMatrix(layout_.inputs * nodes_, lanes);
  for (std::size_t i = 0; i < layout_.inputs; ++i) {
    const Encoder::Sensors& sensors = map_.encoder.inputs[i];
    DoubleMatrix values = converted<double>(encoder.sensors(i));
    for (double& u : values.all()) u = sensors.centre + sensors.scale * u;
    apply(input_projections_[i], values[0], block.inputs[i * nodes_]);
  }
  return block;
}

}  // namespace odegraft
