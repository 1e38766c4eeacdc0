#pragma once

#include <swaflow/datasets/video/ffmpeg/demuxer.hpp>

namespace swaflow::ffmpeg {

/// Makes `VideoFrame::pixels` of decoded frames.
class Converter {
 public:
  cv::Mat operator()(const AVFrame& frame, const Stream& stream);

 private:
  cv::Mat scale(const AVFrame& frame, cv::Size size, int type);

  std::unique_ptr<SwsContext, Free<sws_freeContext>> scaler_;
};

}  // namespace swaflow::ffmpeg
