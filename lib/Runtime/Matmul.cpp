// One tile of a matrix product, on one thread. The kernel that calls it applies
// the pointwise work while the tile is in cache, which a BLAS call would not
// allow.
//
// Panels of B are packed to stay in L1, and a register tile of six rows runs
// over them. The same code is compiled for each vector width.

#include "pw/abi.h"

#include <algorithm>
#include <cstring>

namespace {

#define PW_INLINE [[gnu::always_inline]] inline

constexpr int tileRows = 6;
/// Terms that are summed in registers, and in the element type; beyond, in f64.
constexpr int64_t blockTerms = 128, maxNarrowTerms = 32 * blockTerms;

template <typename T>
struct Matrix {
  const T *data;
  /// Between two rows of A or columns of B, and between two terms.
  int64_t stride, step;

  Matrix from(int64_t line, int64_t term) const {
    return {data + line * stride + term * step, stride, step};
  }
};

template <typename T>
struct Job {
  int64_t rows, columns, terms;
  Matrix<T> a, b;
  T *c;
  int64_t stride;
  T *scratch;
};

template <typename T, int Bytes, int Vectors>
struct Product {
  static constexpr int64_t lanes = Bytes / sizeof(T), width = lanes * Vectors;
  using Vector [[gnu::vector_size(Bytes), gnu::aligned(alignof(T))]] = T;
  using Quad [[gnu::vector_size(4 * sizeof(T)), gnu::aligned(alignof(T))]] = T;

  /// Transposes four terms of four columns.
  PW_INLINE static void packQuad(Matrix<T> b, T *panel) {
    Quad in[4];
    for (int i = 0; i < 4; ++i)
      in[i] = *reinterpret_cast<const Quad *>(b.data + i * b.stride);
    Quad low01 = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5);
    Quad low23 = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5);
    Quad high01 = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
    Quad high23 = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
    *reinterpret_cast<Quad *>(panel) =
        __builtin_shufflevector(low01, low23, 0, 1, 4, 5);
    *reinterpret_cast<Quad *>(panel + width) =
        __builtin_shufflevector(low01, low23, 2, 3, 6, 7);
    *reinterpret_cast<Quad *>(panel + 2 * width) =
        __builtin_shufflevector(high01, high23, 0, 1, 4, 5);
    *reinterpret_cast<Quad *>(panel + 3 * width) =
        __builtin_shufflevector(high01, high23, 2, 3, 6, 7);
  }

  PW_INLINE static void packPanel(Matrix<T> b, int64_t columns, int64_t terms,
                                  T *panel) {
    int64_t done = 0;
    if (b.stride == 1 && columns == width) {
      for (; done < terms; ++done)
        std::memcpy(panel + done * width, b.from(0, done).data,
                    width * sizeof(T));
    } else if (b.step == 1 && columns == width) {
      done = terms / 4 * 4;
      for (int64_t column = 0; column < width; column += 4)
        for (int64_t term = 0; term < done; term += 4)
          packQuad(b.from(column, term), panel + term * width + column);
    }
    for (; done < terms; ++done) {
      std::fill_n(panel + done * width, width, 0);
      for (int64_t column = 0; column < columns; ++column)
        panel[done * width + column] = *b.from(column, done).data;
    }
  }

  template <int Rows, int Used>
  PW_INLINE static void multiplyTile(Matrix<T> a, const T *panel, int64_t terms,
                                     T *c, int64_t stride, int64_t columns,
                                     bool adds) {
    Vector sums[Rows][Used] = {};
    for (int64_t term = 0; term < terms; ++term) {
      const auto *b = reinterpret_cast<const Vector *>(panel + term * width);
#pragma GCC unroll 6
      for (int row = 0; row < Rows; ++row)
#pragma GCC unroll 4
        for (int v = 0; v < Used; ++v)
          sums[row][v] += *a.from(row, term).data * b[v];
    }
    // A ragged tile goes through memory, so that the sums can stay in
    // registers.
    bool isRagged = columns < Used * lanes;
    T ragged[Rows][Used * lanes];
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      auto *target =
          reinterpret_cast<Vector *>(isRagged ? ragged[row] : c + row * stride);
#pragma GCC unroll 4
      for (int v = 0; v < Used; ++v)
        target[v] = adds && !isRagged ? target[v] + sums[row][v] : sums[row][v];
    }
    for (int row = 0; isRagged && row < Rows; ++row)
      for (int64_t column = 0; column < columns; ++column)
        c[row * stride + column] =
            ragged[row][column] + (adds ? c[row * stride + column] : 0);
  }

  template <int Used>
  PW_INLINE static void multiplyPanel(Matrix<T> a, int64_t rows, const T *panel,
                                      int64_t terms, T *c, int64_t stride,
                                      int64_t columns, bool adds) {
    if constexpr (Used > 1)
      if (columns <= (Used - 1) * lanes)
        return multiplyPanel<Used - 1>(a, rows, panel, terms, c, stride,
                                       columns, adds);
    int64_t row = 0;
    for (; row + tileRows <= rows; row += tileRows)
      multiplyTile<tileRows, Used>(a.from(row, 0), panel, terms,
                                   c + row * stride, stride, columns, adds);
    for (; row + 2 <= rows; row += 2)
      multiplyTile<2, Used>(a.from(row, 0), panel, terms, c + row * stride,
                            stride, columns, adds);
    if (row < rows)
      multiplyTile<1, Used>(a.from(row, 0), panel, terms, c + row * stride,
                            stride, columns, adds);
  }

  PW_INLINE static void multiply(const Job<T> &job) {
    auto [rows, columns, terms, a, b, c, stride, scratch] = job;
    T *panel = scratch, *packed = scratch + blockTerms * width;
    for (int64_t first = 0; first == 0 || first < terms; first += blockTerms) {
      if (first && first % maxNarrowTerms == 0 && pwrt_interrupted())
        return;
      int64_t count = std::min(blockTerms, terms - first);
      Matrix<T> block = a.from(0, first);
      if (a.stride == 1 && a.step > rows) {
        for (int64_t term = 0; term < count; ++term)
          std::memcpy(packed + term * rows, block.from(0, term).data,
                      rows * sizeof(T));
        block = {packed, 1, rows};
      }
      for (int64_t column = 0; column < columns; column += width) {
        int64_t used = std::min(width, columns - column);
        packPanel(b.from(column, first), used, count, panel);
        multiplyPanel<Vectors>(block, rows, panel, count, c + column, stride,
                               used, first > 0);
      }
    }
  }
};

#if defined(__x86_64__)
template <typename T>
[[gnu::target("avx512f,fma")]] void multiplyAvx512(const Job<T> &job) {
  Product<T, 64, 4>::multiply(job);
}

template <typename T>
[[gnu::target("avx2,fma")]] void multiplyAvx2(const Job<T> &job) {
  Product<T, 32, 2>::multiply(job);
}
#endif

template <typename T>
void multiply(const Job<T> &job) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f"))
    return multiplyAvx512(job);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return multiplyAvx2(job);
  Product<T, 16, 2>::multiply(job);
#else
  Product<T, 16, 4>::multiply(job);
#endif
}

/// Keeps the error of a very long f32 sum from growing with its length.
void multiplyLong(const Job<float> &job) {
  constexpr int64_t strip = 256,
                    totalsBytes = PW_MATMUL_ROWS * strip * sizeof(double);
  static_assert(totalsBytes +
                    blockTerms * (256 + PW_MATMUL_ROWS * sizeof(double)) <=
                PW_MATMUL_SCRATCH_BYTES);
  auto *totals = reinterpret_cast<double *>(job.scratch);
  for (int64_t column = 0; column < job.columns; column += strip) {
    int64_t columns = std::min(strip, job.columns - column);
    std::fill_n(totals, job.rows * strip, 0);
    for (int64_t term = 0; term < job.terms; term += maxNarrowTerms) {
      if (pwrt_interrupted())
        return;
      multiply<float>(
          {job.rows, columns, std::min(maxNarrowTerms, job.terms - term),
           job.a.from(0, term), job.b.from(column, term), job.c + column,
           job.stride,
           reinterpret_cast<float *>(totals + PW_MATMUL_ROWS * strip)});
      for (int64_t row = 0; row < job.rows; ++row) {
        float *c = job.c + row * job.stride + column;
        for (int64_t i = 0; i < columns; ++i)
          c[i] = static_cast<float>(totals[row * strip + i] += c[i]);
      }
    }
  }
}

#undef PW_INLINE

} // namespace

void pwrt_matmul(int64_t width, int64_t rows, int64_t columns, int64_t terms,
                 const void *a, int64_t a_stride, int64_t a_step, const void *b,
                 int64_t b_stride, int64_t b_step, void *c, void *scratch) {
  auto describe = [&]<typename T>(T *target) -> Job<T> {
    return {rows,
            columns,
            terms,
            {static_cast<const T *>(a), a_stride, a_step},
            {static_cast<const T *>(b), b_stride, b_step},
            target,
            columns,
            static_cast<T *>(scratch)};
  };
  if (width == sizeof(double))
    multiply(describe(static_cast<double *>(c)));
  else if (terms > maxNarrowTerms)
    multiplyLong(describe(static_cast<float *>(c)));
  else
    multiply(describe(static_cast<float *>(c)));
}
