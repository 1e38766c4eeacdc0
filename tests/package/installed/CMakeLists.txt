cmake_minimum_required(VERSION 3.25)
project(installed CXX)

find_package(swaflow 0.1 REQUIRED COMPONENTS ${COMPONENT})
add_executable(program ${SOURCE})
target_link_libraries(program PRIVATE swaflow::${COMPONENT})
