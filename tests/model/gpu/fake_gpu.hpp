#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

/// Linking or preloading this library gives a build without CUDA two GPUs, which compute on the CPU.
///
/// They use LibTorch's CUDA dispatch key, so autocast, autograd's device threads and every `is_cpu()` branch behave as
/// on a card. Mixing devices is an error. A captured graph replays its recorded operators on the same memory with the
/// same scalars, and a host sync breaks the capture. Gloo stands in for NCCL. cuDNN and the order of streams are not
/// modelled.
namespace swaflow::test::fake_gpu {

struct Trace {
  /// Each operator that would launch a kernel, with its shapes and scalars. Views and allocations are left out.
  std::vector<std::string> operators;
  /// The times that the host waited for all that it had queued.
  int host_syncs = 0;
  int captures = 0, replays = 0;
};

Trace trace(const std::function<void()>& work);

/// The graphs that exist now.
int live_graphs();

/// Only graphs take memory, and each takes this much.
inline constexpr std::int64_t graph_bytes = std::int64_t{1} << 30;
inline constexpr std::int64_t default_memory = 80 * graph_bytes;
void set_memory(std::int64_t bytes);

}  // namespace swaflow::test::fake_gpu
