#include <swaflow/nodes/transforms/decode.hpp>

#include <swaflow/datasets/codecs/region_decoder.hpp>
#include <swaflow/datasets/storage/walker.hpp>
#include <swaflow/nodes/placeholders.hpp>
#include <swaflow/nodes/sources/video_clips.hpp>
#include <swaflow/nodes/transforms/decode_guard.hpp>

namespace swaflow {
namespace {

DecodeOptions options_for(const Decode& step, const ImageFile& file) {
  return {.max_pixels = step.max_megapixels * 1'000'000ULL, .page = file.page, .at_least = step.at_least};
}

class DecodeNode : public Node {
 public:
  explicit DecodeNode(Decode step) : step_(step) {}

  [[nodiscard]] Execution execution() const override { return {.parallel = true, .one_to_one = placeholders_}; }

  void declare(TypeMap& upstream) override { upstream.add(ReadsPixels{.max_megapixels = step_.max_megapixels}); }

  void open() override {
    guard_.emplace(context());
    placeholders_ = gives_placeholders(context());
  }

  void accept(Item& item, Output& out) override try {
    if (placeholders_ && is_placeholder(item.value.as<ImageFile>())) return send_placeholder(item, out);
    if (const auto& file = item.value.as<ImageFile>(); !file.pixels.empty()) return out.push(step_(file), item.origin);
    const DecodeGuard::Loaded input = guard_->load(item);
    const auto measure = [&] { return read_header(input.file.content, options_for(step_, input.file)).memory; };
    Sample sample;
    guard_->run(input.file.name(), measure, [&] { sample = step_(input.file); });
    out.push(std::move(sample), std::move(item.origin));
  } catch (const Stopped&) {
    if (placeholders_) return send_placeholder(item, out);
    out.drop();
  } catch (const BadItem& bad) {
    if (!placeholders_) throw;
    mark_as_placeholder(item.value.as<ImageFile>(), bad, context());
    send_placeholder(item, out);
  }

 private:
  static void send_placeholder(Item& item, Output& out) {
    out.push(placeholder_for(item.value.as<ImageFile>()), std::move(item.origin));
  }

  Decode step_;
  bool placeholders_ = false;
  std::optional<DecodeGuard> guard_;
};

}  // namespace

Schema<Decode> Decode::schema() {
  return Schema<Decode>("decode",
                        "Decodes each file by its content, upright, to grey or RGB. A bad one becomes a failure.")
      .param("at_least", &Decode::at_least,
             "A longest side that is enough, so that large JPEGs decode smaller and faster. 0 for full size.",
             {.min = 0})
      .param("max_megapixels", &Decode::max_megapixels, "A larger image is too_large.", {.min = 1});
}
std::unique_ptr<Node> Decode::make() const { return std::make_unique<DecodeNode>(*this); }

Sample Decode::operator()(const ImageFile& file) const {
  cv::Mat pixels = file.pixels;
  if (pixels.empty()) {
    const bool loaded = !file.content.empty() || file.path.empty();
    const std::string read = loaded ? "" : read_image_file(file.path);
    // It reduces a JPEG faster than libjpeg does.
    RegionDecoder decoder(loaded ? std::string_view(file.content) : read);
    pixels = decoder.decode(options_for(*this, file)).pixels;
  }
  Sample sample(pixels, file);
  if (sample.record.hash == 0) sample.record.hash = hash_pixels(pixels);
  return sample;
}

}  // namespace swaflow
