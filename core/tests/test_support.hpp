#pragma once

#include <odegraft/core/error.hpp>
#include <odegraft/core/model.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

namespace odegraft {

inline Model example_model(const std::string& name) {
  return load_model(std::filesystem::path(ODEGRAFT_MODELS) / (name + ".toml"));
}

/// x' = rate, x(0) = initial. `more` is further TOML.
inline Model scalar_model(const std::string& rate, double initial, const std::string& more = "") {
  return parse_model("[states]\nx = { initial = " + std::to_string(initial) + ", rate = \"" + rate +
                     "\" }\n" + more);
}

/// The message of the InputError that `action` throws.
template <class Action>
std::string refusal(const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

template <class... Parts>
auto mentions(const Parts&... parts) {
  return testing::AllOf(testing::HasSubstr(parts)...);
}

/// A folder that lasts as long as this object.
class ScratchFolder {
 public:
  ScratchFolder() : path_(testing::TempDir() + "odegraft-XXXXXX") {
    EXPECT_NE(mkdtemp(path_.data()), nullptr);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace odegraft

/// Declares `folder`, the real data set called `name`, or skips the test.
#define ODEGRAFT_REAL_CASE(folder, name)                                              \
  if (std::getenv("ODEGRAFT_CASES") == nullptr) {                                     \
    GTEST_SKIP() << "Set ODEGRAFT_CASES to the folder of real data sets to run this"; \
  }                                                                                   \
  const std::filesystem::path folder = std::filesystem::path(std::getenv("ODEGRAFT_CASES")) / (name)
