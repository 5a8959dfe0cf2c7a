#include "elimination.hpp"

#include <Eigen/OrderingMethods>
#include <Eigen/SparseCore>

#include <algorithm>
#include <set>

namespace odegraft {
namespace {

using Pattern = Eigen::SparseMatrix<float, Eigen::RowMajor>;

Pattern pattern_of(std::size_t size, std::span<const Elimination::Entry> entries) {
  const auto n = static_cast<int>(size);
  std::vector<Eigen::Triplet<float>> ones;
  ones.reserve(size + entries.size());
  for (int i = 0; i < n; ++i) ones.emplace_back(i, i, 1);
  for (const auto [row, column] : entries) ones.emplace_back(row, column, 1);
  Pattern pattern(n, n);
  pattern.setFromTriplets(ones.begin(), ones.end());
  return pattern;
}

std::uint32_t count_of(const auto& items) { return static_cast<std::uint32_t>(items.size()); }

class Planner {
 public:
  explicit Planner(const Pattern& pattern) : pattern_(pattern), slot_at_(pattern.rows()) {
    Eigen::AMDOrdering<int>::PermutationType order;
    Eigen::AMDOrdering<int>()(Eigen::SparseMatrix<float>(pattern), order);
    order_.assign(order.indices().begin(), order.indices().end());
    plan.turns.resize(order_.size());
    for (std::uint32_t turn = 0; turn < order_.size(); ++turn) plan.turns[order_[turn]] = turn;
  }

  void add_row() {
    const std::uint32_t own = count_of(plan.rows);
    const std::uint32_t first = count_of(plan.columns);
    for (const std::uint32_t turn : filled_row(own)) {
      slot_at_[turn] = count_of(plan.columns);
      plan.columns.push_back(order_[turn]);
    }
    plan.rows.push_back({order_[own], first, slot_at_[own], count_of(plan.columns)});
    for (std::uint32_t slot = first; slot < slot_at_[own]; ++slot) {
      visit_upper(turn_at(slot), [&](auto turn) { plan.targets.push_back(slot_at_[turn]); });
    }
  }

  [[nodiscard]] std::uint32_t slot_of(Elimination::Entry entry) const {
    const Elimination::Row& row = plan.rows[plan.turns[entry.row]];
    const auto* columns = plan.columns.data();
    return static_cast<std::uint32_t>(
        std::find(columns + row.first, columns + row.end, entry.column) - columns);
  }

  Elimination plan;

 private:
  [[nodiscard]] std::uint32_t turn_at(std::uint32_t slot) const {
    return plan.turns[plan.columns[slot]];
  }

  // The turns of the entries in an earlier row of U.
  void visit_upper(std::uint32_t turn, const auto& visit) const {
    const Elimination::Row& row = plan.rows[turn];
    for (std::uint32_t slot = row.diagonal + 1; slot < row.end; ++slot) visit(turn_at(slot));
  }

  // The turns of a row's own entries, and of those that eliminating them fills in.
  [[nodiscard]] std::set<std::uint32_t> filled_row(std::uint32_t own) const {
    std::set<std::uint32_t> turns;
    for (Pattern::InnerIterator x(pattern_, order_[own]); x; ++x) turns.insert(plan.turns[x.col()]);
    for (auto at = turns.begin(); *at < own; ++at)
      visit_upper(*at, [&](auto turn) { turns.insert(turn); });
    return turns;
  }

  const Pattern& pattern_;
  std::vector<std::uint32_t> order_;
  std::vector<std::uint32_t> slot_at_;  // By turn, in the last row.
};

}  // namespace

std::optional<Elimination> Elimination::plan(std::size_t size, std::span<const Entry> entries,
                                             std::size_t most_products) {
  const Pattern pattern = pattern_of(size, entries);
  Planner planner(pattern);
  for (std::size_t i = 0; i < size; ++i) {
    planner.add_row();
    if (planner.plan.targets.size() > most_products) return std::nullopt;
  }
  for (const Entry entry : entries) planner.plan.slots.push_back(planner.slot_of(entry));
  return std::move(planner.plan);
}

}  // namespace odegraft
