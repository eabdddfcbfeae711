// The innermost loops of a matrix product, whose sums are in registers.

#ifndef PW_LIB_RUNTIME_MATMULTILES_H
#define PW_LIB_RUNTIME_MATMULTILES_H

#include "lib/Runtime/Matmul.h"
#include "lib/Runtime/MatmulVectors.h"

namespace pw::runtime {

/// Memory that will be needed soon. Each tile fetches one strip of it, a cache
/// line for each term, so that the waiting hides behind the arithmetic.
class Lookahead {
public:
  struct Strip {
    const char *address;
    int64_t step;
  };

  template <typename T>
  void add(Lines<T> lines, int64_t count, int64_t terms) {
    if (lines.step != 1 && lines.stride != 1)
      return;
    int64_t run = (lines.step == 1 ? terms : count) * sizeof(T);
    const auto *first = reinterpret_cast<const char *>(lines.data);
    regions[added++] = {__builtin_align_down(first, lineBytes), first + run,
                        (lines.step == 1 ? lines.stride : lines.step) *
                            int64_t{sizeof(T)}};
  }

  /// When all is fetched, the strip stays at `idle`.
  Strip take(const void *idle) {
    if (done == added)
      return {static_cast<const char *>(idle), 0};
    Region &region = regions[done];
    Strip strip{region.next, region.step};
    region.next += lineBytes;
    done += region.next >= region.end;
    return strip;
  }

private:
  static constexpr int64_t lineBytes = 64;
  struct Region {
    const char *next, *end;
    int64_t step;
  };
  Region regions[2];
  int added = 0, done = 0;
};

/// Tiles that hold a few vectors of columns for each of their rows. Within a
/// tile, the columns of b are contiguous and fill whole vectors; b's stride
/// only says where each tile starts.
template <typename T, typename Set>
struct OuterTiles : Vectors<T, Set> {
  using Base = Vectors<T, Set>;
  using Base::lanes;
  using typename Base::Vector;

  static constexpr int mostVectors = Set::registers / 8;
  /// The columns of a tile.
  static constexpr int64_t width = int64_t{lanes} * mostVectors;

  /// With `adds`, c += a·b.
  static void multiplyPanel(const Product<T> &panel, bool adds,
                            Lookahead &ahead) {
    // The last tile may lack part of a vector.
    int64_t wide =
        std::min(panel.columns, (panel.columns + lanes - 1) / width * width);
    if (wide)
      multiplyColumns<mostVectors>(panel.cut(0, panel.rows, 0, wide), adds,
                                   ahead);
    if (wide < panel.columns)
      multiplyColumns<mostVectors - 1>(
          panel.cut(0, panel.rows, wide, panel.columns - wide), adds, ahead);
  }

private:
  template <int Count>
  static void multiplyColumns(const Product<T> &panel, bool adds,
                              Lookahead &ahead) {
    if constexpr (Count > 1)
      if (panel.columns <= (Count - 1) * lanes)
        return multiplyColumns<Count - 1>(panel, adds, ahead);
    int64_t row = 0;
    auto take = [&]<int Rows>(int64_t most) {
      if (int64_t rows = most / Rows * Rows) {
        Set::template run<multiplyTiles<Rows, Count>>(
            panel.cut(row, rows, 0, panel.columns), adds, &ahead);
        row += rows;
      }
    };
    // Two rows are too few to keep the multipliers busy, so 8 are 4 and 4.
    if constexpr (Count == mostVectors)
      take.template operator()<6>(panel.rows - (panel.rows % 6 == 2 ? 6 : 0));
    else
      take.template operator()<8>(panel.rows);
    take.template operator()<4>(panel.rows - row);
    take.template operator()<2>(panel.rows - row);
    take.template operator()<1>(panel.rows - row);
  }

  /// Keeps LLVM from deriving one address from the next by a chain of adds.
  template <typename Value>
  PW_INLINE static void hide(Value &value) {
    asm("" : "+r"(value));
  }

  template <int Rows, int Count>
  PW_INLINE static void multiplyTiles(Product<T> panel, bool adds,
                                      Lookahead *ahead) {
    for (int64_t row = 0; row < panel.rows; row += Rows)
      for (int64_t column = 0; column < panel.columns; column += Count * lanes)
        multiplyTile<Rows, Count>(panel.cut(row, Rows, column, Count * lanes),
                                  adds, ahead->take(panel.b.data));
  }

  template <int Rows, int Count>
  PW_INLINE static void multiplyTile(const Product<T> &tile, bool adds,
                                     Lookahead::Strip ahead) {
    int64_t offsets[Rows];
    PW_UNROLL for (int row = 0; row < Rows; ++row) {
      offsets[row] = row * tile.a.stride;
      hide(offsets[row]);
    }
    Vector sums[Rows][Count] = {};
    const T *a = tile.a.data, *b = tile.b.data;
#pragma clang loop unroll(disable)
    for (int64_t left = tile.terms; left; --left) {
      hide(a);
      __builtin_prefetch(ahead.address, 0, 2);
      Vector factors[Count];
      PW_UNROLL for (int v = 0; v < Count; ++v) {
        Base::load(factors[v], b + v * lanes);
      }
      PW_UNROLL for (int row = 0; row < Rows; ++row) {
        Vector left;
        Base::spread(left, row ? a + offsets[row] : a);
        PW_UNROLL for (int v = 0; v < Count; ++v) {
          Base::addProduct(sums[row][v], left, factors[v]);
        }
      }
      a += tile.a.step;
      b += tile.b.step;
      ahead.address += ahead.step;
    }
    if (tile.columns == Count * lanes)
      finish(sums, tile.c, tile.stride, lanes, adds);
    else
      finish(sums, tile.c, tile.stride, tile.columns % lanes, adds);
  }

  /// The last vector of each row has `last` lanes.
  template <int Rows, int Count>
  PW_INLINE static void finish(Vector (&sums)[Rows][Count], T *c,
                               int64_t stride, int64_t last, bool adds) {
    hide(stride);
    if (adds) {
      PW_UNROLL for (int i = 0; i < Rows * Count; ++i) {
        int row = i / Count, v = i % Count;
        Vector before;
        Base::load(before, c + row * stride + v * lanes,
                   v + 1 < Count ? lanes : last);
        sums[row][v] += before;
      }
    }
    PW_UNROLL for (int i = 0; i < Rows * Count; ++i) {
      int row = i / Count, v = i % Count;
      Base::store(sums[row][v], c + row * stride + v * lanes,
                  v + 1 < Count ? lanes : last);
    }
  }
};

/// Tiles that hold a vector of terms for each element. Both operands have a
/// step of 1.
template <typename T, typename Set>
struct InnerTiles : Vectors<T, Set> {
  using Base = Vectors<T, Set>;
  using Base::group;
  using Base::lanes;
  using typename Base::Vector;

  static constexpr int rows = Set::registers / 8, columns = 4;

  /// With `adds`, c += a·b. The lines of the longer side are read only once.
  PW_INLINE static void multiplyBlock(const Product<T> &block, bool adds) {
    bool isTall = block.rows > block.columns;
    for (int64_t row = 0, column = 0;
         row < block.rows && column < block.columns;) {
      multiplyTile(block, row, column, adds);
      (isTall ? column : row) += isTall ? columns : rows;
      if (isTall && column >= block.columns) {
        column = 0;
        row += rows;
      } else if (!isTall && row >= block.rows) {
        row = 0;
        column += columns;
      }
    }
  }

private:
  PW_INLINE static void multiplyTile(const Product<T> &block, int64_t firstRow,
                                     int64_t firstColumn, bool adds) {
    // At an edge, the last line stands in for those that are missing.
    const T *a[rows], *b[columns];
    PW_UNROLL for (int i = 0; i < rows; ++i) {
      a[i] = block.a.at(std::min(firstRow + i, block.rows - 1), 0);
    }
    PW_UNROLL for (int i = 0; i < columns; ++i) {
      b[i] = block.b.at(std::min(firstColumn + i, block.columns - 1), 0);
    }
    Vector sums[rows][columns] = {};
    int64_t term = 0, terms = block.terms;
    for (; term + lanes <= terms; term += lanes)
      addTerms(sums, a, b, term, lanes);
    if (term < terms)
      addTerms(sums, a, b, term, terms - term);

    int64_t count = std::min<int64_t>(columns, block.columns - firstColumn);
    PW_UNROLL for (int row = 0; row < rows; ++row) {
      if (firstRow + row >= block.rows)
        break;
      T *c = block.c + (firstRow + row) * block.stride + firstColumn;
      PW_UNROLL for (int column = 0; column < columns; column += group) {
        if (count == columns)
          finish(sums[row] + column, c + column, group, adds);
        else if (column < count)
          finish(sums[row] + column, c + column, count - column, adds);
      }
    }
  }

  PW_INLINE static void addTerms(Vector (&sums)[rows][columns],
                                 const T *const *a, const T *const *b,
                                 int64_t term, int64_t count) {
    Vector left, right[columns];
    PW_UNROLL for (int column = 0; column < columns; ++column) {
      Base::load(right[column], b[column] + term, count);
    }
    PW_UNROLL for (int row = 0; row < rows; ++row) {
      Base::load(left, a[row] + term, count);
      PW_UNROLL for (int column = 0; column < columns; ++column) {
        Base::addProduct(sums[row][column], left, right[column]);
      }
    }
  }

  template <int Run, int Span>
  PW_INLINE static void addHalves(Vector &a, const Vector &b) {
    Vector other = b;
    Base::template zip<Run, Span>(a, other);
    a += other;
  }

  /// Adds up the lanes of a group's worth of sums, and stores `count` of them.
  PW_INLINE static void finish(Vector *sums, T *c, int64_t count, bool adds) {
    addHalves<1, group>(sums[0], sums[1]);
    if constexpr (group == 4) {
      addHalves<1, group>(sums[2], sums[3]);
      addHalves<2, group>(sums[0], sums[2]);
    }
    if constexpr (lanes >= 4 * group)
      addHalves<2 * group, 4 * group>(sums[0], sums[0]);
    if constexpr (lanes >= 2 * group)
      addHalves<group, 2 * group>(sums[0], sums[0]);
    using Short = Vectors<T, Baseline>;
    typename Short::Vector total, before;
    std::memcpy(&total, sums, sizeof total);
    if (adds) {
      Short::load(before, c, count);
      total += before;
    }
    Short::store(total, c, count);
  }
};

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_MATMULTILES_H
