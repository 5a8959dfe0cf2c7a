#pragma once

#include <stdexcept>

namespace odegraft {

/// A mistake in what the caller supplied: an argument, a model, a table or a surrogate file.
/// The message names the cause and the remedy. Numerical failure is a Status, not an exception.
class InputError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// The flag that was given to Solver::set_interruption() has been raised.
class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("The work was interrupted.") {}
};

/// A file could not be written. Whatever stood under its name is untouched.
class OutputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace odegraft
