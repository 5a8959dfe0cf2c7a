odegraft_module(hosts
  STANDARD 17
  SOURCES src/backend.cpp src/c_interface.cpp src/global_stepper.cpp src/point_stepper.cpp
  PRIVATE odegraft::plugin fmt::fmt)
# Its headers include those few of the core's that keep to C++17.
target_include_directories(odegraft_hosts
  INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include>)

odegraft_tests(hosts
  SOURCES tests/allocation_test.cpp tests/global_stepper_test.cpp tests/guide_test.cpp
          tests/point_stepper_test.cpp
  LINK odegraft::hosts odegraft::plugin)
