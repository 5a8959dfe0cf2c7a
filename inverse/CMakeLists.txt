odegraft_module(inverse
  SOURCES
    src/fit.cpp src/invert.cpp src/least_squares.cpp src/local_fit.cpp src/misfit.cpp
    src/smoothing.cpp src/uncertainty.cpp src/weighting.cpp
  PUBLIC odegraft::core
  PRIVATE Ceres::ceres fmt::fmt
  HEADER_ONLY Boost::headers Eigen3::Eigen)

odegraft_tests(inverse
  SOURCES tests/fit_test.cpp tests/invert_test.cpp
  LINK odegraft::inverse odegraft::plugin Ceres::ceres nlohmann_json::nlohmann_json)
