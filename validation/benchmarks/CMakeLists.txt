odegraft_program(speed
  SOURCES classical.cpp inference.cpp peak.cpp ratios.cpp raw_cvode.cpp
  LINK odegraft::plugin odegraft::validation benchmark::benchmark Boost::headers Eigen3::Eigen
       fmt::fmt hwy::hwy SUNDIALS::cvodes SUNDIALS::nvecserial)
target_include_directories(speed PRIVATE . ${PROJECT_SOURCE_DIR}/surrogate/src)
