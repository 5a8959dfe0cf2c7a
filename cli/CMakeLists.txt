add_library(odegraft_commands OBJECT
  src/arguments.cpp src/fit.cpp src/invert.cpp src/job.cpp src/json.cpp src/run.cpp
  src/solve.cpp src/tabulate.cpp src/train.cpp src/validate.cpp)
odegraft_configure(odegraft_commands)
target_compile_definitions(odegraft_commands PRIVATE ODEGRAFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(odegraft_commands
  PUBLIC odegraft::inverse odegraft::plugin odegraft::validation
  PRIVATE CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)

function(odegraft_command_line target main)
  add_executable(${target} ${main})
  odegraft_configure(${target})
  target_link_libraries(${target} PRIVATE odegraft_commands ${ARGN})
  # So that it still finds a library from outside the system's folders once it is installed.
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  if(ODEGRAFT_INSTALL)
    install(TARGETS ${target})
  endif()
endfunction()

odegraft_command_line(odegraft src/main.cpp)
if(ODEGRAFT_MPI)
  odegraft_command_line(odegraft-mpi src/main_mpi.cpp odegraft::hosts MPI::MPI_CXX OpenMP::OpenMP_CXX)
endif()

odegraft_tests(cli SOURCES tests/cli_test.cpp LINK odegraft::core nlohmann_json::nlohmann_json)
if(ODEGRAFT_TESTS)
  add_dependencies(cli_tests odegraft)
  target_compile_definitions(cli_tests PRIVATE ODEGRAFT_PROGRAM="$<TARGET_FILE:odegraft>")
endif()
