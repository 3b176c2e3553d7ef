// How much boxes overlap, and non-maximum suppression. Whether a box stays depends on all that
// stayed before it, so that runs on the host.
#include "ir/ops/elementwise.h"
#include "ir/ops/views.h"
#include "runtime/cpu/routines/nms.h"

namespace lamina::ir {
namespace {

// One coordinate of each box, along one dimension of the pairs. The area of a box of 256 x 256
// already overflows f16, so narrow types are widened.
struct Sides {
  Sides(Value boxes, bool as_rows) {
    if (ItemSize(boxes.dtype()) < 4)
      boxes = Cast(boxes, IsFloat(boxes.dtype()) ? DType::kFloat32 : DType::kInt32);
    const int64_t last = boxes.rank() - 1;
    int64_t position = 0;
    for (Value* side : {&left, &top, &right, &bottom}) {
      *side = Slice(boxes, last, position++, 1);
      if (!as_rows) *side = Transpose(*side, last - 1, last);
    }
  }

  Value left, top, right, bottom;
};

// (boxes [..., N, 4], boxes [..., M, 4]): their intersection over union, as [..., N, M]. If
// `generalized`, less the fraction that neither box covers of the smallest one around both.
const OpDef& kBoxIou = Define({
    .name = "box_iou",
    .operands = 2,
    .attrs = {{"generalized"}},
    .expand =
        [](const Call& c) {
          for (const TensorType* boxes : c.types()) {
            c.Require(boxes->rank() >= 2 && MayEqual(boxes->shape.back(), 4),
                      "boxes must be [..., N, 4] and [..., M, 4], but got ", c.type(0).shape,
                      " and ", c.type(1).shape);
          }
          const Sides a(c.input(0), /*as_rows=*/true);
          const Sides b(c.input(1), /*as_rows=*/false);
          const auto length = [&](Value from, Value to) {
            return Apply(kClampMin, {to - from, c.builder().Constant(0)});
          };
          const auto area = [](const Sides& box) {
            return (box.right - box.left) * (box.bottom - box.top);
          };
          const Value shared = length(Maximum(a.left, b.left), Minimum(a.right, b.right)) *
                               length(Maximum(a.top, b.top), Minimum(a.bottom, b.bottom));
          const Value covered = area(a) + area(b) - shared;
          if (!c.Flag("generalized")) return Values{shared / covered};
          const Value hull = length(Minimum(a.left, b.left), Maximum(a.right, b.right)) *
                             length(Minimum(a.top, b.top), Maximum(a.bottom, b.bottom));
          return Values{(shared / covered) - ((hull - covered) / hull)};
        },
});

Types InferNms(const Signature& op) {
  const TensorType& scores = op.type(1);
  op.Require(std::ranges::none_of(op.types(), &TensorType::is_number) && scores.rank() == 2,
             "takes only tensors, and scores [images, boxes], but got ", scores);
  const Size images = scores.shape[0];
  op.Require(MayEqual(op.type(0).shape, {images, scores.shape[1], 4}),
             "each score needs a box of 4 coordinates, but got ", op.type(0), " for ", scores);
  op.Require(MayEqual(op.type(2).shape, scores.shape) && MayEqual(op.type(3).shape, scores.shape),
             "each score needs a group and a flag, but got ", op.type(2), " and ", op.type(3),
             " for ", scores);
  op.Require(MayEqual(op.type(4).shape, {images}), "each image needs a threshold, but got ",
             op.type(4), " for ", scores);
  const Shape& count = op.Sizes("count");
  op.Require(count.size() == 1 && MayBeAtMost(0, count[0]), "cannot keep ", count, " boxes");
  return {{DType::kInt64, {images, count[0]}, scores.device}};
}

// (boxes [B, N, 4], scores [B, N], groups [B, N], eligible [B, N], thresholds [B]): for each image,
// the positions of the first `count` boxes that stay, best first, and then -1. An eligible box
// stays unless its IoU with a better one of its group that stayed is above the threshold.
const OpDef& kNms = Define({
    .name = "nms",
    .operands = 5,
    .attrs = {{"count", AttrKind::kSizes}},
    .infer = InferNms,
    .host = [](const Signature& /*op*/,
               HostArrays arrays) { ForEachSlice(arrays, {0}, runtime::SuppressBoxes); },
});

}  // namespace
}  // namespace lamina::ir
