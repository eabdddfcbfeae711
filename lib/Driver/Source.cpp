#include "lib/Driver/Source.h"

#include "lib/Driver/Bytecode.h"
#include "lib/IO/IO.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;

namespace pw {
namespace {

/// MLIR's parser recurses at each bracket, and would run out of stack.
constexpr int maxNesting = 256;
/// What walks a type or an attribute recurses through aliases too. The location
/// of an op that was inlined through 1,000 calls takes 2,000.
constexpr int maxNestingWithAliases = 4096;

bool isNameCharacter(char c) {
  return isAlnum(c) || StringRef("_$.-").contains(c);
}

Error checkNesting(StringRef text, StringRef name) {
  StringMap<int> aliases;
  // Of the alias being defined, as far as the next one. What follows the last
  // alias is no part of it, but uses that count only once.
  int *defined = nullptr, depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    auto refuse = [&](StringRef what, int limit) {
      return makeError("{0}:{1}: error: {2} nest more than {3} deep", name,
                       text.take_front(at).count('\n') + 1, what, limit);
    };
    StringRef rest = text.substr(at);
    int reached = 0;
    if (rest.starts_with("//")) {
      at = std::min(text.find_first_of("\r\n", at), text.size());
    } else if (rest[0] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at)
        at += text[at] == '\\';
    } else if (rest.starts_with("->")) {
      ++at;
    } else if (StringRef(")]}>").contains(rest[0])) {
      depth = std::max(depth - 1, 0);
    } else if (StringRef("([{<").contains(rest[0])) {
      if (reached = ++depth; depth > maxNesting)
        return refuse("brackets", maxNesting);
    } else if (rest[0] == '#' || rest[0] == '!') {
      StringRef alias = rest.take_front(
          rest.drop_front().take_while(isNameCharacter).size() + 1);
      if (!depth && rest.drop_front(alias.size()).ltrim().starts_with("="))
        defined = &(aliases[alias] = 0);
      else if (auto found = aliases.find(alias);
               found != aliases.end() && &found->second != defined)
        reached = depth + found->second;
    }
    if (reached > maxNestingWithAliases)
      return refuse("aliases", maxNestingWithAliases);
    if (defined)
      *defined = std::max(*defined, reached);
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
  std::unique_ptr<MemoryBuffer> copy =
      MemoryBuffer::getMemBufferCopy(bytes, name);
  if (!mlir::isBytecode(*copy)) {
    if (Error error = checkNesting(bytes, name))
      return error;
    return copy;
  }
  Expected<std::string> sound = rewriteBytecode(*copy);
  if (!sound)
    return sound.takeError();
  return MemoryBuffer::getMemBufferCopy(*sound, name);
}

} // namespace pw
