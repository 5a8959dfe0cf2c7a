cmake_minimum_required(VERSION 3.25)
project(odegraft VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Classical and neural ODE solvers behind one interface, with calibration on top")

include(CMakeDependentOption)
option(ODEGRAFT_INVERSE "Define odegraft::inverse, which needs Ceres" ON)
cmake_dependent_option(ODEGRAFT_PROGRAM "Build the command line"
                       ${PROJECT_IS_TOP_LEVEL} ODEGRAFT_INVERSE OFF)
cmake_dependent_option(ODEGRAFT_MPI "Build odegraft-mpi, the command line for mpiexec"
                       OFF ODEGRAFT_PROGRAM OFF)
cmake_dependent_option(ODEGRAFT_TESTS "Build the tests and examples"
                       ${PROJECT_IS_TOP_LEVEL} ODEGRAFT_PROGRAM OFF)
cmake_dependent_option(ODEGRAFT_BENCHMARKS "Define the benchmarks' targets" ON ODEGRAFT_TESTS OFF)
option(ODEGRAFT_INSTALL "Define the install rules and the package" ${PROJECT_IS_TOP_LEVEL})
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

foreach(module core solvers surrogate validation plugin hosts)
  add_subdirectory(${module})
endforeach()
if(ODEGRAFT_INVERSE)
  add_subdirectory(inverse)
endif()
if(ODEGRAFT_PROGRAM)
  add_subdirectory(cli)
endif()
if(ODEGRAFT_TESTS)
  add_subdirectory(examples)
endif()
if(ODEGRAFT_INSTALL)
  include(cmake/package.cmake)
endif()
