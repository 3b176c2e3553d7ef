#include "ir/ops/view_scatter.h"

#include "ir/ops/gather.h"

namespace lamina::ir {

const OpDef& kViewScatter = Define({
    .name = "view_scatter",
    .kind = OpKind::kScatter,
    .operands = {2, Arity::kMany},
    .attrs = {{"axes", AttrKind::kInts},
              {"accumulate"},
              {"view_sizes", AttrKind::kSizes},
              {"view_axes", AttrKind::kInts},
              {"view_steps", AttrKind::kSizes},
              {"view_offsets", AttrKind::kSizes}},
    .infer =
        [](const Signature& op) {
          const ViewMap map = ScatteredView(op);
          op.Require(!op.type(0).is_number() && map.Fits(op.type(0).shape),
                     "the view does not fit in ", op.type(0));
          const TensorType table = op.type(0).With(map.sizes);
          TypeRefs types = op.types();
          types[0] = &table;
          const Attrs attrs(op.attrs().begin(), op.attrs().begin() + std::ssize(kScatter.attrs));
          Infer({kScatter, types, attrs});
          return Types{op.type(0)};
        },
});

Attrs ViewScatterAttrs(const Signature& scatter, const ViewMap& map) {
  Attrs attrs = scatter.attrs();
  std::ranges::move(map.ToAttrs(), std::back_inserter(attrs));
  return attrs;
}

ViewMap ScatteredView(const Signature& view_scatter) {
  return {view_scatter.Sizes("view_sizes"), view_scatter.Ints("view_axes"),
          view_scatter.Sizes("view_steps"), view_scatter.Sizes("view_offsets")};
}

}  // namespace lamina::ir
