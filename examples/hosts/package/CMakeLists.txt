# An outside project, which takes odegraft from an install prefix or from a git repository:
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=ODEGRAFT_PREFIX
#   cmake -S . -B build -DODEGRAFT_URL=URL -DODEGRAFT_TAG=main
cmake_minimum_required(VERSION 3.25)
project(outside CXX)

if(ODEGRAFT_URL)
  include(FetchContent)
  FetchContent_Declare(odegraft GIT_REPOSITORY ${ODEGRAFT_URL} GIT_TAG ${ODEGRAFT_TAG})
  FetchContent_MakeAvailable(odegraft)
else()
  find_package(odegraft REQUIRED COMPONENTS hosts plugin inverse)
endif()
find_package(Threads REQUIRED)

add_executable(main_job main_job.cpp)
target_link_libraries(main_job PRIVATE odegraft::plugin odegraft::inverse)

add_executable(threads threads.cpp)
target_link_libraries(threads PRIVATE odegraft::hosts Threads::Threads)
target_compile_definitions(threads PRIVATE MODELS="${PROJECT_SOURCE_DIR}/../../models/")
