// LibTorch's headers take far longer to compile than these files do, so they are compiled as one.
// NOLINTBEGIN(bugprone-suspicious-include,misc-definitions-in-headers)
#include <swaflow/model/swanet/backend.cpp>
#include <swaflow/model/swanet/device.cpp>
#include <swaflow/model/swanet/explain.cpp>
#include <swaflow/model/swanet/inference.cpp>
#include <swaflow/model/swanet/layers.cpp>
#include <swaflow/model/swanet/network.cpp>
#include <swaflow/model/swanet/optimizer.cpp>
#include <swaflow/model/swanet/replica.cpp>
#include <swaflow/model/swanet/swanet.cpp>
#include <swaflow/model/swanet/tensor_memory.cpp>
#include <swaflow/model/swanet/trainer.cpp>
#include <swaflow/model/swanet/weights.cpp>
// NOLINTEND(bugprone-suspicious-include,misc-definitions-in-headers)
