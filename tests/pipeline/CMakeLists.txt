find_package(TBB REQUIRED)
swaflow_test(pipeline SOURCES scheduling_test.cpp steps_test.cpp outside_test.cpp requests_test.cpp subgraph_test.cpp
                      LINK swaflow::pipeline TBB::tbb)
swaflow_test(own_threads SOURCES own_threads_test.cpp LINK swaflow::pipeline)

if(NOT SWAFLOW_SANITIZE)
  add_test(NAME peak_memory COMMAND pipeline_test --gtest_also_run_disabled_tests --gtest_filter=*PeakMemory)
endif()
if(SWAFLOW_SANITIZE MATCHES undefined)
  # oneTBB's headers cast a task after they have destroyed it.
  set_source_files_properties(subgraph_test.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=vptr)
endif()
if(SWAFLOW_SANITIZE STREQUAL thread)
  # A clean run proves nothing unless this same set-up reports a real race.
  add_test(NAME planted_race COMMAND pipeline_test --gtest_also_run_disabled_tests --gtest_filter=*PlantedRace)
  set_tests_properties(planted_race PROPERTIES PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
endif()
