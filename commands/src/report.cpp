#include <fmt/format.h>
#include <boost/algorithm/string/replace.hpp>

#include "json.hpp"
#include "page.hpp"

namespace odegraft::commands {
namespace {

// For an element's content. No user's text goes into an attribute.
std::string escaped(std::string text) {
  boost::replace_all(text, "&", "&amp;");
  boost::replace_all(text, "<", "&lt;");
  return text;
}

}  // namespace

std::string html_report(const Result& result) {
  std::string remarks;
  for (const auto* kind : {&result.errors, &result.warnings}) {
    for (const std::string& text : *kind) remarks += fmt::format("<li>{}</li>\n", escaped(text));
  }
  const char* mood = result.status != Exit::done ? "failed" : (remarks.empty() ? "fine" : "warned");
  return fmt::format(
      fmt::runtime(page::skeleton), fmt::arg("title", escaped(result.title)),
      fmt::arg("mood", mood), fmt::arg("verdict", escaped(result.verdict)),
      fmt::arg("remarks", remarks), fmt::arg("summary", escaped(result.summary)),
      fmt::arg("style", page::style),
      // Nothing in the data can end its script element.
      fmt::arg("charts", boost::replace_all_copy(to_json(result.charts(result)), "<", "\\u003c")),
      fmt::arg("library", page::library), fmt::arg("script", page::script));
}

}  // namespace odegraft::commands
