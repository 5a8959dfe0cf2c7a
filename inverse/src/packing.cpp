#include "packing.hpp"

namespace odegraft {
namespace {

// Each variable's sum of the entries that stand where its derivatives do.
template <class Entries>
VectorXd sums(const Packing& packing, const Entries& entries) {
  VectorXd all = VectorXd::Zero(std::ssize(packing.order));
  for (const Index i : packing.shared()) all[i] = entries(Eigen::all, packing.column_of[i]).sum();
  for (const Packing::Part& part : packing.parts) {
    for (Index c = 0; c < part.own; ++c) {
      for (const Index row : part.rows) all[part.variables[c]] += entries(row, c);
    }
  }
  return all;
}

}  // namespace

Packing::Packing(const FitProblem& problem) : column_of(problem.size()), part_of(problem.size()) {
  const auto is_own = [&, packs = problem.named_size() == problem.size()](Index i) {
    return packs && problem.variables[i].run;
  };
  for (const FitProblem::Run& run : problem.runs) {
    Part part;
    std::ranges::copy_if(run.variables, std::back_inserter(part.variables), is_own);
    part.own = std::ssize(part.variables);
    own = std::max(own, part.own);
    if (part.own > 0) parts.push_back(std::move(part));
  }
  Part& common = parts.emplace_back();
  for (Index i = 0; i < problem.size(); ++i) {
    if (!is_own(i)) common.variables.push_back(i);
  }
  for (std::size_t p = 0; p < parts.size(); ++p) {
    std::vector<Index>& variables = parts[p].variables;
    for (Index column = parts[p].own > 0 ? 0 : own; const Index i : variables) {
      column_of[i] = column++;
      part_of[i] = p;
      order.push_back(i);
    }
    if (parts[p].own > 0) variables.insert(variables.end(), shared().begin(), shared().end());
  }

  const auto add_rows = [&](std::span<const Index> variables, Index count) {
    const auto i = std::ranges::find_if(variables, is_own);
    while (count-- > 0) add_row(i != variables.end() ? part_of[*i] : parts.size() - 1);
  };
  for (const auto& run : problem.runs) add_rows(run.variables, std::ssize(run.measurements));
  for (const auto& prior : problem.single_priors) add_rows({&prior.variable, 1}, 1);
  for (const auto& prior : problem.joint_priors) add_rows(prior.variables, prior.root.rows());
}

void Packing::add_row(std::size_t part) {
  parts[part].rows.push_back(std::ssize(part_of_row));
  part_of_row.push_back(part);
}

std::vector<Index> Packing::columns_of(std::span<const Index> variables) const {
  std::vector<Index> columns(variables.size());
  std::ranges::transform(variables, columns.begin(), [&](Index i) { return column_of[i]; });
  return columns;
}

std::vector<Packing::Stretch> Packing::stretches_of(std::span<const Index> rows) const {
  std::vector<Stretch> stretches;
  for (Index k = 0; k < std::ssize(rows); ++k) {
    const std::size_t part = part_of_row[rows[k]];
    if (k == 0 || stretches.back().part != part) stretches.push_back({part, k, 0});
    ++stretches.back().count;
  }
  return stretches;
}

VectorXd Packing::gradient(const MatrixXd& jacobian, const VectorXd& residuals) const {
  return sums(*this, jacobian.array().colwise() * residuals.array());
}

VectorXd Packing::lengths(const MatrixXd& jacobian) const {
  return sums(*this, jacobian.array().square()).cwiseSqrt();
}

MatrixXd Packing::unpacked(const MatrixXd& jacobian) const {
  MatrixXd whole = MatrixXd::Zero(jacobian.rows(), std::ssize(order));
  for (const Part& part : parts)
    whole(part.rows, part.variables) = jacobian(part.rows, columns_of(part.variables));
  return whole;
}

}  // namespace odegraft
