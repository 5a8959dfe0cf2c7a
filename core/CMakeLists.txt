odegraft_module(core
  SOURCES
    src/accuracy.cpp src/calibration.cpp src/column_matcher.cpp src/csv_scanner.cpp
    src/csv_writer.cpp src/derivatives.cpp src/domain.cpp src/evaluator.cpp src/experiment.cpp
    src/file.cpp src/formula.cpp src/formulas.cpp src/graph.cpp src/huge_pages.cpp src/input.cpp
    src/interval.cpp src/landmarks.cpp src/learned_term.cpp src/local_numbers.cpp
    src/measurement.cpp src/model.cpp src/model_calibration.cpp src/model_domain.cpp
    src/model_terms.cpp src/parallel.cpp src/random.cpp src/scope.cpp src/session.cpp src/solver.cpp
    src/spread.cpp src/system.cpp src/table.cpp src/tape.cpp src/tape_lanes.cpp src/term_bench.cpp
    src/term_watch.cpp src/text.cpp src/time_stamp.cpp src/toml_reader.cpp src/windows.cpp
  PRIVATE fmt::fmt hwy::hwy OpenMP::OpenMP_CXX tomlplusplus::tomlplusplus
  HEADER_ONLY Boost::headers)

odegraft_tests(core
  SOURCES tests/formula_test.cpp tests/model_test.cpp tests/table_test.cpp
  LINK odegraft::core hwy::hwy)
