#include "steps.hpp"

namespace odegraft {

// |change| is at most change² / (2 |last change|) + |last change| / 2, and w is the change over the
// root of h.
Setting minimize_variation(const Linearized& problem, const Setting& smooth) {
  constexpr int rounds = 60;
  const ArrayXd root_h =
      ArrayXd::Map(problem.record.axes[0].data(), problem.path.inputs.cols() - 1).max(1e-12).sqrt();
  Smoother guide = problem.solved(smooth);
  const Forecast first = guide.follow();
  const ArrayXXd changes =
      first.path.inputs.rightCols(root_h.size()) - first.path.inputs.leftCols(root_h.size());
  const ArrayXd typical = changes.abs().rowwise().mean() + 1e-100;
  const double noise =
      smooth.variance *
      std::max(1.0, static_cast<double>(problem.record.data.size()) - guide.variances().freedom);

  Setting setting = smooth;
  const auto reweigh = [&](Index i, const ArrayXd& change, double least) {
    setting.priors[i].weights = root_h.square() / (2 * (change.abs() + least * typical[i]));
  };
  for (Index i = 0; i < changes.rows(); ++i) {
    setting.priors[i] = {{1}, problem.options.strength.value_or(smooth.variance / typical[i])};
    reweigh(i, changes.row(i), 0.3);
  }
  Smoother smoother = problem.smoother(setting);
  for (int round = 0; round < rounds && smoother.solve(); ++round) {
    const Forecast forecast = smoother.follow();
    for (Index i = 0; i < changes.rows(); ++i) {
      reweigh(i, forecast.noises.row(i).transpose() * root_h,
              std::max(1e-4, 0.3 * std::pow(0.8, round)));
      if (!problem.options.strength)
        setting.priors[i].strength *= std::clamp(std::pow(noise / forecast.misfit, 2), 0.7, 1.4);
    }
  }
  return setting;
}

// Total variation cannot tell a step from a ramp. So each interval's variance is then set to the
// square of its change over how well the data determine that (MacKay's rule), which leaves only
// changes that stand out from the noise.
Setting sharpen(const Linearized& problem, Setting setting) {
  constexpr int rounds = 40;
  // A squared z-score.
  const double significant = 1 + std::log(static_cast<double>(problem.record.nodes()));
  Smoother smoother = problem.smoother(setting);
  for (int round = 0; round < rounds && smoother.solve(); ++round) {
    const ArrayXXd noises = smoother.follow().noises;
    const ArrayXXd variances = smoother.variances().noises;
    const double price = std::min(significant, 1 + significant * round / (0.6 * rounds));
    for (Index i = 0; i < noises.rows(); ++i) {
      auto& [shape, strength, weights] = setting.priors[i];
      const ArrayXd determined = (1 - strength * weights * variances.row(i).transpose()).max(1e-12);
      const ArrayXd wanted = price * setting.variance * determined /
                             (strength * noises.row(i).transpose().square() + 1e-200);
      weights = wanted.min(10 * weights).min(1e14 * wanted.minCoeff());
    }
  }
  return setting;
}

}  // namespace odegraft
