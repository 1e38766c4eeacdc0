swaflow_test(core SOURCES core_test.cpp launcher_test.cpp LINK swaflow::core)
