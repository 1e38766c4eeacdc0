if(SWAFLOW_COMPONENT STREQUAL pipeline)
  return()
endif()

option(SWAFLOW_HEIF "Read HEIC and AVIF images through libheif" ON)

find_package(OpenCV 4.8 REQUIRED COMPONENTS core imgproc imgcodecs)
find_package(Boost REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)
find_package(JPEG REQUIRED)
find_package(TIFF 4.5 REQUIRED)
find_package(HighFive REQUIRED)
find_package(LibArchive REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(yaml-cpp REQUIRED)
find_package(CURL REQUIRED)
# FindPNG insists on zlib's headers, which libpng's do not need.
find_library(PNG_LIBRARY NAMES png16 png REQUIRED)
find_path(PNG_PNG_INCLUDE_DIR png.h REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

swaflow_library(datasets
  SOURCES *.cpp codecs/*.cpp labels/*.cpp layouts/*.cpp remote/*.cpp shards/*.cpp storage/*.cpp tables/*.cpp
          video/*.cpp
  PUBLIC swaflow::core opencv_core
  PRIVATE opencv_imgproc opencv_imgcodecs JPEG::JPEG ${PNG_LIBRARY} TIFF::TIFF HighFive::HighFive LibArchive::LibArchive
          ICU::uc Boost::headers nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp PkgConfig::XXHASH CURL::libcurl)
target_include_directories(swaflow_datasets SYSTEM PRIVATE ${PNG_PNG_INCLUDE_DIR})
set_source_files_properties(codecs/indexed_jpeg.cpp
                            PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=fast;-fno-trapping-math")

swaflow_optional(VIDEO "Read video through FFmpeg" libavformat>=60.16 libavcodec>=60.31 libavutil libswscale)
if(SWAFLOW_VIDEO)
  swaflow_module(ffmpeg SOURCES video/ffmpeg/*.cpp PRIVATE swaflow::datasets PkgConfig::VIDEO)
  set_source_files_properties(video/video.cpp PROPERTIES COMPILE_DEFINITIONS SWAFLOW_VIDEO)
endif()

# The SDK's own CMake package needs all that it was built with, and changes BUILD_SHARED_LIBS.
find_path(AWS_INCLUDE_DIR aws/core/config/EndpointResolver.h)
find_library(AWS_S3_LIBRARY aws-cpp-sdk-s3)
set(has_aws OFF)
if(AWS_INCLUDE_DIR AND AWS_S3_LIBRARY)
  set(has_aws ON)
endif()
option(SWAFLOW_S3 "Read and write s3:// through the AWS SDK" ${has_aws})
if(SWAFLOW_S3)
  find_library(AWS_CORE_LIBRARY aws-cpp-sdk-core REQUIRED)
  find_library(AWS_CRT_LIBRARY aws-crt-cpp REQUIRED)
  swaflow_module(s3 SOURCES remote/s3/*.cpp PRIVATE swaflow::core ${AWS_S3_LIBRARY} ${AWS_CORE_LIBRARY} ${AWS_CRT_LIBRARY})
  target_include_directories(swaflow_s3 SYSTEM PRIVATE ${AWS_INCLUDE_DIR})
  add_dependencies(swaflow_datasets swaflow_s3)
  set_source_files_properties(remote/requests.cpp PROPERTIES COMPILE_DEFINITIONS SWAFLOW_S3)
endif()

if(SWAFLOW_HEIF)
  pkg_check_modules(HEIF REQUIRED IMPORTED_TARGET libheif>=1.17)
  target_link_libraries(swaflow_datasets PRIVATE PkgConfig::HEIF)
  set_source_files_properties(codecs/heif.cpp PROPERTIES COMPILE_DEFINITIONS SWAFLOW_HEIF)
endif()

swaflow_optional(RAW "Read the previews in camera RAW files through LibRaw" libraw_r>=0.21)
swaflow_optional(JPEG_XL "Read JPEG XL images through libjxl" libjxl>=0.9)
foreach(codec RAW JPEG_XL)
  if(SWAFLOW_${codec})
    string(TOLOWER codecs/${codec}.cpp source)
    target_link_libraries(swaflow_datasets PRIVATE ${${codec}_LINK_LIBRARIES})
    set_source_files_properties(${source} PROPERTIES COMPILE_DEFINITIONS SWAFLOW_${codec}
                                                     INCLUDE_DIRECTORIES "${${codec}_INCLUDE_DIRS}")
  endif()
endforeach()

swaflow_optional(PARQUET "Read and write Parquet files through Arrow" parquet>=18)
if(SWAFLOW_PARQUET)
  swaflow_module(parquet SOURCES parquet/*.cpp PRIVATE swaflow::core PkgConfig::PARQUET)
  add_dependencies(swaflow_datasets swaflow_parquet)
  set_source_files_properties(tables/parquet.cpp PROPERTIES COMPILE_DEFINITIONS SWAFLOW_PARQUET)
endif()
