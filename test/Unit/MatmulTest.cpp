#include "lib/Runtime/Matmul.h"

#include "pw/abi.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>
#include <span>
#include <sys/mman.h>

using namespace pw::runtime;

namespace {

/// Ends where an inaccessible page begins.
template <typename T>
class Guarded : public std::span<T> {
public:
  explicit Guarded(size_t count)
      : bytes((count * sizeof(T) / page + 2) * page),
        memory(static_cast<char *>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    char *end = memory + bytes - page;
    mprotect(end, page, PROT_NONE);
    std::span<T>::operator=({reinterpret_cast<T *>(end) - count, count});
  }
  ~Guarded() { munmap(memory, bytes); }
  Guarded(const Guarded &) = delete;

private:
  static constexpr size_t page = 1 << 16;
  size_t bytes;
  char *memory;
};

std::vector<MatmulLevel> listLevels() {
  std::vector<MatmulLevel> levels;
  for (int level = 0; level <= int(getMatmulLevel()); ++level)
    levels.push_back(MatmulLevel(level));
  return levels;
}

template <typename T>
T narrow(float x) {
  if constexpr (std::is_same_v<T, Bf16>)
    return Bf16(std::bit_cast<uint32_t>(x) >> 16);
  else
    return x;
}

template <typename T>
auto widen(T x) {
  if constexpr (std::is_same_v<T, Bf16>)
    return std::bit_cast<float>(uint32_t(x) << 16);
  else
    return x;
}

enum class Layout { Terms, Lines, Spread, Neither, Reversed, Repeated };

/// Small whole numbers, whose sums are exact, with NaN in the gaps.
template <typename T>
struct Operand {
  Operand(int64_t count, int64_t terms, Layout layout, std::mt19937 &random)
      : lines(getLines(count, terms, layout)),
        storage((count - 1) * lines.stride +
                std::max<int64_t>(terms - 1, 0) * std::abs(lines.step) + 1) {
    std::ranges::fill(storage, narrow<T>(NAN));
    T *first = &storage[std::max<int64_t>(terms - 1, 0) *
                        std::max<int64_t>(-lines.step, 0)];
    lines.data = first;
    for (int64_t line = 0; line < count; ++line)
      for (int64_t term = 0; term < terms; ++term)
        first[line * lines.stride + term * lines.step] =
            narrow<T>(float(random() % 9) - 4);
  }

  static Lines<T> getLines(int64_t count, int64_t terms, Layout layout) {
    switch (layout) {
    case Layout::Terms:
      return {nullptr, terms + 1, 1};
    case Layout::Lines:
      return {nullptr, 1, count};
    case Layout::Spread:
      return {nullptr, 1, (count + 127) / 128 * 128};
    case Layout::Neither:
      return {nullptr, 2, 2 * count + 1};
    case Layout::Reversed:
      return {nullptr, 1, -count};
    case Layout::Repeated:
      return {nullptr, 0, 1};
    }
  }

  Lines<T> lines;
  Guarded<T> storage;
};

template <typename T>
void checkProduct(int64_t rows, int64_t columns, int64_t terms, Layout left,
                  Layout right, std::mt19937 &random) {
  Operand<T> a(rows, terms, left, random), b(columns, terms, right, random);
  using Sum = typename Product<T>::Sum;
  std::vector<Sum> wanted(rows * columns);
  for (int64_t i = 0; i < rows * columns; ++i)
    for (int64_t term = 0; term < terms; ++term)
      wanted[i] += widen(*a.lines.at(i / columns, term)) *
                   widen(*b.lines.at(i % columns, term));
  Guarded<Sum> c(rows * columns);
  Guarded<char> scratch(PW_MATMUL_SCRATCH_BYTES);
  for (MatmulLevel level : listLevels()) {
    std::ranges::fill(c, 0.5);
    multiply<T>({rows, columns, terms, a.lines, b.lines, c.data(), columns},
                scratch.data(), level);
    ASSERT_TRUE(std::ranges::equal(c, wanted))
        << rows << 'x' << terms << 'x' << columns << " of " << sizeof(T)
        << " bytes, layouts " << int(left) << " and " << int(right)
        << ", level " << int(level);
  }
}

TEST(Matmul, IsExactAtAnyShapeAndLayout) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
  auto draw = [&](int bits) -> int64_t {
    return 1 + random() % (4 << random() % bits);
  };
  auto drawLayout = [&] { return Layout(random() % (random() % 2 ? 2 : 6)); };
  for (int round = 0; round < 1500; ++round) {
    int64_t rows = draw(8), columns = draw(8), terms = draw(13) - 1;
    Layout left = drawLayout(), right = drawLayout();
    if (rows * columns * terms > 2'000'000)
      continue;
    checkProduct<float>(rows, columns, terms, left, right, random);
    checkProduct<double>(rows, columns, terms, left, right, random);
    checkProduct<Bf16>(rows, columns, terms, left, right, random);
  }
}

TEST(Matmul, LargestBlocksFitTheScratch) {
  std::mt19937 random(2); // NOLINT(bugprone-random-generator-seed)
  checkProduct<double>(600, 260, 130, Layout::Spread, Layout::Spread, random);
  checkProduct<double>(256, 1000, 130, Layout::Lines, Layout::Neither, random);
  checkProduct<float>(256, 130, 4100, Layout::Spread, Layout::Terms, random);
  checkProduct<Bf16>(270, 270, 260, Layout::Spread, Layout::Terms, random);
}

TEST(Matmul, Bf16KeepsSubnormals) {
  Guarded<char> scratch(PW_MATMUL_SCRATCH_BYTES);
  // A subnormal factor, and normal products whose difference is not.
  for (auto [a, b] : {std::pair<std::array<float, 2>, std::array<float, 2>>{
                          {0x1p-130F, 0}, {0x1p100F, 0}},
                      {{0x1.02p-57F, 0x1.04p-57F}, {0x1.02p-56F, -0x1p-56F}}})
    for (MatmulLevel level : listLevels()) {
      std::array left{narrow<Bf16>(a[0]), narrow<Bf16>(a[1])},
          right{narrow<Bf16>(b[0]), narrow<Bf16>(b[1])};
      float c = 0;
      multiply<Bf16>(
          {1, 1, 2, {left.data(), 2, 1}, {right.data(), 2, 1}, &c, 1},
          scratch.data(), level);
      EXPECT_EQ(c, a[0] * b[0] + a[1] * b[1]);
      EXPECT_NE(c, 0);
    }
}

/// Equal terms round the same way at each step, which is the worst case.
TEST(Matmul, LongSumsKeepTheirAccuracy) {
  constexpr int64_t terms = 1 << 20;
  std::vector<float> tenths(terms + 64, 0.1F), ones(terms + 64, 1), c(256);
  Guarded<char> scratch(PW_MATMUL_SCRATCH_BYTES);
  for (MatmulLevel level : listLevels())
    for (auto [rows, columns] : {std::pair(4, 4), {2, 16}, {16, 2}}) {
      multiply<float>({rows,
                       columns,
                       terms,
                       {tenths.data(), 1, 1},
                       {ones.data(), 1, 1},
                       c.data(),
                       columns},
                      scratch.data(), level);
      EXPECT_NEAR(c[0] / (0.1F * terms), 1, 1e-5);
    }
}

} // namespace
