#include "frontend/capture/window.h"

#include <gtest/gtest.h>

#include "tests/ir/random_views.h"

namespace lamina::frontend {
namespace {

ir::Elements AddressesOf(const Geometry& geometry) {
  return ir::Addresses(geometry.sizes, geometry.strides, geometry.offset.value());
}

void ExpectShows(const Window& window, const Geometry& view) {
  const Shape whole = ToShape(window.whole.sizes);
  ASSERT_TRUE(window.map.Fits(whole));
  ASSERT_EQ(ir::Take(AddressesOf(window.whole), ir::Positions(window.map, whole)),
            AddressesOf(view));
}

Geometry AnyDense(ir::RandomViews& random, const Shape& shape) {
  return Geometry::Dense(shape, random.AnyOrder(std::ssize(shape)));
}

TEST(Window, AViewOfTheSameShapeNeedsNoReshape) {
  ir::RandomViews random;
  for (int trial = 0; trial < 3000 && !HasFailure(); ++trial) {
    const Shape shape = random.AnyShape();
    const Geometry whole = AnyDense(random, shape);
    const Geometry view = whole.View(random.AnyView(shape));
    const Window window = FindWindow(whole, view);
    EXPECT_FALSE(window.is_reshaped);
    ExpectShows(window, view);
  }
}

TEST(Window, ShowsAViewOfAnyOtherShape) {
  ir::RandomViews random;
  for (int trial = 0; trial < 3000 && !HasFailure(); ++trial) {
    const Shape shape = random.AnyShape();
    const Shape other = random.AnyReshape(shape);
    const Geometry view = AnyDense(random, other).View(random.AnyView(other));
    ExpectShows(FindWindow(AnyDense(random, shape), view), view);
  }
}

TEST(Window, MergesOnlyTheDimensionsThatAViewCrosses) {
  const Geometry diagonals{.sizes = {2, 3}, .strides = {9, 4}};
  EXPECT_EQ(FindWindow(Geometry::RowMajor({2, 3, 3}), diagonals).whole.sizes, (Shape{2, 9}));
}

}  // namespace
}  // namespace lamina::frontend
