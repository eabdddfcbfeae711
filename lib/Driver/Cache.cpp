#include "lib/Driver/Cache.h"

#include "lib/IO/IO.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <fcntl.h>
#include <sys/stat.h>

using namespace llvm;

namespace pw {
namespace {

constexpr uint64_t maxCacheBytes = uint64_t(256) << 20;
/// Looking at this many files takes half a millisecond. A larger folder is
/// pruned only once a minute.
constexpr size_t maxQuickFiles = 200;
/// No live writer takes so long.
constexpr std::chrono::minutes maxDraftAge(10);

std::string hash(StringRef bytes) {
  return toHex(BLAKE3::hash(arrayRefFromStringRef(bytes)), true);
}

/// Visits the files until `visit` gives false, and says whether it saw all.
bool forEachFile(StringRef folder,
                 function_ref<bool(const sys::fs::directory_entry &)> visit) {
  std::error_code error;
  for (sys::fs::directory_iterator file(folder, error), end;
       !error && file != end; file.increment(error))
    if (!visit(*file))
      return false;
  return true;
}

void prune(StringRef folder) {
  size_t count = 0;
  bool isSmall = forEachFile(
      folder, [&](const auto &) { return ++count < maxQuickFiles; });
  CachePruningPolicy policy;
  policy.MaxSizeBytes = maxCacheBytes;
  policy.Interval = std::chrono::minutes(isSmall ? 0 : 1);
  if (!pruneCache(folder, policy))
    return;
  forEachFile(folder, [](const sys::fs::directory_entry &file) {
    if (!sys::path::filename(file.path()).starts_with(draftPrefix))
      return true;
    if (auto status = file.status();
        status && status->getLastModificationTime() + maxDraftAge <
                      std::chrono::system_clock::now())
      std::ignore = sys::fs::remove(file.path());
    return true;
  });
}

} // namespace

CacheEntry::CacheEntry(StringRef fingerprint) : key(hash(fingerprint)) {
  SmallString<128> base;
  if (std::optional<std::string> chosen = sys::Process::GetEnv("PW_CACHE_DIR"))
    folder = *chosen;
  else if (sys::path::cache_directory(base))
    folder = (base + "/pw").str();
}

/// Ties the bytes to the key, so that neither damage nor a renamed file passes.
std::string CacheEntry::seal(StringRef object) const {
  return hash(key + hash(object));
}

std::optional<std::string> CacheEntry::read() const {
  if (folder.empty())
    return std::nullopt;
  auto file = MemoryBuffer::getFile(getPath(), false, false, true);
  if (!file)
    return std::nullopt;
  auto [claimed, object] = (*file)->getBuffer().split('\n');
  if (claimed != seal(object))
    return std::nullopt;
  // Pruning goes by the time of last use, which some mounts do not keep.
  utimensat(AT_FDCWD, getPath().c_str(), nullptr, 0);
  return object.str();
}

void CacheEntry::write(StringRef object) const {
  if (folder.empty() ||
      sys::fs::create_directories(folder, true, sys::fs::owner_all))
    return;
  consumeError(writeFiles({{getPath(), [&](raw_ostream &stream) {
                              stream << seal(object) << '\n' << object;
                            }}}));
  prune(folder);
}

} // namespace pw
