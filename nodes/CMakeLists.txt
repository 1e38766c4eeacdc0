find_package(OpenCV REQUIRED COMPONENTS core imgproc imgcodecs)
find_package(Boost REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)
find_package(inja REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

swaflow_library(nodes
  SOURCES canvas.cpp graph_file.cpp metrics.cpp model_input.cpp nodes.cpp roles.cpp
          image/batches.cpp image/color.cpp image/geometry.cpp image/selection.cpp
          input/data_framing.cpp input/decode.cpp input/read_dataset.cpp input/read_shards.cpp
          mixture/features.cpp mixture/fit.cpp mixture/read_table.cpp mixture/report.cpp mixture/score.cpp
          label/crash_guard.cpp label/estimate.cpp label/face_cutter.cpp label/find_faces.cpp label/input_reader.cpp
          label/input_tag.cpp label/label_file.cpp label/label_record.cpp label/merge_labels.cpp label/rows.cpp
          label/save_crops.cpp label/tally.cpp label/walk.cpp label/write_labels.cpp
          output/evaluate.cpp output/evaluation.cpp output/save_images.cpp output/write_shards.cpp
          report/heat_map.cpp report/model_pages.cpp report/page.cpp report/tensorboard.cpp
  PUBLIC swaflow::pipeline swaflow::datasets swaflow::model swaflow::mixture swaflow::faces opencv_core opencv_imgproc
  PRIVATE opencv_imgcodecs Boost::headers nlohmann_json::nlohmann_json pantor::inja OpenSSL::Crypto yaml-cpp::yaml-cpp
          PkgConfig::xxhash ${CMAKE_DL_LIBS})
swaflow_share(pages report/pages)
swaflow_share(models ../model/bundled)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_DATADIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR} OUTPUT_VARIABLE to_share)
set_source_files_properties(model_input.cpp PROPERTIES COMPILE_DEFINITIONS SWAFLOW_SHARE_FROM_LIBRARY="${to_share}/swaflow")

if(TARGET swaflow::swanet)
  swaflow_library(network
    SOURCES network.cpp network/agreement.cpp network/explain.cpp network/infer.cpp network/labeller.cpp
            network/run_folder.cpp network/train.cpp network/train_data.cpp network/train_options.cpp
            network/validation.cpp
    PUBLIC swaflow::nodes
    PRIVATE swaflow::swanet swaflow::mixture Boost::headers nlohmann_json::nlohmann_json)
endif()
