// Python loads OpenMP libraries at any time, and often privately.

#include "python/binding/Executable.h"

#include "llvm/Support/Path.h"
#include "llvm/Support/Regex.h"

#include <dlfcn.h>
#include <link.h>

namespace pw::python {

runtime::OpenMpPlaces findOpenMp() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info *library, size_t, void *list) {
        static_cast<decltype(paths) *>(list)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  // A library that starts after another has bound the thread sees one place.
  runtime::OpenMpPlaces widest{};
  int mostPlaces = 0;
  llvm::Regex name("^lib[gi]?omp[-.0-9]");
  for (const std::string &path : paths) {
    // Never closed, since the result points into it.
    void *library = name.match(llvm::sys::path::filename(path))
                        ? dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)
                        : nullptr;
    if (!library)
      continue;
    auto places = std::bit_cast<runtime::OpenMpPlaces>(
        std::array{dlsym(library, "omp_get_num_places"),
                   dlsym(library, "omp_get_place_num_procs"),
                   dlsym(library, "omp_get_place_proc_ids")});
    if (int count = places.count ? places.count() : 0; count > mostPlaces)
      std::tie(widest, mostPlaces) = std::pair(places, count);
  }
  return widest;
}

} // namespace pw::python
