// Machine code on disk, so that a program compiles once.

#ifndef PW_LIB_DRIVER_CACHE_H
#define PW_LIB_DRIVER_CACHE_H

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace pw {

/// A cache that is missing, read-only, corrupt or open to other users only
/// costs time.
class CacheEntry {
public:
  explicit CacheEntry(llvm::StringRef fingerprint);

  std::optional<std::string> read() const;
  void write(llvm::StringRef object) const;

private:
  std::string seal(llvm::StringRef object) const;

  /// Of the folder; empty if there is no cache.
  std::string path, key;
};

} // namespace pw

#endif // PW_LIB_DRIVER_CACHE_H
