#pragma once

#include <odegraft/core/processes.hpp>

#include <mpi.h>

#include <climits>
#include <stdexcept>
#include <vector>

namespace odegraft {

/// The ranks of a communicator, which must outlive it. It is all in this header, so it is compiled
/// against the host's own MPI, and the library links none.
class MpiProcesses final : public Processes {
 public:
  explicit MpiProcesses(MPI_Comm communicator = MPI_COMM_WORLD) : communicator_(communicator) {
    MPI_Comm_rank(communicator, &rank_);
    MPI_Comm_size(communicator, &size_);
  }

  [[nodiscard]] std::size_t rank() const override { return static_cast<std::size_t>(rank_); }
  [[nodiscard]] std::size_t size() const override { return static_cast<std::size_t>(size_); }
  [[nodiscard]] double sum(double value) const override { return reduce(value, MPI_SUM); }
  [[nodiscard]] double max(double value) const override { return reduce(value, MPI_MAX); }

  [[nodiscard]] std::string gather(const std::string& bytes) const override {
    const auto own = static_cast<long long>(bytes.size());
    std::vector<long long> sizes(size());
    MPI_Allgather(&own, 1, MPI_LONG_LONG, sizes.data(), 1, MPI_LONG_LONG, communicator_);
    std::vector<int> counts;
    std::vector<int> offsets;
    long long total = 0;
    for (const long long count : sizes) {
      offsets.push_back(static_cast<int>(total));
      counts.push_back(static_cast<int>(count));
      total += count;
    }
    if (total > INT_MAX)
      throw std::length_error(
          "The results are over 2 GB, which is too much for one MPI message. Ask for fewer.");
    std::string all(static_cast<std::size_t>(total), '\0');
    MPI_Allgatherv(bytes.data(), static_cast<int>(own), MPI_BYTE, all.data(), counts.data(),
                   offsets.data(), MPI_BYTE, communicator_);
    return all;
  }

 private:
  [[nodiscard]] double reduce(double value, MPI_Op operation) const {
    double result = 0;
    MPI_Allreduce(&value, &result, 1, MPI_DOUBLE, operation, communicator_);
    return result;
  }

  MPI_Comm communicator_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace odegraft
