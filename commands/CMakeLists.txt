# What the command line and the Python package both do. It is not installed.
add_library(odegraft_commands STATIC
  src/arguments.cpp src/chart.cpp src/export.cpp src/fit.cpp src/fit_charts.cpp src/invert.cpp src/job.cpp
  src/json.cpp src/report.cpp src/result.cpp src/solve.cpp src/tabulate.cpp src/train.cpp
  src/table_values.cpp src/validate.cpp src/validation_charts.cpp)
odegraft_configure(odegraft_commands)
target_compile_definitions(odegraft_commands PUBLIC ODEGRAFT_VERSION="${PROJECT_VERSION}")
target_include_directories(odegraft_commands PUBLIC src PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(odegraft_commands
  PUBLIC odegraft::inverse odegraft::plugin odegraft::validation fmt::fmt
  PRIVATE Boost::headers CLI11::CLI11 nlohmann_json::nlohmann_json)

find_file(ODEGRAFT_CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED
          DOC "Chart.js 3, which each HTML report embeds")
set(parts skeleton style script library)
set(files page/report.html page/report.css page/report.js ${ODEGRAFT_CHART_JS})
foreach(part file IN ZIP_LISTS parts files)
  file(READ ${file} ${part})
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
configure_file(page/page.hpp.in page.hpp @ONLY)
