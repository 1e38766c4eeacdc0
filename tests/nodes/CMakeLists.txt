if(NOT TARGET swaflow::nodes)
  return()
endif()

swaflow_test(image SOURCES image_test.cpp landmarks_test.cpp LINK swaflow::nodes)
swaflow_test(graphs SOURCES filter_test.cpp random_graphs_test.cpp test_nodes.cpp LINK swaflow::nodes)
swaflow_test(face_steps AVX512 SOURCES face_steps_test.cpp LINK swaflow::nodes)

# The Python tests load this into the program, to see what a network would be given.
add_library(test_nodes MODULE test_nodes.cpp)
target_compile_options(test_nodes PRIVATE -O0)
target_link_libraries(test_nodes PRIVATE swaflow::nodes)
add_dependencies(tests test_nodes)
