#include "frontend/capture/undo_log.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>

#include "frontend/capture/memory_demand.h"

namespace lamina::frontend {
namespace {

// Sets `value` to 1, 2 and 3, after that many ops.
class UndoLogTest : public testing::Test {
 protected:
  UndoLogTest() {
    for (int next = 1; next <= 3; ++next) {
      log.Add(next, {[this, other = value]() mutable { std::swap(value, other); }});
      value = next;
    }
  }

  UndoLog log;
  int value = 0;
};

TEST_F(UndoLogTest, KeepsWhatCameBeforeTheOp) {
  log.RollBack(1);
  EXPECT_EQ(value, 1);
  EXPECT_EQ(log.size(), 1);
}

TEST_F(UndoLogTest, RedoesWhatItHasUndoneForAWhile) {
  log.WhileRolledBack(1, [&] { EXPECT_EQ(value, 1); });
  EXPECT_EQ(value, 3);
  log.RollBack(0);
  EXPECT_EQ(value, 0);
}

TEST_F(UndoLogTest, StaysUndoneAfterAnException) {
  EXPECT_THROW(log.WhileRolledBack(2, [] { throw std::runtime_error("stop"); }),
               std::runtime_error);
  EXPECT_EQ(value, 2);
  EXPECT_EQ(log.size(), 2);
}

TEST(MemoryDemandTest, CountsOnlyStoragesThatAreAlive) {
  using enum MemoryDemand::Outlook;
  MemoryDemand demand;
  const auto add = [&](int64_t count) {
    auto storage = std::make_unique<Storage>(count, Device{});
    demand.Add(*storage);
    return storage;
  };
  const auto small = add(2 << 20);
  add(int64_t{1} << 48);
  EXPECT_EQ(demand.Check(Device{}, 0), kAmple);
  const auto huge = add(int64_t{1} << 48);
  EXPECT_EQ(demand.Check(Device{}, 0), kShort);
  EXPECT_EQ(demand.Check(Device{}, 0), kAmple) << "it is reported once";
}

TEST(MemoryDemandTest, CountsTheTemporariesOfAnOp) {
  EXPECT_EQ(MemoryDemand().Check(Device{}, int64_t{1} << 48), MemoryDemand::Outlook::kShort);
}

}  // namespace
}  // namespace lamina::frontend
