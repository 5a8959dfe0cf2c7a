#include "excess_noise.hpp"

#include "uneven_noise.hpp"

namespace odegraft {
namespace {

// By how much each datum's variance exceeds the setting's, as a share of that.
ArrayXd excesses(const Linearized& problem, const Setting& setting, double freedom) {
  const std::vector<Record::Datum>& data = problem.record.data;
  const auto each = [&](double Measurement::* member) -> ArrayXd {
    return ArrayXd::NullaryExpr(std::ssize(data), [&](Index i) { return data[i].*member; });
  };
  const ArrayXd weights = each(&Measurement::weight);
  const ArrayXd residuals = problem.path.residuals.array() / weights;
  const ArrayXd fitted = each(&Measurement::value) + residuals;
  const double spare_share = 1 - freedom / static_cast<double>(data.size());

  std::vector<std::vector<Index>> series(setting.correlations.size());
  for (Index i = 0; i < weights.size(); ++i) series[data[i].series].push_back(i);
  ArrayXd all = ArrayXd::Zero(weights.size());
  for (std::size_t s = 0; const std::vector<Index>& own : series) {
    const bool log_scale = data[own[0]].log_scale;
    const ArrayXd values = log_scale ? ArrayXd(fitted(own).exp()) : fitted(own);
    auto law = problem.record.laws[s];
    if (!law) {
      law = variance_law(residuals(own), values, spare_share * static_cast<double>(own.size()),
                         setting.correlations[s], log_scale);
    }
    if (law) {
      const ArrayXd variances = values.unaryExpr([&](double x) { return law->at(x); });
      all(own) = (variances * weights(own).square() / setting.variance - 1).max(0);
    }
    ++s;
  }
  return all;
}

}  // namespace

// If each datum's weight rises by a small multiple of its excess, the variances fall by that
// multiple of what the excesses add.
void add_excess_noise(const Linearized& problem, const Setting& setting, Variances& posterior) {
  if (is_exact(problem, setting)) return;
  const ArrayXd excess = excesses(problem, setting, posterior.freedom);
  if (!(excess.maxCoeff() > 0)) return;
  const double multiple = 0.01 / excess.maxCoeff();
  Path path = problem.path;
  path.gradients *= (1 + multiple * excess).sqrt().matrix().asDiagonal();
  const Variances less = Linearized{problem.record, path, problem.statics, problem.options}
                             .solved(setting)
                             .variances();
  posterior.inputs += (posterior.inputs - less.inputs).max(0) / multiple;
  posterior.statics += (posterior.statics - less.statics).max(0) / multiple;
}

}  // namespace odegraft
