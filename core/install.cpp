#include <swaflow/core/install.hpp>

#include <dlfcn.h>

#include <swaflow/core/error.hpp>

namespace swaflow {
namespace {

std::filesystem::path library_folder() {
  static const char in_this_library = 0;
  Dl_info library{};
  ::dladdr(&in_this_library, &library);
  return std::filesystem::canonical(library.dli_fname).parent_path();
}

}  // namespace

std::filesystem::path share_folder() { return (library_folder() / SWAFLOW_SHARE_FROM_LIBRARY).lexically_normal(); }

void* module_symbol(const std::string& module, const char* symbol) {
  const std::filesystem::path file = library_folder() / ("libswaflow_" + module + ".so");
  void* library = ::dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* address = library ? ::dlsym(library, symbol) : nullptr;
  if (!address) throw Error("cannot load swaflow's ", module, " module: ", ::dlerror());
  return address;
}

}  // namespace swaflow
