// What is behind pwrt_matmul.

#ifndef PW_LIB_RUNTIME_MATMUL_H
#define PW_LIB_RUNTIME_MATMUL_H

#include <algorithm>
#include <cstdint>
#include <type_traits>

namespace pw::runtime {

/// The rows of a left operand or the columns of a right one: its lines.
template <typename T>
struct Lines {
  const T *data;
  /// Between two lines, and between two terms.
  int64_t stride, step;

  const T *at(int64_t line, int64_t term) const {
    return data + line * stride + term * step;
  }
  Lines from(int64_t line, int64_t term) const {
    return {at(line, term), stride, step};
  }
};

enum class Bf16 : uint16_t {};

/// c = a·b
template <typename Factor>
struct Product {
  using Sum = std::conditional_t<sizeof(Factor) == 2, float, Factor>;

  int64_t rows, columns, terms;
  Lines<Factor> a, b;
  Sum *c;
  /// Between two rows of c.
  int64_t stride;

  /// The block of at most `height` by `width` that starts at `row`, `column`.
  Product cut(int64_t row, int64_t height, int64_t column,
              int64_t width) const {
    return {std::min(height, rows - row),
            std::min(width, columns - column),
            terms,
            a.from(row, 0),
            b.from(column, 0),
            c + row * stride + column,
            stride};
  }
};

/// Each can do what those before it can. The last has bf16 dot instructions
/// that are quicker than widening.
enum class MatmulLevel { Baseline, Avx2, Avx512, Avx512Pairs };
MatmulLevel getMatmulLevel();

/// `scratch` has PW_MATMUL_SCRATCH_BYTES, aligned to PW_ALIGNMENT.
template <typename T>
void multiply(const Product<T> &product, void *scratch, MatmulLevel level);

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_MATMUL_H
