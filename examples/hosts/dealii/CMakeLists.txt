# cmake -S . -B build -DCMAKE_PREFIX_PATH=ODEGRAFT_PREFIX
#
# deal.II loads a SUNDIALS of its own, so odegraft must be built with that same one.
cmake_minimum_required(VERSION 3.25)
project(odegraft_in_dealii C CXX)

find_package(deal.II 9.4 REQUIRED)
find_package(odegraft REQUIRED COMPONENTS hosts)

foreach(name diffusion reaction_diffusion)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} odegraft::hosts)  # With no PRIVATE, as deal.II's macro requires.
  deal_ii_setup_target(${name} RELEASE)
  target_compile_definitions(${name} PRIVATE MODELS="${PROJECT_SOURCE_DIR}/../../models/")
endforeach()
