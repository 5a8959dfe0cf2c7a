odegraft_module(solvers
  SOURCES
    src/band_lu.cpp src/carried_columns.cpp src/classical.cpp src/cvode_linear.cpp
    src/cvode_stepper.cpp src/decay_watch.cpp src/dynamics.cpp src/elimination.cpp
    src/explicit_stepper.cpp src/field.cpp src/growth_watch.cpp src/integrator.cpp
    src/lane_integrator.cpp src/pulse_watch.cpp src/radau_stepper.cpp src/radau_table.cpp
    src/resolution.cpp src/rosenbrock_method.cpp src/rosenbrock_stepper.cpp src/sundials_direct.cpp
    src/sundials_vector.cpp src/switches.cpp
  PUBLIC odegraft::core
  # CVODES alone: it has all of CVODE's symbols, and the two must not meet in one program.
  PRIVATE fmt::fmt hwy::hwy SUNDIALS::cvodes SUNDIALS::nvecserial
  HEADER_ONLY Boost::headers Eigen3::Eigen)

# Boost 1.74's uBLAS does not compile as C++20, and its checks throw on a singular matrix.
set_source_files_properties(src/rosenbrock_method.cpp PROPERTIES
  COMPILE_OPTIONS -std=c++17 COMPILE_DEFINITIONS BOOST_UBLAS_NDEBUG)

odegraft_tests(solvers
  SOURCES tests/conformance_test.cpp tests/kernel_test.cpp tests/pitfalls_test.cpp tests/stiff_test.cpp
  LINK odegraft::solvers odegraft::validation
       hwy::hwy nlohmann_json::nlohmann_json SUNDIALS::cvodes Boost::headers)

