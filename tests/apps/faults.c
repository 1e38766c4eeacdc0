// Preloaded by tests, to give the program faults that real files cannot.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The JPEG decoder crashes on a file that ends in CRASH.
void jpeg_mem_src(void* decoder, const unsigned char* bytes, unsigned long size) {
  if (size > 5 && memcmp(bytes + size - 5, "CRASH", 5) == 0) raise(SIGSEGV);
  ((void (*)(void*, const unsigned char*, unsigned long))dlsym(RTLD_NEXT, "jpeg_mem_src"))(decoder, bytes, size);
}

// Opening a path that has LOST_PATH in it gives an I/O error. One with SLOW_PATH in it takes 20 ms.
int open64(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  if (getenv("SLOW_PATH") && strstr(path, getenv("SLOW_PATH"))) usleep(20000);
  if (getenv("LOST_PATH") && strstr(path, getenv("LOST_PATH"))) {
    errno = EIO;
    return -1;
  }
  return ((int (*)(const char*, int, ...))dlsym(RTLD_NEXT, "open64"))(path, flags, mode);
}
