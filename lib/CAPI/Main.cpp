// libpw is also a program, which the system's loader can start. So it can read
// bytecode in a child process, and needs no second file for that.

#include "lib/Driver/Child.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"

#include <bit>
#include <dlfcn.h>
#include <sys/auxv.h>

namespace {

std::string findFileOf(void *address) {
  Dl_info found{};
  llvm::SmallString<128> path;
  if (dladdr(address, &found))
    std::ignore = llvm::sys::fs::real_path(found.dli_fname, path);
  return std::string(path);
}

/// At once, since the library's path may be relative to the current folder.
[[gnu::constructor]] void findOwnFile() {
  pw::setChildCommand({findFileOf(std::bit_cast<void *>(getauxval(AT_BASE))),
                       findFileOf(reinterpret_cast<void *>(findOwnFile))});
}

} // namespace

[[gnu::visibility("hidden")]] int main(int argc, char **argv) {
  pw::serveIfChild(argc, argv);
  return 1;
}
