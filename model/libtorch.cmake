# The library swaflow::swanet: all of model/ that needs LibTorch.
if(SWAFLOW_CUDA)
  enable_language(CUDA)
  # The architectures that LibTorch itself has code for. PTX alone would need a driver as new as the compiler.
  if(NOT DEFINED TORCH_CUDA_ARCH_LIST AND "$ENV{TORCH_CUDA_ARCH_LIST}" STREQUAL "")
    set(TORCH_CUDA_ARCH_LIST 5.0 6.0 7.0 7.5 8.0 8.6 9.0 10.0 12.0+PTX)
  endif()
endif()
# LibTorch has its profiler inside, but warns that it cannot find it.
set(kineto_LIBRARY torch)
find_package(Torch 2.10 REQUIRED)
if(Torch_VERSION VERSION_GREATER_EQUAL 2.12)
  message(FATAL_ERROR "swaflow needs LibTorch 2.10 or 2.11, whose Gloo types it declares, and this is ${Torch_VERSION}.")
endif()
find_package(Boost REQUIRED CONFIG)
find_package(OpenMP REQUIRED COMPONENTS CXX)

swaflow_library(swanet
  SOURCES libtorch_unity.cpp
          distributed/process_group.cpp
          distributed/rendezvous.cpp
          kernels/fused.cpp
          kernels/tile.cpp
          training/epoch_result.cpp training/run_folder.cpp training/self_test.cpp training/session.cpp
          training/sync.cpp training/teacher.cpp training/validation.cpp
  PUBLIC swaflow::model torch
  PRIVATE swaflow::convnet OpenMP::OpenMP_CXX Boost::headers nlohmann_json::nlohmann_json)
swaflow_always_link(swanet)
# LibTorch's Gloo header includes these, which it does not bring. process_group.cpp declares what it needs of them.
foreach(header algorithm common/error context rendezvous/store transport/device)
  file(CONFIGURE OUTPUT empty/gloo/${header}.h CONTENT "")
endforeach()
set_source_files_properties(distributed/process_group.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/empty)
# GCC warns falsely of Schema::other_keys, for options that are smaller than a map.
set_source_files_properties(libtorch_unity.cpp PROPERTIES COMPILE_OPTIONS -Wno-array-bounds)
set_source_files_properties(kernels/fused.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
# This one is entered only where simd::cpu() allows.
set_source_files_properties(kernels/tile.cpp PROPERTIES COMPILE_OPTIONS "-O2;-mavx512bf16;-mavx512vl")

if(SWAFLOW_CUDA)
  find_package(CUDAToolkit REQUIRED)
  target_sources(swaflow_swanet PRIVATE runtime/cuda_runtime.cpp kernels/render_kernel.cu)
  target_compile_definitions(swaflow_swanet PRIVATE SWAFLOW_CUDA)
  target_link_libraries(swaflow_swanet PRIVATE CUDA::cudart)
  set_target_properties(swaflow_swanet PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Shared)
endif()
