#include <odegraft/core/file.hpp>

#include "test_support.hpp"

namespace odegraft {
namespace {

std::string without_spaces(std::string text) {
  std::erase_if(text, [](unsigned char letter) { return std::isspace(letter) != 0; });
  return text;
}

// The examples are compiled and run, here or by `./run test-hosts`.
TEST(Guide, EverySnippetIsPartOfAnExample) {
  const auto examples = std::filesystem::path(ODEGRAFT_MODELS).parent_path();
  std::string sources;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(examples)) {
    if (entry.is_regular_file()) sources += without_spaces(read_file(entry));
  }
  std::istringstream guide(read_file(examples.parent_path() / "docs/hosts.md"));
  std::size_t snippets = 0;
  for (std::string line; std::getline(guide, line);) {
    if (line != "```cpp" && line != "```c" && line != "```fortran" && line != "```cmake") continue;
    std::string snippet;
    while (std::getline(guide, line) && line != "```") snippet += line + "\n";
    EXPECT_NE(sources.find(without_spaces(snippet)), std::string::npos) << snippet;
    ++snippets;
  }
  EXPECT_GT(snippets, 5);
}

}  // namespace
}  // namespace odegraft
