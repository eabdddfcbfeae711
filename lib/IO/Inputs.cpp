// Gives each argument its tensor, from the values on a command line.

#include "lib/IO/IO.h"
#include "lib/IO/Npz.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

namespace pw {
namespace {

/// The `--output` of pw 0.1 wrote a .npy file under any name.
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
  Expected<Npz> archive = Npz::open(path);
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
  // Bytecode keeps no names.
  auto known =
      filter_to_vector(names, [](StringRef name) { return !name.empty(); });
  return makeError("expected arrays saved by position{0}{1}, but it holds {2}; "
                   "choose one with FILE.npz:NAME",
                   known.empty() ? "" : " or named ", join(known, ", "),
                   archive->listNames());
}

Expected<Tensor> readNpzMember(StringRef path, StringRef name) {
  Expected<Npz> archive = Npz::open(path);
  return archive ? archive->read(name) : archive.takeError();
}

/// A literal, a .npy file, or FILE.npz:NAME.
Expected<Tensor> readTensor(StringRef value, uint64_t seed) {
  if (isLiteral(value))
    return parseLiteral(value, seed);
  if (size_t colon = value.rfind_insensitive(".npz:");
      colon != StringRef::npos && !sys::fs::exists(value))
    return readNpzMember(value.take_front(colon + 4),
                         value.drop_front(colon + 5));
  auto file = MemoryBuffer::getFile(value, false, false);
  if (!file)
    return makeError(
        "expected a .npy file or a literal such as 2x2xf32=1,2,3,4: {0}",
        file.getError().message());
  return decodeNpy((*file)->getBuffer());
}

} // namespace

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
