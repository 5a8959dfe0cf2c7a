odegraft_module(surrogate
  SOURCES
    src/collocation.cpp src/data_loss.cpp src/descent.cpp src/design.cpp src/encoder.cpp
    src/encoder_design.cpp src/error_step.cpp src/examples.cpp src/flow_map.cpp src/guard.cpp
    src/held_out.cpp src/joint.cpp src/kernels.cpp src/later_states.cpp src/linear_algebra.cpp
    src/loss.cpp src/network.cpp src/onnx.cpp src/optimizer.cpp src/pinn/ansatz.cpp
    src/pinn/solver.cpp src/pinn/window_network.cpp src/pool.cpp src/recorded_cases.cpp
    src/residual.cpp src/safetensors.cpp src/surrogate.cpp src/surrogate_file.cpp
    src/surrogate_solver.cpp src/train.cpp src/training_block.cpp src/trunk.cpp
  PUBLIC odegraft::core
  PRIVATE fmt::fmt hwy::hwy
  HEADER_ONLY Boost::headers Eigen3::Eigen nlohmann_json::nlohmann_json)

target_include_directories(odegraft_surrogate SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

odegraft_tests(surrogate
  SOURCES tests/file_test.cpp tests/network_test.cpp tests/solver_test.cpp tests/train_test.cpp
  LINK odegraft::surrogate odegraft::solvers hwy::hwy)

# With checks on its accumulators too, training would take thirty times as long. The matrices'
# bounds are still checked.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  set_source_files_properties(src/kernels.cpp PROPERTIES
    COMPILE_OPTIONS "-O3;-fno-sanitize=undefined;-fno-sanitize-address-use-after-scope")
endif()
