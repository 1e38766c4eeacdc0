cmake_minimum_required(VERSION 3.25)
project(swaflow VERSION 0.1.0 DESCRIPTION "Dataflow graphs for facial expression recognition" LANGUAGES C CXX)

set(SWAFLOW_COMPONENT all CACHE STRING "Build up to: pipeline (oneTBB alone), nodes (no LibTorch) or all")
set_property(CACHE SWAFLOW_COMPONENT PROPERTY STRINGS pipeline nodes all)
option(SWAFLOW_CUDA "Build the CUDA kernels and the GPU path" OFF)
option(SWAFLOW_DEVELOPMENT "Offer the tests and examples, and make warnings errors" OFF)
set(SWAFLOW_SANITIZE "" CACHE STRING "What to pass to -fsanitize=")

include(GNUInstallDirs)
include(cmake/targets.cmake)

add_subdirectory(core)
foreach(folder pipeline datasets model nodes apps)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(SWAFLOW_DEVELOPMENT)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
