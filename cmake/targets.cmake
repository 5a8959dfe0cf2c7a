# The language level and warnings of every target in the project.
function(odegraft_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # Nothing here reads errno or traps after arithmetic, and allowing for it stops vectorisation.
  target_compile_options(${target} PRIVATE
    -fno-math-errno -fno-trapping-math 
    -Wall -Wextra -Wshadow -Wno-missing-field-initializers
    $<$<BOOL:${ODEGRAFT_WERROR}>:-Werror>)
  # Threads are spent on whole cases; Eigen's own would change results with their number.
  target_compile_definitions(${target} PRIVATE EIGEN_DONT_PARALLELIZE)
  # Kernels are built for AVX-512, AVX2 and the baseline; the sets between are rare now.
  target_compile_definitions(${target} PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)")
endfunction()

# The library odegraft::<name>, with its public headers in include/odegraft/<name>.
function(odegraft_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  set(target odegraft_${name})
  add_library(${target} STATIC ${arg_SOURCES})
  add_library(odegraft::${name} ALIAS ${target})
  odegraft_configure(${target})
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    PRIVATE src)
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  install(TARGETS ${target})
  install(DIRECTORY include/ TYPE INCLUDE)
endfunction()

# A program that reads the example models: a test, a benchmark or an example.
function(odegraft_program target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${target} ${arg_SOURCES})
  odegraft_configure(${target})
  target_link_libraries(${target} PRIVATE ${arg_LINK})
  target_compile_definitions(${target} PRIVATE
    ODEGRAFT_MODELS="${PROJECT_SOURCE_DIR}/examples/models")
endfunction()

# The program <name>_tests, which also sees its module's private headers.
function(odegraft_tests name)
  if(NOT ODEGRAFT_TESTS)
    return()
  endif()
  odegraft_program(${name}_tests ${ARGN})
  target_include_directories(${name}_tests PRIVATE src ${PROJECT_SOURCE_DIR}/core/tests)
  target_link_libraries(${name}_tests PRIVATE GTest::gmock_main fmt::fmt)
  # Optimising test bodies would double their build time and speed up nothing.
  target_compile_options(${name}_tests PRIVATE -O0)
  include(GoogleTest)
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
endfunction()
