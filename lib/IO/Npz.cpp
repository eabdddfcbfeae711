#include "lib/IO/Npz.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace pw {

void encodeNpz(ArrayRef<Tensor> tensors, raw_ostream &stream) {
  ZipWriter archive(stream);
  for (auto [position, tensor] : enumerate(tensors))
    archive.add(formatv("arr_{0}.npy", position).str(),
                [&](raw_ostream &member) { encodeNpy(tensor, member); });
  archive.finish();
}

Expected<Npz> Npz::open(StringRef path) {
  auto file = MemoryBuffer::getFile(path, false, false);
  if (!file)
    return makeError("expected a .npz file, but cannot read it: {0}",
                     file.getError().message());
  std::optional<ZipMembers> members = listZip((*file)->getBuffer());
  if (!members)
    return makeError("expected a .npz file, as numpy.savez writes, but it is "
                     "cut short or no zip archive");
  Npz archive;
  archive.file = std::move(*file);
  for (auto [name, member] : *members)
    if (name.consume_back(".npy"))
      archive.arrays[name] = member;
  return archive;
}

std::string Npz::listNames() const {
  return arrays.empty() ? "no arrays" : join(make_first_range(arrays), ", ");
}

Expected<Tensor> Npz::read(StringRef name) const {
  if (!has(name))
    return makeError("expected an array named {0}, but it holds {1}", name,
                     listNames());
  Buffer storage;
  Expected<StringRef> bytes = extract(arrays.lookup(name), storage);
  if (!bytes)
    return makeError("the array {0} {1}", name, toString(bytes.takeError()));
  return decodeNpy(*bytes);
}

} // namespace pw
