#pragma once

#include <odegraft/surrogate/train.hpp>

#include "examples.hpp"
#include "flow_map.hpp"

namespace odegraft {

/// Fixes all of a flow map but its weights, from a few solved examples: the clock, the trunk's
/// size, the scales, the features and the bases. Each is the smallest that loses well under the
/// target error. The branch starts as zero, with no hidden layers.
FlowMap design_flow_map(ExampleSource& source, const TrainOptions& options);

/// An earlier map, with its limits widened to take in the source's cases. Unset if its features
/// cannot describe them.
std::optional<FlowMap> resume_flow_map(FlowMap map, ExampleSource& source,
                                       const TrainOptions& options);

/// [mode][state]: the left inverse of the map's basis, with states weighted by their sizes.
DoubleMatrix reduction_of(const FlowMap& map);

/// Example i's change in the map's modes, [node][mode].
DoubleMatrix reduced_change(const Examples& examples, std::size_t i, const DoubleMatrix& reduction);

}  // namespace odegraft
