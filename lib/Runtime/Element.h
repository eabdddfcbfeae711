// The types of a tensor's elements. dialects/Elements.h has what the compiler
// knows of them.

#ifndef PW_LIB_RUNTIME_ELEMENT_H
#define PW_LIB_RUNTIME_ELEMENT_H

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace pw::runtime {

/// An `i1` takes a byte. Compiled libraries store these numbers.
enum class Element : uint8_t { f16, bf16, f32, f64, i1, i32, i64 };

struct ElementFacts {
  /// What pw calls it, and what NumPy and PyTorch do.
  std::string_view name, dtype;
  /// Its `descr` in a .npy file.
  std::string_view npyCode;
  /// Its DLDataTypeCode.
  uint8_t dlpackCode;
  uint8_t bytes;
  bool isFloat;
};

/// By Element. NumPy has no bf16; ml_dtypes saves it as two opaque bytes.
inline constexpr std::array<ElementFacts, 7> elementFacts{{
    {"f16", "float16", "f2", 2, 2, true},
    {"bf16", "bfloat16", "V2", 4, 2, true},
    {"f32", "float32", "f4", 2, 4, true},
    {"f64", "float64", "f8", 2, 8, true},
    {"i1", "bool", "b1", 6, 1, false},
    {"i32", "int32", "i4", 0, 4, false},
    {"i64", "int64", "i8", 0, 8, false},
}};

inline const ElementFacts &getFacts(Element element) {
  return elementFacts[static_cast<size_t>(element)];
}
inline std::string_view getName(Element element) {
  return getFacts(element).name;
}
/// From a table of its own, so that a freestanding object carries no names.
inline size_t getByteWidth(Element element) {
  static constexpr auto widths = [] {
    std::array<uint8_t, elementFacts.size()> bytes{};
    for (size_t number = 0; number < bytes.size(); ++number)
      bytes[number] = elementFacts[number].bytes;
    return bytes;
  }();
  return widths[static_cast<size_t>(element)];
}
inline bool isFloat(Element element) { return getFacts(element).isFloat; }

/// The element whose facts `match`.
template <typename Predicate>
std::optional<Element> findElement(Predicate match) {
  for (size_t number = 0; number < elementFacts.size(); ++number)
    if (match(elementFacts[number]))
      return static_cast<Element>(number);
  return std::nullopt;
}

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_ELEMENT_H
