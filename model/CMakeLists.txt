if(SWAFLOW_COMPONENT STREQUAL pipeline)
  return()
endif()

find_package(nlohmann_json REQUIRED)
find_package(CURL REQUIRED)
find_package(LibArchive REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

swaflow_library(model SOURCES hub.cpp model_file.cpp pth.cpp safetensors.cpp unpickle.cpp
                PUBLIC swaflow::core
                PRIVATE nlohmann_json::nlohmann_json CURL::libcurl LibArchive::LibArchive OpenSSL::Crypto PkgConfig::xxhash)

add_subdirectory(mixture)
add_subdirectory(faces)
if(SWAFLOW_COMPONENT STREQUAL all)
  add_subdirectory(swanet)
endif()
