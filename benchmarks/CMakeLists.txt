find_package(TBB REQUIRED)

add_executable(trivial_nodes trivial_nodes.cpp)
target_link_libraries(trivial_nodes PRIVATE swaflow::pipeline TBB::tbb)

add_library(slow_open MODULE slow_open.cpp)
target_compile_features(slow_open PRIVATE cxx_std_20)
target_link_libraries(slow_open PRIVATE ${CMAKE_DL_LIBS})

if(TARGET swaflow::swanet)
  add_executable(checkpoint_stall checkpoint_stall.cpp)
  target_link_libraries(checkpoint_stall PRIVATE swaflow::swanet $<TARGET_NAME_IF_EXISTS:fake_gpu>)
  # The fake device registers itself, and none of its functions is called.
  target_link_options(checkpoint_stall PRIVATE LINKER:--no-as-needed)
endif()
