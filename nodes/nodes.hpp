#pragma once

// Everything for graphs of images that need no network. <swaflow/nodes/network.hpp> adds the rest.
#include <opencv2/imgproc.hpp>

#include <swaflow/nodes/graph_file.hpp>
#include <swaflow/nodes/image/batches.hpp>
#include <swaflow/nodes/image/color.hpp>
#include <swaflow/nodes/image/geometry.hpp>
#include <swaflow/nodes/image/selection.hpp>
#include <swaflow/nodes/input/decode.hpp>
#include <swaflow/nodes/input/read_dataset.hpp>
#include <swaflow/nodes/input/read_shards.hpp>
#include <swaflow/nodes/label/estimate.hpp>
#include <swaflow/nodes/label/find_faces.hpp>
#include <swaflow/nodes/label/save_crops.hpp>
#include <swaflow/nodes/label/walk.hpp>
#include <swaflow/nodes/label/write_labels.hpp>
#include <swaflow/nodes/mixture/features.hpp>
#include <swaflow/nodes/mixture/fit.hpp>
#include <swaflow/nodes/mixture/read_table.hpp>
#include <swaflow/nodes/mixture/score.hpp>
#include <swaflow/nodes/model_input.hpp>
#include <swaflow/nodes/output/evaluate.hpp>
#include <swaflow/nodes/output/save_images.hpp>
#include <swaflow/nodes/output/write_shards.hpp>
#include <swaflow/pipeline/pipeline.hpp>

namespace swaflow {

/// The nodes above, by name.
Registry image_nodes();

}  // namespace swaflow
