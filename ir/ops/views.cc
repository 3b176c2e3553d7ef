#include "ir/ops/views.h"

#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/reductions.h"

namespace lamina::ir {
namespace {

TensorType ViewType(const Signature& op) {
  const ViewMap map = ViewMap::FromAttrs(op);
  op.Require(!op.type(0).is_number() && map.Fits(op.type(0).shape), "sizes ", map.sizes,
             " with steps ", map.steps, " along ", map.axes, " from ", map.offsets,
             " do not fit in ", op.type(0));
  return op.type(0).With(map.sizes);
}

// For each dimension of the operand, the position that each element of the view comes from.
Values SourcePositions(Value like, const ViewMap& map) {
  const int64_t rank = std::ssize(map.sizes);
  Values positions;
  for (int64_t axis = 0; axis < std::ssize(map.offsets); ++axis) {
    Value position = Iota(like, 1, 0, rank) + SizeValue(like, map.offsets[axis]);
    for (int64_t dim = 0; dim < rank; ++dim) {
      if (map.axes[dim] != axis) continue;
      position =
          position + (Iota(like, map.sizes[dim], dim, rank) * SizeValue(like, map.steps[dim]));
    }
    positions.push_back(position);
  }
  return positions;
}

Values ViewGradient(const Backward& b) {
  ViewMap map = ViewMap::FromAttrs(b);
  const Shape& shape = b.type(0).shape;
  if (b.grad().type().is_empty()) return {ZerosLike(b.input(0))};

  Dims repeated;
  for (int64_t dim = 0; dim < std::ssize(map.sizes); ++dim) {
    if (map.axes[dim] == ViewMap::kNoAxis && map.sizes[dim] != 1) {
      repeated.push_back(dim);
      map.sizes[dim] = 1;
    }
  }
  const Value grad = repeated.empty() ? b.grad() : Sum(b.grad(), repeated);
  if (const std::optional<ViewMap> inverse = map.Inverse(shape)) return {View(grad, *inverse)};
  if (!map.MayOverlap()) return {ViewUpdate(ZerosLike(b.input(0)), grad, map)};
  return {ScatterAdd(ZerosLike(b.input(0)), grad, Dims(shape.size(), kIndexed),
                     SourcePositions(grad, map))};
}

// As in PyTorch, a tensor of shape [0] may stand in for an empty part of any rank.
bool IsPlaceholder(const TensorType& part) { return part.shape == Shape{0}; }

Types InferCat(const Signature& op) {
  const TensorType* model = &op.type(0);
  DType dtype = model->dtype;
  for (const TensorType* part : op.types()) {
    op.Require(part->rank() > 0, "a zero-dimensional tensor cannot be concatenated");
    if (IsPlaceholder(*model)) model = part;
    dtype = Promote(dtype, part->dtype);
  }
  const int64_t dim = WrapDim(op.Int("dim"), model->rank());
  Shape shape = model->shape;
  Size length = 0;
  for (const TensorType* part : op.types()) {
    if (IsPlaceholder(*part)) continue;
    if (part->rank() == model->rank()) shape[dim] = part->shape[dim];
    op.Require(MayEqual(part->shape, shape), "sizes must match except in dimension ", dim,
               ", but got ", *model, " and ", *part);
    length += shape[dim];
  }
  shape[dim] = length;
  return {{dtype, shape, model->device}};
}

// Where each part lies in the result; absent for a placeholder.
std::vector<std::optional<ViewMap>> CatRegions(const Signature& op, const TensorType& result) {
  const int64_t dim = WrapDim(op.Int("dim"), result.rank());
  std::vector<std::optional<ViewMap>> regions;
  Size start = 0;
  for (const TensorType* part : op.types()) {
    regions.emplace_back();
    if (IsPlaceholder(*part)) continue;
    regions.back() = ViewMap::Slice(result.shape, dim, start, part->shape[dim]);
    start += part->shape[dim];
  }
  return regions;
}

}  // namespace

const OpDef& kView = Define({
    .name = "view",
    .kind = OpKind::kView,
    .attrs = ViewMap::Specs(),
    .complex = kTakesComplex,
    .infer = [](const Signature& op) { return Types{ViewType(op)}; },
    .gradient = ViewGradient,
});

const OpDef& kReshape = Define({
    .name = "reshape",
    .kind = OpKind::kReshape,
    .attrs = {{"shape", AttrKind::kSizes}},
    .complex = kTakesComplex,
    .infer =
        [](const Signature& op) {
          const Shape& shape = op.Sizes("shape");
          const bool is_valid =
              std::ranges::all_of(shape, [](Size s) { return MayBeAtMost(0, s); });
          op.Require(is_valid && !op.type(0).is_number() &&
                         MayEqual(Product(shape), Product(op.type(0).shape)),
                     "shape ", shape, " is invalid for ", op.type(0));
          return Types{op.type(0).With(shape)};
        },
    .gradient = [](const Backward& b) { return Values{Reshape(b.grad(), b.type(0).shape)}; },
});

const OpDef& kViewUpdate = Define({
    .name = "view_update",
    .kind = OpKind::kViewUpdate,
    .operands = 2,
    .attrs = ViewMap::Specs(),
    .layout = ResultLayout::kLikeOperands,
    .complex = kTakesComplex,
    .infer =
        [](const Signature& op) {
          const TensorType region = ViewType(op);
          op.Require(op.type(1).dtype == region.dtype && MayEqual(op.type(1).shape, region.shape),
                     "the value must be ", region, ", but got ", op.type(1));
          return Types{op.type(0)};
        },
    .gradient =
        [](const Backward& b) {
          const ViewMap map = ViewMap::FromAttrs(b);
          return b.Each([&] { return ViewUpdate(b.grad(), ZerosLike(b.input(1)), map); },
                        [&] { return View(b.grad(), map); });
        },
});

const OpDef& kCat = Define({
    .name = "cat",
    .operands = {1, Arity::kMany},
    .attrs = {kLaneDimAttr},
    .layout = ResultLayout::kLikeImages,
    .complex = kTakesComplex,
    .infer = InferCat,
    .expand =
        [](const Call& c) {
          const TensorType type = InferCat(c)[0];
          Value result = Empty(c.builder(), type);
          size_t part = 0;
          for (const std::optional<ViewMap>& region : CatRegions(c, type)) {
            if (region) result = ViewUpdate(result, Cast(c.input(part), type.dtype), *region);
            ++part;
          }
          return Values{result};
        },
    .gradient =
        [](const Backward& b) {
          Values grads;
          for (const std::optional<ViewMap>& region : CatRegions(b, b.grad().type())) {
            const size_t part = grads.size();
            grads.push_back({});
            if (!b.needs(part)) continue;
            grads.back() = region ? View(b.grad(), *region) : ZerosLike(b.input(part));
          }
          return grads;
        },
    .linear_operands = Arity::kMany,
});

Value View(Value x, const ViewMap& map) {
  return map.IsIdentity(x.shape()) ? x : Apply(kView, {x}, map.ToAttrs());
}

Value ViewUpdate(Value base, Value value, const ViewMap& map) {
  return Apply(kViewUpdate, {base, value}, map.ToAttrs());
}

Value Reshape(Value x, const Shape& shape) {
  return x.shape() == shape ? x : Apply(kReshape, {x}, {shape});
}

Value Permute(Value x, const Dims& order) {
  return View(x, ViewMap::Permutation(x.shape(), order));
}

Value Transpose(Value x, int64_t first, int64_t second) {
  Dims order = DimRange(0, x.rank());
  std::swap(order[first], order[second]);
  return Permute(x, order);
}

Value Slice(Value x, int64_t dim, Size start, Size length, Size step) {
  return View(x, ViewMap::Slice(x.shape(), dim, start, length, step));
}

Value BroadcastTo(Value x, const Shape& shape) {
  return View(x, ViewMap::Broadcast(x.shape(), shape));
}

Value Unsqueeze(Value x, const Dims& dims) {
  ViewMap map{.offsets = Shape(x.rank())};
  int64_t source = 0;
  for (int64_t dim = 0; dim < x.rank() + std::ssize(dims); ++dim) {
    if (dims.contains(dim)) {
      map.Append(1, ViewMap::kNoAxis, 0);
    } else {
      map.Append(x.size(source), source, 1);
      ++source;
    }
  }
  return View(x, map);
}

Value Squeeze(Value x, const Dims& dims) {
  Dims kept;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (!dims.contains(dim)) kept.push_back(dim);
  }
  return Permute(x, kept);
}

Value AlongDim(Value vector, int64_t dim, int64_t rank) {
  if (vector.type().is_number()) return vector;
  Dims others = DimRange(0, rank);
  others.erase(others.begin() + dim);
  return Unsqueeze(vector, others);
}

}  // namespace lamina::ir
