#include "smoother.hpp"

#include <utility>

namespace odegraft {
namespace {

constexpr Smoother::Lanes ones{1, 1, 1, 1, 1, 1, 1, 1};

Eigen::Map<const ArrayXd> lanes_of(const Triangle& sum, const double* entry) {
  return {entry, static_cast<Index>(sum.lanes())};
}

Eigen::Map<const RowMatrix> rows_of(const Triangle& sum) {
  const auto size = static_cast<Index>(sum.size());
  return {sum.at(0, 0), size, size + 1};
}

// Of a row and the entries of x from `first` on.
double dot(const double* row, const VectorXd& x, Index first) {
  double sum = 0;
  for (Index j = first; j < x.size(); ++j) sum += row[j - first] * x[j];
  return sum;
}

// The variance of row · x, where the covariance of x is kept as a Triangle with no constants.
double variance_of(const double* row, const Triangle& covariance) {
  const auto terms = rows_of(covariance);
  double sum = 0;
  for (Index i = 0; i < terms.rows(); ++i) {
    double product = row[i];
    for (Index j = i + 1; j < terms.rows(); ++j) product += terms(i, j) * row[j];
    sum += terms(i, i) * product * product;
  }
  return sum;
}

// Adds the covariance of `effect` times the leading variables of a policy's rows, about the values
// that it gives.
void add_freedom(Triangle& covariance, const Eigen::Ref<const RowMatrix>& effect,
                 const Eigen::Map<const RowMatrix>& rows, MatrixXd& moves) {
  moves.setZero(effect.rows() + 1, rows.rows());
  for (Index i = 0; i < rows.rows(); ++i) {
    moves.col(i).head(effect.rows()) = effect.col(i);
    for (Index j = 0; j < i; ++j) moves.col(i) -= rows(j, i) * moves.col(j);
    const double variance = 1 / rows(i, i);
    covariance.add(moves.col(i).data(), &variance);
  }
}

}  // namespace

Smoother::Smoother(const Record& record, const Path& path, const Statics& statics,
                   const Setting& setting, Index nodes)
    : record_(record),
      path_(path),
      statics_(statics),
      setting_(setting),
      n_(path.states.rows()),
      m_(path.inputs.rows()),
      nodes_(nodes),
      size_(n_),
      shape_maps_(m_),
      shape_steps_(m_, -1) {
  for (const double rho : setting.correlations) memory_at_.push_back(rho > 0 ? size_++ : -1);
  for (const Setting::Prior& prior : setting.priors)
    shape_at_.push_back(std::exchange(size_, size_ + prior.shape.size()));
  statics_at_ = std::exchange(size_, size_ + setting.statics);
  map_.setZero(size_, m_ + size_ + 1);
  for (Index j = statics_at_; j < size_; ++j) map_(j, m_ + j) = 1;
  row_.resize(map_.cols());
}

double Smoother::weight(Index input, Index node) const {
  const ArrayXd& weights = setting_.priors[input].weights;
  return weights.size() > 0 ? weights[node] : 1;
}

RowMatrix Smoother::start_rows(Index input) const {
  return setting_.priors[input].shape.start(1 / static_cast<double>(record_.nodes()));
}

// These three write rows over [x, 1].
void Smoother::add_input(Index input, double factor, double* row) const {
  const Shape& shape = setting_.priors[input].shape;
  row[shape_at_[input]] += factor;
  if (shape.is_stationary()) row[shape_at_[input] + shape.order] += factor;
}

void Smoother::raw_residual(std::size_t datum, double* row) const {
  const double* gradient = &path_.gradients(0, static_cast<Index>(datum));
  for (Index j = 0; j < size_; ++j)
    row[j] = j < n_ ? gradient[j] : (j < statics_at_ ? 0 : gradient[n_ + j - statics_at_]);
  row[size_] = path_.residuals[static_cast<Index>(datum)];
  for (Index j = 0; j < setting_.statics; ++j) row[size_] -= gradient[n_ + j] * path_.statics[j];
  for (Index i = 0; i < m_; ++i) {
    const double slope = gradient[n_ + statics_.size() + i];
    add_input(i, slope, row);
    row[size_] -= slope * path_.inputs(i, static_cast<Index>(record_.data[datum].row));
  }
}

void Smoother::whiten(std::size_t datum, double* row) const {
  const Record::Datum& x = record_.data[datum];
  const double rho = setting_.correlations[x.series];
  if (rho == 0 || !x.linked) return;
  row[memory_at_[x.series]] = -rho;
  Eigen::Map<VectorXd>(row, size_ + 1) *= 1 / std::sqrt(1 - rho * rho);
}

// With d for a change from the path, and u and u' for the inputs at the interval's two ends:
// next d(states) = Path::steps times [d(states), d(statics), du, du'].
void Smoother::make_map(Index node) {
  for (Index i = 0; i < m_; ++i) {
    const Shape& shape = setting_.priors[i].shape;
    const double h = record_.axes[shape.axis][node];
    if (std::abs(h - shape_steps_[i]) <= 1e-9 * h) continue;
    shape.step(shape_steps_[i] = h, shape_maps_[i]);
    map_.block(shape_at_[i], m_ + shape_at_[i], shape.size(), shape.size()) =
        shape_maps_[i].leftCols(shape.size());
    map_.col(i).segment(shape_at_[i], shape.size()) = shape_maps_[i].rightCols<1>();
  }
  const Index inputs = n_ + statics_.size();
  const auto step = path_.steps.middleCols(node * (inputs + 2 * m_), inputs + 2 * m_);
  for (Index r = 0; r < n_; ++r) {
    map_.row(r) = step(r, inputs + m_) * map_.row(shape_at_[0]);
    for (Index i = 1; i < m_; ++i) map_.row(r) += step(r, inputs + m_ + i) * map_.row(shape_at_[i]);
    double* by_x = &map_(r, m_);
    for (Index j = 0; j < n_; ++j) by_x[j] = step(r, j);
    for (Index j = 0; j < setting_.statics; ++j) {
      by_x[statics_at_ + j] = step(r, n_ + j);
      by_x[size_] -= step(r, n_ + j) * path_.statics[j];
    }
    for (Index i = 0; i < m_; ++i) {
      const Shape& shape = setting_.priors[i].shape;
      const double early = step(r, inputs + i);
      const double late = step(r, inputs + m_ + i);
      add_input(i, early, by_x);
      if (shape.is_stationary()) by_x[shape_at_[i] + shape.order] += late;
      by_x[size_] -= early * path_.inputs(i, node) + late * path_.inputs(i, node + 1);
    }
  }
  for (const Index at : memory_at_) {
    if (at >= 0) map_.row(at).setUnit(m_ + at);
  }
  for (std::size_t i = record_.first[node]; i < record_.first[node + 1]; ++i) {
    if (const Index at = memory_at_[record_.data[i].series]; at >= 0)
      raw_residual(i, &map_(at, m_));
  }
}

// From the free variables at the start, which are the shapes' and the statics, and 1, to x.
RowMatrix Smoother::start_map() const {
  const Index count = size_ - shape_at_[0];
  RowMatrix map = RowMatrix::Zero(size_, count + 1);
  map.bottomLeftCorner(count, count).setIdentity();
  const auto by_statics = path_.start.leftCols(setting_.statics);
  map.block(0, count - setting_.statics, n_, setting_.statics) = by_statics;
  map.col(count).head(n_) = -by_statics * path_.statics.head(setting_.statics);
  return map;
}

void Smoother::add_node(Triangle& sum, Index node, const Springs& springs) {
  row_.head(m_).setZero();
  for (std::size_t i = record_.first[node]; i < record_.first[node + 1]; ++i) {
    raw_residual(i, &row_[m_]);
    whiten(i, &row_[m_]);
    sum.add(row_.data(), ones.data());
  }
  for (Index i = 0; i < springs.weights.rows(); ++i) {
    row_.setZero();
    add_input(i, 1, &row_[m_]);
    row_[m_ + size_] = -springs.targets(i, node);
    sum.add(row_.data(), &springs.weights(i, node));
  }
}

Triangle Smoother::add_start(const Triangle& later, const ArrayXXd& strengths,
                             const Springs& springs) {
  const RowMatrix map = start_map();
  const Index count = map.cols() - 1;
  Triangle sum(count, later.lanes());
  VectorXd row(count + 1);
  for (Index i = 0; i < m_; ++i) {
    const Shape& shape = setting_.priors[i].shape;
    const RowMatrix rows = start_rows(i);
    for (const auto& own : rows.rowwise()) {
      row.setZero().segment(shape_at_[i] - shape_at_[0], shape.size()) = own;
      sum.add(row.data(), &strengths(0, i));
    }
  }
  const auto pull = [&](Index j, double weight, double target) {
    row.setUnit(count - setting_.statics + j)[count] = -target;
    sum.add(row.data(), ArrayXd::Constant(Triangle::wide, weight).eval().data());
  };
  for (Index j = 0; j < setting_.statics; ++j) {
    pull(j, setting_.variance / std::pow(statics_.deviations[j], 2), statics_.centres[j]);
    if (springs.damping.size() > 0) pull(j, springs.damping[j], path_.statics[j]);
  }
  sum.add_through(later, m_, map.data());
  return sum;
}

// `strengths` is [lane][input]. The determinant is that of the posterior's precision over the
// prior's.
Triangle Smoother::sweep(const ArrayXXd& strengths, const Springs& springs,
                         ArrayXd& log_determinant) {
  const Index lanes = strengths.rows();
  Triangle now(m_ + size_, lanes);
  Triangle later = now;
  add_node(later, nodes_ - 1, springs);
  log_determinant.setZero(lanes);
  Lanes product = ones;
  const Index stride = m_ * map_.cols();
  if (lanes == 1) policies_.resize((nodes_ - 1) * stride);
  for (Index node = nodes_ - 2; node >= 0; --node) {
    make_map(node);
    now.clear();
    for (Index i = 0; i < m_; ++i) {
      for (Index l = 0; l < lanes; ++l) now.pivot(i)[l] = strengths(l, i) * weight(i, node);
    }
    now.add_through(later, m_, map_.data());
    add_node(now, node, springs);
    for (Index i = 0; i < m_; ++i) {
      for (Index l = 0; l < lanes; ++l) {
        product[l] *= now.pivot(i)[l] / (strengths(l, i) * weight(i, node));
        if (product[l] > 1e100) log_determinant[l] += std::log(std::exchange(product[l], 1));
      }
    }
    if (lanes == 1) std::copy_n(now.at(0, 0), stride, &policies_[node * stride]);
    std::swap(now, later);
  }
  Triangle first = add_start(later, strengths, springs);
  log_determinant += lanes_of(first, product.data()).log();
  for (std::size_t j = 0; j < first.size(); ++j)
    log_determinant += lanes_of(first, first.pivot(j)).log();
  return first;
}

Smoother::Evidence Smoother::weigh(std::size_t input, const Lanes& strengths) {
  ArrayXXd all(Triangle::wide, m_);
  for (Index i = 0; i < m_; ++i) all.col(i) = setting_.priors[i].strength;
  all.col(static_cast<Index>(input)) = ArrayXd::Map(strengths.data(), Triangle::wide);
  ArrayXd deviances;
  const Triangle first = sweep(all, {}, deviances);

  const auto data = std::span(record_.data).first(record_.first[nodes_]);
  auto spare = static_cast<double>(data.size());
  for (Index i = 0; i < m_; ++i) {
    const RowMatrix rows = start_rows(i);
    deviances -= static_cast<double>(rows.rows()) * all.col(i).log() +
                 2 * rows.diagonal().array().log().sum();
    spare -= static_cast<double>(rows.cols() - rows.rows());
  }
  ArrayXd links = ArrayXd::Zero(std::ssize(setting_.correlations));
  for (const Record::Datum& x : data) links[static_cast<Index>(x.series)] += x.linked ? 1 : 0;
  deviances +=
      (links * (-ArrayXd::Map(setting_.correlations.data(), links.size()).square()).log1p()).sum();

  Evidence result{};
  std::ranges::copy(deviances, result.complexities.begin());
  const double seen = static_cast<double>(data.size()) / static_cast<double>(record_.data.size());
  const ArrayXd least = lanes_of(first, first.least()) + seen * path_.floor;
  const ArrayXd variances = (least / std::max(spare, 1.0)).max(setting_.least_variance);
  deviances += least / variances + spare * variances.log();
  for (std::size_t l = 0; l < Triangle::wide; ++l) {
    const auto at = static_cast<Index>(l);
    result.deviances[l] = std::isfinite(deviances[at]) ? deviances[at] : infinity;
    result.variances[l] = variances[at];
  }
  return result;
}

bool Smoother::solve(const Springs& springs) {
  ArrayXd log_determinant;
  first_ = sweep(
      ArrayXXd::NullaryExpr(1, m_, [&](Index, Index i) { return setting_.priors[i].strength; }),
      springs, log_determinant);
  return log_determinant.allFinite();
}

Eigen::Map<const RowMatrix> Smoother::policy(Index node) const {
  return {&policies_[node * m_ * map_.cols()], m_, map_.cols()};
}

// Returns [w, x, 1] at the start, and sets the forecast's statics and the penalty so far.
VectorXd Smoother::first_variables(Forecast& forecast) const {
  const auto rows = rows_of(*first_);
  VectorXd free(rows.cols());
  free << rows.leftCols(rows.rows()).triangularView<Eigen::UnitUpper>().solve(-rows.rightCols<1>()),
      1;
  VectorXd x(map_.cols());
  x << VectorXd::Zero(m_), start_map() * free, 1;
  forecast.path.statics = path_.statics;
  forecast.path.statics.head(setting_.statics) = x.segment(m_ + statics_at_, setting_.statics);
  forecast.penalty =
      setting_.variance *
      (forecast.path.statics - statics_.centres).cwiseQuotient(statics_.deviations).squaredNorm();
  for (Index i = 0; i < m_; ++i) {
    const auto& [shape, strength, weights] = setting_.priors[i];
    forecast.penalty +=
        strength * (start_rows(i) * x.segment(m_ + shape_at_[i], shape.size())).squaredNorm();
  }
  return x;
}

void Smoother::read_inputs(const VectorXd& x, std::span<const Range> bounds, double* inputs) const {
  for (Index i = 0; i < m_; ++i) {
    const Shape& shape = setting_.priors[i].shape;
    inputs[i] =
        x[m_ + shape_at_[i]] + (shape.is_stationary() ? x[m_ + shape_at_[i] + shape.order] : 0);
    if (!bounds.empty()) inputs[i] = std::clamp(inputs[i], bounds[i].low, bounds[i].high);
  }
}

Forecast Smoother::follow(Plant* plant, std::span<const Range> bounds) {
  Forecast forecast{.path = {MatrixXd(m_, nodes_)}, .noises = ArrayXXd(m_, nodes_ - 1)};
  Path& path = forecast.path;
  // A wild step can make a system very stiff.
  path.most_solver_steps = 20 * path_.solver_steps + 100 * record_.nodes() + 10'000;
  VectorXd x = first_variables(forecast);
  VectorXd next(size_);
  const bool steers = plant != nullptr && plant->goes_stepwise();
  read_inputs(x, bounds, path.inputs.data());
  if (steers && !plant->begin(path)) return forecast;
  for (Index node = 0;; ++node) {
    if (steers && !plant->observe(path, node)) return forecast;
    if (steers) x.segment(m_, n_) = path.states.col(node) - path_.states.col(node);
    for (std::size_t i = record_.first[node]; i < record_.first[node + 1]; ++i) {
      raw_residual(i, row_.data());
      forecast.rss += std::pow(dot(row_.data(), x, m_) / record_.data[i].weight, 2);
      whiten(i, row_.data());
      forecast.misfit += std::pow(dot(row_.data(), x, m_), 2);
    }
    if (node + 1 == nodes_) break;
    for (Index i = m_ - 1; i >= 0; --i) {
      forecast.noises(i, node) = x[i] = -dot(policy(node).row(i).data() + i + 1, x, i + 1);
      forecast.penalty += setting_.priors[i].strength * weight(i, node) * x[i] * x[i];
    }
    make_map(node);
    for (Index j = 0; j < size_; ++j) next[j] = dot(&map_(j, 0), x, 0);
    x.segment(m_, size_) = next;
    read_inputs(x, bounds, &path.inputs(0, node + 1));
    if (!next.allFinite())
      path.status = {Outcome::not_finite, record_.times[node],
                     "The inversion's step is not finite."};
    if (!path.status.ok() || (steers && !plant->step(path, node))) return forecast;
  }
  if (plant != nullptr && (steers || plant->simulate(path))) forecast.misfit = misfit(path);
  return forecast;
}

double Smoother::misfit(const Path& path) const {
  std::vector<double> last(setting_.correlations.size());
  double sum = 0;
  for (Index i = 0; i < path.residuals.size(); ++i) {
    const Record::Datum& x = record_.data[i];
    const double rho = x.linked ? setting_.correlations[x.series] : 0;
    sum += std::pow(path.residuals[i] - rho * std::exchange(last[x.series], path.residuals[i]), 2) /
           (1 - rho * rho);
  }
  return sum;
}

// The covariance of x goes forwards under the policy, and each w adds what the data leave open in
// it.
Variances Smoother::variances() {
  Variances result{ArrayXXd(m_, nodes_), ArrayXXd(m_, nodes_ - 1), ArrayXd(setting_.statics)};
  Triangle now(size_, 1);
  Triangle next = now;
  const RowMatrix start = start_map();
  MatrixXd moves;
  add_freedom(now, start.leftCols(start.cols() - 1), rows_of(*first_), moves);
  for (Index j = 0; j < setting_.statics; ++j)
    result.statics[j] = variance_of(row_.setUnit(statics_at_ + j).data(), now);
  RowMatrix gains(m_, size_);
  RowMatrix closed_loop = RowMatrix::Zero(size_, size_ + 1);  // Transposed.
  for (Index node = 0;; ++node) {
    for (Index i = 0; i < m_; ++i) {
      add_input(i, 1, row_.setZero().data());
      result.inputs(i, node) = variance_of(row_.data(), now);
    }
    for (std::size_t i = record_.first[node]; i < record_.first[node + 1]; ++i) {
      raw_residual(i, row_.data());
      whiten(i, row_.data());
      result.freedom += variance_of(row_.data(), now);
    }
    if (node + 1 == nodes_) return result;
    make_map(node);
    const auto rows = policy(node);
    closed_loop.leftCols(size_) = map_.middleCols(m_, size_).transpose();
    for (Index i = m_ - 1; i >= 0; --i) {
      gains.row(i) = -rows.row(i).segment(m_, size_);
      for (Index j = i + 1; j < m_; ++j) gains.row(i) -= rows(i, j) * gains.row(j);
      result.noises(i, node) = 1 / rows(i, i) + variance_of(&gains(i, 0), now);
      for (Index j = 0; j < size_; ++j) {
        for (Index k = 0; k < size_; ++k) closed_loop(j, k) += gains(i, j) * map_(k, i);
      }
    }
    next.clear();
    next.add_through(now, 0, closed_loop.data());
    add_freedom(next, map_.leftCols(m_), rows, moves);
    std::swap(now, next);
  }
}

}  // namespace odegraft
