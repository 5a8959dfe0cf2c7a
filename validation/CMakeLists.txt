odegraft_module(validation
  SOURCES src/assessment.cpp src/conformance.cpp src/trial.cpp
  PUBLIC odegraft::core
  PRIVATE fmt::fmt)

odegraft_tests(validation SOURCES tests/trial_test.cpp LINK odegraft::validation odegraft::solvers)

if(ODEGRAFT_BENCHMARKS)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
  add_subdirectory(fuzz EXCLUDE_FROM_ALL)
endif()
