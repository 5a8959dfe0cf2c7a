#include "one_step.hpp"
#include "radau_stages.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "radau_stepper.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace odegraft::HWY_NAMESPACE {

// Radau IIA of order 9. The states converge first. The sensitivities are linear along them, and use
// the same factors.
class RadauStepper final : public OneStepMethod {
 public:
  RadauStepper(const StepperContext& context, Elimination plan)
      : OneStepMethod(context, error_order), matrices_(std::move(plan)), rates_(field_.states()) {}

  void restart(double t, std::span<const double> y) override {
    const std::size_t n = field_.states();
    const auto& [rtol, atol] = tolerance_;
    states_.restart(y.first(n), atol.data(), rtol, 1);
    has_columns_ = y.size() > n;
    if (has_columns_) columns_.restart(y.subspan(n), &atol[n], rtol, field_.columns.count);
    field_.rates(t, y.data(), rates_.data());
    begin_at(t, y.data(), rates_.data());
  }

  [[nodiscard]] bool is_implicit() const override { return true; }
  [[nodiscard]] std::span<const double> states() const override {
    return {states_.end(), field_.states()};
  }

  [[gnu::flatten]] void interpolate(double t, std::span<double> y) override {
    const double share = t == time_ ? 1 : (t - start_time_) / (time_ - start_time_);
    states_.interpolate(share, y.data());
    if (has_columns_) columns_.interpolate(share, &y[field_.states()]);
  }

 private:
  static constexpr int error_order = RadauTable::stages + 1;  // The polynomial's, between nodes.

  void begin_step() override {
    states_.begin_step();
    if (has_columns_) columns_.begin_step();
  }

  [[gnu::flatten]] double attempt(double t, double h) override {
    const auto rates = [&](std::size_t /*point*/, double share, const double* y, double* f) {
      field_.rates(t + share * h, y, f);
    };
    const double error = solve(states_, h, rates, [&] { factor(t, h); });
    if (!(error <= 1 && has_columns_)) return error;
    const auto column_rates = [&](std::size_t point, double share, const double* y, double* f) {
      field_.sensitivity_rates(t + share * h, states_.point(point), y, f);
    };
    return larger(error, solve(columns_, h, column_rates, [] {}));
  }

  // Slow convergence counts as an error, so that the step grows no further than Newton can follow.
  double solve(RadauStages& part, double h, const auto& rates, const auto& after_prediction) {
    constexpr double halving_error = 20;
    constexpr double slow_rate = 0.3;
    RadauStages::Convergence newton{};
    // A prediction magnifies errors that are within the tolerance, and may be worse than none.
    for (const double ahead : {h, 0.0}) {
      part.predict(ahead);
      after_prediction();
      newton = part.converge(rates, h, matrices_);
      if (newton.succeeded) break;
    }
    if (!newton.succeeded) return std::isnan(newton.rate) ? not_a_number : halving_error;
    const double slowness = std::min(1.0, newton.rate / slow_rate);
    return larger(slowness * slowness * slowness, part.error(rates, h, matrices_));
  }

  // With J at a predicted node late in the step. An infinite slope, as sqrt has at 0, is left out.
  void factor(double t, double h) {
    constexpr std::size_t node = RadauTable::stages - 2;
    const RadauTable& table = RadauTable::get();
    ++field_.work.jacobians;
    matrices_.reset(table.eigenvalues.data());
    std::size_t index = 0;
    field_.visit_jacobian(t + table.nodes[node] * h, states_.point(node),
                          [&](std::size_t, std::size_t, double slope) {
                            double* entry = matrices_.entry(index++);
                            if (!std::isfinite(slope)) return;
                            for (std::size_t m = 0; m < RadauTable::modes; ++m)
                              entry[m] -= h * slope;
                          });
    matrices_.factor();
  }

  ModeMatrices matrices_;
  RadauStages states_, columns_;
  bool has_columns_ = false;
  std::vector<double> rates_;
};

std::unique_ptr<Stepper> make_radau(const StepperContext& context, Elimination plan) {
  return std::make_unique<RadauStepper>(context, std::move(plan));
}

}  // namespace odegraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace odegraft {

HWY_EXPORT(make_radau);

std::unique_ptr<Stepper> make_radau_stepper(const StepperContext& context) {
  // Beyond this, factoring at every step costs more than BDF's many more steps.
  constexpr std::size_t most_products_per_state = 200;
  Field& field = context.field;
  if (field.jacobian() == nullptr) return nullptr;
  std::vector<Elimination::Entry> entries;
  field.visit_pattern(
      [&](std::size_t i, std::size_t j, std::size_t) { entries.push_back({i, j}); });
  auto plan = Elimination::plan(field.states(), entries, most_products_per_state * field.states());
  return plan ? HWY_DYNAMIC_DISPATCH(make_radau)(context, std::move(*plan)) : nullptr;
}

}  // namespace odegraft
#endif
