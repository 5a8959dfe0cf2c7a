#include <odegraft/core/error.hpp>

#include <cstdio>

#include "arguments.hpp"

int main(int argc, char** argv) {
  using odegraft::cli::Exit;
  const auto complain = [](const char* message, Exit status) {
    std::fprintf(stderr, "error: %s\n", message);
    return static_cast<int>(status);
  };
  try {
    const auto parsed = odegraft::cli::parse_arguments(argc, argv);
    const auto* arguments = std::get_if<odegraft::cli::Arguments>(&parsed);
    return static_cast<int>(arguments != nullptr ? arguments->command(*arguments)
                                                 : std::get<Exit>(parsed));
  } catch (const odegraft::InputError& error) {
    return complain(error.what(), Exit::bad_input);
  } catch (const odegraft::OutputError& error) {
    return complain(error.what(), Exit::bad_input);
  } catch (const std::bad_alloc&) {
    return complain("There is not enough memory. Ask for fewer times or cases.",
                    Exit::numerical_failure);
  } catch (const std::exception& error) {
    return complain(error.what(), Exit::numerical_failure);
  }
}
