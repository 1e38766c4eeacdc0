find_package(OpenCV 4.8 REQUIRED COMPONENTS core imgproc objdetect dnn)
swaflow_library(faces SOURCES detector.cpp photo.cpp rows.cpp search.cpp tilt.cpp yunet.cpp
                PUBLIC swaflow::core opencv_core
                PRIVATE swaflow::model opencv_imgproc opencv_objdetect opencv_dnn)
set_source_files_properties(rows.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=fast")

find_file(SWAFLOW_CASCADE haarcascade_frontalface_alt2.xml HINTS ${OpenCV_INSTALL_PATH}
          PATH_SUFFIXES share/opencv4/haarcascades REQUIRED)
swaflow_share_files(detectors ${SWAFLOW_CASCADE})

option(SWAFLOW_FETCH_YUNET "Fetch the YuNet face detector while building, and not at its first use" ${PROJECT_IS_TOP_LEVEL})
if(SWAFLOW_FETCH_YUNET AND NOT SWAFLOW_SANITIZE)
  add_executable(fetch_yunet fetch_yunet.cpp)
  target_link_libraries(fetch_yunet PRIVATE swaflow::faces)
  add_custom_command(TARGET fetch_yunet POST_BUILD COMMAND fetch_yunet)
endif()
