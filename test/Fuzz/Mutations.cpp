#include "test/Fuzz/Mutations.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

using namespace llvm;

namespace pw::fuzz {
namespace {

SmallVector<StringRef> findTokens(StringRef text,
                                  function_ref<bool(StringRef)> isWanted) {
  static const Regex token(
      R"(b?f[0-9][0-9]|i[0-9]+|[%@!][A-Za-z0-9_#]+|-?[0-9]+|\?|[a-z_]{2,})");
  SmallVector<StringRef> found, match;
  for (; token.match(text, &match);
       text = text.substr(match[0].end() - text.begin()))
    if (isWanted(match[0]))
      found.push_back(match[0]);
  return found;
}

void replace(std::string &copy, const std::string &text, StringRef token,
             StringRef replacement) {
  copy.replace(token.data() - text.data(), token.size(), replacement);
}

std::string replaceValue(const std::string &text, std::minstd_rand &random) {
  auto values =
      findTokens(text, [](StringRef token) { return token.starts_with("%"); });
  std::string changed = text;
  if (!values.empty()) {
    StringRef old = values[random() % values.size()];
    replace(changed, text, old, values[random() % values.size()]);
  }
  return changed;
}

std::string changeLine(const std::string &text, std::minstd_rand &random) {
  SmallVector<StringRef> lines(split(text, '\n'));
  size_t from = random() % lines.size();
  StringRef line = lines[from];
  unsigned change = random() % 3;
  if (change != 0)
    lines.erase(lines.begin() + from);
  if (change != 1)
    lines.insert(lines.begin() + random() % (lines.size() + 1), line);
  return join(lines, "\n");
}

} // namespace

std::string replaceToken(const std::string &text, Kinds kinds,
                         std::minstd_rand &random) {
  size_t number = random() % 2 ? 0 : random() % kinds.size();
  const std::vector<std::string> &kind = kinds[number];
  auto tokens = findTokens(text, [&](StringRef token) {
    return is_contained(kind, token) || (!number && isDigit(token.front()));
  });
  if (tokens.empty())
    return text;
  const StringRef &chosen = tokens[random() % tokens.size()];
  const std::string &replacement = kind[random() % kind.size()];
  bool isEverywhere = random() % 2;
  std::string changed = text;
  for (const StringRef &token : reverse(tokens))
    if (isEverywhere ? token == chosen : &token == &chosen)
      replace(changed, text, token, replacement);
  return changed;
}

std::string mutateKernels(const std::string &text, std::minstd_rand &random) {
  static const std::vector<std::string> kinds[] = {
      {"0", "0", "1", "1", "2", "3", "7", "16", "33", "64", "-1", "-5", "%n",
       "5000", "4294967296", "9223372036854775807"},
      {"f16", "bf16", "f32", "f64", "i1", "i8", "i32", "i64", "index"},
      {"add", "max", "min", "mul", "set"},
      {"exp", "sin", "floor", "pow", "rand"},
      {"true", "false"},
      {"row", "tile", "jam", "lanes", "vectors", "over", "per"}};
  switch (random() % 4) {
  case 0:
    return replaceValue(text, random);
  case 1:
    return changeLine(text, random);
  default:
    return replaceToken(text, kinds, random);
  }
}

} // namespace pw::fuzz
