#include <odegraft/core/file.hpp>

#include <nlohmann/json.hpp>

#include "synthetic.hpp"

namespace odegraft {
namespace {

struct RealData {
  explicit RealData(const std::filesystem::path& folder)
      : model(load_model(folder / "model.toml")),
        data(real_data(model, folder / "data.csv")),
        expected(nlohmann::json::parse(read_file(folder / "expected.json"))) {}

  Model model;
  std::vector<Experiment> data;
  nlohmann::json expected;
};

void expect_digits(double value, const nlohmann::json& exact, int digits) {
  EXPECT_NEAR(value / exact.get<double>(), 1, std::pow(10, -digits));
}

class RealCase : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Published, RealCase,
                         testing::Values("alpha_pinene", "boehm", "gas_oil", "lynx_hare",
                                         "nist_boxbod", "nist_misra1a", "tclab", "theophylline"),
                         [](const auto& x) { return std::string(x.param); });

TEST(RealFiles, WorkAsTheyWereLoggedOrPublished) {
  ODEGRAFT_REAL_CASE(tclab, "tclab");
  const auto rss = [](const std::filesystem::path& file, const TableOptions& options = {}) {
    const Model model = load_model(file.parent_path() / "model.toml");
    const Dataset data = read_experiments(Table(read_file(file), file), model.system,
                                          model.system.default_case(), options);
    return fit_model(model, data.experiments, {.starts = 1, .intervals = Intervals::linear}).rss;
  };
  EXPECT_EQ(rss(tclab / "as_logged.csv"), rss(tclab / "data.csv"));
  EXPECT_LT(rss(tclab / "step_as_logged.csv"), 26);
  const auto drug = tclab / "../theophylline";
  EXPECT_EQ(
      rss(drug / "as_published.csv", {.columns = {{"experiment", "Subject"}, {"conc", "DV"}}}),
      rss(drug / "data.csv"));
}

TEST_P(RealCase, ReachesItsOptimum) {
  ODEGRAFT_REAL_CASE(folder, GetParam());
  const RealData real(folder);
  const auto& optimum = real.expected["optimum"];
  const FitSummary summary = fit_model(real.model, real.data);
  EXPECT_TRUE(summary.converged);
  expect_digits(summary.rss, optimum["rss"], 6);
  EXPECT_EQ(summary.alternatives.size(), folder.filename() == "theophylline" ? 1 : 0);
  if (folder.filename() == "boehm") {
    const Estimate& k_imp_homo = summary.parameters[4];
    EXPECT_TRUE(k_imp_homo.lower && !k_imp_homo.upper);
  } else if (folder.filename() == "tclab") {
    for (const Estimate& x : summary.parameters)
      EXPECT_EQ(x.standard_error || x.upper, x.name == "Ua");
  } else {
    for (const Estimate& x : summary.parameters) {
      expect_digits(x.value, optimum["parameters"][x.name], 6);
      expect_digits(x.standard_error.value_or(0), optimum["stderr"][x.name], 4);
    }
  }
}

// NIST's certified values, with b2 in units of `rate_unit`.
void expect_certified(const RealData& real, double rate_unit = 1) {
  const auto& published = real.expected["published"];
  for (const Estimate& x : fit_model(real.model, real.data).parameters) {
    const double unit = x.name == "b2" ? rate_unit : 1;
    expect_digits(x.value / unit, published["parameters"][x.name], 6);
    expect_digits(x.standard_error.value_or(0) / unit, published["standard_errors"][x.name], 4);
  }
}

TEST(Nist, Misra1aFromBothStartsAndInOtherUnits) {
  ODEGRAFT_REAL_CASE(folder, "nist_misra1a");
  for (const std::vector<double>& start : {std::vector{500.0, 1e-4}, {250, 5e-4}}) {
    RealData real(folder);
    real.data[0].conditions.parameters = start;
    expect_certified(real);
    for (double& t : real.data[0].times) t *= 1e6;
    expect_certified(real, 1e-6);
  }
}

TEST(Nist, BoxBodFromBothStartsAndWithEveryRowDoubled) {
  ODEGRAFT_REAL_CASE(folder, "nist_boxbod");
  RealData real(folder);
  expect_certified(real);
  real.data[0].conditions.parameters = {100, 0.75};
  expect_certified(real);

  const std::string table = read_file(folder / "data.csv");
  const FitSummary doubled = fit_text(real.model, table + table.substr(table.find('\n')));
  expect_digits(doubled.parameters[0].value, real.expected["published"]["parameters"]["b1"], 6);
  EXPECT_NEAR(doubled.rss, 2336.0177532, 1e-5);
  EXPECT_NEAR(*doubled.parameters[0].standard_error, 7.813681, 2e-6);
  EXPECT_NEAR(*doubled.parameters[1].standard_error, 0.0661295, 1e-7);
}

TEST(Theophylline, EachSubjectMatchesThePublishedTable) {
  ODEGRAFT_REAL_CASE(folder, "theophylline");
  RealData real(folder);
  for (FreeParameter& x : real.model.free_parameters) x.per_experiment = true;
  const FitSummary summary = fit_model(real.model, real.data);
  const auto& published = real.expected["published"]["per_subject"];
  ASSERT_EQ(summary.parameters.size(), 36);
  for (const Estimate& x : summary.parameters) {
    EXPECT_NEAR(x.value, published["parameters"][x.experiment][x.name].get<double>(),
                x.name == "lKa" ? 5.1e-4 : 5.1e-3)
        << x.label();
  }
  EXPECT_NEAR(summary.calibration.residuals[0].sigma, 0.7, 1e-3);
}

}  // namespace
}  // namespace odegraft
