# AddressSanitizer cannot be combined with ThreadSanitizer.
if(SWAFLOW_SANITIZE MATCHES thread)
  return()
endif()

swaflow_test(render_job SOURCES render_job_test.cpp LINK swaflow::core)
target_compile_options(render_job_test PRIVATE -fsanitize=address)
target_link_options(render_job_test PRIVATE -fsanitize=address)

if(NOT TARGET swaflow::swanet)
  return()
endif()

# These run on a card in a CUDA build, and otherwise on the fake one.
find_package(OpenCV REQUIRED COMPONENTS imgcodecs imgproc)
swaflow_test(gpu AVX512 SOURCES cuda_test.cpp cuda_detector_test.cpp cuda_ranks_test.cpp
                 LINK swaflow::swanet swaflow::faces ${OpenCV_LIBS})
if(SWAFLOW_CUDA)
  return()
endif()

# The Python tests preload it into the program.
add_library(fake_gpu SHARED fake_gpu.cpp)
target_compile_options(fake_gpu PRIVATE -O0)
target_link_libraries(fake_gpu PRIVATE swaflow::swanet)
target_sources(gpu_test PRIVATE trace_test.cpp planted_faults_test.cpp)
target_link_libraries(gpu_test PRIVATE fake_gpu)
