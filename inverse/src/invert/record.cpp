#include "record.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace odegraft {
namespace {

// From each value's distance to the line through its two neighbours (Gasser and others, 1986).
double scatter_of(std::span<const Measurement> series, std::span<const double> times) {
  double squares = 0;
  double size = 0;
  for (std::size_t i = 1; i + 1 < series.size(); ++i) {
    const double span = times[series[i + 1].row] - times[series[i - 1].row];
    const double w = span > 0 ? (times[series[i].row] - times[series[i - 1].row]) / span : 0.5;
    const double distance =
        std::lerp(series[i - 1].value, series[i + 1].value, w) - series[i].value;
    squares += distance * distance / (1 + w * w + (1 - w) * (1 - w));
  }
  for (const Measurement& x : series) size = std::max(size, x.log_scale ? 1 : std::abs(x.value));
  if (size == 0) return 1;
  return series.size() > 2
             ? std::max(std::sqrt(squares / static_cast<double>(series.size() - 2)), 1e-4 * size)
             : size / 10;
}

}  // namespace

// Returns each row's node.
std::vector<std::size_t> Record::lay_grid(const Experiment& experiment, bool dense) {
  constexpr double least_dense_intervals = 64;
  constexpr double uneven = 30;
  const std::vector<double>& rows = experiment.times;
  times = {experiment.conditions.t0};
  std::vector<double> gaps;
  for (std::size_t i = 1; i < rows.size(); ++i) {
    if (rows[i] > rows[i - 1]) gaps.push_back(rows[i] - rows[i - 1]);
  }
  if (gaps.empty())
    experiment.reject("All of the record is at one time. Give measurements at several.");
  std::ranges::sort(gaps);
  const double whole = rows.back() - times[0];
  if (rows[0] - times[0] > 3 * (rows.back() - rows[0])) {
    experiment.reject(fmt::format(
        "The record starts at t = {}, long after the model does, at t0 = {}. Set the model's t0.",
        rows[0], times[0]));
  }
  double widest = std::max(2.5 * gaps[gaps.size() / 2], whole / static_cast<double>(gaps.size()));
  if (dense) widest = std::min(widest, whole / least_dense_intervals);

  axes.resize(2);
  std::vector<std::size_t> node_of_row;
  for (const double t : rows) {
    const double from = times.back();
    const std::size_t parts = node_of_row.empty() && t == from
                                  ? 0
                                  : std::max<std::size_t>(1, std::ceil((t - from) / widest));
    for (std::size_t part = 1; part <= parts; ++part) {
      times.push_back(std::lerp(from, t, static_cast<double>(part) / static_cast<double>(parts)));
      axes[0].push_back((t - from) / whole / static_cast<double>(parts));
      axes[1].push_back(t > from ? 1 / static_cast<double>(parts * gaps.size()) : 0);
    }
    node_of_row.push_back(times.size() - 1);
  }
  if (gaps[gaps.size() * 9 / 10] < uneven * gaps[gaps.size() / 10]) axes.pop_back();
  return node_of_row;
}

Record::Record(const Experiment& experiment, const System& system, std::span<const Noise> noise,
               const std::optional<Calibration>& calibration, bool dense) {
  const std::vector<Measurement> all = measurements_of(experiment, system, noise);
  const std::vector<std::size_t> node_of_row = lay_grid(experiment, dense);
  const std::vector<std::string> names = system.observables();
  const auto fitted =
      calibration ? std::span(calibration->residuals) : std::span<const Calibration::Residuals>();
  for (std::size_t begin = 0, end = 1; begin < all.size(); begin = end++) {
    while (end < all.size() && follows(all, end)) ++end;
    const std::size_t observable = all[begin].observable;
    const auto own =
        std::ranges::find(fitted, names[observable], &Calibration::Residuals::observable);
    const bool known = own != fitted.end() && own->sigma > 0;
    double sigma =
        std::max(noise.empty() ? 0 : noise[observable].sigma.value_or(0), known ? own->sigma : 0);
    calibrated = calibrated && known;
    stated = stated && sigma > 0;
    const double seen = scatter_of(std::span(all).subspan(begin, end - begin), experiment.times);
    if (sigma == 0) sigma = seen;
    scatter += static_cast<double>(end - begin) * std::pow(seen / sigma, 2);
    double mean = 0;
    for (std::size_t i = begin; i < end; ++i)
      mean += all[i].value / static_cast<double>(end - begin);
    for (std::size_t i = begin; i < end; ++i) {
      data.push_back(
          {{node_of_row[all[i].row], observable, all[i].value, 1 / sigma, all[i].log_scale},
           correlations.size(),
           i > begin});
      signal += data.back().signal();
      variation += std::pow((all[i].value - mean) / sigma, 2);
    }
    laws.push_back(known ? own->variance : std::nullopt);
    correlations.push_back(known ? std::clamp(own->correlation, 0.0, 0.995) : 0);
  }
  std::ranges::stable_sort(data, {}, &Datum::row);
  for (std::size_t node = 0, i = 0; node <= nodes(); ++node) {
    while (i < data.size() && data[i].row < node) ++i;
    first.push_back(i);
  }
}

}  // namespace odegraft
