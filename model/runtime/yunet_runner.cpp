#include <swaflow/model/runtime/yunet_runner.hpp>

#include <ATen/ATen.h>

#include <cstring>
#include <ranges>

#include <swaflow/model/runtime/backend.hpp>

namespace swaflow {
namespace {

class LibTorchYuNet : public YuNetRunner {
 public:
  LibTorchYuNet(std::span<const YuNetFilter> filters, DeviceConfig device) : device_(std::move(device)) {
    on_device([&] {
      for (const YuNetFilter& filter : filters) add_convolution(filter);
    });
  }

  void run(std::span<const YuNetScan> scans, int batch_size, int width, int height) override {
    on_device([&] {
      const std::int64_t count = std::ssize(scans);
      const at::Tensor pinned = at::empty({count, height, width, 3}, at::dtype(at::kByte).pinned_memory(true));
      for (std::int64_t i = 0; i < count; ++i) std::memcpy(pinned[i].data_ptr(), scans[i].pixels, pinned[i].nbytes());
      const at::Tensor pixels =
          at::zeros({batch_size, height, width, 3}, at::dtype(at::kByte).device(device_of(device_)));
      pixels.narrow(0, 0, count).copy_(pinned, /*non_blocking=*/true);
      const at::Tensor images = pixels.permute({0, 3, 1, 2}).contiguous().to(at::kFloat);
      const at::Tensor heads = forward(images).narrow(0, 0, count).transpose(1, 2).contiguous().cpu();
      for (std::int64_t i = 0; i < count; ++i) std::memcpy(scans[i].heads, heads[i].data_ptr(), heads[i].nbytes());
    });
  }

 private:
  struct Convolution {
    at::Tensor weight, bias;
    std::int64_t stride, groups;

    /// The process's cuDNN settings do not apply: TF32 or a benchmark's choice would move the boxes from run to run.
    at::Tensor operator()(const at::Tensor& input) const {
      const std::int64_t padding = weight.size(2) / 2;
      return at::_convolution(input, weight, bias, {stride, stride}, {padding, padding}, {1, 1}, /*transposed=*/false,
                              {0, 0}, groups, /*benchmark=*/false, /*deterministic=*/true, /*cudnn_enabled=*/true,
                              /*allow_tf32=*/false);
    }
  };

  void on_device(const std::function<void()>& work) const {
    within_memory(device_, "Lower search_side, or find the faces on the CPU.",
                  [&] { on_side_stream(device_of(device_), work); });
  }

  void add_convolution(const YuNetFilter& filter) {
    const bool is_stem = convolutions_.empty();
    const bool is_depthwise = !is_stem && convolutions_.size() % 2 == 0;
    const std::int64_t kernel = is_stem || is_depthwise ? 3 : 1;
    const at::Tensor values = at::tensor(at::ArrayRef(filter.values, filter.rows * filter.outputs), at::kFloat)
                                  .view({filter.rows, filter.outputs})
                                  .to(device_of(device_));
    const at::Tensor weight = values.slice(0, 0, -1).view({kernel, kernel, -1, filter.outputs}).permute({3, 2, 0, 1});
    // A clone, since a 1 x 1 filter counts as contiguous in either layout, and its strides choose the kernels.
    convolutions_.push_back({weight.clone(at::MemoryFormat::Contiguous), values[-1].clone(), is_stem ? 2 : 1,
                             is_depthwise ? filter.outputs : 1});
  }

  /// N x channels x places.
  [[nodiscard]] at::Tensor forward(const at::Tensor& images) const {
    auto next = convolutions_.begin();
    const auto unit = [&](const at::Tensor& map) {
      const Convolution& pointwise = *next++;
      const Convolution& depthwise = *next++;
      return depthwise(pointwise(map));
    };
    const auto through = [&](int count, at::Tensor map) {
      while (count-- > 0) map = unit(map).relu_();
      return map;
    };
    const Convolution& stem = *next++;
    at::Tensor map = through(4, at::max_pool2d(through(1, stem(images).relu_()), 2));
    std::array<at::Tensor, 3> backbone;
    for (at::Tensor& level : backbone) {
      map = through(2, at::max_pool2d(map, 2));
      level = map;
    }
    std::vector<at::Tensor> heads;
    for (const at::Tensor& level : std::views::reverse(backbone)) {
      map = through(1, heads.empty() ? level : level + at::upsample_nearest2d(map, level.sizes().slice(2)));
      heads.push_back(unit(map).flatten(2));
    }
    return at::cat(heads, 2);
  }

  DeviceConfig device_;
  std::vector<Convolution> convolutions_;
};

}  // namespace

std::unique_ptr<YuNetRunner> make_libtorch_yunet(std::span<const YuNetFilter> filters, const DeviceConfig& device) {
  return std::make_unique<LibTorchYuNet>(filters, device);
}

}  // namespace swaflow
