#include "lib/IO/Npz.h"

#include "llvm/ADT/StringExtras.h"

#include <minizip/unzip.h>

using namespace llvm;

namespace pw {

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
