#pragma once

#include <odegraft/core/range.hpp>

#include <toml++/toml.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace odegraft {

/// A value in a TOML file. Each accessor throws InputError, with the file and the line, when the
/// value is not what it asks for. The document must outlive it.
class Entry {
 public:
  Entry(std::string key, const toml::node& node) : name(std::move(key)), node_(&node) {}

  /// A table's entries in the file's order.
  [[nodiscard]] std::vector<Entry> entries() const;
  [[nodiscard]] std::vector<Entry> elements() const;
  [[nodiscard]] std::optional<Entry> find(std::string_view key) const;
  /// `example` shows how to write the key if it is missing.
  [[nodiscard]] Entry require(std::string_view key, std::string_view example) const;
  /// Refuses any other key: a misspelt one would otherwise be ignored in silence.
  void allow_only(const std::vector<std::string>& keys) const;

  [[nodiscard]] double number() const;  ///< Finite.
  [[nodiscard]] double positive() const;
  [[nodiscard]] double any_number() const;
  [[nodiscard]] std::size_t count() const;
  [[nodiscard]] Range range() const;
  [[nodiscard]] bool boolean() const;
  [[nodiscard]] const std::string& text() const;
  /// The position of the text among `options`.
  [[nodiscard]] std::size_t choice(const std::vector<std::string>& options) const;

  [[nodiscard]] const toml::node& node() const { return *node_; }
  [[noreturn]] void reject(std::string_view message) const;

  std::string name;

 private:
  [[nodiscard]] const toml::table& table() const;

  const toml::node* node_;
};

/// Syntax errors throw InputError.
toml::table parse_toml(std::string_view text, const std::string& file);

}  // namespace odegraft
