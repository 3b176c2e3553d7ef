#include "runtime/base/number.h"

#include <gtest/gtest.h>

#include <cmath>

namespace lamina {
namespace {

TEST(Number, KeepsItsPythonType) {
  EXPECT_EQ(Number(true).dtype(), DType::kBool);
  EXPECT_EQ(Number(1).dtype(), DType::kInt64);
  EXPECT_NE(Number(1), Number(1.0));
}

TEST(Number, FloatsTruncateAndSaturateThenWrap) {
  EXPECT_EQ(Number(-2.9).ToInt(), -2);
  EXPECT_EQ(Number(1e30).ToInt(), INT64_MAX);
  EXPECT_EQ(Number(-1e30).ToInt(), INT64_MIN);
  EXPECT_EQ(Number(std::nan("")).ToInt(), 0);
  EXPECT_EQ(Number(200).RoundedTo(DType::kInt8), Number(-56));
  EXPECT_EQ(Number(-1.5).RoundedTo(DType::kUInt8), Number(255));
  EXPECT_EQ(Number(0.5).RoundedTo(DType::kBool), Number(true));
}

TEST(Number, HalvesRoundToEven) {
  EXPECT_EQ(Number(2049).RoundedTo(DType::kFloat16), Number(2048.0));
  EXPECT_EQ(Number(2051).RoundedTo(DType::kFloat16), Number(2052.0));
  EXPECT_EQ(Number(1e5).RoundedTo(DType::kFloat16), Highest(DType::kFloat16));
  EXPECT_EQ(Number(257).RoundedTo(DType::kBFloat16), Number(256.0));
  EXPECT_EQ(Number(259).RoundedTo(DType::kBFloat16), Number(260.0));
  EXPECT_TRUE(std::isnan(Number(std::nan("")).RoundedTo(DType::kBFloat16).ToDouble()));
}

TEST(Number, Float8OverflowsAsItsSpecialsSay) {
  EXPECT_EQ(Number(1e6).RoundedTo(DType::kFloat8E4M3Fn), Number(448.0));
  EXPECT_EQ(Number(61439).RoundedTo(DType::kFloat8E5M2), Number(57344.0));
  EXPECT_TRUE(std::isinf(Number(61440).RoundedTo(DType::kFloat8E5M2).ToDouble()));
  EXPECT_TRUE(std::isnan(Number(248).RoundedTo(DType::kFloat8E4M3Fnuz).ToDouble()));
  EXPECT_EQ(Number(-1e-10).RoundedTo(DType::kFloat8E5M2Fnuz), Number(0.0));
}

TEST(Number, HoldsEveryUInt64AndBothPartsOfAComplexNumber) {
  EXPECT_EQ(ToString(Number(1e19).RoundedTo(DType::kUInt64)), "10000000000000000000");
  EXPECT_EQ(Number(-1).RoundedTo(DType::kUInt64).ToDouble(), 0x1p64);
  EXPECT_EQ(Number::Complex(0.1, -2).RoundedTo(DType::kComplex64), Number::Complex(0.1F, -2));
  EXPECT_EQ(Number::Complex(0, 1).RoundedTo(DType::kBool), Number(true));
}

TEST(Number, EveryDTypeHoldsItsExtremes) {
  for (const DType dtype : kAllDTypes) {
    EXPECT_EQ(ParseDType(ToString(dtype)), dtype);
    if (IsComplex(dtype)) continue;
    for (const Number extreme : {Lowest(dtype), Highest(dtype)}) {
      uint64_t element = 0;
      extreme.Store(dtype, &element);
      EXPECT_EQ(Number::Load(dtype, &element), extreme) << ToString(dtype);
    }
  }
}

}  // namespace
}  // namespace lamina
