// The branch 16 -> 64 -> 64 -> 64 -> 48, with its linear path, on the fused kernels and in Eigen.

#include <odegraft/core/parallel.hpp>

#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <Eigen/Core>

#include "network.hpp"
#include "peak.hpp"
#include "ratios.hpp"

namespace odegraft::bench {
namespace {

constexpr Eigen::Index inputs = 16;
constexpr Eigen::Index width = 64;
constexpr Eigen::Index outputs = 48;
constexpr Eigen::Index cases = 8192;

struct Job {
  Job() {
    Random random(0);
    network = Network::make(inputs, width, 3, outputs, random);
    Matrix& last = network.layers.back();
    for (Eigen::Index i = 0; i < outputs; ++i) {
      for (float& w : std::span(last[i], last.columns())) {
        w = static_cast<float>(random.normal() / 8);
      }
    }
  }

  Network network;
  // A case is a row. The spare rows keep the columns from falling on the same cache sets.
  Eigen::MatrixXf x = Eigen::MatrixXf::Random(cases + 16, inputs);
  Eigen::MatrixXf y = Eigen::MatrixXf::Zero(cases + 16, outputs);
};

std::function<void()> fused(const std::shared_ptr<Job>& job, std::size_t threads) {
  constexpr std::size_t per_task = 8 * lanes;
  return [job, passes = std::vector<Pass>(thread_count(threads), Pass(job->network))]() mutable {
    parallel_for(cases / per_task, passes.size(), [&](std::size_t task, std::size_t thread) {
      Pass& pass = passes[thread];
      for (std::size_t first = task * per_task; first < (task + 1) * per_task; first += lanes) {
        for (Eigen::Index i = 0; i < inputs; ++i) {
          std::copy_n(&job->x(first, i), lanes, pass.inputs() + i * lanes);
        }
        pass.forward();
        for (Eigen::Index i = 0; i < outputs; ++i) {
          std::copy_n(pass.outputs() + i * lanes, lanes, &job->y(first, i));
        }
      }
    });
  };
}

// As one would write it: no allocation, products without aliasing, and Eigen's vectorised tanh.
std::function<void()> in_eigen(const std::shared_ptr<Job>& job, Eigen::Index batch) {
  std::vector<Eigen::MatrixXf> weights;
  for (const Matrix& layer : job->network.layers) {
    weights.emplace_back(
        Eigen::MatrixXf::Map(layer[0], layer.stride(), layer.rows()).topRows(layer.columns()));
  }
  return [job, batch, weights, h = Eigen::MatrixXf(batch, width),
          sums = Eigen::MatrixXf(batch, width)]() mutable {
    for (Eigen::Index first = 0; first < cases; first += batch) {
      const auto x = job->x.middleRows(first, batch);
      for (std::size_t l = 0; l < 3; ++l) {
        if (l == 0) {
          sums.noalias() = x * weights[0].topRows(inputs);
        } else {
          sums.noalias() = h * weights[l].topRows(width);
        }
        for (Eigen::Index j = 0; j < width; ++j) {
          h.col(j) = (sums.col(j).array() + weights[l](Eigen::last, j)).tanh();
        }
      }
      auto y = job->y.middleRows(first, batch);
      y.rowwise() = weights[3].row(width + inputs);
      y.noalias() += h * weights[3].topRows(width);
      y.noalias() += x * weights[3].middleRows(width, inputs);
    }
  };
}

}  // namespace

void add_inference() {
  const auto job = std::make_shared<Job>();
  std::vector<Side> eigen;
  for (const Eigen::Index batch : {64, 256, 1024}) {
    eigen.push_back({fmt::format("portable Eigen, batches of {}", batch), cases, [=] {
                       fused(job, 1)();
                       const Eigen::MatrixXf ours = job->y;
                       auto work = in_eigen(job, batch);
                       work();
                       if ((job->y - ours).cwiseAbs().maxCoeff() > 1e-5) {
                         throw std::logic_error("The networks differ.");
                       }
                       return work;
                     }});
  }
  const Side one_thread{"fused, one thread", cases, [=] { return fused(job, 1); }};
  compare("inference", "Inference, 3x64: fused on one thread, against portable Eigen", one_thread,
          eigen);
  compare("inference", "Inference, 3x64: fused on all threads, against portable Eigen",
          {"fused, all threads", cases, [=] { return fused(job, 0); }}, eigen);
  const std::size_t count = cases * job->network.weights();
  compare("inference",
          "Inference, 3x64: share of one core's peak, counting the weights' multiply-adds alone",
          one_thread, {{"the same multiply-adds at peak", cases, [=] {
                          return [=] { benchmark::DoNotOptimize(multiply_adds_at_peak(count)); };
                        }}});
}

}  // namespace odegraft::bench
