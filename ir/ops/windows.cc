#include "ir/ops/windows.h"

#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/reductions.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

Value Both(Value so_far, Value condition) { return so_far ? so_far & condition : condition; }

// Appends a digit to a row-major position.
Value Extend(Value so_far, Size radix, Value digit) {
  return so_far ? (so_far * SizeValue(digit, radix)) + digit : digit;
}

void CheckInput(const Signature& op, const Shape& input, size_t spatial) {
  op.Require(spatial > 0 && input.size() >= spatial, "cannot slide over ", spatial,
             " dimensions of ", input);
  op.Require(!Shape(input.end() - spatial, input.end()).contains(0), "the last ", spatial,
             " dimensions must not be empty, but got ", input);
}

}  // namespace

std::vector<AttrSpec> Windows::SlidingSpecs() {
  return {{"kernel", AttrKind::kInts},
          {"stride", AttrKind::kInts},
          {"padding", AttrKind::kInts},
          {"dilation", AttrKind::kInts},
          {"ceil_mode"}};
}

Windows Windows::Sliding(const Signature& op, const Shape& input) {
  const Dims& kernel = op.Ints("kernel");
  const Dims& stride = op.Ints("stride");
  const Dims& padding = op.Ints("padding");
  const Dims& dilation = op.Ints("dilation");
  const size_t spatial = kernel.size();
  CheckInput(op, input, spatial);
  op.Require(stride.size() == spatial && padding.size() == spatial && dilation.size() == spatial,
             "stride, padding and dilation must each have ", spatial, " entries, but got ", stride,
             ", ", padding, " and ", dilation);
  Windows windows;
  windows.input_ = input;
  for (size_t i = 0; i < spatial; ++i) {
    op.Require(kernel[i] > 0 && stride[i] > 0 && dilation[i] > 0 && padding[i] >= 0,
               "kernel size, stride and dilation must be positive and padding not negative, but "
               "got ",
               kernel, ", ", stride, ", ", dilation, " and ", padding);
    const Size size = input[input.size() - spatial + i];
    const Size span = (Size(kernel[i] - 1) * dilation[i]) + 1;
    const Size slack = size + (Size(padding[i]) * 2) - span;
    // Rounding up adds no window that starts beyond the input.
    const Size count = op.Flag("ceil_mode") ? Min(CeilDiv(slack, stride[i]) + 1,
                                                  CeilDiv(size + padding[i], stride[i]))
                                            : FloorDiv(slack, stride[i]) + 1;
    op.Require(MayBeAtMost(1, count), "a window must fit in the padded input, but one spans ", span,
               " and the input is ", input, " with padding ", padding);
    windows.axes_.push_back({.input = size,
                             .count = count,
                             .taps = kernel[i],
                             .overlap = CeilDiv(span, stride[i]),
                             .stride = stride[i],
                             .padding = padding[i],
                             .dilation = dilation[i],
                             .may_leave = padding[i] > 0 || op.Flag("ceil_mode")});
  }
  return windows;
}

Windows Windows::Adaptive(const Signature& op, const Shape& input, const Shape& counts) {
  CheckInput(op, input, counts.size());
  Windows windows;
  windows.input_ = input;
  for (size_t i = 0; i < counts.size(); ++i) {
    op.Require(MayBeAtMost(1, counts[i]), "output sizes must be positive, but got ", counts);
    const Size size = input[input.size() - counts.size() + i];
    windows.axes_.push_back({.input = size,
                             .count = counts[i],
                             .taps = CeilDiv(size, counts[i]) + 1,
                             .overlap = CeilDiv(counts[i], size) + 1});
  }
  return windows;
}

Value Windows::Axis::Start(Value window) const {
  if (stride > 0) return (window * stride) - padding;
  return Quotient(window * SizeValue(window, input), SizeValue(window, count));
}

Value Windows::Axis::End(Value window) const {
  if (stride > 0) return Start(window) + SizeValue(window, ((taps - 1) * dilation) + 1);
  return Quotient((window * SizeValue(window, input)) + SizeValue(window, input + count - 1),
                  SizeValue(window, count));
}

Value Windows::Axis::LastStarted(Value position) const {
  if (stride > 0) return Quotient(position + padding, stride);
  return Quotient(((position + 1) * SizeValue(position, count)) - 1, SizeValue(position, input));
}

Shape Windows::OutputShape() const {
  Shape shape(input_.begin(), input_.begin() + lead());
  for (const Axis& axis : axes_) shape.push_back(axis.count);
  return shape;
}

Dims Windows::AddedDims() const {
  return DimRange(std::ssize(input_), std::ssize(input_) + std::ssize(axes_));
}

Value Windows::Taps::ValuesOr(Number outside) const {
  return is_inside ? Where(is_inside, values, outside) : values;
}

Windows::Taps Windows::Read(Value input, bool may_repeat) const {
  const int64_t rank = std::ssize(input_) + std::ssize(axes_);
  Taps taps;
  Values indices;
  Dims table_axes = DimRange(0, lead());
  // Serves when no tap leaves the input: its affine addresses make for better loops.
  ViewMap map = ViewMap::Identity(OutputShape());
  for (int64_t dim = lead(); const Axis& axis : axes_) {
    const Value window = Iota(input, axis.count, dim, rank);
    const Value tap = Iota(input, axis.taps, dim + std::ssize(axes_), rank);
    const Value position = axis.Start(window) + (tap * axis.dilation);
    const Value end = axis.stride > 0 ? SizeValue(input, axis.input) : axis.End(window);
    if (axis.may_leave && !(may_repeat && axis.dilation == 1)) {
      const Value is_inside = (position >= 0) & (position < end);
      taps.is_inside = Both(taps.is_inside, is_inside);
      indices.push_back(Where(is_inside, position, 0));
    } else {
      indices.push_back(axis.may_leave ? Minimum(Maximum(position, 0), end - 1) : position);
    }
    taps.number = Extend(taps.number, axis.taps, tap);
    taps.position = Extend(taps.position, axis.input, position);
    table_axes.push_back(kIndexed);
    map.steps[dim] = axis.stride;
    map.Append(axis.taps, dim, axis.dilation);
    ++dim;
  }
  taps.values = std::ranges::any_of(axes_, &Axis::may_leave)
                    ? Gather(input, table_axes, indices, map.sizes)
                    : View(input, map);
  return taps;
}

Windows::Covers Windows::FindCovers(Value like) const {
  const int64_t rank = std::ssize(input_) + std::ssize(axes_);
  Covers covers{.shape = input_};
  for (int64_t dim = lead(); const Axis& axis : axes_) {
    const Value position = Iota(like, axis.input, dim, rank);
    const Value window =
        axis.LastStarted(position) - Iota(like, axis.overlap, dim + std::ssize(axes_), rank);
    Value is_cover =
        (window >= 0) & (window < SizeValue(like, axis.count)) & (position < axis.End(window));
    Value tap = position - axis.Start(window);
    if (axis.dilation > 1) {
      is_cover = is_cover & Eq(tap % axis.dilation, 0);
      tap = Quotient(tap, axis.dilation);
    }
    covers.shape.push_back(axis.overlap);
    covers.windows.push_back(Where(is_cover, window, 0));
    covers.taps.push_back(Where(is_cover, tap, 0));
    covers.number = Extend(covers.number, axis.taps, tap);
    covers.is_cover = Both(covers.is_cover, is_cover);
    ++dim;
  }
  return covers;
}

Value Windows::Covers::Read(Value table, bool per_tap) const {
  Values indices = windows;
  if (per_tap) indices.append(taps.begin(), taps.end());
  Dims axes = DimRange(0, table.rank() - std::ssize(indices));
  axes.resize(table.rank(), kIndexed);
  return Gather(table, axes, indices, shape);
}

Value Windows::Areas(Value like, bool counts_padding) const {
  Value area = like.builder().Constant(1);
  for (int64_t dim = lead(); const Axis& axis : axes_) {
    if (axis.may_leave) {
      const int64_t margin = counts_padding ? axis.padding : 0;
      const Value window = Iota(like, axis.count, dim, std::ssize(input_));
      area = area * (Minimum(axis.End(window), SizeValue(like, axis.input + margin)) -
                     Maximum(axis.Start(window), -margin));
    } else {
      area = area * SizeValue(like, axis.taps);
    }
    ++dim;
  }
  return area;
}

namespace {

std::vector<AttrSpec> FoldSpecs() {
  std::vector<AttrSpec> specs = Windows::SlidingSpecs();
  specs.push_back({"shape", AttrKind::kSizes});
  return specs;
}

// The adjoint of `unfold_windows`: adds each tap to its place in a tensor of `shape`.
const OpDef& kFold = Define({
    .name = "fold_windows",
    .attrs = FoldSpecs(),
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Value taps = c.input(0);
          const Windows windows = Windows::Sliding(c, c.Sizes("shape"));
          Shape expected = windows.OutputShape();
          expected.append(c.Ints("kernel").begin(), c.Ints("kernel").end());
          c.Require(MayEqual(taps.shape(), expected), "the windows of ", c.Sizes("shape"),
                    " have shape ", expected, ", but got ", taps.type());
          const Windows::Covers covers = windows.FindCovers(taps);
          const Value terms = Where(covers.is_cover, covers.Read(taps, /*per_tap=*/true), false);
          return Values{Cast(Sum(terms, windows.AddedDims(), Reduced::kDrop), taps.dtype())};
        },
});

}  // namespace

// Every tap of every window, as [..., windows..., taps...], with zeros in the padding.
const OpDef& kUnfold = Define({
    .name = "unfold_windows",
    .attrs = Windows::SlidingSpecs(),
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Windows::Taps taps = Windows::Sliding(c, c.type(0).shape).Read(c.input(0));
          return Values{Apply(kClone, {taps.ValuesOr(false)})};
        },
    .gradient =
        [](const Backward& b) {
          Attrs attrs = b.attrs();
          attrs.emplace_back(b.type(0).shape);
          return Values{Apply(kFold, {b.grad()}, attrs)};
        },
});

}  // namespace lamina::ir
