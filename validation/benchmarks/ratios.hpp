#pragma once

#include <odegraft/core/model.hpp>

#include <functional>
#include <string>

// The machine's speed drifts, so only ratios within one run mean anything. Each side is timed
// several times, in a shuffled order, and its best time counts.

namespace odegraft::bench {

/// Returns the work to time, after any setting up.
using Setup = std::function<std::function<void()>()>;

/// One side of a comparison. A run of its work does `items` of something.
struct Side {
  std::string name;
  double items;
  Setup setup;
};

/// Reports how many times as fast `ours` is per item as the fastest of `rivals`.
/// The sides' names start with `group`, which --benchmark_filter can select.
void compare(const std::string& group, const std::string& title, const Side& ours,
             const std::vector<Side>& rivals);

/// A line to print under the ratios, such as the errors that were achieved.
void remark(const std::string& text);

inline Model example(const std::string& name) {
  return load_model(ODEGRAFT_MODELS "/" + name + ".toml");
}

void add_advance();
void add_classical();
void add_inference();

}  // namespace odegraft::bench
