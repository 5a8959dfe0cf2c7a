#pragma once

#include <odegraft/core/domain.hpp>
#include <odegraft/core/system.hpp>

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace odegraft {

/// A parameter to estimate, starting from its value in the case.
struct FreeParameter {
  std::size_t index = 0;
  double min = -infinity;
  double max = infinity;
  bool log_scale = false;  ///< For a positive parameter whose order of magnitude is unknown.
};

/// How an observable is measured.
struct Noise {
  std::optional<double> sigma;  ///< The standard deviation, if known.
  bool log_scale = false;       ///< Errors are relative: residuals are differences of logarithms.
};

/// What a fit learned besides the values: the [calibration] table of a fitted model.
struct Calibration {
  struct Residuals {
    std::string observable;
    double sigma = 0;        ///< Their standard deviation, of logarithms where noise is "log".
    double correlation = 0;  ///< Between one sample and the next.
  };
  std::vector<std::string> parameters;
  std::vector<double> covariance;  ///< [parameter][parameter]; NaN where undetermined.
  std::vector<Residuals> residuals;
};

/// The contents of a model file.
struct Model {
  System system;
  std::vector<FreeParameter> free_parameters;
  std::vector<Noise> noise;  ///< One per observable.
  std::optional<Domain> domain;
  std::optional<Calibration> calibration;
  std::string source;  ///< The file's text.
};

/// Mistakes throw InputError with the file, the line and the remedy.
Model load_model(const std::filesystem::path& path);
/// `file` is the name that messages give to `text`.
Model parse_model(std::string text, const std::string& file = "model");

/// The model's file with the parameters and initial states of `fitted`, and `calibration` in
/// place of any earlier one. The rest of the text, comments included, stays as it is.
std::string fitted_model_text(const Model& model, const Case& fitted,
                              const Calibration& calibration);

}  // namespace odegraft
