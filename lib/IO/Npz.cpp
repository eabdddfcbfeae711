// NumPy's .npz: a zip archive of .npy files.

#include "lib/IO/IO.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"

#include <minizip/unzip.h>

using namespace llvm;

namespace pw {
namespace {

class Archive {
public:
  static Expected<Archive> open(StringRef path) {
    Archive archive;
    archive.file.reset(unzOpen64(path.str().c_str()));
    if (!archive.file)
      return makeError("expected a .npz file, as numpy.savez writes, but it is "
                       "missing or no zip archive");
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

  bool has(StringRef name) const { return is_contained(names, name); }
  std::string listNames() const {
    return names.empty() ? "no arrays" : join(names, ", ");
  }

  Expected<Tensor> read(StringRef name) const {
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

private:
  std::unique_ptr<void, int (*)(unzFile)> file{nullptr, unzClose};
  std::vector<std::string> names;
};

/// `--output` writes a .npy file under any name.
bool isArchive(StringRef path) {
  if (!path.ends_with_insensitive(".npz"))
    return false;
  auto start = MemoryBuffer::getFileSlice(path, 6, 0);
  return !start || (*start)->getBuffer() != npyMagic;
}

/// Tensors that have a place by name, and those that take the next free one.
struct Collected {
  std::vector<std::optional<Tensor>> named;
  std::vector<Tensor> others;
};

Error collectMembers(StringRef path, ArrayRef<std::string> names,
                     Collected &collected) {
  Expected<Archive> archive = Archive::open(path);
  if (!archive)
    return archive.takeError();
  bool isUsed = false;
  for (auto [name, tensor] : zip(names, collected.named)) {
    if (!archive->has(name))
      continue;
    if (tensor)
      return makeError("an earlier file has {0} too", name);
    if (Error error = archive->read(name).moveInto(tensor))
      return error;
    isUsed = true;
  }
  for (size_t position = 0;; ++position, isUsed = true) {
    std::string name = "arr_" + std::to_string(position);
    if (!archive->has(name) || is_contained(names, name))
      break;
    if (Error error =
            archive->read(name).moveInto(collected.others.emplace_back()))
      return error;
  }
  if (isUsed)
    return Error::success();
  return makeError("expected arrays saved by position{0}{1}, but it holds {2}; "
                   "choose one with FILE.npz:NAME",
                   names.empty() ? "" : " or named ", join(names, ", "),
                   archive->listNames());
}

} // namespace

Expected<Tensor> readNpzMember(StringRef path, StringRef name) {
  Expected<Archive> archive = Archive::open(path);
  return archive ? archive->read(name) : archive.takeError();
}

Expected<std::vector<Tensor>> readTensors(ArrayRef<std::string> values,
                                          ArrayRef<std::string> names,
                                          StringRef flag) {
  Collected collected{std::vector<std::optional<Tensor>>(names.size()), {}};
  for (auto [number, value] : enumerate(values))
    if (Error error = isArchive(value)
                          ? collectMembers(value, names, collected)
                          : readTensor(value, number)
                                .moveInto(collected.others.emplace_back()))
      return makeError("{0} {1}: {2}", flag, value, toString(std::move(error)));

  std::vector<Tensor> tensors;
  ArrayRef<Tensor> rest = collected.others;
  bool usesNames =
      any_of(collected.named, std::mem_fn(&std::optional<Tensor>::has_value));
  for (auto [name, tensor] : zip(names, collected.named)) {
    if (tensor || !rest.empty())
      tensors.push_back(tensor ? *tensor : rest.consume_front());
    else if (usesNames)
      return makeError("no {0} gives %{1}", flag, name);
  }
  append_range(tensors, rest);
  return tensors;
}

} // namespace pw
