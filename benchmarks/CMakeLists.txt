find_package(TBB REQUIRED)

add_executable(trivial_nodes trivial_nodes.cpp)
target_link_libraries(trivial_nodes PRIVATE swaflow::pipeline TBB::tbb)

foreach(name slow_open slow_read)
  add_library(${name} MODULE ${name}.cpp)
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
endforeach()

if(TARGET swaflow::swanet)
  add_executable(checkpoint_stall checkpoint_stall.cpp)
  target_link_libraries(checkpoint_stall PRIVATE swaflow::swanet $<TARGET_NAME_IF_EXISTS:fake_gpu>)
  # The fake device registers itself, and none of its functions is called.
  target_link_options(checkpoint_stall PRIVATE LINKER:--no-as-needed)
endif()
