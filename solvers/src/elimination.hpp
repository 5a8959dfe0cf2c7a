#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

namespace odegraft {

/// The work of an LU factorisation with no pivoting, planned once for a pattern of entries. Its
/// order of rows keeps the factors sparse.
struct Elimination {
  struct Entry {
    std::size_t row, column;
  };
  /// L's part of it is in the slots [first, diagonal), and U's in (diagonal, end).
  struct Row {
    std::uint32_t index, first, diagonal, end;
  };

  /// The diagonal need not be among `entries`. Unset if factoring takes over `most_products`.
  static std::optional<Elimination> plan(
      std::size_t size, std::span<const Entry> entries,
      std::size_t most_products = std::numeric_limits<std::size_t>::max());

  std::vector<Row> rows;               ///< In their order of elimination.
  std::vector<std::uint32_t> turns;    ///< Where each row of the matrix stands in `rows`.
  std::vector<std::uint32_t> columns;  ///< Of each slot.
  std::vector<std::uint32_t> targets;  ///< The slot that each product, in turn, is taken from.
  std::vector<std::uint32_t> slots;    ///< Of each of the entries given.
};

}  // namespace odegraft
