#include <swaflow/report/page.hpp>

#include <format>

#include <openssl/evp.h>
#include <inja/inja.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <swaflow/core/install.hpp>
#include <swaflow/core/outputs.hpp>
#include <swaflow/core/text.hpp>
#include <swaflow/core/url.hpp>

namespace swaflow {

void write_page(const fs::path& path, const std::string& name, const Json& data) {
  inja::Environment pages(share_folder() / "pages" / "");
  pages.set_html_autoescape(true);
  pages.set_trim_blocks(true);
  pages.add_callback("percent", 2, [](inja::Arguments& given) { return percent(*given[0], *given[1]); });
  pages.add_callback("fixed", 2, [](inja::Arguments& given) {
    return std::format("{:.{}f}", given[0]->get<double>(), given[1]->get<int>());
  });
  pages.add_callback("file_name", 1, [](inja::Arguments& given) {
    const auto& file = given[0]->get_ref<const std::string&>();
    return file.substr(file.rfind('/') + 1);
  });
  write_output(path, with_urls(pages.render_file(name + ".html", data)));
}

void require_page_replaceable(const fs::path& path) {
  const std::string page = fs::is_regular_file(path) ? read_file(path) : "";
  const bool has_our_style = page.find("--ink: #1c2430; --soft: #5b6676;") != std::string::npos;
  const bool names_generator = page.find(R"(<meta name="generator")") != std::string::npos;
  if (!has_our_style || names_generator) require_replaceable(path);
}

std::string image_uri(const cv::Mat& pixels, int max_side) {
  const double scale = std::min(1.0, static_cast<double>(max_side) / std::max(pixels.cols, pixels.rows));
  const auto scaled = [&](int side) { return std::max(1, cvRound(side * scale)); };
  cv::Mat small;
  cv::resize(pixels, small, {scaled(pixels.cols), scaled(pixels.rows)}, 0, 0, cv::INTER_AREA);
  if (small.channels() == 3) cv::cvtColor(small, small, cv::COLOR_RGB2BGR);
  std::vector<unsigned char> jpeg;
  cv::imencode(".jpg", small, jpeg, {cv::IMWRITE_JPEG_QUALITY, 85});
  std::vector<unsigned char> base64(jpeg.size() * 4 / 3 + 4);
  const int length = EVP_EncodeBlock(base64.data(), jpeg.data(), static_cast<int>(jpeg.size()));
  return "data:image/jpeg;base64," + std::string(base64.begin(), base64.begin() + length);
}

}  // namespace swaflow
