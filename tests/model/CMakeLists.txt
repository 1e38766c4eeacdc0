if(TARGET swaflow::model)
  swaflow_test(model SOURCES files_test.cpp LINK swaflow::model)
endif()
