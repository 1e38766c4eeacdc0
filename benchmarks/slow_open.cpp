// Preloaded, this makes each JPEG take 20 ms to open, as on a network drive.
#include <dlfcn.h>

#include <chrono>
#include <string_view>
#include <thread>

extern "C" int open(const char* path, int flags, unsigned mode) {
  static auto* const real = reinterpret_cast<int (*)(const char*, int, ...)>(::dlsym(RTLD_NEXT, "open"));
  if (std::string_view(path).ends_with(".jpg")) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  return real(path, flags, mode);
}
