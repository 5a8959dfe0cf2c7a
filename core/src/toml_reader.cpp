#include "toml_reader.hpp"

#include <odegraft/core/error.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace odegraft {

namespace {

// toml++ limits the nesting of values but not of dotted keys, and overflows its stack on those.
void check_dotted_keys(std::string_view text, const std::string& file) {
  constexpr std::size_t most_dots = 32;
  std::size_t dots = 0;
  char closing = 0;  // What ends the string or comment that this is in.
  for (std::size_t i = 0; i < text.size() && dots <= most_dots; ++i) {
    const char c = text[i];
    if (closing != 0) {
      if (c == '\\' && closing == '"') ++i;
      if (c == closing) closing = 0;
    } else if (c == '"' || c == '\'' || c == '#') {
      closing = c == '#' ? '\n' : c;
    } else if (c == '.') {
      ++dots;
    }
    if (c == '\n' || (closing == 0 && (c == ',' || c == '='))) dots = 0;
  }
  if (dots > most_dots)
    throw InputError(fmt::format("{}: A key has over {} dots. Shorten it.", file, most_dots));
}

}  // namespace

toml::table parse_toml(std::string_view text, const std::string& file) {
  check_dotted_keys(text, file);
  try {
    return toml::parse(text, file);
  } catch (const toml::parse_error& error) {
    throw InputError(fmt::format(
        "{}:{}: {} (column {}). A model file is TOML in UTF-8: put formulas and words in straight "
        "double quotes, write numbers like 0.5, and keep each {{ ... }} on one line.",
        file, error.source().begin.line, error.description(), error.source().begin.column));
  }
}

void Entry::reject(std::string_view message) const {
  const toml::source_region& source = node_->source();
  throw InputError(fmt::format("{}:{}: {}", source.path ? *source.path : "model",
                               std::max<toml::source_index>(source.begin.line, 1), message));
}

const toml::table& Entry::table() const {
  if (!node_->is_table()) {
    reject(fmt::format("'{0}' must be a table. Write {0} = {{ key = value, ... }}.", name));
  }
  return *node_->as_table();
}

std::vector<Entry> Entry::entries() const {
  std::vector<Entry> all;
  for (const auto& [key, value] : table()) all.emplace_back(std::string(key.str()), value);
  // toml++ keeps keys sorted by name.
  std::ranges::sort(all, [](const Entry& a, const Entry& b) {
    return a.node_->source().begin < b.node_->source().begin;
  });
  return all;
}

std::vector<Entry> Entry::elements() const {
  if (!node_->is_array()) reject(fmt::format("'{0}' must be a list. Write {0} = [a, b].", name));
  std::vector<Entry> all;
  for (const toml::node& element : *node_->as_array()) all.emplace_back(name, element);
  return all;
}

std::optional<Entry> Entry::find(std::string_view key) const {
  const toml::node* value = table().get(key);
  if (value == nullptr) return std::nullopt;
  return Entry(std::string(key), *value);
}

Entry Entry::require(std::string_view key, std::string_view example) const {
  const auto value = find(key);
  if (!value) reject(fmt::format("'{}' has no '{}'. Add it, as in {}.", name, key, example));
  return *value;
}

void Entry::allow_only(const std::vector<std::string>& keys) const {
  for (const Entry& entry : entries()) {
    if (std::ranges::find(keys, entry.name) == keys.end()) {
      entry.reject(fmt::format("Unknown key '{}' in '{}'. {}", entry.name, name,
                               suggestion(entry.name, keys)));
    }
  }
}

double Entry::any_number() const {
  if (const auto* whole = node_->as_integer()) return static_cast<double>(whole->get());
  if (const auto* real = node_->as_floating_point()) return real->get();
  reject(fmt::format("'{}' must be a number. Write it without quotes, as in 0.5.", name));
}

double Entry::number() const {
  const double value = any_number();
  if (!std::isfinite(value)) reject(fmt::format("'{}' is {}. Give a finite number.", name, value));
  return value;
}

double Entry::positive() const {
  const double value = number();
  if (value <= 0) reject(fmt::format("'{}' is {}. Give a positive number.", name, value));
  return value;
}

std::size_t Entry::count() const {
  const double value = positive();
  if (value != std::floor(value) || value > 1e15) {
    reject(fmt::format("'{}' is {}. Give a whole number.", name, value));
  }
  return static_cast<std::size_t>(value);
}

Range Entry::range() const {
  const std::vector<Entry> ends = elements();
  if (ends.size() != 2 || ends[0].number() >= ends[1].number())
    reject(
        fmt::format("The range of '{}' needs two numbers, the lower first, as in [0, 1].", name));
  return {ends[0].number(), ends[1].number()};
}

bool Entry::boolean() const {
  if (!node_->is_boolean()) reject(fmt::format("'{}' must be true or false, unquoted.", name));
  return node_->as_boolean()->get();
}

const std::string& Entry::text() const {
  if (!node_->is_string()) reject(fmt::format("'{}' must be text. Put it in quotes.", name));
  return node_->as_string()->get();
}

std::size_t Entry::choice(const std::vector<std::string>& options) const {
  const auto found = std::ranges::find(options, text());
  if (found == options.end()) {
    reject(fmt::format("'{}' cannot be \"{}\". {}", name, text(), suggestion(text(), options)));
  }
  return static_cast<std::size_t>(found - options.begin());
}

}  // namespace odegraft
