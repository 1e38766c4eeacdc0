if(NOT TARGET swaflow::datasets)
  return()
endif()

find_package(OpenCV REQUIRED COMPONENTS imgcodecs imgproc)
swaflow_test(datasets SOURCES catalog_test.cpp images_test.cpp region_decoder_test.cpp shard_test.cpp
                      LINK swaflow::datasets opencv_imgcodecs opencv_imgproc)
find_package(LibArchive REQUIRED)
swaflow_test(many_archives SOURCES many_archives_test.cpp LINK swaflow::datasets LibArchive::LibArchive)

# The Python tests make their files with Pillow, zipfile and NumPy, and ask this program what the library sees.
add_executable(datasets_probe probe.cpp)
target_compile_options(datasets_probe PRIVATE -O0)
target_link_libraries(datasets_probe PRIVATE swaflow::datasets)
add_dependencies(tests datasets_probe)
