// odegraft-mpi: the same program, with training, validation and multistart spread over ranks.

#include <odegraft/hosts/mpi.hpp>

#include <omp.h>

#include <algorithm>
#include <thread>

#include "run.hpp"

namespace {

// Ranks that are not bound to cores would each start a thread on all of them.
void share_cores() {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  const auto neighbours = static_cast<unsigned>(odegraft::MpiProcesses(node).size());
  MPI_Comm_free(&node);
  const auto share = static_cast<int>(std::thread::hardware_concurrency() / neighbours);
  omp_set_num_threads(std::clamp(share, 1, omp_get_max_threads()));
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  share_cores();
  const odegraft::MpiProcesses processes;
  const int status = odegraft::cli::run(argc, argv, processes);
  // A rank may fail alone, as for want of a file, and the others would wait for it for ever. The
  // pause lets them finish printing if they have failed too.
  if (status != 0 && processes.size() > 1) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    MPI_Abort(MPI_COMM_WORLD, status);
  }
  MPI_Finalize();
  return status;
}
