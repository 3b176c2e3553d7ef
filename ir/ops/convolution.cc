// Convolution and its two gradients. Each of the three is bilinear, so its own gradients are the
// other two.
#include "ir/ops/batching.h"
#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/library.h"
#include "ir/ops/reductions.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

std::vector<AttrSpec> GeometrySpecs() {
  return {{"stride", AttrKind::kInts},
          {"padding", AttrKind::kInts},
          {"dilation", AttrKind::kInts},
          {"groups"}};
}

std::vector<AttrSpec> GradientSpecs() {
  std::vector<AttrSpec> specs = GeometrySpecs();
  specs.push_back({"shape", AttrKind::kSizes});
  return specs;
}

std::vector<AttrSpec> StackedSpecs() {
  std::vector<AttrSpec> specs = GradientSpecs();
  specs.push_back({"count"});
  return specs;
}

Attrs GeometryOf(const Signature& op) {
  return {op.Ints("stride"), op.Ints("padding"), op.Ints("dilation"), op.Int("groups")};
}

Value ApplyGradient(const OpDef& gradient, const Signature& op, Value grad, Value other,
                    Value like) {
  Attrs attrs = GeometryOf(op);
  attrs.emplace_back(like.shape());
  return Apply(gradient, {grad, other}, attrs);
}

Shape OutputShape(const Signature& op, const Shape& input, const Shape& weight) {
  const Dims& stride = op.Ints("stride");
  const Dims& padding = op.Ints("padding");
  const Dims& dilation = op.Ints("dilation");
  const int64_t groups = op.Int("groups");
  const size_t spatial = stride.size();
  op.Require(spatial >= 1 && spatial <= 3 && padding.size() == spatial &&
                 dilation.size() == spatial && input.size() == spatial + 2 &&
                 weight.size() == spatial + 2,
             "with stride ", stride, ", padding ", padding, " and dilation ", dilation,
             ", input and weight must have ", spatial + 2, " dimensions, but got ", input, " and ",
             weight);
  op.Require(groups > 0 && MayEqual(FloorDiv(weight[0], groups) * groups, weight[0]), "groups (",
             groups, ") must be positive and divide the ", weight[0], " output channels");
  op.Require(MayEqual(input[1], weight[1] * groups), "with groups=", groups, ", a weight of shape ",
             weight, " needs ", weight[1] * groups, " input channels, but ", input, " has ",
             input[1]);
  Shape shape = {input[0], weight[0]};
  for (size_t i = 0; i < spatial; ++i) {
    op.Require(stride[i] > 0 && dilation[i] > 0 && padding[i] >= 0,
               "stride and dilation must be positive and padding not negative, but got ", stride,
               ", ", dilation, " and ", padding);
    const Size padded = input[i + 2] + (Size(padding[i]) * 2);
    const Size window = ((weight[i + 2] - 1) * dilation[i]) + 1;
    op.Require(MayBeAtMost(1, input[i + 2]) && MayBeAtMost(1, weight[i + 2]) &&
                   MayBeAtMost(window, padded),
               "the kernel must fit in the padded input, but it spans ", window, " and dimension ",
               i + 2, " of ", input, " has ", padded);
    shape.push_back(FloorDiv(padded - window, stride[i]) + 1);
  }
  return shape;
}

void RequireOneDType(const Signature& op) {
  for (const TensorType* type : op.types()) {
    op.Require(type->dtype == op.type(0).dtype && type->dtype != DType::kBool,
               "operands must have one numeric dtype, but got ", op.type(0), " and ", *type);
  }
}

Types InferGradient(const Signature& op, const Shape& input, const Shape& weight) {
  RequireOneDType(op);
  const Shape output = OutputShape(op, input, weight);
  op.Require(MayEqual(op.type(0).shape, output), "an input of shape ", input,
             " gives an output of ", output, ", but got ", op.type(0));
  return {op.type(0).With(op.Sizes("shape"))};
}

// The reference expansions multiply two of input, weight and output in one space, and sum over what
// the third lacks. Its dimensions are batch, group, output channel, input channel, the output's
// positions and the kernel's.
class Space {
 public:
  Space(const Signature& op, Value like, Shape input, Shape weight, Shape output)
      : op_(op),
        like_(like),
        input_(std::move(input)),
        weight_(std::move(weight)),
        output_(std::move(output)),
        spatial_(std::ssize(input_) - 2),
        groups_(op.Int("groups")) {}

  Value Patches(Value input) const {
    const Windows windows = FindWindows();
    const Value table = Reshape(Widen(input), Grouped(input_, 1));
    return Where(windows.is_inside, Gather(table, windows.axes, windows.indices, windows.shape), 0);
  }
  Value Weights(Value weight) const {
    return Unsqueeze(Reshape(Widen(weight), Grouped(weight_, 0)), WithPositions({0}));
  }
  Value Outputs(Value output) const {
    return Unsqueeze(Reshape(Widen(output), Grouped(output_, 1)), WithTaps({3}));
  }

  Value SumToOutput(Value terms) const {
    return Reshape(Sum(terms, WithTaps({3}), Reduced::kDrop), output_);
  }
  Value SumToWeight(Value terms) const {
    return Reshape(Sum(terms, WithPositions({0}), Reduced::kDrop), weight_);
  }
  Value SumToInput(Value terms) const {
    const Windows windows = FindWindows();
    const Value patches = Where(windows.is_inside, Sum(terms, {2}), 0);
    const Value zeros = Full(terms.builder(), patches.type().With(Grouped(input_, 1)), 0);
    return Reshape(ScatterAdd(zeros, patches, windows.axes, windows.indices), input_);
  }

 private:
  static constexpr int64_t kFirstPosition = 4;

  // Where each point of the space reads the grouped input.
  struct Windows {
    Shape shape;
    Dims axes;
    Values indices;
    Value is_inside;  // False in the padding.
  };

  Windows FindWindows() const {
    Windows windows{.shape = {input_[0], groups_, 1, weight_[1]}, .axes = {0, 1, 3}};
    windows.shape.append(output_.begin() + 2, output_.end());
    windows.shape.append(weight_.begin() + 2, weight_.end());
    const int64_t rank = std::ssize(windows.shape);
    for (int64_t i = 0; i < spatial_; ++i) {
      const Value start = Iota(like_, output_[i + 2], kFirstPosition + i, rank);
      const Value tap = Iota(like_, weight_[i + 2], kFirstPosition + spatial_ + i, rank);
      const Value position = (start * op_.Ints("stride")[i]) + (tap * op_.Ints("dilation")[i]) -
                             op_.Ints("padding")[i];
      const Value is_inside = (position >= 0) & (position < SizeValue(like_, input_[i + 2]));
      windows.axes.push_back(kIndexed);
      windows.indices.push_back(Where(is_inside, position, 0));
      windows.is_inside = i == 0 ? is_inside : windows.is_inside & is_inside;
    }
    return windows;
  }

  // Splits the channel dimension `dim` into groups.
  Shape Grouped(Shape shape, int64_t dim) const {
    shape[dim] = FloorDiv(shape[dim], groups_);
    shape.insert(shape.begin() + dim, groups_);
    return shape;
  }
  Dims WithPositions(Dims dims) const { return WithSpatial(std::move(dims), kFirstPosition); }
  Dims WithTaps(Dims dims) const { return WithSpatial(std::move(dims), kFirstPosition + spatial_); }
  Dims WithSpatial(Dims dims, int64_t first) const {
    for (int64_t i = 0; i < spatial_; ++i) dims.push_back(first + i);
    return dims;
  }

  const Signature& op_;
  Value like_;
  Shape input_;
  Shape weight_;
  Shape output_;
  int64_t spatial_;
  int64_t groups_;
};

// Under `vmap`, each of the three stays one convolution. Samples that share the weight are more
// images, and a sample with its own is a set of groups. These join the samples, which are the first
// dimension, with dimension `dim` of a sample, and split them off again.
Value JoinSamples(Value x, int64_t dim) {
  if (dim == 1) x = Transpose(x, 0, 1);
  Shape shape = x.shape();
  shape[dim + 1] *= shape[dim];
  shape.erase(shape.begin() + dim);
  return Reshape(x, shape);
}

Value SplitSamples(const Batched& b, Value x, int64_t dim) {
  Shape shape = Infer(b.sample()).front().shape;
  shape.insert(shape.begin() + dim, b.size());
  return dim == 1 ? Transpose(Reshape(x, shape), 0, 1) : Reshape(x, shape);
}

// The attributes with `groups` for each sample, and with the samples in `dim` of a `shape`.
Attrs JoinedAttrs(const Batched& b, bool as_groups, int64_t dim) {
  Attrs attrs = GeometryOf(b);
  if (as_groups) attrs.back() = b.Int("groups") * b.size().value();
  if (attrs.size() == b.attrs().size()) return attrs;
  Shape shape = b.Sizes("shape");
  shape[dim] *= b.size();
  attrs.emplace_back(shape);
  return attrs;
}

// Images, or their gradients, with a weight.
Value BatchOverImages(const Batched& b, Value bias) {
  const int64_t dim = b.is_batched(1) ? 1 : 0;
  Values operands = {JoinSamples(b.Expanded(0), dim),
                     b.is_batched(1) ? JoinSamples(b.input(1), 0) : b.input(1)};
  if (bias) operands.push_back(bias);
  return SplitSamples(b, Apply(b.op(), operands, JoinedAttrs(b, b.is_batched(1), dim)), dim);
}

Values BatchConvolution(const Batched& b) {
  if (!b.input(2)) return {BatchOverImages(b, {})};
  if (b.is_batched(1)) return {BatchOverImages(b, JoinSamples(b.Expanded(2), 0))};
  if (!b.is_batched(2)) return {BatchOverImages(b, b.input(2))};
  Dims added = DimRange(2, b.sample().type(0).rank() + 1);
  added[0] = 1;
  const Value images =
      b.is_batched(0) ? BatchOverImages(b, {}) : Apply(b.op(), {b.input(0), b.input(1)}, b.attrs());
  return {images + Unsqueeze(b.input(2), added)};
}

Values BatchInputGradient(const Batched& b) { return {BatchOverImages(b, {})}; }

// A weight's gradient for each of `count` runs of images in each sample.
Value StackForSamples(const Batched& b, int64_t count) {
  Attrs attrs = GeometryOf(b);
  attrs.emplace_back(b.Sizes("shape"));
  attrs.emplace_back(count * b.size().value());
  const Values operands = {JoinSamples(b.Expanded(0), 0), JoinSamples(b.Expanded(1), 0)};
  return SplitSamples(b, Apply(kStackedWeightGradients, operands, attrs), 0);
}

Values BatchWeightGradient(const Batched& b) {
  if (b.is_batched(1) || b.Int("groups") != 1) return {StackForSamples(b, 1)};
  // Samples that share the input are just more output channels.
  const Values operands = {JoinSamples(b.input(0), 1), b.input(1)};
  return {SplitSamples(b, Apply(b.op(), operands, JoinedAttrs(b, false, 0)), 0)};
}

// Stacked gradients as those of one convolution, in which each run of images is a set of groups.
class RunsAsGroups {
 public:
  explicit RunsAsGroups(const Signature& op) : count_(op.Int("count")), geometry_(GeometryOf(op)) {
    geometry_.back() = op.Int("groups") * count_;
  }

  Value Join(Value images) const {
    Shape shape = images.shape();
    shape[0] = FloorDiv(shape[0], count_);
    shape.insert(shape.begin(), count_);
    return JoinSamples(Reshape(images, shape), 1);
  }

  Value Split(Value joined) const {
    Shape shape = joined.shape();
    shape[1] = FloorDiv(shape[1], count_);
    shape.insert(shape.begin() + 1, count_);
    return JoinSamples(Transpose(Reshape(joined, shape), 0, 1), 0);
  }

  // A gradient also takes the shape of its result.
  Value Convolve(const OpDef& op, Value a, Value b, const Shape& shape = {}) const {
    Attrs attrs = geometry_;
    if (&op != &kConvolution) attrs.emplace_back(shape);
    return Apply(op, {a, b}, attrs);
  }

 private:
  int64_t count_;
  Attrs geometry_;
};

}  // namespace

const OpDef& kConvolution = Define({
    .name = "convolution",
    .kind = OpKind::kLibrary,
    .operands = {2, 3},
    .attrs = GeometrySpecs(),
    .layout = ResultLayout::kLikeImages,
    .autocast = Autocast::kToHalf,
    .complex = kBilinear,
    .infer =
        [](const Signature& op) {
          RequireOneDType(op);
          const Shape shape = OutputShape(op, op.type(0).shape, op.type(1).shape);
          if (op.count() == 3) {
            op.Require(MayEqual(op.type(2).shape, {shape[1]}), "the bias must have shape [",
                       shape[1], "], but got ", op.type(2));
          }
          return Types{op.type(0).With(shape)};
        },
    .expand =
        [](const Call& c) {
          const Value x = c.input(0);
          const Value weight = c.input(1);
          const Space space(c, x, x.shape(), weight.shape(),
                            OutputShape(c, x.shape(), weight.shape()));
          Value y = space.SumToOutput(space.Patches(x) * space.Weights(weight));
          if (c.input(2)) y = y + AlongDim(c.input(2), 1, y.rank());
          return Values{Cast(y, x.dtype())};
        },
    .gradient =
        [](const Backward& b) {
          const Value x = b.input(0);
          const Value weight = b.input(1);
          return b.Each(
              [&] { return ApplyGradient(kConvolutionInputGradient, b, b.grad(), weight, x); },
              [&] { return ApplyGradient(kConvolutionWeightGradient, b, b.grad(), x, weight); },
              [&] {
                Dims dims = DimRange(1, x.rank());
                dims[0] = 0;
                return Sum(b.grad(), dims, Reduced::kDrop);
              });
        },
    .batch = BatchConvolution,
});

const OpDef& kConvolutionInputGradient = Define({
    .name = "convolution_input_gradient",
    .kind = OpKind::kLibrary,
    .operands = 2,
    .attrs = GradientSpecs(),
    .layout = ResultLayout::kLikeImages,
    .autocast = Autocast::kToHalf,
    .complex = kBilinear,
    .infer =
        [](const Signature& op) { return InferGradient(op, op.Sizes("shape"), op.type(1).shape); },
    .expand =
        [](const Call& c) {
          const Value grad = c.input(0);
          const Space space(c, grad, c.Sizes("shape"), c.type(1).shape, grad.shape());
          return Values{Cast(space.SumToInput(space.Outputs(grad) * space.Weights(c.input(1))),
                             grad.dtype())};
        },
    .gradient =
        [](const Backward& b) {
          const Value weight = b.input(1);
          return b.Each([&] { return Apply(kConvolution, {b.grad(), weight}, GeometryOf(b)); },
                        [&] {
                          return ApplyGradient(kConvolutionWeightGradient, b, b.input(0), b.grad(),
                                               weight);
                        });
        },
    .batch = BatchInputGradient,
});

const OpDef& kCastingConvolution = DefineCastingForm(kConvolution);
const OpDef& kCastingInputGradient = DefineCastingForm(kConvolutionInputGradient);

const OpDef& kConvolutionWeightGradient = Define({
    .name = "convolution_weight_gradient",
    .kind = OpKind::kLibrary,
    .operands = 2,
    .attrs = GradientSpecs(),
    .layout = ResultLayout::kLikeImages,
    .complex = kBilinear,
    .infer =
        [](const Signature& op) { return InferGradient(op, op.type(1).shape, op.Sizes("shape")); },
    .expand =
        [](const Call& c) {
          const Value grad = c.input(0);
          const Space space(c, grad, c.type(1).shape, c.Sizes("shape"), grad.shape());
          return Values{Cast(space.SumToWeight(space.Outputs(grad) * space.Patches(c.input(1))),
                             grad.dtype())};
        },
    .gradient =
        [](const Backward& b) {
          const Value x = b.input(1);
          return b.Each(
              [&] { return Apply(kConvolution, {x, b.grad()}, GeometryOf(b)); },
              [&] { return ApplyGradient(kConvolutionInputGradient, b, b.input(0), b.grad(), x); });
        },
    .batch = BatchWeightGradient,
});

const OpDef& kStackedWeightGradients = Define({
    .name = "stacked_weight_gradients",
    .kind = OpKind::kLibrary,
    .operands = 2,
    .attrs = StackedSpecs(),
    .complex = kBilinear,
    .infer =
        [](const Signature& op) {
          Types types = InferGradient(op, op.type(1).shape, op.Sizes("shape"));
          const int64_t count = op.Int("count");
          const Size images = op.type(0).shape[0];
          op.Require(count == 0 ? MayEqual(images, 0)
                                : count > 0 && MayEqual(FloorDiv(images, count) * count, images),
                     "count (", count, ") must divide the ", images, " images");
          types[0].shape.insert(types[0].shape.begin(), count);
          return types;
        },
    .expand =
        [](const Call& c) {
          const TensorType result = Infer(c).front();
          if (result.is_empty()) return Values{Full(c.input(0).builder(), result, 0)};
          const RunsAsGroups runs(c);
          Shape joined = c.Sizes("shape");
          joined[0] *= c.Int("count");
          return Values{Reshape(runs.Convolve(kConvolutionWeightGradient, runs.Join(c.input(0)),
                                              runs.Join(c.input(1)), joined),
                                result.shape)};
        },
    .gradient =
        [](const Backward& b) {
          if (b.Int("count") == 0) return Values{b.input(0), b.input(1)};  // Both are empty.
          const RunsAsGroups runs(b);
          const Value weight = JoinSamples(b.grad(), 0);
          const Value x = runs.Join(b.input(1));
          return b.Each([&] { return runs.Split(runs.Convolve(kConvolution, x, weight)); },
                        [&] {
                          return runs.Split(runs.Convolve(
                              kConvolutionInputGradient, runs.Join(b.input(0)), weight, x.shape()));
                        });
        },
    .batch = [](const Batched& b) { return Values{StackForSamples(b, b.Int("count"))}; },
});

}  // namespace lamina::ir
