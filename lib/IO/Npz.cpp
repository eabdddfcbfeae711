#include "lib/IO/Npz.h"

#include "llvm/ADT/StringExtras.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

using namespace llvm;

namespace pw {
namespace {

/// minizip then writes to the stream, which remembers any failure.
zlib_filefunc64_def wrapForZip(raw_fd_ostream &stream) {
  zlib_filefunc64_def file{};
  file.opaque = &stream;
  file.zopen64_file = [](void *own, const void *, int) { return own; };
  file.zwrite_file = [](void *own, void *, const void *data, uLong size) {
    static_cast<raw_fd_ostream *>(own)->write(static_cast<const char *>(data),
                                              size);
    return size;
  };
  file.ztell64_file = [](void *own, void *) -> ZPOS64_T {
    return static_cast<raw_fd_ostream *>(own)->tell();
  };
  file.zseek64_file = [](void *own, void *, ZPOS64_T offset, int) {
    static_cast<raw_fd_ostream *>(own)->seek(offset);
    return 0L;
  };
  file.zclose_file = file.zerror_file = [](void *, void *) { return 0; };
  return file;
}

/// One uncompressed member of an archive.
class MemberStream : public raw_ostream {
public:
  MemberStream(zipFile archive, const std::string &name)
      : raw_ostream(true), archive(archive) {
    zip_fileinfo facts{};
    // The first day that a zip file can name, so that equal results are equal
    // files.
    facts.tmz_date.tm_mday = 1;
    facts.tmz_date.tm_year = 1980;
    zipOpenNewFileInZip64(archive, name.c_str(), &facts, nullptr, 0, nullptr, 0,
                          nullptr, 0, 0, /*zip64=*/1);
  }
  ~MemberStream() override { zipCloseFileInZip(archive); }

private:
  void write_impl(const char *data, size_t size) override {
    constexpr size_t step = 1 << 30;
    for (size_t done = 0; done < size; done += step)
      zipWriteInFileInZip(archive, data + done, std::min(step, size - done));
    position += size;
  }
  uint64_t current_pos() const override { return position; }

  zipFile archive;
  uint64_t position = 0;
};

} // namespace

void encodeNpz(ArrayRef<Tensor> tensors, raw_fd_ostream &stream) {
  zlib_filefunc64_def file = wrapForZip(stream);
  zipFile archive = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &file);
  for (auto [position, tensor] : enumerate(tensors)) {
    MemberStream member(archive, formatv("arr_{0}.npy", position));
    encodeNpy(tensor, member);
  }
  zipClose(archive, nullptr);
}

Expected<Npz> Npz::open(StringRef path) {
  Npz archive;
  archive.file.reset(unzOpen64(path.str().c_str()), unzClose);
  if (!archive.file)
    return makeError("expected a .npz file, as numpy.savez writes, but it is "
                     "missing, empty or no zip archive");
  for (int status = unzGoToFirstFile(archive.file.get()); status == UNZ_OK;
       status = unzGoToNextFile(archive.file.get())) {
    std::array<char, 1024> name{};
    unzGetCurrentFileInfo64(archive.file.get(), nullptr, name.data(),
                            name.size() - 1, nullptr, 0, nullptr, 0);
    if (StringRef stem = name.data(); stem.consume_back(".npy"))
      archive.names.push_back(stem.str());
  }
  return archive;
}

std::string Npz::listNames() const {
  return names.empty() ? "no arrays" : join(names, ", ");
}

Expected<Tensor> Npz::read(StringRef name) const {
  unz_file_info64 facts{};
  if (unzLocateFile(file.get(), (name + ".npy").str().c_str(), 1) != UNZ_OK ||
      unzGetCurrentFileInfo64(file.get(), &facts, nullptr, 0, nullptr, 0,
                              nullptr, 0) != UNZ_OK)
    return makeError("expected an array named {0}, but it holds {1}", name,
                     listNames());
  auto size = static_cast<int64_t>(
      std::min<uint64_t>(facts.uncompressed_size, INT64_MAX));
  Expected<Tensor> bytes = allocateTensor({Element::i1, {size}});
  if (!bytes)
    return bytes;
  int64_t done = 0;
  int count = unzOpenCurrentFile(file.get()) == UNZ_OK;
  while (count > 0 && done < size) {
    count = unzReadCurrentFile(file.get(), bytes->data<char>() + done,
                               std::min<int64_t>(size - done, 1 << 30));
    done += count;
  }
  if (unzCloseCurrentFile(file.get()) != UNZ_OK || done != size)
    return makeError("the array {0} is damaged", name);
  return decodeNpy(StringRef(bytes->data<char>(), size));
}

} // namespace pw
