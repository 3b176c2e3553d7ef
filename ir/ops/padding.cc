// Padding. Each op has the attributes {before, shape}: the input lies from `before` on in a result
// of `shape`.
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

constexpr AttrSpec kBefore = {.name = "before", .kind = AttrKind::kSizes, .holds_offsets = true};
constexpr AttrSpec kShape = {"shape", AttrKind::kSizes};

ViewMap Interior(const Signature& op) {
  ViewMap map = ViewMap::Identity(op.type(0).shape);
  map.offsets = op.Sizes("before");
  op.Require(map.offsets.size() == map.sizes.size() && map.Fits(op.Sizes("shape")), op.type(0),
             " does not fit in ", op.Sizes("shape"), " from ", map.offsets);
  return map;
}

// {..., dims: those that are padded, mode}
std::vector<AttrSpec> ExtensionSpecs() {
  return {kBefore, kShape, {"dims", AttrKind::kInts}, {"mode", AttrKind::kText}};
}

// Where each element of the padded tensor comes from, in the terms of `Gather`.
struct Sources {
  Dims axes;
  Values indices;
};

Sources FindSources(const Call& c, const Shape& inner, const Shape& outer) {
  const Value like = c.input(0);
  const std::string& mode = c.Text("mode");
  Sources sources{.axes = DimRange(0, like.rank())};
  for (const int64_t dim : c.Ints("dims")) {
    c.Require(dim >= 0 && dim < like.rank(), like.type(), " has no dimension ", dim);
    const Value size = SizeValue(like, inner[dim]);
    const Value last = SizeValue(like, inner[dim] - 1);
    Value position =
        Iota(like, outer[dim], dim, like.rank()) - SizeValue(like, c.Sizes("before")[dim]);
    if (mode == "reflect") {
      position = last - Abs(last - Abs(position));
    } else if (mode == "circular") {
      position =
          Where(position < 0, position + size, Where(position > last, position - size, position));
    }
    sources.axes[dim] = kIndexed;
    sources.indices.push_back(Minimum(Maximum(position, 0), last));
  }
  return sources;
}

// Here `shape` is that of the tensor before it was padded.
const OpDef& kExtendGradient = Define({
    .name = "extend_gradient",
    .attrs = ExtensionSpecs(),
    .layout = ResultLayout::kLikeImages,
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Value grad = Widen(c.input(0));
          const Sources sources = FindSources(c, c.Sizes("shape"), grad.shape());
          const Value zeros = Full(c.builder(), grad.type().With(c.Sizes("shape")), 0);
          return Values{
              Cast(ScatterAdd(zeros, grad, sources.axes, sources.indices), c.type(0).dtype)};
        },
});

}  // namespace

// (input, the number to pad with)
const OpDef& kPad = Define({
    .name = "pad",
    .operands = 2,
    .attrs = {kBefore, kShape},
    .layout = ResultLayout::kLikeImages,
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Value filled = ConvertTo(c.input(1), c.type(0).With(c.Sizes("shape")));
          return Values{ViewUpdate(filled, c.input(0), Interior(c))};
        },
    .gradient = [](const Backward& b) { return Values{View(b.grad(), Interior(b))}; },
});

// Pads with the input's own elements: "reflect" and "circular" reach once across it, and
// "replicate" repeats its edge.
const OpDef& kExtend = Define({
    .name = "extend",
    .attrs = ExtensionSpecs(),
    .layout = ResultLayout::kLikeImages,
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Shape& shape = c.Sizes("shape");
          const Sources sources = FindSources(c, Interior(c).sizes, shape);
          return Values{Gather(c.input(0), sources.axes, sources.indices, shape)};
        },
    .gradient =
        [](const Backward& b) {
          Attrs attrs = b.attrs();
          attrs[1] = b.type(0).shape;
          return Values{Apply(kExtendGradient, {b.grad()}, attrs)};
        },
});

}  // namespace lamina::ir
