if(NOT TARGET swaflow::swanet)
  return()
endif()

# The Python tests load this into each rank, to see its steps.
add_library(watched MODULE watched.cpp)
target_compile_options(watched PRIVATE -O0)
target_link_libraries(watched PRIVATE swaflow::nodes swaflow::swanet)
add_dependencies(tests watched)
