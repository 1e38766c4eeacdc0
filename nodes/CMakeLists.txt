find_package(OpenCV REQUIRED COMPONENTS core imgproc imgcodecs)
find_package(Boost REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

# The training recipes need the train node, so they belong to the network library.
file(GLOB recipes CONFIGURE_DEPENDS recipes/*.cpp)
list(FILTER recipes EXCLUDE REGEX "/train[^/]*$")

swaflow_library(nodes
  SOURCES lazy_image.cpp metadata.cpp nodes.cpp placeholders.cpp
          faces/*.cpp mixture/*.cpp sinks/*.cpp sources/*.cpp transforms/*.cpp
          ${recipes}
  PUBLIC swaflow::pipeline swaflow::graph_file swaflow::datasets swaflow::model swaflow::mixture swaflow::faces
         swaflow::report opencv_core opencv_imgproc
  PRIVATE opencv_imgcodecs Boost::headers nlohmann_json::nlohmann_json PkgConfig::xxhash)
if(SWAFLOW_VIDEO)
  add_dependencies(swaflow_nodes swaflow_ffmpeg)
endif()
swaflow_share(graphs recipes/graphs)
swaflow_share(models ../model/bundled)

swaflow_library(inference
  SOURCES inference.cpp network/explain.cpp network/infer.cpp network/labeller.cpp network/tune_process.cpp
  PUBLIC swaflow::nodes
  PRIVATE swaflow::convnet swaflow::onnx Boost::headers)

if(TARGET swaflow::swanet)
  swaflow_library(network
    SOURCES network.cpp network/early_stopping.cpp network/train*.cpp recipes/train*.cpp
    PUBLIC swaflow::inference
    PRIVATE swaflow::swanet swaflow::mixture Boost::headers nlohmann_json::nlohmann_json)
  swaflow_always_link(network)
endif()
