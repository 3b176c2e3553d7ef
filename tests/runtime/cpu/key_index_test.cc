#include "runtime/cpu/routines/key_index.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "runtime/base/error.h"

namespace lamina::runtime {
namespace {

using Keys = std::vector<int64_t>;
using testing::ElementsAre;

TEST(KeyIndexTest, AKeyKeepsItsSlotWhileTheTableGrows) {
  const auto index = KeyIndex::Create();
  Keys keys(5000);
  for (int64_t i = 0; i < std::ssize(keys); ++i) keys[i] = (i - 2500) * (int64_t{1} << 48);
  Keys expected(keys.size());
  std::iota(expected.begin(), expected.end(), kNoSlot + 1);
  for (int round = 0; round < 2; ++round) {
    Keys slots = keys;
    index->Reserve(slots, 5001);
    EXPECT_EQ(slots, expected);
  }
  EXPECT_EQ(index->KeysAt(expected), keys);
}

TEST(KeyIndexTest, NeverGivesASlotBeyondTheCapacity) {
  const auto index = KeyIndex::Create();
  Keys keys = {0, 7, 0, 9};
  EXPECT_THROW(index->Reserve(keys, 3), Error);
  keys = {9, 7, 8, 0};
  index->Find(keys, 3);
  EXPECT_THAT(keys, ElementsAre(kNoSlot, 2, kNoSlot, 1));
}

TEST(KeyIndexTest, AnIdNamesAnIndexOnlyWhileItLives) {
  auto index = KeyIndex::Create();
  const int64_t id = index->id();
  EXPECT_EQ(KeyIndex::WithId(id), index);
  index = nullptr;
  EXPECT_THROW(KeyIndex::WithId(id), Error);
}

}  // namespace
}  // namespace lamina::runtime
