# The language level and warnings of every target in the project.
function(odegraft_configure target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  # A parent project that names no build type would otherwise get solvers ten times slower.
  target_compile_options(${target} PRIVATE "$<$<CONFIG:>:-O3;-DNDEBUG>")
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

# The library odegraft::<name>, with its public headers in include/odegraft/<name>. They need C++20
# unless STANDARD says otherwise. Its users do not need the libraries in HEADER_ONLY.
function(odegraft_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "STANDARD" "SOURCES;PUBLIC;PRIVATE;HEADER_ONLY")
  set(target odegraft_${name})
  add_library(${target} STATIC ${arg_SOURCES})
  add_library(odegraft::${name} ALIAS ${target})
  odegraft_configure(${target})
  if(NOT arg_STANDARD)
    set(arg_STANDARD 20)
  endif()
  target_compile_features(${target} INTERFACE cxx_std_${arg_STANDARD})
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    PRIVATE src)
  target_link_libraries(${target}
    PUBLIC ${arg_PUBLIC}
    PRIVATE ${arg_PRIVATE} "$<BUILD_INTERFACE:${arg_HEADER_ONLY}>")
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})

  if(NOT ODEGRAFT_INSTALL)  # A parent project builds only what it links.
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
    return()
  endif()
  install(TARGETS ${target} EXPORT ${target} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${target} NAMESPACE odegraft:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/odegraft)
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
