#include "formula.hpp"

#include <odegraft/core/error.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>

namespace odegraft {
namespace {

constexpr int deepest_nesting = 200;

using Arguments = std::span<const Expression>;

struct Function {
  std::string name;
  std::size_t arguments;  // 0: two or more.
  Expression (*call)(Arguments);
};

template <Op op>
Function plain(std::string name) {
  return {std::move(name), arity(op), [](Arguments x) {
            std::array<Expression, 3> padded;
            std::ranges::copy(x, padded.begin());
            return Expression::apply(op, padded[0], padded[1], padded[2]);
          }};
}

template <Op op>
Function folded(std::string name) {
  return {std::move(name), 0, [](Arguments x) {
            return std::accumulate(x.begin() + 1, x.end(), x[0], [](const auto& a, const auto& b) {
              return Expression::apply(op, a, b);
            });
          }};
}

const std::vector<Function>& functions() {
  static const std::vector<Function> all = {
      plain<Op::sin>("sin"),
      plain<Op::cos>("cos"),
      plain<Op::exp>("exp"),
      plain<Op::log>("log"),
      plain<Op::sqrt>("sqrt"),
      plain<Op::tanh>("tanh"),
      plain<Op::abs>("abs"),
      folded<Op::min>("min"),
      folded<Op::max>("max"),
      plain<Op::select>("if"),
      plain<Op::tan>("tan"),
      plain<Op::asin>("asin"),
      plain<Op::acos>("acos"),
      plain<Op::atan>("atan"),
      plain<Op::atan2>("atan2"),
      plain<Op::sinh>("sinh"),
      plain<Op::cosh>("cosh"),
      plain<Op::asinh>("asinh"),
      plain<Op::acosh>("acosh"),
      plain<Op::atanh>("atanh"),
      plain<Op::erf>("erf"),
      plain<Op::cbrt>("cbrt"),
      plain<Op::expm1>("expm1"),
      plain<Op::log1p>("log1p"),
      plain<Op::log>("ln"),
      plain<Op::power>("pow"),
      plain<Op::floor>("floor"),
      {"ceil", 1, [](Arguments x) { return ceil(x[0]); }},
      {"sign", 1, [](Arguments x) { return sign(x[0]); }},
      {"log2", 1, [](Arguments x) { return log2(x[0]); }},
      {"log10", 1, [](Arguments x) { return log10(x[0]); }},
      {"mod", 2, [](Arguments x) { return mod(x[0], x[1]); }},
      {"hypot", 2, [](Arguments x) { return hypot(x[0], x[1]); }},
  };
  return all;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Bytes past ASCII count as letters, so that names may be Greek.
bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (c & 0x80) != 0;
}

bool continues_name(char c) { return is_letter(c) || is_digit(c); }

// Recursive descent: one method for each level of precedence, loosest first.
class Parser {
 public:
  Parser(std::string_view text, const NameLookup& lookup, std::span<const OwnFunction> own)
      : rest_(text), lookup_(lookup), own_(own) {}

  Expression formula() {
    const Expression value = either();
    skip_space();
    if (rest_.starts_with(')')) reject("This ')' has no '('", "Remove it, or add the '('");
    if (!rest_.empty()) reject("An operator is missing", "Write products with *, as in 2*x");
    return value;
  }

 private:
  Expression either() {
    Expression value = both();
    while (accept("||")) value = value || both();
    return value;
  }

  Expression both() {
    Expression value = comparison();
    while (accept("&&")) value = value && comparison();
    return value;
  }

  // a < b < c means a < b && b < c, as it does on paper.
  Expression comparison() {
    Expression left = sum();
    std::optional<Expression> all;
    while (true) {
      Expression right;
      Expression holds;
      if (accept("<=")) {
        holds = left <= (right = sum());
      } else if (accept(">=")) {
        holds = left >= (right = sum());
      } else if (accept("==")) {
        holds = left == (right = sum());
      } else if (accept("!=")) {
        holds = left != (right = sum());
      } else if (accept("<")) {
        holds = left < (right = sum());
      } else if (accept(">")) {
        holds = left > (right = sum());
      } else {
        return all.value_or(left);
      }
      all = all ? *all && holds : holds;
      left = right;
    }
  }

  Expression sum() {
    Expression value = product();
    while (true) {
      if (accept("+")) {
        value += product();
      } else if (accept("-")) {
        value -= product();
      } else {
        return value;
      }
    }
  }

  Expression product() {
    Expression value = factor();
    while (true) {
      if (accept("*")) {
        value *= factor();
      } else if (accept("/")) {
        value /= factor();
      } else {
        return value;
      }
    }
  }

  // Every recursion passes through here.
  Expression factor() {
    if (++depth_ > deepest_nesting) {
      reject(fmt::format("The formula is nested more than {} deep", deepest_nesting),
             "Name parts of it in [definitions]");
    }
    Expression value;
    if (accept("-")) {
      value = -factor();
    } else if (accept("+")) {
      value = factor();
    } else {
      value = primary();
      if (accept("^") || accept("**")) value = pow(value, factor());
    }
    --depth_;
    return value;
  }

  Expression primary() {
    if (accept("(")) {
      const Expression value = either();
      close();
      return value;
    }
    if (!rest_.empty() && (is_digit(rest_[0]) || rest_[0] == '.')) return number();
    if (rest_.empty() || !is_letter(rest_[0])) {
      reject("A value is missing", "Put a number, a name or '(' there");
    }
    const std::string_view name(rest_.begin(), std::ranges::find_if_not(rest_, continues_name));
    rest_.remove_prefix(name.size());
    return accept("(") ? call(name) : lookup_(name);
  }

  Expression number() {
    double value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) reject("This is not a usable number", "Write it as in 1.5e-3");
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    return value;
  }

  Expression call(std::string_view name) {
    const auto function = std::ranges::find(functions(), name, &Function::name);
    const auto own = std::ranges::find(own_, name, &OwnFunction::name);
    if (function == functions().end() && own == own_.end()) {
      std::vector<std::string> names = names_of(own_);
      for (const Function& x : functions()) names.push_back(x.name);
      throw InputError(
          fmt::format("There is no function '{0}'. {1} For a product, write {0}*(...).", name,
                      suggestion(name, names)));
    }
    std::vector<Expression> arguments{either()};
    while (accept(",")) arguments.push_back(either());
    close();
    if (own != own_.end()) return own->call(arguments);
    const std::size_t needed = function->arguments;
    if (needed == 0 ? arguments.size() < 2 : arguments.size() != needed) {
      throw InputError(fmt::format("The number of arguments to {}() is {}. Give {}.", name,
                                   arguments.size(),
                                   needed == 0 ? "2 or more" : std::to_string(needed)));
    }
    return function->call(arguments);
  }

  void close() {
    if (!accept(")")) reject("A ')' or an operator is missing", "Close each '('");
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void reject(std::string_view cause, std::string_view remedy) const {
    const std::string place = rest_.empty() ? "the formula's end" : fmt::format("'{:.20}'", rest_);
    throw InputError(fmt::format("{} at {}. {}.", cause, place, remedy));
  }

  std::string_view rest_;
  const NameLookup& lookup_;
  std::span<const OwnFunction> own_;
  int depth_ = 0;
};

}  // namespace

Expression parse_formula(std::string_view text, const NameLookup& lookup,
                         std::span<const OwnFunction> own) {
  return Parser(text, lookup, own).formula();
}

bool is_function(std::string_view name) {
  return std::ranges::count(functions(), name, &Function::name) > 0;
}

bool is_name(std::string_view text) {
  return !text.empty() && is_letter(text[0]) && std::ranges::all_of(text, continues_name);
}

}  // namespace odegraft
