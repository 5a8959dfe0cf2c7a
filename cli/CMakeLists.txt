function(odegraft_command_line target main)
  add_executable(${target} ${main} src/run.cpp)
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
  target_compile_definitions(cli_tests PRIVATE ODEGRAFT_PROGRAM="$<TARGET_FILE:odegraft>"
                             ODEGRAFT_STORED="${CMAKE_CURRENT_SOURCE_DIR}/tests/stored")
endif()
