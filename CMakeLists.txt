cmake_minimum_required(VERSION 3.25)
project(odegraft VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Classical and neural ODE solvers behind one interface, with calibration on top")

option(ODEGRAFT_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(ODEGRAFT_BENCHMARKS "Define the benchmarks' targets" ${PROJECT_IS_TOP_LEVEL})
option(ODEGRAFT_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

if(ODEGRAFT_TESTS)
  enable_testing()
endif()

foreach(module core solvers surrogate inverse validation plugin cli examples)
  add_subdirectory(${module})
endforeach()
