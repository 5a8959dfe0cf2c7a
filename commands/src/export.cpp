#include "job.hpp"

namespace odegraft::commands {

Result export_onnx(const JobPointer& job) {
  return {.summary =
              "The guard does not travel with the network: outside its domain it is wrong without "
              "warning.",
          .onnx = job->solver.surrogate->to_onnx(job->model.system)};
}

}  // namespace odegraft::commands
