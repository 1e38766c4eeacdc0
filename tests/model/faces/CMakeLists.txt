if(TARGET swaflow::faces)
  swaflow_test(faces SOURCES faces_test.cpp LINK swaflow::faces opencv_imgproc)
endif()
