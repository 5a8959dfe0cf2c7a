#pragma once

#include <odegraft/core/experiment.hpp>

#include <unordered_map>

namespace odegraft {

/// Decides which column holds which of the model's names: by an explicit mapping first, then by the
/// exact name, then with letter case and a unit in brackets aside, where that leaves no doubt.
class ColumnMatcher {
 public:
  /// The table must outlive it.
  ColumnMatcher(const Table& table, const std::vector<std::string>& names,
                const std::map<std::string, std::string>& mapping);

  [[nodiscard]] bool has(const std::string& name) const { return columns_.contains(name); }
  /// The name's column, which then counts as used.
  std::optional<std::size_t> use(const std::string& name);
  std::size_t require(const std::string& name, std::string_view role);
  [[noreturn]] void reject(std::string_view cause, std::span<const std::string> wanted) const;

  /// Lists the columns, with a hint for each ignored one that nearly is one of `wanted`.
  void report(Dataset& dataset, std::span<const std::string> wanted) const;

 private:
  void map(const std::string& name, const std::string& header, std::span<const std::string> names);
  void match_loosely(const std::vector<std::string>& names, bool case_counts);
  void take(const std::string& name, std::size_t column);

  const Table& table_;
  std::vector<bool> taken_;
  std::unordered_map<std::string, std::size_t> columns_;
  std::unordered_map<std::size_t, std::string> used_;
};

}  // namespace odegraft
