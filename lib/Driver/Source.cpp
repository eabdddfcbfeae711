#include "lib/Driver/Source.h"

#include "lib/IO/IO.h"
#include "mlir/Bytecode/BytecodeReader.h"

using namespace llvm;

namespace pw {
namespace {

/// MLIR's parser recurses at each bracket, and would run out of stack.
Error checkNesting(StringRef text, StringRef name) {
  constexpr int maxNesting = 256;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at).starts_with("//"))
      at = std::min(text.find_first_of("\r\n", at), text.size());
    else if (text[at] == '"')
      for (++at; at < text.size() && text[at] != '"'; ++at)
        at += text[at] == '\\';
    else if (text.substr(at).starts_with("->"))
      ++at;
    else if (StringRef(")]}>").contains(text[at]))
      depth = std::max(depth - 1, 0);
    else if (StringRef("([{<").contains(text[at]) && ++depth > maxNesting)
      return makeError("{0}:{1}: error: brackets nest more than {2} deep", name,
                       text.take_front(at).count('\n') + 1, maxNesting);
  }
  return Error::success();
}

} // namespace

Expected<std::unique_ptr<MemoryBuffer>> readSource(StringRef path) {
  auto file = MemoryBuffer::getFileOrSTDIN(path);
  if (!file)
    return makeError("cannot read {0}: {1}", path, file.getError().message());
  return copySource((*file)->getBuffer(), (*file)->getBufferIdentifier());
}

Expected<std::unique_ptr<MemoryBuffer>> copySource(StringRef bytes,
                                                   StringRef name) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    return makeError("{0} is saved as UTF-16; save it as UTF-8", name);
  bytes.consume_front("\xEF\xBB\xBF");
  if (!mlir::isBytecode({bytes, name}))
    if (Error error = checkNesting(bytes, name))
      return error;
  return MemoryBuffer::getMemBufferCopy(bytes, name);
}

} // namespace pw
