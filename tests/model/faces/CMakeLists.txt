if(TARGET swaflow::faces)
  find_package(OpenCV REQUIRED COMPONENTS imgcodecs imgproc objdetect)
  swaflow_test(faces AVX512 SOURCES faces_test.cpp yunet_queue_test.cpp yunet_test.cpp
                     LINK swaflow::faces ${OpenCV_LIBS})
endif()
