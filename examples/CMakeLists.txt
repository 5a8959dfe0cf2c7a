odegraft_program(first SOURCES first.cpp LINK odegraft::plugin)
odegraft_program(demo SOURCES demo.cpp
  LINK odegraft::inverse odegraft::plugin odegraft::validation fmt::fmt)
add_test(NAME Examples.First COMMAND first)
add_test(NAME Examples.Demo COMMAND demo)
odegraft_program(own_backend SOURCES own_backend.cpp LINK odegraft::plugin odegraft::validation)
add_test(NAME Examples.OwnBackend COMMAND own_backend)
odegraft_program(calibrate SOURCES calibrate.cpp LINK odegraft::inverse odegraft::plugin Ceres::ceres)
add_test(NAME Examples.Calibrate COMMAND calibrate)
