// One tile of a matrix product, on one thread. The kernel that calls it applies
// the pointwise work while the tile is in cache, which a BLAS call would not
// allow.
//
// The lanes of a vector hold columns, rows or terms, whichever leaves the
// fewest empty and transposes least. That follows from sizes and strides alone,
// so the bits do too.

#include "lib/Runtime/Matmul.h"

#include "lib/Runtime/Entries.h"
#include "lib/Runtime/MatmulHalves.h"
#include "lib/Runtime/MatmulTiles.h"

#include <atomic>
#include <cstdlib>
#include <unistd.h>

namespace pw::runtime {
namespace {

/// Terms that are summed in registers, and in f32; beyond, in f64.
constexpr int64_t blockTerms = PW_MAX_SUM_TERMS,
                  maxNarrowTerms = PW_MAX_SUM_PARTS * blockTerms;
/// The most rows that share a panel, and the elements of c that wait in the
/// scratch to be transposed, or for the rest of a long sum.
constexpr int64_t maxBlockRows = 264, turnedElements = 16384,
                  longElements = 32768;

int64_t countBlocks(int64_t size, int64_t block) {
  return (size + block - 1) / block;
}

int64_t getL2Bytes() {
  static constinit std::atomic<int64_t> known;
  int64_t bytes = known.load(std::memory_order_relaxed);
  if (bytes > 0)
    return bytes;
#if defined(_SC_LEVEL2_CACHE_SIZE) && !defined(PW_FREESTANDING)
  bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
  bytes = bytes > 0 ? bytes : 512 << 10;
  known.store(bytes, std::memory_order_relaxed);
  return bytes;
}

/// Equal blocks of rows, such that what comes back of a and c fills at most
/// half of L2. The order of the sums does not depend on them.
template <typename T>
int64_t chooseRows(const Product<T> &product) {
  constexpr int64_t least = 96, grain = 6;
  if (product.rows <= least)
    return least;
  int64_t elements =
      blockTerms + (product.terms > blockTerms ? product.columns : 0);
  int64_t most = std::clamp<int64_t>(getL2Bytes() / 2 / (elements * sizeof(T)),
                                     least, maxBlockRows);
  int64_t even = countBlocks(product.rows, countBlocks(product.rows, most));
  return countBlocks(even, grain) * grain;
}

/// Hands out the parts of the scratch.
class Scratch {
public:
  explicit Scratch(void *memory) : next(static_cast<char *>(memory)) {}

  template <typename T>
  T *take(int64_t count) {
    return reinterpret_cast<T *>(std::exchange(
        next,
        next + countBlocks(count * sizeof(T), PW_ALIGNMENT) * PW_ALIGNMENT));
  }

private:
  char *next;
};

/// Calls `visit` with each block of at most `rows` by `columns`.
template <typename T, typename Visit>
void forEachBlock(const Product<T> &whole, int64_t rows, int64_t columns,
                  Visit visit) {
  for (int64_t row = 0; row < whole.rows; row += rows)
    for (int64_t column = 0; column < whole.columns; column += columns)
      visit(whole.cut(row, rows, column, columns));
}

/// Calls `visit` with each run of at most `terms`, and with its first term.
template <typename T, typename Visit>
void forEachRun(const Product<T> &whole, int64_t terms, Visit visit) {
  for (int64_t first = 0; first == 0 || first < whole.terms; first += terms) {
    if (first && first % maxNarrowTerms == 0 && pwrt_interrupted())
      return;
    visit(Product<T>{whole.rows, whole.columns,
                     std::min(terms, whole.terms - first),
                     whole.a.from(0, first), whole.b.from(0, first), whole.c,
                     whole.stride},
          first);
  }
}

template <typename T, typename Set>
class Multiplier {
public:
  /// With `adds`, c += a·b.
  static void multiply(const Product<T> &product, bool adds, Scratch scratch) {
    auto [rows, columns, terms, a, b, c, stride] = product;
    int64_t byColumns = priceOuter(rows, columns, terms, b);
    int64_t byRows =
        priceOuter(columns, rows, terms, a) + priceTransposing(columns, rows);
    int64_t byTerms = priceInner(product);
    if (byColumns <= std::min(byRows, byTerms))
      multiplyByColumns(product, adds, scratch);
    else if (byRows <= byTerms)
      multiplyByRows(product, adds, scratch);
    else
      multiplyByTerms(product, adds, scratch);
  }

private:
  using Lanes = Vectors<T, Set>;
  using Outer = OuterTiles<T, Set>;
  using Inner = InnerTiles<T, Set>;
  static constexpr int64_t lanes = Lanes::lanes;
  /// The columns of a panel, which fill four cache lines.
  static constexpr int64_t width = 256 / sizeof(T);
  /// Each lane sums half a block of these, and then the lanes are added.
  static constexpr int64_t innerTerms = blockTerms / 2 * lanes;
  static constexpr int64_t innerLines = 16;

  // Prices are in quarters of a vector's multiply-add.

  static int64_t countVectors(int64_t size) { return countBlocks(size, lanes); }

  static int64_t priceTransposing(int64_t count, int64_t length) {
    return 20 * lanes * countVectors(count) * countVectors(length);
  }

  static int64_t priceOuter(int64_t rows, int64_t columns, int64_t terms,
                            Lines<T> b) {
    // With one vector, each multiply-add needs a load.
    int64_t each = columns <= lanes ? 5 : 4;
    return each * rows * countVectors(columns) * terms +
           (b.stride == 1 ? 0 : priceTransposing(columns, terms));
  }

  static int64_t priceInner(const Product<T> &product) {
    auto [rows, columns, terms, a, b, c, stride] = product;
    int64_t sums = countBlocks(rows, Inner::rows) * Inner::rows *
                   countBlocks(columns, Inner::columns) * Inner::columns;
    return sums * (5 * countVectors(terms) + 16) +
           (a.step == 1 ? 0 : priceTransposing(rows, terms)) +
           (b.step == 1 ? 0 : priceTransposing(columns, terms));
  }

  /// Copies `count` lines so that they lie side by side, in whole vectors, with
  /// `step` between their terms.
  PW_INLINE static void pack(Lines<T> lines, int64_t count, int64_t terms,
                             T *to, int64_t step) {
    if (lines.stride == 1) {
      int64_t whole = count / lanes * lanes;
      for (int64_t term = 0; term < terms; ++term) {
        typename Lanes::Vector vector;
        const T *from = lines.at(0, term);
        for (int64_t line = 0; line < whole; line += lanes) {
          Lanes::load(vector, from + line);
          Lanes::store(vector, to + term * step + line);
        }
        if (whole < count) {
          Lanes::load(vector, from + whole, count - whole);
          Lanes::store(vector, to + term * step + whole);
        }
      }
    } else if (lines.step == 1) {
      transposeRuns(lines.data, lines.stride, count, terms, to, step, true);
    } else {
      for (int64_t term = 0; term < terms; ++term)
        for (int64_t line = 0; line < countVectors(count) * lanes; ++line)
          to[term * step + line] = line < count ? *lines.at(line, term) : 0;
    }
  }

  template <typename... Arguments>
  static void transposeRuns(Arguments... arguments) {
    Set::template run<Lanes::transposeRuns>(arguments...);
  }

  static Lines<T> layAcross(Lines<T> lines, int64_t count, int64_t terms, T *to,
                            int64_t step) {
    Set::template run<pack>(lines, count, terms, to, step);
    return {to, 1, step};
  }

  PW_INLINE static void copyPanel(Lines<T> b, int64_t terms, T *to) {
    for (int64_t term = 0; term < terms; ++term)
      PW_UNROLL for (int64_t column = 0; column < width;
                     column += Outer::width) {
        std::memcpy(to + column * terms + term * Outer::width,
                    b.data + term * b.step + column, Outer::width * sizeof(T));
      }
  }

  /// Makes all that a tile reads of a panel contiguous.
  static Lines<T> layInTiles(Lines<T> b, int64_t columns, int64_t terms,
                             T *to) {
    if (b.stride == 1 && columns == width)
      Set::template run<copyPanel>(b, terms, to);
    else
      for (int64_t column = 0; column < columns; column += Outer::width)
        layAcross(b.from(column, 0), std::min(Outer::width, columns - column),
                  terms, to + column * terms, Outer::width);
    return {to, terms, Outer::width};
  }

  /// Gives `count` lines a step of 1.
  static Lines<T> layAlong(Lines<T> lines, int64_t count, int64_t terms,
                           T *to) {
    if (lines.step == 1)
      return lines;
    int64_t stride = getOddStride<T>(terms);
    layAcross({lines.data, lines.step, lines.stride}, terms, count, to, stride);
    return {to, stride, 1};
  }

  /// Whether terms this far apart would crowd into a few sets of L1, or each
  /// have a page of their own.
  static bool isSpread(int64_t step) {
    int64_t bytes = std::abs(step) * sizeof(T);
    return bytes % 512 == 0 || bytes >= 4096;
  }

  /// A copy pays only if many rows share it, and sooner for narrow tiles, which
  /// have less arithmetic to hide a load behind.
  static bool isReadInPlace(const Product<T> &panel) {
    if (panel.b.stride != 1 || panel.columns % lanes)
      return false;
    if (Outer::width < width)
      return panel.rows <= 16 || panel.b.step <= Outer::width;
    return panel.rows <= 48 || !isSpread(panel.b.step);
  }

  static void multiplyByColumns(const Product<T> &product, bool adds,
                                Scratch scratch) {
    T *panel = scratch.take<T>(blockTerms * width);
    T *packed = scratch.take<T>(blockTerms * getOddStride<T>(maxBlockRows));
    forEachBlock(
        product, chooseRows(product), product.columns,
        [&](const Product<T> &block) {
          forEachRun(block, blockTerms, [&](Product<T> run, int64_t first) {
            if (run.a.stride == 1 && isSpread(run.a.step) &&
                run.columns >= 4 * Outer::width)
              run.a = layAcross(run.a, run.rows, run.terms, packed,
                                getOddStride<T>(run.rows));
            int64_t next = first + blockTerms,
                    later = std::min(blockTerms, block.terms - next);
            for (int64_t column = 0; column < run.columns; column += width) {
              Product<T> part = run.cut(0, run.rows, column, width);
              if (!isReadInPlace(part))
                part.b = layInTiles(part.b, part.columns, part.terms, panel);
              Lookahead ahead;
              if (column + width < run.columns) {
                ahead.add(run.b.from(column + width, 0), width, run.terms);
              } else if (later > 0) {
                ahead.add(block.b.from(0, next), width, later);
                ahead.add(block.a.from(0, next), block.rows, later);
              }
              Outer::multiplyPanel(part, adds || first > 0, ahead);
            }
          });
        });
  }

  /// Multiplies the transposes, and transposes the result.
  static void multiplyByRows(const Product<T> &product, bool adds,
                             Scratch scratch) {
    T *turned = scratch.take<T>(turnedElements);
    int64_t rows =
        countVectors(std::min(product.rows, maxBlockRows / width * width)) *
        lanes;
    forEachBlock(
        product, rows, turnedElements / rows, [&](const Product<T> &block) {
          if (adds)
            transposeRuns(static_cast<const T *>(block.c), block.stride,
                          block.rows, block.columns, turned, rows, false);
          multiplyByColumns({block.columns, block.rows, block.terms, block.b,
                             block.a, turned, rows},
                            adds, scratch);
          transposeRuns(static_cast<const T *>(turned), rows, block.columns,
                        block.rows, block.c, block.stride, false);
        });
  }

  static void multiplyByTerms(const Product<T> &product, bool adds,
                              Scratch scratch) {
    T *left = scratch.take<T>(innerLines * getOddStride<T>(innerTerms));
    T *right = scratch.take<T>(innerLines * getOddStride<T>(innerTerms));
    forEachBlock(
        product, product.a.step == 1 ? product.rows : innerLines,
        product.b.step == 1 ? product.columns : innerLines,
        [&](const Product<T> &block) {
          forEachRun(block, innerTerms, [&](Product<T> run, int64_t first) {
            run.a = layAlong(run.a, run.rows, run.terms, left);
            run.b = layAlong(run.b, run.columns, run.terms, right);
            Set::template run<Inner::multiplyBlock>(run, adds || first > 0);
          });
        });
  }
};

/// Calls `visit` with the level's set for f32 and f64.
template <typename Visit>
void withSet(MatmulLevel level, Visit visit) {
#if defined(__x86_64__)
  if (level >= MatmulLevel::Avx512)
    return visit(Avx512());
  if (level == MatmulLevel::Avx2)
    return visit(Avx2());
#endif
  visit(Baseline());
}

template <typename T>
void multiplyShort(const Product<T> &product, Scratch scratch,
                   MatmulLevel level) {
  withSet(level, [&]<typename Set>(Set) {
    Multiplier<T, Set>::multiply(product, false, scratch);
  });
}

/// Multiplies copies of a block of each operand. The result will be rounded to
/// bf16, so a long sum needs no f64.
class HalfMultiplier {
public:
  HalfMultiplier(Scratch memory, MatmulLevel level)
      : scratch(memory), left(scratch.take<float>(stagedElements)),
        right(scratch.take<float>(stagedElements)), level(level) {}

  void multiply(const Product<Bf16> &product) {
    forEachBlock(
        product, maxBlockRows, maxBlockRows, [&](const Product<Bf16> &block) {
          forEachRun(block, 2 * blockTerms,
                     [&](const Product<Bf16> &run, int64_t first) {
                       if (!multiplyPairs(run, first > 0))
                         forEachRun(
                             run, blockTerms,
                             [&](const Product<Bf16> &half, int64_t next) {
                               multiplyWidened(half, first + next > 0);
                             });
                     });
        });
  }

private:
  static constexpr int64_t stagedElements =
      maxBlockRows * getOddStride<float>(blockTerms);

  bool multiplyPairs(const Product<Bf16> &run, bool adds) {
#if defined(__x86_64__)
    if (level != MatmulLevel::Avx512Pairs)
      return false;
    int64_t pairs = countBlocks(run.terms, 2);
    Staged a(run.a, run.rows, pairs, left), b(run.b, run.columns, pairs, right);
    Avx512Pairs::run<pairHalves>(run.a, run.rows, run.terms, &a);
    Avx512Pairs::run<pairHalves>(run.b, run.columns, run.terms, &b);
    if (!staysNormal(a, b))
      return false;
    Multiplier<float, Avx512Pairs>::multiply(
        {run.rows, run.columns, pairs, a.lines, b.lines, run.c, run.stride},
        adds, scratch);
    return true;
#else
    return false;
#endif
  }

  void multiplyWidened(const Product<Bf16> &run, bool adds) {
    Staged a(run.a, run.rows, run.terms, left),
        b(run.b, run.columns, run.terms, right);
    withSet(level, [&]<typename Set>(Set) {
      Set::template run<widenHalves>(run.a, run.rows, run.terms, a);
      Set::template run<widenHalves>(run.b, run.columns, run.terms, b);
      Multiplier<float, Set>::multiply({run.rows, run.columns, run.terms,
                                        a.lines, b.lines, run.c, run.stride},
                                       adds, scratch);
    });
  }

  Scratch scratch;
  float *left, *right;
  MatmulLevel level;
};

/// Keeps the error of a very long f32 sum from growing with its length.
void multiplyLong(const Product<float> &product, Scratch scratch,
                  MatmulLevel level) {
  auto *totals = scratch.take<double>(longElements);
  int64_t columns = std::min(product.columns, product.rows > 128 ? 128L : 256L);
  forEachBlock(product, longElements / columns, columns,
               [&](const Product<float> &block) {
                 std::fill_n(totals, block.rows * columns, 0);
                 forEachRun(block, maxNarrowTerms,
                            [&](const Product<float> &run, int64_t) {
                              multiplyShort(run, scratch, level);
                              for (int64_t row = 0; row < run.rows; ++row) {
                                float *c = run.c + row * run.stride;
                                for (int64_t i = 0; i < run.columns; ++i)
                                  c[i] = static_cast<float>(
                                      totals[row * columns + i] += c[i]);
                              }
                            });
               });
}

} // namespace

MatmulLevel getMatmulLevel() {
#if defined(__x86_64__)
  int64_t level = pwrt_level();
#ifndef PW_FREESTANDING
  // Intel's dot instruction does no more in a cycle than two of its FMAs.
  if (level == 4 && __builtin_cpu_supports("avx512bf16") &&
      __builtin_cpu_is("amd"))
    return MatmulLevel::Avx512Pairs;
#endif
  if (level >= 3)
    return level == 4 ? MatmulLevel::Avx512 : MatmulLevel::Avx2;
#endif
  return MatmulLevel::Baseline;
}

template <typename T>
void multiply(const Product<T> &product, void *scratch, MatmulLevel level) {
  if (product.rows <= 0 || product.columns <= 0)
    return;
  if constexpr (std::is_same_v<T, Bf16>) {
    HalfMultiplier(Scratch(scratch), level).multiply(product);
  } else {
    if constexpr (std::is_same_v<T, float>)
      if (product.terms > maxNarrowTerms)
        return multiplyLong(product, Scratch(scratch), level);
    multiplyShort(product, Scratch(scratch), level);
  }
}

template void multiply(const Product<Bf16> &, void *, MatmulLevel);
template void multiply(const Product<float> &, void *, MatmulLevel);
template void multiply(const Product<double> &, void *, MatmulLevel);

} // namespace pw::runtime

void pwrt_matmul(int64_t width, int64_t rows, int64_t columns, int64_t terms,
                 const void *a, int64_t a_stride, int64_t a_step, const void *b,
                 int64_t b_stride, int64_t b_step, void *c, void *scratch) {
  using namespace pw::runtime;
  auto run = [&]<typename T>(T) {
    multiply<T>({rows,
                 columns,
                 terms,
                 {static_cast<const T *>(a), a_stride, a_step},
                 {static_cast<const T *>(b), b_stride, b_step},
                 static_cast<typename Product<T>::Sum *>(c),
                 columns},
                scratch, getMatmulLevel());
  };
  if (width == sizeof(double))
    run(double());
  else if (width == sizeof(float))
    run(float());
  else
    run(Bf16());
}
