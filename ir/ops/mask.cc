// Finding the true elements of a mask with kernels alone, in room for all of its elements.
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/reductions.h"

namespace lamina::ir {
namespace {

// (a vector of bools) gives:
//   the number of true elements;
//   for each element, the rank of the last true one up to it, or 0;
//   the positions of the true elements, followed by zeros.
const OpDef& kCompactMask = Define({
    .name = "compact_mask",
    .expand =
        [](const Call& c) {
          static const OpDef& cumsum = *FindOp("cumsum");
          const Value mask = c.input(0);
          c.Require(mask.dtype() == DType::kBool && mask.rank() == 1,
                    "the mask must be a vector of bools, but got ", mask.type());
          const Value count = Sum(mask, {0}, Reduced::kDrop);
          const Value so_far = Apply(cumsum, {Cast(mask, DType::kInt64)}, {0, false});
          const Value ranks = Maximum(so_far - 1, 0);
          const Value all = Iota(mask, mask.size(0));
          // False elements fill the places after the last true one, so that no two collide.
          const Value places = Where(mask, ranks, count + all - so_far);
          return Values{
              count, ranks,
              Scatter(Empty(c.builder(), all.type()), Where(mask, all, 0), {kIndexed}, {places})};
        },
});

}  // namespace
}  // namespace lamina::ir
