odegraft_module(inverse
  SOURCES
    src/fit.cpp src/invert.cpp src/least_squares.cpp src/local_fit.cpp src/misfit.cpp
    src/smoothing.cpp src/uncertainty.cpp src/weighting.cpp
  PUBLIC odegraft::core
  PRIVATE Boost::headers Ceres::ceres Eigen3::Eigen fmt::fmt)

odegraft_tests(inverse
  SOURCES tests/fit_test.cpp tests/invert_test.cpp
  LINK odegraft::inverse odegraft::plugin Ceres::ceres nlohmann_json::nlohmann_json)
