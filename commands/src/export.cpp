#include "job.hpp"

namespace odegraft::commands {

Result export_onnx(const JobPointer& job) {
  const Surrogate& surrogate = *job->solver.surrogate;
  return {.summary =
              "The guard does not travel with the network: outside its domain it is wrong without "
              "warning.",
          .surrogate = surrogate,
          .onnx = surrogate.to_onnx(job->model.system)};
}

}  // namespace odegraft::commands
