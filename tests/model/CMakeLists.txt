if(TARGET swaflow::model)
  swaflow_test(model SOURCES files_test.cpp LINK swaflow::model)
endif()
if(NOT TARGET swaflow::swanet)
  return()
endif()

swaflow_test(swanet SOURCES network_test.cpp trainer_test.cpp LINK swaflow::swanet)

# The Python tests compare what this program prints with PyTorch.
add_executable(model_probe probe.cpp)
target_compile_options(model_probe PRIVATE -O0)
target_link_libraries(model_probe PRIVATE swaflow::swanet)
add_dependencies(tests model_probe)
