swaflow_library(core SOURCES files.cpp launcher.cpp render.cpp schema.cpp settings.cpp text.cpp)
set_source_files_properties(render.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
