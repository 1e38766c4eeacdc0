#pragma once

#include <swaflow/model/runtime/device.hpp>
#include <swaflow/model/runtime/yunet_runner.hpp>

namespace swaflow {

/// What answers for the functions of those two headers. Without a registered one, there is only the CPU, in fp32.
struct DeviceRuntime {
  decltype(&swaflow::choose_device) choose_device;
  decltype(&swaflow::gpu_count) gpu_count;
  decltype(&swaflow::within_memory) within_memory;
  decltype(&swaflow::device_facts) device_facts;
  decltype(&swaflow::make_yunet_runner) make_yunet_runner;
};

/// swaflow::swanet defines the one for LibTorch, so that linking that library is all it takes.
struct RegisteredDeviceRuntime {
  explicit RegisteredDeviceRuntime(const DeviceRuntime& runtime);
};

}  // namespace swaflow
