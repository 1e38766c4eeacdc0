if(SWAFLOW_CUDA)
  enable_language(CUDA)
endif()
find_package(Torch 2.10 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

swaflow_library(swanet SOURCES unity.cpp fused.cpp PUBLIC swaflow::model torch PRIVATE OpenMP::OpenMP_CXX)
set_source_files_properties(fused.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
