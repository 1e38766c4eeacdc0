find_package(TBB REQUIRED)
find_package(Threads REQUIRED)
swaflow_library(pipeline
  SOURCES batch.cpp graph.cpp mix.cpp node.cpp registry.cpp report.cpp serial_profiler.cpp source.cpp spec.cpp
          standalone_node.cpp steps.cpp trace.cpp detail/*.cpp
  PUBLIC swaflow::core Threads::Threads
  PRIVATE TBB::tbb ${CMAKE_DL_LIBS})
if(SWAFLOW_SANITIZE MATCHES undefined)
  # oneTBB's headers cast a task after they have destroyed it.
  set_source_files_properties(detail/executor.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=vptr)
endif()

# A library of its own, so that graphs in C++ need oneTBB alone.
if(NOT SWAFLOW_COMPONENT STREQUAL pipeline)
  find_package(yaml-cpp REQUIRED)
  swaflow_library(graph_file SOURCES graph_file.cpp PUBLIC swaflow::pipeline PRIVATE yaml-cpp::yaml-cpp)
endif()
