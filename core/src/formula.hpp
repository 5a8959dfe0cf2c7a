#pragma once

#include <odegraft/core/expression.hpp>

#include <functional>
#include <string>
#include <string_view>

namespace odegraft {

/// Gives the value of a name in a formula, or throws.
using NameLookup = std::function<Expression(std::string_view)>;

/// A function beyond the built-in ones.
struct OwnFunction {
  std::string name;
  std::function<Expression(const std::vector<Expression>&)> call;
};

/// Mistakes throw InputError, with a message that does not yet say in which file.
Expression parse_formula(std::string_view text, const NameLookup& lookup,
                         std::span<const OwnFunction> own = {});

bool is_function(std::string_view name);

/// Whether a formula can refer to `text`.
bool is_name(std::string_view text);

}  // namespace odegraft
