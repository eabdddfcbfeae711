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

using namespace llvm;

namespace pw {
namespace {

constexpr uint64_t maxCacheBytes = uint64_t(256) << 20;

std::string hash(StringRef bytes) {
  return toHex(BLAKE3::hash(arrayRefFromStringRef(bytes)), true);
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
  return claimed == seal(object) ? std::optional(object.str()) : std::nullopt;
}

void CacheEntry::write(StringRef object) const {
  if (folder.empty() ||
      sys::fs::create_directories(folder, true, sys::fs::owner_all))
    return;
  consumeError(writeFiles({{getPath(), [&](raw_ostream &stream) {
                              stream << seal(object) << '\n' << object;
                            }}}));
  CachePruningPolicy policy;
  policy.MaxSizeBytes = maxCacheBytes;
  pruneCache(folder, policy);
}

} // namespace pw
