swaflow_test(core SOURCES core_test.cpp launcher_test.cpp prefetcher_test.cpp LINK swaflow::core)
