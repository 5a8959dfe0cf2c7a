# cmake -S . -B build -DCMAKE_PREFIX_PATH=ODEGRAFT_PREFIX
cmake_minimum_required(VERSION 3.25)
project(odegraft_in_c C Fortran)
set(CMAKE_C_STANDARD 99)

find_package(odegraft REQUIRED COMPONENTS hosts)

add_executable(cells_c cells.c)
add_executable(cells_fortran cells.f90 ${odegraft_FORTRAN_MODULE})
foreach(target cells_c cells_fortran)
  target_link_libraries(${target} PRIVATE odegraft::hosts)
endforeach()
set_target_properties(cells_fortran PROPERTIES LINKER_LANGUAGE Fortran)
