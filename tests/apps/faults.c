// Preloaded by tests, to give the program faults that real files cannot.
//
//   SLOW_PATH=TEXT     opening a path under the current folder that has the text in it takes 20 ms
//   SLOW_READS=1       each read at an offset takes 2 ms
//   LOST_PATH=TEXT     it gives an I/O error
//   DENIED_PATH=TEXT   it is not permitted
//   UNMOUNT_AT=TEXT    it first moves the folder "in" to "away", and leaves an empty "in"
//   CALL_LOG=FILE      gets a line "CALL PATH" for each call below on a file under the current folder
//   FAIL_CALL=LINE     that call fails, the FAIL_TIME-th time that it is made
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static pid_t first_process;
__attribute__((constructor)) static void remember_process(void) { first_process = getpid(); }

// The JPEG decoder crashes on a file that ends in CRASH. On any file it raises JPEG_SIGNAL, and with
// JPEG_WAITS_IN_CHILD it never returns in a forked process.
void jpeg_mem_src(void* decoder, const unsigned char* bytes, unsigned long size) {
  if (size > 5 && memcmp(bytes + size - 5, "CRASH", 5) == 0) raise(SIGSEGV);
  if (getenv("JPEG_SIGNAL")) raise(atoi(getenv("JPEG_SIGNAL")));
  while (getenv("JPEG_WAITS_IN_CHILD") && getpid() != first_process) pause();
  ((void (*)(void*, const unsigned char*, unsigned long))dlsym(RTLD_NEXT, "jpeg_mem_src"))(decoder, bytes, size);
}

// Only the test's own files match, whatever the folders above them and the program's are named.
static int has(const char* path, const char* variable) {
  char here[PATH_MAX];
  if (!getenv(variable) || !getcwd(here, sizeof here)) return 0;
  if (strncmp(path, here, strlen(here)) == 0) path += strlen(here) + 1;
  return path[0] != '/' && strstr(path, getenv(variable));
}

static int fail_with(int cause) {
  errno = cause;
  return 1;
}

static int fails(const char* call, const char* path, int cause) {
  static int times;
  char here[PATH_MAX], line[2 * PATH_MAX];
  if ((!getenv("CALL_LOG") && !getenv("FAIL_CALL")) || !getcwd(here, sizeof here)) return 0;
  if (strncmp(path, here, strlen(here)) == 0) {
    path += strlen(here);
  } else if (path[0] == '/') {
    return 0;
  }
  const int length = snprintf(line, sizeof line, "%s %s", call, path);
  if (getenv("CALL_LOG")) {
    const long log = syscall(SYS_openat, AT_FDCWD, getenv("CALL_LOG"), O_WRONLY | O_CREAT | O_APPEND, 0666);
    line[length] = '\n';
    syscall(SYS_write, log, line, length + 1);
    syscall(SYS_close, log);
    return 0;
  }
  if (strcmp(line, getenv("FAIL_CALL")) != 0) return 0;
  return __atomic_add_fetch(&times, 1, __ATOMIC_SEQ_CST) == atoi(getenv("FAIL_TIME")) && fail_with(cause);
}

static int fails_on(const char* call, int descriptor, int cause) {
  char link[64], path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  return readlink(link, path, sizeof path - 1) > 0 && path[0] == '/' && fails(call, path, cause);
}

static int open_fails(const char* path) {
  static int unmounted;
  if (has(path, "SLOW_PATH")) usleep(20000);
  if (has(path, "UNMOUNT_AT") && !__atomic_exchange_n(&unmounted, 1, __ATOMIC_SEQ_CST)) {
    REAL(rename)("in", "away");
    mkdir("in", 0777);
  }
  if (has(path, "LOST_PATH")) return fail_with(EIO);
  if (has(path, "DENIED_PATH")) return fail_with(EACCES);
  return fails("open", path, EACCES);
}

#define OPEN(name)                                                \
  int name(const char* path, int flags, ...) {                    \
    va_list rest;                                                 \
    va_start(rest, flags);                                        \
    const int mode = va_arg(rest, int);                           \
    va_end(rest);                                                 \
    return open_fails(path) ? -1 : REAL(name)(path, flags, mode); \
  }
OPEN(open)
OPEN(open64)

int __open64_2(const char* path, int flags) { return open64(path, flags); }
FILE* fopen(const char* path, const char* mode) { return open_fails(path) ? NULL : REAL(fopen)(path, mode); }
FILE* fopen64(const char* path, const char* mode) { return fopen(path, mode); }
DIR* opendir(const char* path) { return open_fails(path) ? NULL : REAL(opendir)(path); }

ssize_t read(int file, void* bytes, size_t size) {
  return fails_on("read", file, EIO) ? -1 : REAL(read)(file, bytes, size);
}
ssize_t pread64(int file, void* bytes, size_t size, off64_t offset) {
  if (getenv("SLOW_READS")) usleep(2000);
  return fails_on("read", file, EIO) ? -1 : REAL(pread64)(file, bytes, size, offset);
}
ssize_t pread(int file, void* bytes, size_t size, off_t offset) { return pread64(file, bytes, size, offset); }

// Half of the bytes are written, as when a disk fills up.
ssize_t write(int file, const void* bytes, size_t size) {
  if (!fails_on("write", file, ENOSPC)) return REAL(write)(file, bytes, size);
  REAL(write)(file, bytes, size / 2);
  return -fail_with(ENOSPC);
}
ssize_t writev(int file, const struct iovec* pieces, int count) {
  return fails_on("write", file, ENOSPC) ? -1 : REAL(writev)(file, pieces, count);
}
ssize_t pwrite64(int file, const void* bytes, size_t size, off64_t offset) {
  return fails_on("write", file, ENOSPC) ? -1 : REAL(pwrite64)(file, bytes, size, offset);
}
ssize_t pwrite(int file, const void* bytes, size_t size, off_t offset) { return pwrite64(file, bytes, size, offset); }

int fsync(int file) { return fails_on("sync", file, EIO) ? -1 : REAL(fsync)(file); }
int rename(const char* from, const char* to) { return fails("rename", to, EIO) ? -1 : REAL(rename)(from, to); }
