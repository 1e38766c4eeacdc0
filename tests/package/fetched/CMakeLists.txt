cmake_minimum_required(VERSION 3.25)
project(fetched CXX)

include(FetchContent)
set(SWAFLOW_COMPONENT pipeline)
FetchContent_Declare(swaflow GIT_REPOSITORY ${URL} GIT_TAG main)
FetchContent_MakeAvailable(swaflow)

add_executable(squares ../squares.cpp)
target_link_libraries(squares PRIVATE swaflow::pipeline)
