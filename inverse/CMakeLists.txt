odegraft_module(inverse
  SOURCES
    src/correlation.cpp src/density.cpp src/diagnostics.cpp src/doubt.cpp src/experiment_cost.cpp
    src/fit.cpp src/fit_problem.cpp src/fit_summary.cpp src/invert.cpp src/least_squares.cpp
    src/local_fit.cpp src/misfit.cpp src/predict.cpp src/profile.cpp src/sampler.cpp src/search.cpp
    src/smoothing.cpp src/uncertainty.cpp src/weighting.cpp
  PUBLIC odegraft::core
  PRIVATE Ceres::ceres fmt::fmt
  HEADER_ONLY Boost::headers Eigen3::Eigen)

odegraft_tests(inverse
  SOURCES tests/fit_test.cpp tests/invert_test.cpp tests/real_cases_test.cpp
          tests/uncertainty_test.cpp
  LINK odegraft::inverse odegraft::plugin Ceres::ceres nlohmann_json::nlohmann_json)
