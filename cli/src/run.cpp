#include <odegraft/core/error.hpp>

#include <cstdio>

#include "job.hpp"

namespace odegraft::cli {

Exit run(int count, const char* const* words, const Processes& processes) {
  const auto complain = [](const char* message, Exit status) {
    std::fprintf(stderr, "error: %s\n", message);
    return status;
  };
  // All processes have the same results, so one prints them. Any may have an error to tell.
  if (processes.rank() > 0) silence();
  try {
    const auto parsed = parse_arguments(count, words, processes);
    const auto* arguments = std::get_if<Arguments>(&parsed);
    return arguments != nullptr ? arguments->command(*arguments) : std::get<Exit>(parsed);
  } catch (const InputError& error) {
    return complain(error.what(), Exit::bad_input);
  } catch (const OutputError& error) {
    return complain(error.what(), Exit::bad_input);
  } catch (const std::bad_alloc&) {
    return complain("There is not enough memory. Ask for fewer times or cases.",
                    Exit::numerical_failure);
  } catch (const std::exception& error) {
    return complain(error.what(), Exit::numerical_failure);
  }
}

}  // namespace odegraft::cli
