// Properties of view maps and strides, against brute force.
#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "ir/ops/layout.h"
#include "tests/ir/random_views.h"

namespace lamina::ir {
namespace {

constexpr int kTrials = 3000;

Elements InOrder(const Shape& shape) {
  Elements elements(Product(shape).value());
  std::iota(elements.begin(), elements.end(), 0);
  return elements;
}

// A random view of a tensor whose dimensions lie in a random order.
struct Sample {
  explicit Sample(RandomViews& random)
      : shape(random.AnyShape()),
        strides(DenseStrides(shape, random.AnyOrder(std::ssize(shape)))),
        map(random.AnyView(shape)) {}

  Shape shape;
  Shape strides;
  ViewMap map;
};

TEST(ViewMap, ComposingIsViewingTwice) {
  RandomViews random;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto [shape, strides, inner] = Sample(random);
    const ViewMap outer = random.AnyView(inner.sizes);
    ASSERT_TRUE(inner.Then(outer).Fits(shape));
    ASSERT_EQ(Positions(inner.Then(outer), shape),
              Take(Positions(inner, shape), Positions(outer, inner.sizes)));
  }
}

TEST(ViewMap, StridesAddressTheElementsThatItShows) {
  RandomViews random;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto [shape, strides, map] = Sample(random);
    ASSERT_EQ(Addresses(map.sizes, map.Strides(strides), map.Offset(strides)),
              Take(Addresses(shape, strides), Positions(map, shape)));
  }
}

TEST(ViewMap, InverseUndoesIt) {
  RandomViews random;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto [shape, strides, map] = Sample(random);
    if (const std::optional<ViewMap> inverse = map.Inverse(shape)) {
      ASSERT_EQ(Take(Positions(map, shape), Positions(*inverse, map.sizes)), InOrder(shape));
    }
    ASSERT_TRUE(ViewMap::Permutation(shape, random.AnyOrder(std::ssize(shape))).Inverse(shape));
  }
}

TEST(ViewMap, SplitKeepsTheOrderOfElements) {
  RandomViews random;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Shape shape = random.AnyShape();
    if (const std::optional<ViewMap> split = ViewMap::Split(shape, random.AnyReshape(shape))) {
      ASSERT_EQ(Positions(*split, shape), InOrder(shape));
    }
  }
}

TEST(ViewMap, SplitMergesNothing) {
  const Size n = Size::Symbol(0);
  EXPECT_TRUE(ViewMap::Split({n * 2, 6}, {n, 2, 1, 2, 3}));
  EXPECT_FALSE(ViewMap::Split({2, 3}, {6}));
  EXPECT_FALSE(ViewMap::Split({2, 3}, {3, 2}));
  EXPECT_FALSE(ViewMap::Split({n}, {2, FloorDiv(n, 2)}));
}

TEST(ViewMap, NoOverlapIsMissed) {
  RandomViews random;
  int overlapping = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    auto [shape, strides, map] = Sample(random);
    for (size_t dim = 0; dim < map.sizes.size(); ++dim) {
      if (map.axes[dim] == ViewMap::kNoAxis) map.sizes[dim] = 1;
    }
    const Elements positions = Positions(map, shape);
    if (std::set(positions.begin(), positions.end()).size() == positions.size()) continue;
    ++overlapping;
    ASSERT_TRUE(map.MayOverlap());
  }
  EXPECT_GT(overlapping, 0);
  EXPECT_FALSE(ViewMap::Slice({9, 4}, 0, 1, 3, 2).MayOverlap());
}

TEST(ViewMap, FitsUpToTheLastElement) {
  EXPECT_TRUE(ViewMap::Slice({7}, 0, 2, 3, 2).Fits({7}));
  EXPECT_FALSE(ViewMap::Slice({7}, 0, 3, 3, 2).Fits({7}));
  EXPECT_FALSE(ViewMap::Slice({7}, 0, -1, 2).Fits({7}));
  EXPECT_FALSE(ViewMap::Slice({7}, 0, 5, 2, -1).Fits({7}));
  EXPECT_FALSE(ViewMap::Identity({7}).Fits({7, 1}));
  EXPECT_TRUE(ViewMap::Slice({7}, 0, 7, 0).Fits({7}));
}

TEST(Layout, OrderIsRecoveredFromDenseStrides) {
  RandomViews random;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto [shape, strides, map] = Sample(random);
    ASSERT_TRUE(IsDense(shape, strides, OrderOf(shape, strides)));
  }
}

TEST(Layout, DenseMeansNoGapAndNoOverlap) {
  RandomViews random;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto [shape, strides, map] = Sample(random);
    Elements addresses = Addresses(map.sizes, map.Strides(strides));
    std::ranges::sort(addresses);
    const std::optional<Dims> order = DenseOrder(map.sizes, map.Strides(strides));
    ASSERT_EQ(order.has_value(), addresses == InOrder(map.sizes));
    if (order) ASSERT_TRUE(IsDense(map.sizes, map.Strides(strides), *order));
  }
}

TEST(Layout, ReshapeFindsStridesWheneverThereAreAny) {
  RandomViews random;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto [shape, strides, map] = Sample(random);
    const Elements addresses = Addresses(map.sizes, map.Strides(strides));
    const Shape target = random.AnyReshape(map.sizes);
    // The only candidate: where one step along each dimension leads.
    Shape candidate = DenseStrides(target, DimRange(0, std::ssize(target)));
    for (size_t dim = 0; dim < target.size(); ++dim) {
      candidate[dim] = target[dim] == 1 ? 0 : addresses[candidate[dim].value()];
    }
    const std::optional<Shape> found = ReshapeStrides(map.sizes, map.Strides(strides), target);
    ASSERT_EQ(found.has_value(), Addresses(target, candidate) == addresses)
        << Str(map.sizes, map.Strides(strides), target);
    if (found) ASSERT_EQ(Addresses(target, *found), addresses);
  }
}

TEST(Layout, SymbolicPixelsMergeInChannelsLastOrder) {
  const Size height = Size::Symbol(0);
  const Size width = Size::Symbol(1);
  const Shape images = {2, 3, height, width};
  const Shape strides = DenseStrides(images, ChannelsLastOrder(4));
  EXPECT_EQ(ReshapeStrides(images, strides, {2, 3, height * width}),
            (Shape{height * width * 3, 1, 3}));
  EXPECT_FALSE(ReshapeStrides(images, strides, {2, height * width * 3}));
}

}  // namespace
}  // namespace lamina::ir
