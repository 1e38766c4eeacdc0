find_package(TBB REQUIRED)
find_package(Threads REQUIRED)
swaflow_library(pipeline
  SOURCES batch.cpp executor.cpp graph.cpp node.cpp registry.cpp report.cpp scheduler.cpp spec.cpp stage.cpp steps.cpp
          trace.cpp
  PUBLIC swaflow::core Threads::Threads
  PRIVATE TBB::tbb)
if(SWAFLOW_SANITIZE MATCHES undefined)
  # oneTBB's headers cast a task after they have destroyed it.
  set_source_files_properties(executor.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=vptr)
endif()
