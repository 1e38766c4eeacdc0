swaflow_library(core SOURCES files.cpp render.cpp schema.cpp settings.cpp text.cpp)
