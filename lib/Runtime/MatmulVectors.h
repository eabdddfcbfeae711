// The vectors of each instruction set, and how to transpose with them.
//
// Code for all sets is written once, as functions that are always inlined.
// `Set::run<function>` compiles one for that set, as a function of its own.

#ifndef PW_LIB_RUNTIME_MATMULVECTORS_H
#define PW_LIB_RUNTIME_MATMULVECTORS_H

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define PW_INLINE [[gnu::always_inline]] inline
#define PW_UNROLL _Pragma("clang loop unroll(full)")

namespace pw::runtime {

struct Baseline {
  static constexpr int bytes = 16;
#if defined(__x86_64__)
  static constexpr int registers = 16;
#else
  static constexpr int registers = 32;
#endif

  template <auto Function, typename... Arguments>
  [[gnu::noinline]] static void run(const Arguments &...arguments) {
    Function(arguments...);
  }
  /// Fills a vector from `count` words of 4 bytes, and with zeros after them.
  static void loadWords(void *vector, const void *from, int64_t count) {
    std::memset(vector, 0, bytes);
    storeWords(from, vector, count);
  }
  static void storeWords(const void *vector, void *to, int64_t count) {
    PW_UNROLL for (int64_t word = 0; word < bytes / 4; ++word) {
      if (word < count)
        std::memcpy(static_cast<char *>(to) + 4 * word,
                    static_cast<const char *>(vector) + 4 * word, 4);
    }
  }
};

#if defined(__x86_64__)
struct Avx2 {
  static constexpr int bytes = 32, registers = 16;

  template <auto Function, typename... Arguments>
  [[gnu::target("avx2,fma"), gnu::noinline]] static void
  run(const Arguments &...arguments) {
    Function(arguments...);
  }
  [[gnu::target("avx2")]] static __m256i getMask(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
  [[gnu::target("avx2")]] static void loadWords(void *vector, const void *from,
                                                int64_t count) {
    _mm256_storeu_ps(
        static_cast<float *>(vector),
        _mm256_maskload_ps(static_cast<const float *>(from), getMask(count)));
  }
  [[gnu::target("avx2")]] static void storeWords(const void *vector, void *to,
                                                 int64_t count) {
    _mm256_maskstore_ps(static_cast<float *>(to), getMask(count),
                        _mm256_loadu_ps(static_cast<const float *>(vector)));
  }
};

struct Avx512 {
  static constexpr int bytes = 64, registers = 32;

  template <auto Function, typename... Arguments>
  [[gnu::target("avx512f,fma"), clang::min_vector_width(512),
    gnu::noinline]] static void
  run(const Arguments &...arguments) {
    Function(arguments...);
  }
  static __mmask16 getMask(int64_t count) { return (1U << count) - 1; }
  [[gnu::target("avx512f")]] static void
  loadWords(void *vector, const void *from, int64_t count) {
    _mm512_storeu_ps(vector, _mm512_maskz_loadu_ps(getMask(count), from));
  }
  [[gnu::target("avx512f")]] static void storeWords(const void *vector,
                                                    void *to, int64_t count) {
    _mm512_mask_storeu_ps(to, getMask(count), _mm512_loadu_ps(vector));
  }
};

/// Each lane of a factor holds two bf16 terms.
struct Avx512Pairs : Avx512 {
  template <auto Function, typename... Arguments>
  [[gnu::target("avx512f,avx512bw,avx512vl,avx512bf16"),
    clang::min_vector_width(512), gnu::noinline]] static void
  run(const Arguments &...arguments) {
    Function(arguments...);
  }
  [[gnu::target("avx512bf16")]] static void
  addProducts(__m512 &sum, const __m512 &a, const __m512 &b) {
    sum = _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
  }
};
#endif

/// Runs that are an odd number of cache lines apart use all sets of a cache.
template <typename T>
constexpr int64_t getOddStride(int64_t length) {
  constexpr int64_t line = 64 / sizeof(T);
  return ((length + line - 1) / line | 1) * line;
}

/// Vectors go by reference, since only `run` may pass them in registers.
template <typename T, typename Set>
struct Vectors {
  static constexpr int lanes = Set::bytes / sizeof(T);
  /// Shuffles within a group of 16 bytes are the cheap ones.
  static constexpr int group = 16 / sizeof(T);
  using Vector [[gnu::vector_size(Set::bytes)]] = T;
  using Unaligned [[gnu::vector_size(Set::bytes), gnu::aligned(alignof(T))]] =
      T;

  /// Reads `count` lanes, and makes the others 0.
  PW_INLINE static void load(Vector &vector, const T *from,
                             int64_t count = lanes) {
    if (count >= lanes)
      vector = *reinterpret_cast<const Unaligned *>(from);
    else
      Set::loadWords(&vector, from, count * (sizeof(T) / 4));
  }
  PW_INLINE static void store(const Vector &vector, T *to,
                              int64_t count = lanes) {
    if (count >= lanes)
      *reinterpret_cast<Unaligned *>(to) = vector;
    else
      Set::storeWords(&vector, to, count * (sizeof(T) / 4));
  }

  PW_INLINE static void spread(Vector &vector, const T *from) {
    PW_UNROLL for (int lane = 0; lane < lanes; ++lane) { vector[lane] = *from; }
  }
  PW_INLINE static void addProduct(Vector &sum, const Vector &a,
                                   const Vector &b) {
    if constexpr (requires { &Set::addProducts; })
      Set::addProducts(sum, a, b);
    else
      sum += a * b;
  }

  /// Takes runs of `Run` lanes from a and b by turns. Of each `Span` lanes, a
  /// gets the first halves and b the second.
  template <int Run, int Span>
  PW_INLINE static void zip(Vector &a, Vector &b) {
    zip<Run, Span>(a, b, std::make_integer_sequence<int, lanes>());
  }

  PW_INLINE static void transpose(Vector (&square)[lanes]) {
    if constexpr (group == 4) {
      zipAll<2, 1, 4>(square);
      zipAll<1, 1, 4>(square);
    } else {
      zipAll<1, 1, 2>(square);
    }
    if constexpr (lanes >= 2 * group)
      zipAll<group, group, 2 * group>(square);
    if constexpr (lanes >= 4 * group)
      zipAll<2 * group, 2 * group, 4 * group>(square);
  }

  /// Writes `count` runs of `length` elements as `length` runs of `count`. With
  /// `pads`, those are filled up with zeros to whole vectors.
  PW_INLINE static void transposeRuns(const T *from, int64_t fromStride,
                                      int64_t count, int64_t length, T *to,
                                      int64_t toStride, bool pads) {
    for (int64_t run = 0; run < count; run += lanes)
      for (int64_t place = 0; place < length; place += lanes) {
        const T *source = from + run * fromStride + place;
        T *target = to + place * toStride + run;
        if (run + lanes <= count && place + lanes <= length)
          transposeSquare(source, fromStride, lanes, lanes, target, toStride,
                          lanes);
        else
          transposeSquare(source, fromStride, count - run, length - place,
                          target, toStride, pads ? lanes : count - run);
      }
  }

private:
  PW_INLINE static void transposeSquare(const T *from, int64_t fromStride,
                                        int64_t count, int64_t length, T *to,
                                        int64_t toStride, int64_t stored) {
    Vector square[lanes] = {};
    PW_UNROLL for (int i = 0; i < lanes; ++i) {
      if (i < count)
        load(square[i], from + i * fromStride, length);
    }
    transpose(square);
    PW_UNROLL for (int i = 0; i < lanes; ++i) {
      if (i < length)
        store(square[i], to + i * toStride, stored);
    }
  }

  template <int Distance, int Run, int Span>
  PW_INLINE static void zipAll(Vector (&square)[lanes]) {
    PW_UNROLL for (int i = 0; i < lanes; ++i) {
      if (!(i & Distance))
        zip<Run, Span>(square[i], square[i | Distance]);
    }
  }

  template <int Run, int Span>
  static constexpr int getSource(int lane) {
    int run = lane % Span / Run;
    return run % 2 * lanes + lane / Span * Span + run / 2 * Run + lane % Run;
  }

  template <int Run, int Span, int... Lane>
  PW_INLINE static void zip(Vector &a, Vector &b,
                            std::integer_sequence<int, Lane...>) {
    Vector first = __builtin_shufflevector(a, b, getSource<Run, Span>(Lane)...);
    b = __builtin_shufflevector(a, b,
                                getSource<Run, Span>(Lane) + Span / 2 ...);
    a = first;
  }
};

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_MATMULVECTORS_H
