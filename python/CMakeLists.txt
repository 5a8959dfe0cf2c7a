find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS
  src/command.cpp src/module.cpp src/solver.cpp src/stepper.cpp)
odegraft_configure(_core)
target_link_libraries(_core PRIVATE odegraft_commands OpenMP::OpenMP_CXX)
set_target_properties(_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS _core DESTINATION odegraft)
install(TARGETS odegraft DESTINATION ${SKBUILD_SCRIPTS_DIR})
