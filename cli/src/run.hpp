#pragma once

#include <odegraft/core/processes.hpp>

namespace odegraft::cli {

/// The whole program; returns its exit status. Every process makes this call, and all get the same
/// status unless one meets trouble of its own.
int run(int count, const char* const* words, const Processes& processes = Processes::alone());

}  // namespace odegraft::cli
