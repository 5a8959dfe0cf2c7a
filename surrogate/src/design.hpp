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

}  // namespace odegraft
