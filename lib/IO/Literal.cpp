// Tensors typed on the command line, such as 2x2xf32=1,2,3,4.

#include "lib/IO/IO.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

#include <random>

using namespace llvm;

namespace pw {
namespace {

Expected<TensorType> parseType(StringRef text) {
  SmallVector<StringRef> words;
  text.split(words, 'x');
  std::optional<Element> element = parseElement(words.pop_back_val());
  if (!element)
    return makeError("expected {0} at the end of '{1}'",
                     listElements(&runtime::ElementFacts::name), text);
  TensorType type{*element, {}};
  for (StringRef word : words)
    if (word.getAsInteger(10, type.shape.emplace_back()))
      return makeError("expected a size, but found '{0}'", word);
  return type;
}

Error parseFloat(StringRef word, const Tensor &tensor, int64_t index) {
  APFloat number(getSemantics(tensor.type.element));
  std::string lower = word.lower();
  StringRef spelling = lower;
  if (spelling.ends_with("infinity"))
    spelling = spelling.drop_back(5);
  spelling.consume_front("+");
  std::optional<APFloat::opStatus> status = expectedToOptional(
      number.convertFromString(spelling, APFloat::rmNearestTiesToEven));
  // APFloat takes an exponent without digits as 0.
  bool isCutShort =
      !spelling.contains('x') && spelling.rtrim("+-").ends_with("e");
  if (!status || *status & APFloat::opOverflow || isCutShort ||
      word.starts_with("+-"))
    return makeError("expected a number that fits {0}, but found '{1}'",
                     getName(tensor.type.element), word);
  setFloat(tensor, index, number.convertToDouble());
  return Error::success();
}

Error parseElement(StringRef word, const Tensor &tensor, int64_t index) {
  Element element = tensor.type.element;
  if (isFloat(element))
    return parseFloat(word, tensor, index);
  int64_t number = word.equals_insensitive("true");
  bool isWord =
      element == Element::i1 && (number || word.equals_insensitive("false"));
  bool isValid =
      isWord ||
      !word.drop_front(word.starts_with("+")).getAsInteger(10, number);
  setInteger(tensor, index, number);
  if (!isValid || word.starts_with("+-") || getInteger(tensor, index) != number)
    return makeError("expected a whole number that fits {0}, but found '{1}'",
                     getName(element), word);
  return Error::success();
}

template <typename Distribution>
void fillRandomly(const Tensor &tensor, uint64_t seed) {
  std::mt19937_64 generator(seed);
  Distribution distribution;
  for (int64_t index = 0, count = tensor.type.getCount(); index < count;
       ++index)
    setFloat(tensor, index, distribution(generator));
}

} // namespace

bool isLiteral(StringRef text) {
  return !text.ends_with(".npy") &&
         Regex("^ *([0-9?]+x)*[a-z]+[0-9]+ *=").match(text);
}

Expected<Tensor> parseLiteral(StringRef text, uint64_t seed) {
  auto [typeText, values] = text.split('=');
  Expected<TensorType> type = parseType(typeText.trim());
  if (!type)
    return type.takeError();
  Expected<Tensor> tensor = allocateTensor(*type);
  if (!tensor)
    return tensor;
  values = values.trim();
  if (isFloat(type->element) && (values == "randn" || values == "rand")) {
    if (values == "randn")
      fillRandomly<std::normal_distribution<double>>(*tensor, seed);
    else
      fillRandomly<std::uniform_real_distribution<double>>(*tensor, seed);
    return tensor;
  }

  SmallVector<StringRef> words;
  if (!values.empty())
    values.split(words, ',');
  int64_t count = type->getCount();
  if (words.size() != 1 && static_cast<int64_t>(words.size()) != count)
    return makeError("expected 1 or {0} values for {1}, but found {2}", count,
                     type->str(), words.size());
  for (auto [index, word] : enumerate(ArrayRef(words).take_front(count)))
    if (Error error =
            parseElement(word.trim(), *tensor, static_cast<int64_t>(index)))
      return error;
  size_t width = getByteWidth(type->element);
  for (auto index = static_cast<int64_t>(words.size()); index < count; ++index)
    std::copy_n(tensor->data<char>(), width,
                tensor->data<char>() + index * width);
  return tensor;
}

} // namespace pw
