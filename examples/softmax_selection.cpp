// SWA-Net with another selection block: a learnt score for each window, and a softmax across the windows.
//
//   swaflow train data --out run --plugin libsoftmax_selection.so --set architecture=softmax_swanet
//   swaflow eval data/test --model run --plugin libsoftmax_selection.so
//   swaflow label photos --model run --plugin libsoftmax_selection.so
#include <swaflow/model/swanet/swanet.hpp>
#include <swaflow/pipeline/registry.hpp>

class SoftmaxSwaNet : public swaflow::SwaNet {
 public:
  static auto schema() { return SwaNet::schema("softmax_swanet", "SWA-Net whose windows compete in a softmax."); }

  SoftmaxSwaNet(const swaflow::ModelInfo& info, const Options& options)
      : SwaNet(info, options),
        query_(register_parameter("query", at::zeros({options.has("lfe") ? options.channels : 256}))) {}

 protected:
  // From images x windows x channels x height x width, to a weight for each window. They start at 1.
  at::Tensor select(const at::Tensor& windows) override {
    const at::Tensor scores = (windows.mean({3, 4}) * query_).sum(2);
    return scores.softmax(1) * windows.size(1);
  }

 private:
  at::Tensor query_;
};

extern "C" void swaflow_register(swaflow::Registry& /*nodes*/) { swaflow::register_network<SoftmaxSwaNet>(); }
