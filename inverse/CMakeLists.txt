odegraft_module(inverse
  SOURCES
    src/arrow_cholesky.cpp src/calibration_errors.cpp src/correlation.cpp src/density.cpp
    src/diagnostics.cpp src/directions.cpp src/experiment_cost.cpp src/fit.cpp src/fit_problem.cpp
    src/fit_summary.cpp src/learning.cpp src/least_squares.cpp src/local_fit.cpp src/misfit.cpp
    src/packing.cpp src/predict.cpp src/profile.cpp src/sampler.cpp src/search.cpp src/stand_in.cpp
    src/tabulate.cpp src/term_fit.cpp src/trust_region.cpp src/twins.cpp src/uncertainty.cpp
    src/uncertainty_warnings.cpp src/variance_components.cpp
    src/invert/bounded.cpp src/invert/descent.cpp src/invert/description.cpp
    src/invert/excess_noise.cpp src/invert/frozen_network.cpp src/invert/invert.cpp
    src/invert/other_fits.cpp src/invert/plant.cpp src/invert/record.cpp src/invert/shape.cpp
    src/invert/smoother.cpp src/invert/statics.cpp src/invert/steps.cpp src/invert/strength.cpp
    src/invert/triangle.cpp src/invert/tuning.cpp
  PUBLIC odegraft::core
  PRIVATE Ceres::ceres fmt::fmt hwy::hwy
  HEADER_ONLY Boost::headers Eigen3::Eigen)

target_compile_options(odegraft_inverse PRIVATE -fopenmp-simd)

odegraft_tests(inverse
  SOURCES tests/fit_test.cpp tests/invert_test.cpp tests/real_cases_test.cpp
          tests/learning_test.cpp tests/uncertainty_test.cpp
  LINK odegraft::inverse odegraft::plugin Ceres::ceres hwy::hwy
       nlohmann_json::nlohmann_json)
