#include <swaflow/nodes/sinks/save_images.hpp>

#include <format>

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <swaflow/datasets/classes.hpp>
#include <swaflow/datasets/video/frame_name.hpp>
#include <swaflow/nodes/metadata.hpp>
#include <swaflow/nodes/sinks/protect.hpp>

namespace swaflow {
namespace {

constexpr int webp_max_side = 16383;
constexpr int jpeg_max_side = 65500;

constexpr const char* overwrite_help =
    "Replace files that are there with other content. One that swaflow did not write, or that was edited, is kept "
    "under another name.";

std::string shown_label(const Sample& sample) {
  return sample.prediction.classes ? sample.prediction.label() : sample.label();
}

/// Saves files below one folder, from any thread.
class ImageSink : public Node {
 public:
  ImageSink(const fs::path& out, bool overwrite) : out_(out), overwrite_(overwrite), folder_(out) {}

  void open() override {
    if (fs::exists(out_) && !fs::is_directory(out_)) throw Error(out_, " is a file. Give a folder as 'out'.");
    inputs_within_ = input_paths(metadata());
    std::erase_if(inputs_within_, [&](const fs::path& input) { return !is_within(input, out_); });
  }

 protected:
  [[nodiscard]] const fs::path& out() const { return out_; }

  void save(const fs::path& path, const std::string& content) {
    if (fs::exists(path)) {
      // Version 0.1 kept no list of its outputs, so an identical file joins the list here.
      if (read_file(path) == content) return adopt(path, content);
      if (!overwrite_) throw Error(path, " exists with other content. Choose another 'out', or set 'overwrite'.");
      if (std::ranges::any_of(inputs_within_, [&](const fs::path& input) { return is_within(path, input); })) {
        throw Error(path, " is among the inputs, so it cannot be overwritten. Choose another 'out'.");
      }
      keep_foreign_file(path, folder_, context());
    }
    folder_.record(content);
    write_file(path, content);
  }

 private:
  void adopt(const fs::path& path, const std::string& content) {
    if (!folder_.may_replace(path)) folder_.record(content);
  }

  fs::path out_;
  bool overwrite_;
  OutputFolder folder_;
  std::vector<fs::path> inputs_within_;
};

class SaveImagesNode : public ImageSink {
 public:
  explicit SaveImagesNode(const SaveImages& options)
      : ImageSink(options.out, options.overwrite), format_(options.format) {}

  [[nodiscard]] Execution execution() const override { return {.parallel = true}; }
  void declare(TypeMap& upstream) override { upstream.add(OutputPath{out()}); }

  void open() override {
    ImageSink::open();
    classes_ = data_of(metadata()).classes;
    // Sources leave out the whole folder, so the user's own images in it would be skipped unnoticed.
    const bool is_ours = !fs::exists(out()) || fs::is_empty(out()) || fs::exists(out() / output_list_name);
    for (const fs::path& input : input_paths(metadata())) {
      if (!is_within(out(), input) || (is_ours && !is_within(input, out()))) continue;
      throw Error(out(), " is part of the input ", input, ". Choose a new folder as 'out'.");
    }
  }

  void accept(Item& item, Output& /*out*/) override {
    const auto& sample = item.value.as<Sample>();
    // The key tells apart the images of one name: other folders, faces, copies and epochs.
    const auto name =
        std::format("{}-{:012x}.{}", saved_stem(sample.name()), context().random(item.origin)() >> 16, format_);
    const fs::path folder = out() / safe_file_name(sample.split) / safe_file_name(class_name(sample));
    save(folder / name, encode(sample.pixels(), format_));
  }

 private:
  /// Mixed data sets may spell one class in several ways.
  [[nodiscard]] std::string class_name(const Sample& sample) const {
    const int known = sample.prediction.classes ? -1 : find_class(*classes_, sample.label());
    return known < 0 ? shown_label(sample) : classes_->at(known);
  }

  std::string format_;
  Classes classes_;
};

class SavePreviewNode : public ImageSink {
 public:
  explicit SavePreviewNode(const SavePreview& options)
      : ImageSink(options.out, options.overwrite), count_(options.count) {}

  /// File by file, since the folder may be the one that is being read.
  void declare(TypeMap& upstream) override {
    for (int i = 0; i < std::min(count_, max_declared); ++i) upstream.add(OutputPath{path_of(i)});
  }

  void accept(Item& item, Output& out) override {
    const auto& batch = item.value.as<Samples>();
    if (batch.empty()) return out.drop();
    save(path_of(saved_), encode(sheet(batch), "png"));
    ++saved_;
    if (saved_ == count_) out.finish();
  }

 private:
  static constexpr int side = 128, gap = 4, caption = 18, columns = 8, max_tiles = 256, max_declared = 1000;

  [[nodiscard]] fs::path path_of(int number) const { return out() / std::format("batch-{:03}.png", number); }

  static cv::Mat tile(const Sample& sample) {
    LazyImage image(sample.pixels());
    const cv::Size2d scaled =
        cv::Size2d(image.size()) * (1.0 * side / std::max(image.size().width, image.size().height));
    image.resize({std::max(1, cvRound(scaled.width)), std::max(1, cvRound(scaled.height))});
    cv::Mat rgb = image.pixels();
    if (rgb.channels() == 1) cv::cvtColor(rgb, rgb, cv::COLOR_GRAY2RGB);
    cv::Mat padded;
    cv::copyMakeBorder(rgb, padded, 0, side - rgb.rows, 0, side - rgb.cols, cv::BORDER_CONSTANT, cv::Scalar::all(255));
    return padded;
  }

  static cv::Mat sheet(const Samples& batch) {
    const int count = std::min<int>(max_tiles, batch.size());
    const cv::Size cell(side + gap, side + caption);
    cv::Mat page((count + columns - 1) / columns * cell.height, std::min(count, columns) * cell.width, CV_8UC3,
                 cv::Scalar::all(255));
    for (int i = 0; i < count; ++i) {
      const cv::Mat place = page({{i % columns * cell.width, i / columns * cell.height}, cell});
      const Sample& sample = batch[i];
      const Sample& partner = batch[(i + batch.size() - 1) % batch.size()];
      cv::addWeighted(tile(sample), sample.mix, tile(partner), 1 - sample.mix, 0, place({0, 0, side, side}));
      cv::putText(place, shown_label(sample), {2, side + 12}, cv::FONT_HERSHEY_SIMPLEX, 0.4, cv::Scalar::all(0), 1,
                  cv::LINE_AA);
    }
    return page;
  }

  int count_;
  int saved_ = 0;
};

}  // namespace

std::string saved_stem(const std::string& sample_name) {
  const auto [file, time] = split_frame(sample_name);
  const std::string stem = safe_file_name(fs::path(file).stem());
  return time ? std::format("{}-{:0>9}s", stem, seconds_text(*time)) : stem;
}

std::string encode(const cv::Mat& gray_or_rgb, const std::string& format) {
  cv::Mat bgr;
  if (gray_or_rgb.channels() == 3) cv::cvtColor(gray_or_rgb, bgr, cv::COLOR_RGB2BGR);
  std::vector<std::uint8_t> bytes;
  const int max_side = format == "webp" ? webp_max_side : format == "jpg" ? jpeg_max_side : INT_MAX;
  if (std::max(gray_or_rgb.cols, gray_or_rgb.rows) > max_side) {
    throw BadItem("too_large", "a side of a ", format, " file can be at most ", max_side, " pixels");
  }
  if (!cv::imencode("." + format, bgr.empty() ? gray_or_rgb : bgr, bytes)) throw Error("cannot encode ", format, ".");
  return {bytes.begin(), bytes.end()};
}

Schema<SaveImages> SaveImages::schema() {
  return Schema<SaveImages>("save_images",
                            "Saves each image, in a folder for its split and its label, or predicted label.")
      .param("out", &SaveImages::out, "The folder.", {.required = true, .adjustable = true})
      .param("format", &SaveImages::format, "The files' type.", {.choices = {"png", "jpg", "webp"}})
      .param("overwrite", &SaveImages::overwrite, overwrite_help, {.adjustable = true});
}
std::unique_ptr<Node> SaveImages::make() const { return std::make_unique<SaveImagesNode>(*this); }

Schema<SavePreview> SavePreview::schema() {
  return Schema<SavePreview>("save_preview", "Saves the first batches as sheets of captioned images.")
      .param("out", &SavePreview::out, "The folder.", {.required = true, .adjustable = true})
      .param("count", &SavePreview::count, "How many batches.", {.min = 1})
      .param("overwrite", &SavePreview::overwrite, overwrite_help, {.adjustable = true});
}
std::unique_ptr<Node> SavePreview::make() const { return std::make_unique<SavePreviewNode>(*this); }

}  // namespace swaflow
