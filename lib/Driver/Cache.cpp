#include "lib/Driver/Cache.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Regex.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace llvm;

namespace pw {
namespace {

constexpr int64_t maxCacheBytes = 256 << 20;
/// In seconds. No live writer takes as long as a draft may stay.
constexpr time_t maxEntryAge = time_t{7} * 24 * 3600, maxDraftAge = 600;
/// Looking at this many files takes half a millisecond. A larger folder is
/// pruned only once a minute, which the time of a stamp file tells.
constexpr size_t maxQuickFiles = 200;
constexpr time_t slowPruneInterval = 60;
constexpr const char *stampName = ".pw-pruned";

constexpr StringLiteral entryPrefix = "llvmcache-", draftInfix = ".draft";

/// The folder may hold anything else too, such as the entries of LLVM's own
/// caches, whose keys are shorter.
bool isOwnFile(StringRef name) {
  static const Regex pattern(
      ("^" + entryPrefix + "[0-9a-f]{64}(\\" + draftInfix + "[0-9]+)?$").str());
  return pattern.match(name);
}

std::string hash(StringRef bytes) {
  return toHex(BLAKE3::hash(arrayRefFromStringRef(bytes)), true);
}

/// Whoever can write an entry can make this process run any code.
bool isTrusted(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 &&
         (status.st_uid == geteuid() || status.st_uid == 0) &&
         !(status.st_mode & (S_IWGRP | S_IWOTH));
}

using Folder = std::unique_ptr<DIR, int (*)(DIR *)>;

/// Null unless it is trusted. Files are then reached through its descriptor, so
/// that nobody can put another folder in its place.
Folder openFolder(const std::string &path) {
  Folder folder(opendir(path.c_str()), closedir);
  if (folder && !isTrusted(dirfd(folder.get())))
    folder.reset();
  return folder;
}

/// Drops what is old, and then what was used least recently.
void prune(DIR *listing) {
  int folder = dirfd(listing);
  time_t now = std::time(nullptr);
  struct stat status{};
  if (fstatat(folder, stampName, &status, 0) == 0 &&
      std::abs(now - status.st_mtime) < slowPruneInterval)
    return;

  struct File {
    time_t lastUse;
    int64_t bytes;
    std::string name;
  };
  std::vector<File> files;
  size_t seen = 0;
  for (; const dirent *file = readdir(listing); ++seen)
    if (isOwnFile(file->d_name) &&
        fstatat(folder, file->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(status.st_mode))
      files.push_back({status.st_mtime, status.st_size, file->d_name});
  std::ranges::sort(files, std::greater(), &File::lastUse);
  int64_t kept = 0;
  for (const File &file : files) {
    bool isDraft = StringRef(file.name).contains(draftInfix);
    if (now - file.lastUse > (isDraft ? maxDraftAge : maxEntryAge) ||
        kept + file.bytes > maxCacheBytes)
      unlinkat(folder, file.name.c_str(), 0);
    else
      kept += file.bytes;
  }

  unlinkat(folder, stampName, 0);
  if (seen >= maxQuickFiles)
    mknodat(folder, stampName, S_IFREG | S_IRUSR, 0);
}

} // namespace

CacheEntry::CacheEntry(StringRef fingerprint) : key(hash(fingerprint)) {
  SmallString<128> base;
  if (std::optional<std::string> chosen = sys::Process::GetEnv("PW_CACHE_DIR"))
    path = *chosen;
  else if (sys::path::cache_directory(base))
    path = (base + "/pw").str();
}

/// Ties the bytes to the key, so that neither damage nor a renamed file passes.
std::string CacheEntry::seal(StringRef object) const {
  return hash(key + hash(object));
}

std::optional<std::string> CacheEntry::read() const {
  Folder folder = openFolder(path);
  std::string name = entryPrefix.str() + key;
  int descriptor = folder ? openat(dirfd(folder.get()), name.c_str(),
                                   O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                          : -1;
  if (descriptor < 0)
    return std::nullopt;
  scope_exit closeFile([&] { close(descriptor); });
  // The folder may once have been open to others.
  if (!isTrusted(descriptor))
    return std::nullopt;
  auto file = MemoryBuffer::getOpenFile(descriptor, name, -1, false, true);
  if (!file)
    return std::nullopt;
  auto [claimed, object] = (*file)->getBuffer().split('\n');
  if (claimed != seal(object))
    return std::nullopt;
  // Pruning goes by the time of last use, which some mounts do not keep.
  futimens(descriptor, nullptr);
  return object.str();
}

void CacheEntry::write(StringRef object) const {
  if (path.empty() ||
      sys::fs::create_directories(path, true, sys::fs::owner_all))
    return;
  Folder listing = openFolder(path);
  if (!listing)
    return;
  int folder = dirfd(listing.get());
  std::string name = entryPrefix.str() + key,
              draft = name + draftInfix.str() +
                      std::to_string(sys::Process::GetRandomNumber());
  // The code holds the program's constants, which may be secret.
  int descriptor =
      openat(folder, draft.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
             S_IRUSR | S_IWUSR);
  if (descriptor >= 0) {
    raw_fd_ostream stream(descriptor, false);
    (stream << seal(object) << '\n' << object).flush();
    if (close(descriptor) != 0 || stream.has_error() ||
        renameat(folder, draft.c_str(), folder, name.c_str()) != 0)
      unlinkat(folder, draft.c_str(), 0);
    stream.clear_error();
  }
  prune(listing.get());
}

} // namespace pw
