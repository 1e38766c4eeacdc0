find_package(TBB REQUIRED)
find_package(Threads REQUIRED)
swaflow_library(pipeline
  SOURCES batch.cpp executor.cpp graph.cpp node.cpp registry.cpp report.cpp scheduler.cpp spec.cpp stage.cpp steps.cpp
          trace.cpp
  PUBLIC swaflow::core Threads::Threads
  PRIVATE TBB::tbb)
