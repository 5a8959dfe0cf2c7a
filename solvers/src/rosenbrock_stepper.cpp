#include "one_step.hpp"
#include "rosenbrock_method.hpp"

namespace odegraft {
namespace {

// The states take a step first. Each sensitivity column then takes the same step as a linear
// equation in time, S' = J(t) S + b(t), along the states' interpolant: the cost is linear in the
// number of columns, and no second derivatives are needed.
class RosenbrockStepper final : public OneStepMethod, RosenbrockMethod::Equation {
 public:
  explicit RosenbrockStepper(const StepperContext& context)
      : OneStepMethod(context, 4),
        n_(field_.states()),
        for_states_(n_),
        for_column_(n_),
        absent_(n_),
        jacobian_(n_ * n_) {
    for (auto* values : {&slope_, &f0_, &f1_, &f2_, &along_, &column_, &column_error_}) {
      values->resize(n_);
    }
    Equation::time_derivative = slope_.data();
  }

  void restart(double t, std::span<const double> y) override {
    end_.assign(y.begin(), y.end());
    start_.resize(y.size());
    error_.resize(y.size());
    field_.rates(t, y.data(), f0_.data());
    begin_at(t, y.data(), f0_.data());
  }

  [[nodiscard]] bool is_implicit() const override { return !control_.is_fixed(); }
  [[nodiscard]] std::span<const double> states() const override { return {end_.data(), n_}; }

  // A shorter step: the method's interpolant is less accurate than its steps.
  void interpolate(double t, std::span<double> y) override {
    if (t >= time_ || t <= start_time_) {
      std::ranges::copy(t >= time_ ? end_ : start_, y.begin());
    } else {
      take_step(start_time_, t - start_time_, y.data());
    }
  }

 private:
  void begin_step() override {
    start_.swap(end_);
    find_jacobian();
    states_jacobian_ = jacobian_;
    if (std::count(start_.data(), start_.data() + n_, 0) > 0) cut_off_absent_states();
  }

  void find_jacobian() {
    ++field_.work.jacobians;
    std::ranges::fill(jacobian_, 0);
    // Where the slope is infinite, as sqrt's is at 0, the step must do without it.
    const auto store = [&](std::size_t i, std::size_t j, double x) {
      jacobian_[i * n_ + j] = std::isfinite(x) ? x : 0;
    };
    if (field_.jacobian() != nullptr) return field_.visit_jacobian(time_, start_.data(), store);
    for (std::size_t j = 0; j < n_; ++j) {
      std::ranges::fill(column_, 0);
      column_[j] = 1;
      field_.product(time_, start_.data(), column_.data(), f0_.data());
      for (std::size_t i = 0; i < n_; ++i) store(i, j, f0_[i]);
    }
  }

  // These are 0, and nothing feeds them but each other. Pivoting on their columns would leave
  // rounding in them, from which a species could grow.
  void cut_off_absent_states() {
    field_.rates(time_, start_.data(), f0_.data());
    for (std::size_t i = 0; i < n_; ++i) absent_[i] = start_[i] == 0 && f0_[i] == 0;
    const auto is_fed = [&](std::size_t i) {
      for (std::size_t j = 0; j < n_; ++j) {
        if (!absent_[j] && jacobian_[i * n_ + j] != 0) return true;
      }
      return false;
    };
    for (bool changed = true; std::exchange(changed, false);) {
      for (std::size_t i = 0; i < n_; ++i) {
        if (!absent_[i] || !is_fed(i)) continue;
        absent_[i] = false;
        changed = true;
      }
    }
    for (std::size_t e = 0; e < n_ * n_; ++e)
      states_jacobian_[e] *= absent_[e % n_] && !absent_[e / n_] ? 0 : 1;
  }

  double attempt(double t, double h) override {
    take_step(t, h, end_.data());
    return error_of({start_.data(), end_.data(), error_.data()});
  }

  void take_step(double t, double h, double* y) {
    step_start_ = t;
    step_size_ = h;
    active_column_ = ColumnMap::none;
    differentiate_in_time(start_.data());
    Equation::jacobian = states_jacobian_.data();
    for_states_.step(*this, t, h, start_.data(), y, error_.data());
    Equation::jacobian = jacobian_.data();

    const std::size_t columns = field_.columns.count;
    for (active_column_ = 0; active_column_ < columns; ++active_column_) {
      const auto at = [&](std::size_t i) { return n_ + i * columns + active_column_; };
      for (std::size_t i = 0; i < n_; ++i) column_[i] = start_[at(i)];
      differentiate_in_time(column_.data());
      for_column_.step(*this, t, h, column_.data(), column_.data(), column_error_.data());
      for (std::size_t i = 0; i < n_; ++i) {
        y[at(i)] = column_[i];
        error_[at(i)] = column_error_[i];
      }
    }
  }

  void rates(double t, const double* y, double* f) override {
    if (active_column_ == ColumnMap::none) return field_.rates(t, y, f);
    for_states_.interpolate((t - step_start_) / step_size_, along_.data());
    field_.product(t, along_.data(), y, f, active_column_);
  }

  // A second-order difference that stays inside the step. It includes the inputs' slopes.
  void differentiate_in_time(const double* y) {
    constexpr double share_of_step = 1e-3;
    const double t = step_start_;
    const double d1 = (t + share_of_step * step_size_) - t;
    const double d2 = (t + 2 * share_of_step * step_size_) - t;
    const bool autonomous = active_column_ == ColumnMap::none && !field_.dynamics().reads_time &&
                            field_.forcing.pieces().empty();
    std::ranges::fill(slope_, 0);
    if (autonomous || d1 == 0 || d1 == d2) return;
    rates(t, y, f0_.data());
    rates(t + d1, y, f1_.data());
    rates(t + d2, y, f2_.data());
    for (std::size_t i = 0; i < n_; ++i) {
      slope_[i] = ((f1_[i] - f0_[i]) * (d2 / d1) - (f2_[i] - f0_[i]) * (d1 / d2)) / (d2 - d1);
    }
  }

  std::size_t n_;
  RosenbrockMethod for_states_, for_column_;
  std::vector<double> start_, end_, error_;
  std::vector<bool> absent_;
  std::vector<double> jacobian_, states_jacobian_;
  std::vector<double> slope_, f0_, f1_, f2_, along_, column_, column_error_;
  double step_start_ = 0;
  double step_size_ = 0;
  std::size_t active_column_ = ColumnMap::none;
};

}  // namespace

std::unique_ptr<Stepper> make_rosenbrock_stepper(const StepperContext& context) {
  return std::make_unique<RosenbrockStepper>(context);
}

}  // namespace odegraft
