#include "time_stamp.hpp"

#include <odegraft/core/text.hpp>

#include <algorithm>
#include <chrono>
#include <string>

namespace odegraft {
namespace {

// Takes parts off the front of a text. Any that is not there spoils it for good.
struct Cursor {
  std::string_view rest;
  bool spoiled = false;

  bool accept(std::string_view choices) {
    const bool found = rest.find_first_of(choices) == 0;
    if (found) rest.remove_prefix(1);
    return found;
  }
  std::string_view digits(std::size_t most) {
    const std::string_view taken =
        rest.substr(0, std::min(most, rest.find_first_not_of("0123456789")));
    rest.remove_prefix(taken.size());
    return taken;
  }
  int number(std::size_t length, int greatest) {
    const std::string_view taken = digits(length);
    const auto value = static_cast<int>(parse_number(taken).value_or(0));
    spoiled |= taken.size() != length || value > greatest;
    return value;
  }
  int after(std::string_view separator, int greatest) {
    spoiled |= !accept(separator);
    return number(2, greatest);
  }
};

void read_clock(Cursor& at, TimeStamp& stamp) {
  stamp.seconds += 3600LL * at.number(2, 24);
  stamp.seconds += 60LL * at.after(":", 59);
  if (at.accept(":")) stamp.seconds += at.number(2, 60);
  if (at.accept(".,")) stamp.fraction = parse_number("0." + std::string(at.digits(12))).value_or(0);
  at.accept(" ");
  const int sign = at.rest.starts_with('-') ? -1 : 1;
  stamp.has_zone = !at.rest.empty();
  if (at.accept("Zz") || !at.accept("+-")) return;
  stamp.seconds -= sign * 3600LL * at.number(2, 23);
  if (at.accept(":") || !at.rest.empty()) stamp.seconds -= sign * 60LL * at.number(2, 59);
}

}  // namespace

// The standard's own parser is missing from g++ 12.
std::optional<TimeStamp> TimeStamp::parse(std::string_view text) {
  using namespace std::chrono;
  Cursor at{text};
  const year_month_day date{year(at.number(4, 9999)), month(at.after("-/", 12)),
                            day(at.after("-/", 31))};
  if (at.spoiled || !date.ok()) return std::nullopt;
  TimeStamp stamp{sys_seconds(sys_days(date)).time_since_epoch().count()};
  stamp.has_clock = at.accept("Tt ");
  if (stamp.has_clock) read_clock(at, stamp);
  return at.spoiled || !at.rest.empty() ? std::nullopt : std::optional(stamp);
}

}  // namespace odegraft
