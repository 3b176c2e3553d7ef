#include "runtime/base/device.h"

#include <gtest/gtest.h>

#include "tests/runtime/matchers.h"

namespace lamina {
namespace {

TEST(Device, ReadsAndWritesNames) {
  for (const char* name : {"cpu", "cpu:1", "cuda:0", "cuda:63", "meta"}) {
    EXPECT_EQ(ToString(ParseDevice(name)), name);
  }
  EXPECT_EQ(ParseDevice("cpu:0"), Device{});
  EXPECT_EQ(ParseDevice("meta:1"), ParseDevice("meta"));
  EXPECT_NE(ParseDevice("cpu:63").ordinal(), ParseDevice("cuda").ordinal());
}

TEST(Device, QuotesANameThatItCannotRead) {
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:64", "cpu:1x"}) {
    EXPECT_THAT([&] { ParseDevice(name); }, Fails(ErrorKind::kRuntime, Str("got '", name, "'")));
  }
}

}  // namespace
}  // namespace lamina
