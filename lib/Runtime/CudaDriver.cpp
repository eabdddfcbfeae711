#include "lib/Runtime/CudaDriver.h"

#include "lib/Runtime/Error.h"

#include <atomic>
#include <climits>
#include <cstdio>
#include <cstring>
#include <dlfcn.h>

namespace pw::runtime::cuda {
namespace {

template <typename Function>
bool find(void *library, const char *symbol, Function *&function) {
  function = reinterpret_cast<Function *>(dlsym(library, symbol));
  return function ||
         fail("the installed CUDA lacks %s; pw needs CUDA 12 or later", symbol);
}

constinit std::atomic<const char *> packageFolders = "";

/// `place` is where pip puts that version, beside PyTorch or JAX.
void *openBlas(const char *name, const char *place) {
  void *library = dlopen(name, RTLD_NOW);
  for (const char *folder = packageFolders; !library && *folder;) {
    auto length = static_cast<int>(std::strcspn(folder, ":"));
    char path[PATH_MAX];
    std::snprintf(path, sizeof path, "%.*s/%s/%s", length, folder, place, name);
    library = dlopen(path, RTLD_NOW);
    folder += length + (folder[length] == ':');
  }
  return library;
}

} // namespace

void setPackageFolders(const char *folders) { packageFolders = folders; }

#define PW_FIND(name, suffix, parameters)                                      \
  if (!find(library, #name suffix, driver.name))                               \
    return false;

bool loadDriver(Driver &driver) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library)
    return fail("there is no CUDA driver: %s", dlerror());
  PW_CUDA_FUNCTIONS(PW_FIND)
  return true;
}

bool loadBlas(Driver &driver) {
  // cuBLAS does not run on a driver of an earlier major version.
  int version = 0;
  void *library = !driver.cuDriverGetVersion(&version) && version >= 13000
                      ? openBlas("libcublas.so.13", "nvidia/cu13/lib")
                      : nullptr;
  if (!library)
    library = openBlas("libcublas.so.12", "nvidia/cublas/lib");
  if (!library)
    return fail("a matrix product on the GPU needs cuBLAS 12 or 13: %s",
                dlerror());
  PW_CUBLAS_FUNCTIONS(PW_FIND)
  return true;
}

} // namespace pw::runtime::cuda
