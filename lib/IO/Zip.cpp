// An archive is its members, each behind a local header; a directory with an
// entry for each; and an end record, which says where the directory is. A field
// that is all ones stands for a wider one: in the Zip64 part of the entry, or
// in a Zip64 end record. PKWARE's APPNOTE.TXT has the layouts.

#include "lib/IO/Zip.h"

#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/EndianStream.h"

#include <zlib.h>

using namespace llvm;

namespace pw {
namespace {

constexpr StringLiteral localMark = "PK\3\4", entryMark = "PK\1\2",
                        endMark = "PK\5\6", wideEndMark = "PK\6\6",
                        locatorMark = "PK\6\7";
constexpr uint64_t localBytes = 30, entryBytes = 46, endBytes = 22,
                   wideEndBytes = 56, locatorBytes = 20;
constexpr uint16_t zip64Tag = 1, zip64Version = 45, stored = 0;
/// The first day that an archive can name, so that equal results are equal
/// files.
constexpr uint16_t firstDay = 1 << 5 | 1;

/// 0 beyond the end.
uint64_t readField(StringRef record, uint64_t offset, uint32_t bytes) {
  return DataExtractor(record, true, 0).getUnsigned(&offset, bytes);
}

template <typename... Fields>
std::string pack(Fields... fields) {
  std::string bytes;
  raw_string_ostream stream(bytes);
  (support::endian::write(stream, fields, endianness::little), ...);
  return bytes;
}

uint32_t extendChecksum(uint32_t checksum, StringRef bytes) {
  return bytes.empty() ? checksum
                       : crc32_z(checksum, bytes.bytes_begin(), bytes.size());
}

class ChecksumStream : public raw_ostream {
public:
  ChecksumStream() : raw_ostream(true) {}
  uint32_t checksum = 0;

private:
  void write_impl(const char *data, size_t bytes) override {
    checksum = extendChecksum(checksum, {data, bytes});
    size += bytes;
  }
  uint64_t current_pos() const override { return size; }

  uint64_t size = 0;
};

StringRef findZip64Part(StringRef extra) {
  while (!extra.empty() && readField(extra, 0, 2) != zip64Tag)
    extra = extra.substr(4 + readField(extra, 2, 2));
  return extra.substr(4, readField(extra, 2, 2));
}

ZipMember readEntry(StringRef entry, StringRef extra, StringRef archive) {
  StringRef wide = findZip64Part(extra);
  auto readWide = [&](uint64_t offset) {
    uint64_t value = readField(entry, offset, 4);
    return value == UINT32_MAX && wide.size() >= 8
               ? readField(std::exchange(wide, wide.substr(8)), 0, 8)
               : value;
  };
  uint64_t size = readWide(24), packedSize = readWide(20);
  StringRef local = archive.substr(readWide(42));
  return {readField(entry, 10, 2), readField(entry, 16, 4), size,
          local.substr(localBytes + readField(local, 26, 2) +
                           readField(local, 28, 2),
                       local.starts_with(localMark) ? packedSize : 0)};
}

/// zlib counts in 32 bits, so it gets both in pieces.
bool inflateAll(StringRef from, MutableArrayRef<Bytef> to) {
  z_stream state{};
  state.next_in = const_cast<Bytef *>(from.bytes_begin());
  state.next_out = to.data();
  int status = inflateInit2(&state, -MAX_WBITS);
  while (status == Z_OK) {
    state.avail_in = std::min<uint64_t>(from.size() - state.total_in, 1 << 30);
    state.avail_out = std::min<uint64_t>(to.size() - state.total_out, 1 << 30);
    status = inflate(&state, Z_NO_FLUSH);
  }
  inflateEnd(&state);
  return status == Z_STREAM_END && state.total_out == to.size();
}

} // namespace

std::optional<ZipMembers> listZip(StringRef archive) {
  // A comment may follow the end record.
  StringRef tail = archive.take_back(endBytes + UINT16_MAX);
  size_t found =
      tail.substr(0, tail.size() - endBytes + endMark.size()).rfind(endMark);
  if (tail.size() < endBytes || found == StringRef::npos)
    return std::nullopt;
  StringRef end = tail.substr(found), body = archive.drop_back(end.size());
  uint64_t size = readField(end, 12, 4), offset = readField(end, 16, 4);
  if (StringRef wide = body.take_back(wideEndBytes + locatorBytes);
      wide.starts_with(wideEndMark) &&
      wide.substr(wideEndBytes).starts_with(locatorMark)) {
    size = readField(wide, 40, 8);
    offset = readField(wide, 48, 8);
    body = body.drop_back(wide.size());
  }
  if (size > body.size() || offset > body.size() - size)
    return std::nullopt;
  // Offsets do not count anything that was put before the archive.
  body = body.take_back(offset + size);

  ZipMembers members;
  for (StringRef entry = body.substr(offset); !entry.empty();) {
    if (entry.size() < entryBytes || !entry.starts_with(entryMark))
      return std::nullopt;
    StringRef name = entry.substr(entryBytes, readField(entry, 28, 2)),
              extra = entry.substr(entryBytes + name.size(),
                                   readField(entry, 30, 2));
    members[name] = readEntry(entry, extra, body);
    entry = entry.substr(entryBytes + name.size() + extra.size() +
                         readField(entry, 32, 2));
  }
  return members;
}

Expected<StringRef> extract(const ZipMember &member, Buffer &storage) {
  if (member.method != stored && member.method != Z_DEFLATED)
    return makeError("is compressed by method {0}, but pw reads only deflate; "
                     "save it with numpy.savez or savez_compressed",
                     member.method);
  StringRef bytes = member.bytes;
  // Deflate shrinks nothing by more than this.
  constexpr uint64_t maxRatio = 1032;
  if (member.method == Z_DEFLATED && member.size / maxRatio <= bytes.size()) {
    Expected<Tensor> room =
        allocateTensor({Element::i1, {static_cast<int64_t>(member.size)}});
    if (!room)
      return makeError("cannot be unpacked: {0}", toString(room.takeError()));
    storage = room->buffer;
    if (inflateAll(bytes, {room->data<Bytef>(), member.size}))
      bytes = {room->data<char>(), member.size};
  }
  if (bytes.size() != member.size ||
      extendChecksum(0, bytes) != member.checksum)
    return makeError("is damaged");
  return bytes;
}

void ZipWriter::emit(StringRef bytes) {
  stream << bytes;
  position += bytes.size();
}

void ZipWriter::add(StringRef name, function_ref<void(raw_ostream &)> write) {
  ChecksumStream contents;
  write(contents);
  uint64_t size = contents.tell(), offset = position;
  bool isWide = std::max(size, offset) >= limit;
  auto narrow = [&](uint64_t value) {
    return isWide ? UINT32_MAX : static_cast<uint32_t>(value);
  };
  auto makeExtra = [&](auto... fields) {
    return isWide ? pack(zip64Tag, uint16_t{8 * sizeof...(fields)}, fields...)
                  : "";
  };
  // From the version that a reader needs to the length of the extra part, the
  // local header and the entry have the same fields.
  auto describe = [&](StringRef extra) {
    return pack(zip64Version, /*flags*/ uint16_t{0}, stored,
                /*time*/ uint16_t{0}, firstDay, contents.checksum, narrow(size),
                narrow(size), static_cast<uint16_t>(name.size()),
                static_cast<uint16_t>(extra.size()));
  };
  std::string extra = makeExtra(size, size);
  emit(localMark.str() + describe(extra) + name.str() + extra);
  write(stream);
  position += size;

  extra = makeExtra(size, size, offset);
  directory += entryMark.str() + pack(zip64Version) + describe(extra) +
               pack(/*comment, disk*/ uint32_t{0}, /*attributes*/ uint16_t{0},
                    uint32_t{0}, narrow(offset)) +
               name.str() + extra;
  ++count;
}

void ZipWriter::finish() {
  uint64_t offset = position, size = directory.size();
  emit(directory);
  bool isWide = position >= limit || count >= UINT16_MAX;
  if (isWide)
    emit(wideEndMark.str() +
         pack(wideEndBytes - 12, zip64Version, zip64Version,
              /*disks*/ uint64_t{0}, count, count, size, offset) +
         locatorMark.str() +
         pack(/*disk*/ uint32_t{0}, position, /*disks*/ uint32_t{1}));
  auto narrowCount = static_cast<uint16_t>(isWide ? UINT16_MAX : count);
  emit(endMark.str() + pack(/*disks*/ uint32_t{0}, narrowCount, narrowCount,
                            static_cast<uint32_t>(isWide ? UINT32_MAX : size),
                            static_cast<uint32_t>(isWide ? UINT32_MAX : offset),
                            /*comment*/ uint16_t{0}));
}

} // namespace pw
