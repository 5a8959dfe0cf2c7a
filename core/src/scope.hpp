#pragma once

#include <odegraft/core/expression.hpp>

#include <map>
#include <optional>
#include <span>
#include <string>

#include "formula.hpp"
#include "toml_reader.hpp"

namespace odegraft {

/// The names that a model file's formulas may use.
class Scope {
 public:
  Scope(const Expression& time, std::vector<OwnFunction> functions);

  void declare(const Entry& entry, const Expression& value);

  struct Definition {
    Entry entry;    ///< Gives the name.
    Entry formula;  ///< May use other definitions, whatever their order.
  };
  void define(std::span<const Definition> definitions);

  /// The value of a number or of a formula in quotes.
  [[nodiscard]] Expression evaluate(const Entry& formula) const;

  [[nodiscard]] bool has(const std::string& name) const { return values_.contains(name); }

 private:
  void check_name(const Entry& entry) const;
  [[nodiscard]] Expression lookup(std::string_view name) const;

  std::map<std::string, Expression, std::less<>> values_;
  std::vector<OwnFunction> functions_;
};

}  // namespace odegraft
