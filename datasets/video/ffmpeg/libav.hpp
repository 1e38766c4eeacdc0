#pragma once

#include <memory>
#include <new>

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/avstring.h>
#include <libavutil/imgutils.h>
#include <libswscale/swscale.h>
}

// FFmpeg's headers, and owners for its objects.
namespace swaflow::ffmpeg {

template <class T>
T* allocated(T* pointer) {
  if (pointer == nullptr) throw std::bad_alloc();
  return pointer;
}

template <auto release>
struct Free {
  template <class T>
  void operator()(T* pointer) const {
    if constexpr (requires { release(pointer); }) {
      release(pointer);
    } else {
      release(&pointer);
    }
  }
};

using CodecContext = std::unique_ptr<AVCodecContext, Free<avcodec_free_context>>;
using FramePointer = std::shared_ptr<AVFrame>;
using PacketPointer = std::shared_ptr<AVPacket>;

inline FramePointer new_frame() { return {allocated(av_frame_alloc()), Free<av_frame_free>()}; }
inline PacketPointer new_packet() { return {allocated(av_packet_alloc()), Free<av_packet_free>()}; }

}  // namespace swaflow::ffmpeg
