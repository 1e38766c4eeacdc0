// Preloaded, this makes each read at an offset take 2 ms longer, as on a network drive.
#include <dlfcn.h>
#include <sys/types.h>

#include <chrono>
#include <thread>

extern "C" ssize_t pread(int file, void* bytes, size_t size, off_t offset) {
  static auto* const real = reinterpret_cast<ssize_t (*)(int, void*, size_t, off_t)>(::dlsym(RTLD_NEXT, "pread"));
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  return real(file, bytes, size, offset);
}
