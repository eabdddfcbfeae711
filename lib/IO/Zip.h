// Zip archives, with the Zip64 records that large sizes and offsets need.
// Debian's minizip misreads those, and its libzip has no static library.

#ifndef PW_LIB_IO_ZIP_H
#define PW_LIB_IO_ZIP_H

#include "lib/IO/IO.h"
#include "llvm/ADT/MapVector.h"

namespace pw {

struct ZipMember {
  uint64_t method, checksum, size;
  /// As they lie in the archive; empty if the archive ends before them.
  llvm::StringRef bytes;
};
using ZipMembers = llvm::MapVector<llvm::StringRef, ZipMember>;

/// The result points into `archive`. Of two members of one name, the last wins.
std::optional<ZipMembers> listZip(llvm::StringRef archive);
/// The member's contents, which may lie in `storage`. An error is a predicate,
/// such as "is damaged".
llvm::Expected<llvm::StringRef> extract(const ZipMember &member,
                                        Buffer &storage);

/// Writes uncompressed members, and never seeks.
class ZipWriter {
public:
  /// A number from `limit` on goes into a Zip64 record.
  explicit ZipWriter(llvm::raw_ostream &stream, uint32_t limit = UINT32_MAX)
      : stream(stream), limit(limit) {}

  /// `write` runs twice, first for the size and the checksum.
  void add(llvm::StringRef name,
           llvm::function_ref<void(llvm::raw_ostream &)> write);
  void finish();

private:
  void emit(llvm::StringRef bytes);

  llvm::raw_ostream &stream;
  uint32_t limit;
  std::string directory;
  uint64_t position = 0, count = 0;
};

} // namespace pw

#endif // PW_LIB_IO_ZIP_H
