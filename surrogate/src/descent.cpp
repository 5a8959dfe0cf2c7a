#include "descent.hpp"

#include <odegraft/core/parallel.hpp>
#include <odegraft/core/spread.hpp>

#include "cost.hpp"

namespace odegraft {
namespace {

constexpr std::size_t blocks_per_part = 2;

void add_to(Matrix& sum, const Matrix& part) {
  std::ranges::transform(sum.all(), part.all(), sum[0], std::plus());
}

}  // namespace

Descent::Descent(const System& system, FlowMap& map, const Collocation& nodes,
                 const Settings& settings)
    : map_(map),
      nodes_(nodes),
      settings_(settings),
      governor_(std::min(thread_count(settings.threads), settings.blocks / blocks_per_part)),
      parts_(settings.blocks / blocks_per_part, Gradient(map, nodes.size())),
      batch_(settings.blocks) {
  while (losses_.size() < governor_.most()) {
    losses_.emplace_back(
        system, map, nodes,
        settings.physics ? std::optional(Residual(system, map, nodes)) : std::nullopt);
  }
  for (const Matrix& layer : map.branch.layers) optimizers_.emplace_back(layer, settings.optimizer);
  if (map.trunk.network) {
    for (const Matrix& layer : map.trunk.network->layers) {
      optimizers_.emplace_back(layer, settings.optimizer);
    }
  }
  map.trunk.evaluate(nodes.times, trunk_);
}

double Descent::cost() const {
  double products = 0;
  for (const Matrix& layer : map_.branch.layers) {
    products += Optimizer::cost(layer, settings_.optimizer) * (map_.trunk.network ? 4 : 1);
  }
  return cost::training_step + products * cost::multiply_add +
         static_cast<double>(batch_.size() * lanes) * losses_[0].cost();
}

double Descent::step(const Pool& pool, Random& random, double rate, double last_share) {
  for (const TrainingBlock*& block : batch_) block = &pool.pick(random);
  governor_.run([&](std::size_t threads) {
    compute_parts(threads);
    update_branch(rate, last_share, threads);
    if (map_.trunk.network) update_trunk(rate, threads);
  });

  double loss = 0;
  for (const Gradient& part : parts_) loss += part.loss;
  return loss / static_cast<double>(batch_.size() * lanes);
}

void Descent::compute_parts(std::size_t threads) {
  const auto compute = [&](std::size_t first, std::size_t count) {
    parallel_for(count, threads, [&](std::size_t i, std::size_t thread) {
      const std::size_t part = first + i;
      parts_[part].clear();
      for (std::size_t b = 0; b < blocks_per_part; ++b) {
        losses_[thread].add(*batch_[part * blocks_per_part + b], trunk_, parts_[part]);
      }
    });
  };
  spread(*settings_.processes, parts_.size(), 1, compute, [&](std::size_t part, Parcel& parcel) {
    for (Matrix& layer : parts_[part].layers) parcel(layer.all());
    parcel(parts_[part].trunk.all(), parts_[part].loss);
  });
}

// A layer always falls to the same process, which keeps its optimiser's state.
void Descent::update_branch(double rate, double last_share, std::size_t threads) {
  std::vector<Matrix>& layers = map_.branch.layers;
  const auto update = [&](std::size_t first, std::size_t count) {
    // The last layer is the costliest, so it starts first.
    parallel_for(count, threads, [&](std::size_t task, std::size_t) {
      const std::size_t l = first + count - 1 - task;
      for (std::size_t part = 1; part < parts_.size(); ++part) {
        add_to(parts_[0].layers[l], parts_[part].layers[l]);
      }
      optimizers_[l].step(layers[l], parts_[0].layers[l],
                          rate * (l + 1 == layers.size() ? last_share : 1));
    });
  };
  spread(*settings_.processes, layers.size(), 1, update,
         [&](std::size_t l, Parcel& parcel) { parcel(layers[l].all()); });
}

void Descent::update_trunk(double rate, std::size_t threads) {
  Network& network = *map_.trunk.network;
  for (std::size_t part = 1; part < parts_.size(); ++part) {
    add_to(parts_[0].trunk, parts_[part].trunk);
  }
  std::vector<Matrix> gradient = network.zero_gradient();
  TrunkPass pass(network);
  for (std::size_t first = 0; first < nodes_.size(); first += lanes) {
    const auto taus = std::span(nodes_.taus).subspan(first, std::min(lanes, nodes_.size() - first));
    pass.forward(taus, first, trunk_, nullptr);
    pass.backward(taus, first, parts_[0].trunk, gradient);
  }
  parallel_for(gradient.size(), threads, [&](std::size_t l, std::size_t) {
    optimizers_[map_.branch.layers.size() + l].step(network.layers[l], gradient[l], rate);
  });
  map_.trunk.evaluate(nodes_.times, trunk_);
}

}  // namespace odegraft
