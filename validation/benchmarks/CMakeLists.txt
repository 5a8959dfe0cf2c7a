odegraft_program(speed
  SOURCES advance.cpp classical.cpp inference.cpp peak.cpp ratios.cpp raw_cvode.cpp
  LINK odegraft::plugin odegraft::validation benchmark::benchmark Boost::headers Eigen3::Eigen
       fmt::fmt hwy::hwy SUNDIALS::cvodes SUNDIALS::nvecserial)
target_include_directories(speed PRIVATE . ${PROJECT_SOURCE_DIR}/surrogate/src)

odegraft_program(guard SOURCES guard.cpp LINK odegraft::plugin odegraft::validation fmt::fmt)
target_include_directories(guard PRIVATE ${PROJECT_SOURCE_DIR}/surrogate/tests)

foreach(name fits sampling)
  odegraft_program(${name} SOURCES ${name}.cpp LINK odegraft::inverse odegraft::plugin fmt::fmt)
endforeach()
odegraft_program(features SOURCES features.cpp
  LINK odegraft_commands odegraft::hosts nlohmann_json::nlohmann_json)
