# It links only with Clang, as in the preset "fuzz".
odegraft_program(fuzz SOURCES readers.cpp LINK odegraft::plugin fmt::fmt nlohmann_json::nlohmann_json)
target_include_directories(fuzz PRIVATE ${PROJECT_SOURCE_DIR}/surrogate/src)
target_compile_definitions(fuzz PRIVATE ODEGRAFT_STORED="${PROJECT_SOURCE_DIR}/cli/tests/stored")
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
