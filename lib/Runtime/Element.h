// The types of a tensor's elements.

#ifndef PW_LIB_RUNTIME_ELEMENT_H
#define PW_LIB_RUNTIME_ELEMENT_H

#include <array>
#include <cstdint>
#include <string_view>

namespace pw::runtime {

/// An `i1` takes a byte. Compiled libraries store these numbers.
enum class Element : uint8_t { f16, bf16, f32, f64, i1, i32, i64 };

constexpr std::array<std::string_view, 7> elementNames{
    "f16", "bf16", "f32", "f64", "i1", "i32", "i64"};

inline std::string_view getName(Element element) {
  return elementNames[static_cast<size_t>(element)];
}
inline size_t getByteWidth(Element element) {
  static constexpr std::array<size_t, 7> widths{2, 2, 4, 8, 1, 4, 8};
  return widths[static_cast<size_t>(element)];
}
inline bool isFloat(Element element) { return element <= Element::f64; }

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_ELEMENT_H
