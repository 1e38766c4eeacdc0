find_package(GTest REQUIRED)
add_custom_target(tests)

# swaflow_test(NAME [AVX512] SOURCES ... LINK ...) makes the program NAME_test, which is one CTest test.
# AVX512 marks one whose kernels keep 64-byte vectors on the stack.
function(swaflow_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "AVX512" "" "SOURCES;LINK")
  add_executable(${name}_test ${arg_SOURCES})
  # Optimising tests costs more than it saves.
  target_compile_options(${name}_test PRIVATE -O0)
  target_compile_definitions(${name}_test PRIVATE SWAFLOW_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  target_link_libraries(${name}_test PRIVATE ${arg_LINK} GTest::gmock_main)
  add_dependencies(tests ${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
  if(arg_AVX512)
    # To detect use after return, ASan moves stack frames to the heap, where GCC 14 does not align them for AVX-512.
    set_tests_properties(${name} PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_stack_use_after_return=0)
  endif()
endfunction()

foreach(folder core pipeline datasets model model/faces model/gpu model/mixture nodes ranks review)
  add_subdirectory(${folder})
endforeach()
