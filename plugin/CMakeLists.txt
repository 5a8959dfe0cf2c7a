odegraft_module(plugin
  SOURCES src/solvers.cpp
  PUBLIC odegraft::solvers odegraft::surrogate
  PRIVATE fmt::fmt)

odegraft_tests(plugin SOURCES tests/pinn_test.cpp tests/solvers_test.cpp LINK odegraft::plugin odegraft::validation)
