# cmake -S . -B build -DCMAKE_PREFIX_PATH=ODEGRAFT_PREFIX -DMFEM_PREFIX=CONDA_PREFIX
cmake_minimum_required(VERSION 3.25)
project(odegraft_in_mfem CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(odegraft REQUIRED COMPONENTS hosts)

# conda-forge's MFEM has no CMake package. With one that has, find_package(MFEM) replaces this.
add_library(mfem INTERFACE)
target_include_directories(mfem SYSTEM INTERFACE ${MFEM_PREFIX}/include)
foreach(name mfem HYPRE mpi)
  find_library(${name}_library ${name} PATHS ${MFEM_PREFIX}/lib NO_DEFAULT_PATH REQUIRED)
  target_link_libraries(mfem INTERFACE ${${name}_library})
endforeach()

foreach(name heat reaction_diffusion adapter_test)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE odegraft::hosts mfem)
  target_compile_definitions(${name} PRIVATE MODELS="${PROJECT_SOURCE_DIR}/../../models/")
endforeach()

find_package(GTest REQUIRED)
target_link_libraries(adapter_test PRIVATE GTest::gmock)
