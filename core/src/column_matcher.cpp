#include "column_matcher.hpp"

#include <odegraft/core/error.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

namespace odegraft {
namespace {

constexpr std::size_t most_compared = 100;

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

// "T1 (degC)" and "T1 [K]" are T1. Without the space, "log(x)" is not log.
std::string without_unit(const std::string& header) {
  const std::size_t at = std::min(header.find(" ("), header.find(" ["));
  return header.ends_with(')') || header.ends_with(']') ? header.substr(0, at) : header;
}

}  // namespace

ColumnMatcher::ColumnMatcher(const Table& table, const std::vector<std::string>& names,
                             const std::map<std::string, std::string>& mapping)
    : table_(table), taken_(table.header().size()) {
  for (const auto& [name, header] : mapping) map(name, header, names);
  const std::unordered_set<std::string> known(names.begin(), names.end());
  for (const bool exactly : {true, false}) {
    const auto earlier = columns_;
    for (std::size_t column = 0; column < taken_.size(); ++column) {
      const std::string header =
          exactly ? table.header()[column] : without_unit(table.header()[column]);
      if (!taken_[column] && known.contains(header) && !earlier.contains(header))
        take(header, column);
    }
  }
  // A lone letter's case tells T from t and K from k, unless the whole header is in capitals.
  match_loosely({known.begin(), known.end()}, columns_.size() > mapping.size());
}

void ColumnMatcher::match_loosely(const std::vector<std::string>& names, bool case_counts) {
  std::vector<std::string> headers;
  for (const std::string& header : table_.header())
    headers.push_back(lower_case(without_unit(header)));
  std::unordered_multimap<std::string, std::string> unmatched;
  for (const std::string& name : names) {
    if (!has(name)) unmatched.emplace(lower_case(name), name);
  }
  const bool has_time_word = std::ranges::count(headers, "time") > 0;
  const std::size_t times_place = headers[0] == "experiment" ? 1 : 0;
  if (!has("t")) unmatched.emplace("time", "t");
  for (std::size_t column = 0; column < taken_.size(); ++column) {
    const std::string& header = headers[column];
    const bool may_match =
        header == "t" ? column == times_place && !has_time_word : header.size() > 1 || !case_counts;
    if (!taken_[column] && may_match && unmatched.count(header) == 1)
      take(unmatched.find(header)->second, column);
  }
  for (const char* word : {"timestamp", "datetime", "date"}) {
    const auto column =
        static_cast<std::size_t>(std::ranges::find(headers, word) - headers.begin());
    if (!has("t") && column < taken_.size() && !taken_[column]) take("t", column);
  }
}

void ColumnMatcher::map(const std::string& name, const std::string& header,
                        std::span<const std::string> names) {
  if (std::ranges::find(names, name) == names.end()) {
    throw InputError(fmt::format("The column '{}' is mapped to '{}', which the model lacks. {}",
                                 header, name, suggestion(name, names)));
  }
  for (std::size_t column = 0; column < taken_.size(); ++column) {
    if (table_.header()[column] == header) take(name, column);
  }
  if (!has(name)) {
    throw InputError(fmt::format("{}: There is no column '{}'. {}", table_.where_header(), header,
                                 suggestion(header, table_.header())));
  }
}

void ColumnMatcher::take(const std::string& name, std::size_t column) {
  if (!columns_.emplace(name, column).second) {
    throw InputError(fmt::format("{}: Two columns hold '{}'. Rename or remove one.",
                                 table_.where_header(), name));
  }
  taken_[column] = true;
}

std::optional<std::size_t> ColumnMatcher::use(const std::string& name) {
  const auto found = columns_.find(name);
  if (found == columns_.end()) return std::nullopt;
  used_[found->second] = name;
  return found->second;
}

std::size_t ColumnMatcher::require(const std::string& name, std::string_view role) {
  if (const auto column = use(name)) return *column;
  reject(fmt::format("There is no column for {} '{}'", role, name), {&name, 1});
}

void ColumnMatcher::reject(std::string_view cause, std::span<const std::string> wanted) const {
  std::vector<std::string> spare;
  for (std::size_t column = 0; column < taken_.size(); ++column) {
    if (!taken_[column]) spare.push_back(table_.header()[column]);
  }
  std::string example = wanted.back() + "=HEADER";
  for (const std::string& name : wanted.first(std::min(wanted.size(), most_compared))) {
    if (const auto near = closest(name, spare)) example = name + "=" + *near;
  }
  throw InputError(
      fmt::format("{}: {}; the header has {}. Rename a column, or map it with --column {}.",
                  table_.where_header(), cause, listing(table_.header()), example));
}

void ColumnMatcher::report(Dataset& dataset, std::span<const std::string> wanted) const {
  std::vector<std::string> missing;
  for (const std::string& name : wanted) {
    if (!has(name) && missing.size() < most_compared) missing.push_back(name);
  }
  for (std::size_t column = 0; column < taken_.size(); ++column) {
    const std::string& header = table_.header()[column];
    if (header.empty()) continue;
    if (const auto use = used_.find(column); use != used_.end()) {
      dataset.used_columns.push_back(use->second == header ? header
                                                           : header + " as " + use->second);
      continue;
    }
    dataset.ignored_columns.push_back(header);
    if (taken_[column] || dataset.ignored_columns.size() > most_compared) continue;
    auto near = closest(without_unit(header), missing);
    for (const std::string& name : missing) {
      if (header.starts_with(name + "_") || header.starts_with(name + " ")) near = name;
    }
    // Among short names, as T2 beside Ts, one letter's difference says nothing.
    if (!near || (header.size() < 3 && lower_case(header) != lower_case(*near))) continue;
    dataset.hints.push_back(fmt::format(
        "The column '{0}' is ignored. If it is '{1}', add --column {1}={0}.", header, *near));
  }
}

}  // namespace odegraft
