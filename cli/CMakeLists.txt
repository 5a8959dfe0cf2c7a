add_executable(odegraft
  src/arguments.cpp src/fit.cpp src/invert.cpp src/job.cpp src/json.cpp src/main.cpp
  src/solve.cpp src/train.cpp src/validate.cpp)
odegraft_configure(odegraft)
target_compile_definitions(odegraft PRIVATE ODEGRAFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(odegraft PRIVATE
  odegraft::inverse odegraft::plugin odegraft::validation
  CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
install(TARGETS odegraft)

odegraft_tests(cli SOURCES tests/cli_test.cpp LINK odegraft::core nlohmann_json::nlohmann_json)
if(ODEGRAFT_TESTS)
  add_dependencies(cli_tests odegraft)
  target_compile_definitions(cli_tests PRIVATE ODEGRAFT_PROGRAM="$<TARGET_FILE:odegraft>")
endif()
