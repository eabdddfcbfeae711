#include "lib/Reference/Philox.h"

#include <gtest/gtest.h>

namespace pw::reference {
namespace {

using Words = std::array<uint32_t, 4>;

// The known-answer vectors of Random123. The op table holds compiled code
// against this implementation bit for bit.
TEST(Philox, MatchesPublishedVectors) {
  EXPECT_EQ(philox({0, 0, 0, 0}, {0, 0}),
            (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
                   {0xa4093822, 0x299f31d0}),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Philox, SmallPermutationsAreEquallyLikely) {
  constexpr int draws = 24000;
  std::map<std::array<uint64_t, 4>, int> counts;
  for (uint64_t seed = 0; seed < draws; ++seed) {
    std::array<uint64_t, 4> permutation{};
    for (uint64_t i = 0; i < 4; ++i)
      permutation[i] = drawPermuted(seed, i, 4);
    ++counts[permutation];
  }
  ASSERT_EQ(counts.size(), 24U);
  for (auto [permutation, count] : counts)
    EXPECT_NEAR(count, draws / 24.0, 130);
}

} // namespace
} // namespace pw::reference
