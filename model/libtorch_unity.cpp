// LibTorch's headers take far longer to compile than these files do, so they are compiled as one.
// To add a built-in network, add its file here: see RegisteredNetwork.
// NOLINTBEGIN(bugprone-suspicious-include,misc-definitions-in-headers)
#include <swaflow/model/convnet/convnet.cpp>
#include <swaflow/model/distributed/replica.cpp>
#include <swaflow/model/runtime/backend.cpp>
#include <swaflow/model/runtime/device.cpp>
#include <swaflow/model/runtime/gpu_backend.cpp>
#include <swaflow/model/runtime/inference.cpp>
#include <swaflow/model/runtime/layers.cpp>
#include <swaflow/model/runtime/network.cpp>
#include <swaflow/model/runtime/tensor_memory.cpp>
#include <swaflow/model/runtime/weights.cpp>
#include <swaflow/model/runtime/yunet_runner.cpp>
#include <swaflow/model/swanet/explain.cpp>
#include <swaflow/model/swanet/swanet.cpp>
#include <swaflow/model/training/optimizer.cpp>
#include <swaflow/model/training/trainer.cpp>
// NOLINTEND(bugprone-suspicious-include,misc-definitions-in-headers)
