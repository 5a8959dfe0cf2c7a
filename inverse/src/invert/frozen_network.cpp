#include "frozen_network.hpp"

#include <odegraft/core/error.hpp>

#include <ceres/gradient_problem.h>
#include <ceres/gradient_problem_solver.h>
#include <fmt/format.h>

namespace odegraft {
namespace {

// Of the inputs' values, input after input. The misfit is relative to the data's size, and the
// residual to the rates'.
class Loss {
 public:
  Loss(Solver& network, const Experiment& experiment, const Record& record,
       std::span<const std::size_t> unknown)
      : network_(network),
        layout_(network.system().layout()),
        record_(record),
        wanted_{.inputs = {unknown.begin(), unknown.end()}},
        conditions_(experiment.conditions),
        rates_(network.system(), network.system().equations().rates) {
    for (const std::size_t i : unknown) {
      conditions_.inputs[i] = Input(record.times, std::vector<double>(record.nodes()),
                                    network.system().signature().inputs[i].interpolation);
    }
  }

  [[nodiscard]] Index size() const {
    return std::ssize(record_.times) * std::ssize(wanted_.inputs);
  }
  [[nodiscard]] const Status& status() const { return path_.status; }

  // NaN if the network has no answer.
  double operator()(const double* values, Eigen::Ref<VectorXd> gradient) {
    for (const std::size_t i : wanted_.inputs) {
      for (double& u : conditions_.inputs[i].values()) u = *values++;
    }
    network_.solve(conditions_, record_.times, wanted_, path_);
    gradient.setZero();
    double loss = 0;
    for (const Record::Datum& x : record_.data) {
      const double value = path_.value(x.row, x.observable);
      loss += std::pow(x.residual(value), 2) / record_.signal;
      gradient += 2 * x.residual(value) * x.weight / (x.log_scale ? value : 1) / record_.signal *
                  by_inputs(x.row, x.observable);
    }
    if (sizes_.size() == 0) {
      sizes_ = Eigen::Map<RowMatrix>(path_.states.data(), std::ssize(record_.times), layout_.states)
                   .cwiseAbs()
                   .colwise()
                   .maxCoeff()
                   .cwiseMax(1);
    }
    for (std::size_t node = 0; node < record_.nodes(); ++node) loss += add_residual(node, gradient);
    return loss;
  }

 private:
  [[nodiscard]] Eigen::Map<const VectorXd> by_inputs(std::size_t node,
                                                     std::size_t observable) const {
    return {path_.sensitivities(node, observable), size()};
  }

  // s' - f at a node, with s' from its neighbours.
  double add_residual(std::size_t node, Eigen::Ref<VectorXd> gradient) {
    const std::size_t before = node - std::min<std::size_t>(node, 1);
    const std::size_t after = std::min(node + 1, record_.nodes() - 1);
    const double h = record_.times[after] - record_.times[before];
    if (h == 0) return 0;
    double* x = rates_.variables().data();
    x[Layout::time] = record_.times[node];
    for (std::size_t i = 0; i < layout_.states; ++i) x[Layout::state(i)] = path_.value(node, i);
    std::ranges::copy(conditions_.parameters, x + layout_.parameter(0));
    for (std::size_t i = 0; i < layout_.inputs; ++i)
      x[layout_.input(i)] = conditions_.inputs[i](x[Layout::time]);
    double loss = 0;
    for (std::size_t i = 0; i < layout_.states; ++i) {
      const double residual =
          (path_.value(after, i) - path_.value(before, i)) / h - rates_.values()[i];
      const double weight = h / 2 * record_.span() / std::pow(sizes_[static_cast<Index>(i)], 2);
      loss += weight * residual * residual;
      gradient += 2 * weight * residual / h * (by_inputs(after, i) - by_inputs(before, i));
      rates_.visit_derivatives(i, [&](std::size_t variable, double derivative) {
        const double slope = 2 * weight * residual * derivative;
        if (variable < layout_.parameter(0))
          gradient -= slope * by_inputs(node, variable - Layout::state(0));
        const auto k = std::ranges::find(wanted_.inputs, variable - layout_.input(0));
        if (k != wanted_.inputs.end())
          gradient[(k - wanted_.inputs.begin()) * std::ssize(record_.times) +
                   static_cast<Index>(node)] -= slope;
      });
    }
    return loss;
  }

  Solver& network_;
  const Layout& layout_;
  const Record& record_;
  Sensitivities wanted_;
  Case conditions_;
  Formulas rates_;
  Trajectory path_;
  VectorXd sizes_;
};

void run_lbfgs(Loss& loss, VectorXd& values) {
  struct Function final : ceres::FirstOrderFunction {
    explicit Function(Loss& inner) : loss(inner), slope(inner.size()) {}
    bool Evaluate(const double* x, double* cost, double* gradient) const override {
      *cost = loss(x, slope);
      if (gradient != nullptr) std::ranges::copy(slope, gradient);
      return std::isfinite(*cost);
    }
    [[nodiscard]] int NumParameters() const override { return static_cast<int>(loss.size()); }
    Loss& loss;
    mutable VectorXd slope;
  };
  ceres::GradientProblemSolver::Options options;
  options.logging_type = ceres::SILENT;
  options.max_num_iterations = 2000;
  options.function_tolerance = 1e-9;
  options.gradient_tolerance = options.parameter_tolerance = 0;
  ceres::GradientProblemSolver::Summary summary;
  ceres::Solve(options, ceres::GradientProblem(new Function(loss)), values.data(), &summary);
}

// The rate falls a thousandfold over the steps.
void run_adam(Loss& loss, VectorXd& values, std::size_t steps) {
  const double first_rate = 1e-2 * std::max(1.0, values.lpNorm<Eigen::Infinity>());
  VectorXd gradient(values.size());
  ArrayXd mean = ArrayXd::Zero(values.size());
  ArrayXd square = mean;
  for (std::size_t step = 1; step <= steps && std::isfinite(loss(values.data(), gradient));
       ++step) {
    const auto count = static_cast<double>(step);
    mean += 0.1 * (gradient.array() - mean);
    square += 0.001 * (gradient.array().square() - square);
    const double rate = first_rate * std::pow(1e-3, count / static_cast<double>(steps));
    values.array() -= rate * mean / (1 - std::pow(0.9, count)) /
                      ((square / (1 - std::pow(0.999, count))).sqrt() + 1e-8);
  }
}

}  // namespace

Status minimize_on_network(Solver& network, const Experiment& experiment, const Record& record,
                           std::span<const std::size_t> unknown, const InvertOptions& options,
                           MatrixXd& inputs) {
  constexpr Index most_values = 2000;
  if (network.restarts_anywhere() || network.system().is_opaque() || inputs.size() > most_values) {
    throw InputError(
        fmt::format("L-BFGS and Adam need a surrogate, the system's formulas, and at most {} "
                    "values to find. Use the default method.",
                    most_values));
  }
  Loss loss(network, experiment, record, unknown);
  VectorXd values = inputs.transpose().reshaped();
  VectorXd gradient(values.size());
  if (!std::isfinite(loss(values.data(), gradient))) return loss.status();
  if (options.method == InvertMethod::adam) {
    run_adam(loss, values, options.adam_steps);
  } else {
    run_lbfgs(loss, values);
  }
  inputs = values.reshaped(inputs.cols(), inputs.rows()).transpose();
  return loss.status();
}

}  // namespace odegraft
