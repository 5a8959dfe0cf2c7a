#pragma once

#include <odegraft/core/calibration.hpp>
#include <odegraft/core/domain.hpp>
#include <odegraft/core/system.hpp>

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace odegraft {

/// The contents of a model file.
struct Model {
  System system;
  std::vector<FreeParameter> free_parameters;  ///< Those marked `fit = true`.
  /// Those that are not, but have bounds, a scale or a prior in case they are to be fitted.
  std::vector<FreeParameter> fixed_parameters;
  std::vector<Noise> noise;  ///< One per observable.
  std::optional<Domain> domain;
  std::optional<Calibration> calibration;
  std::string source;      ///< The file's text.
  bool states_t0 = false;  ///< Or else it is 0 by default.

  /// The parameter or the initial state called `name`, with any bounds, scale and prior that the
  /// file gives it.
  [[nodiscard]] FreeParameter free_parameter(std::string_view name) const;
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
