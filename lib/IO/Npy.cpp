// NumPy's .npy format, versions 1 to 3.

#include "lib/IO/IO.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Regex.h"

#include <cstring>

using namespace llvm;

namespace pw {
namespace {

struct Header {
  TensorType type;
  bool isBigEndian, isFortran;
};

/// The value of a key of the header's dictionary, which `pattern` captures.
std::optional<StringRef> findValue(StringRef dictionary, StringRef key,
                                   StringRef pattern) {
  SmallVector<StringRef> groups;
  if (!Regex(("['\"]" + key + "['\"] *: *" + pattern).str())
           .match(dictionary, &groups))
    return std::nullopt;
  return groups[1];
}

Expected<Header> parseHeader(StringRef dictionary) {
  auto code = findValue(dictionary, "descr", "['\"]([^'\"]*)['\"]");
  auto order = findValue(dictionary, "fortran_order", "(True|False)");
  auto sizes = findValue(dictionary, "shape", "\\(([^)]*)\\)");
  if (!code || !order || !sizes)
    return makeError(
        "expected a header with a plain descr, fortran_order and shape");
  std::optional<Element> element =
      runtime::findElement([&](const runtime::ElementFacts &facts) {
        return StringRef(facts.npyCode) == code->ltrim("<>|=");
      });
  if (!element)
    return makeError("holds elements of type '{0}', but pw reads {1}; convert "
                     "it with astype",
                     *code, listElements(&runtime::ElementFacts::dtype));
  Header header{{*element, {}}, code->starts_with(">"), *order == "True"};
  SmallVector<StringRef> words;
  SplitString(*sizes, words, ", L");
  for (StringRef word : words)
    if (int64_t &size = header.type.shape.emplace_back();
        word.getAsInteger(10, size) || size < 0)
      return makeError("expected a shape of whole numbers, but found ({0})",
                       *sizes);
  return header;
}

void copyFromFortranOrder(const char *source, const Tensor &tensor) {
  size_t width = getByteWidth(tensor.type.element);
  ArrayRef<int64_t> shape = tensor.type.shape;
  for (int64_t index = 0, count = tensor.type.getCount(); index < count;
       ++index) {
    int64_t rest = index, position = 0;
    for (int64_t size : reverse(shape)) {
      position = position * size + rest % size;
      rest /= size;
    }
    std::memcpy(tensor.data<char>() + index * width, source + position * width,
                width);
  }
}

} // namespace

Expected<Tensor> decodeNpy(StringRef bytes) {
  if (!bytes.consume_front(npyMagic))
    return makeError("expected a .npy file, as numpy.save writes, but it does "
                     "not start like one");
  if (bytes.size() < 6)
    return makeError("the file ends in its header");
  int version = static_cast<uint8_t>(bytes[0]);
  if (version < 1 || version > 3)
    return makeError("expected .npy version 1, 2 or 3, but found {0}", version);
  size_t length = version == 1 ? support::endian::read16le(bytes.data() + 2)
                               : support::endian::read32le(bytes.data() + 2);
  bytes = bytes.drop_front(version == 1 ? 4 : 6);
  if (bytes.size() < length)
    return makeError("the file ends in its header");
  Expected<Header> header = parseHeader(bytes.take_front(length));
  if (!header)
    return header.takeError();
  bytes = bytes.drop_front(length);
  std::optional<size_t> expected = header->type.getBytes();
  if (expected != bytes.size())
    return makeError("expected {0} bytes of data for {1}, but found {2}",
                     expected ? std::to_string(*expected) : "over 2^63",
                     header->type.str(), bytes.size());

  Expected<Tensor> tensor = allocateTensor(header->type);
  if (!tensor)
    return tensor;
  char *data = tensor->data<char>();
  if (header->isFortran)
    copyFromFortranOrder(bytes.begin(), *tensor);
  else
    llvm::copy(bytes, data);
  size_t width = getByteWidth(header->type.element);
  for (size_t at = 0; header->isBigEndian && at < bytes.size(); at += width)
    std::reverse(data + at, data + at + width);
  return tensor;
}

void encodeNpy(const Tensor &tensor, raw_ostream &stream) {
  const TensorType &type = tensor.type;
  std::string header = formatv(
      "{{'descr': '{0}{1}', 'fortran_order': False, 'shape': ({2:$[, ]}{3}), }",
      type.element == Element::i1 ? '|' : '<', getFacts(type.element).npyCode,
      make_range(type.shape.begin(), type.shape.end()),
      type.shape.size() == 1 ? "," : "");
  constexpr size_t prefix = npyMagic.size() + 4;
  header.resize(alignTo(prefix + header.size() + 1, 64) - prefix, ' ');
  header.back() = '\n';
  stream << npyMagic << '\1' << '\0' << static_cast<char>(header.size())
         << static_cast<char>(header.size() >> 8) << header;
  stream.write(tensor.data<char>(), type.getBytes().value_or(0));
}

} // namespace pw
