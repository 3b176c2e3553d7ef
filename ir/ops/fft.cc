// Discrete Fourier transforms of complex, real and Hermitian signals.
#include "runtime/cpu/routines/fft.h"

#include <utility>

#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/reductions.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

// (signal [..., n, 2]), with real and imaginary parts last. Neither direction is normalized.
const OpDef& kFft = Define({
    .name = "fft",
    .attrs = {{"inverse"}},
    .infer =
        [](const Signature& op) {
          const TensorType& signal = op.type(0);
          op.Require(
              IsFloat(signal.dtype) && signal.rank() >= 2 && MayEqual(signal.shape.back(), 2),
              "the signal must be floats of shape [..., n, 2], but got ", signal);
          return Types{signal};
        },
    .host = [](const Signature& op,
               HostArrays arrays) { runtime::Fft(arrays, op.Flag("inverse")); },
    .gradient =
        [](const Backward& b) { return Values{Apply(b.op(), {b.grad()}, {!b.Flag("inverse")})}; },
});

// A dimension to transform, and the length of the whole signal along it.
struct Axis {
  int64_t dim = 0;
  Size length;
};

std::vector<Axis> AxesOf(const Call& c) {
  const Dims& dims = c.Ints("dims");
  const Shape& lengths = c.Sizes("lengths");
  c.Require(!dims.empty() && dims.size() == lengths.size(), "sizes ", lengths,
            " do not go with dimensions ", dims);
  std::vector<Axis> axes;
  for (size_t i = 0; i < dims.size(); ++i) {
    c.Require(dims[i] >= 0 && dims[i] < c.type(0).rank() && std::ranges::count(dims, dims[i]) == 1,
              dims, " are not distinct dimensions of ", c.type(0));
    c.Require(MayBeAtMost(1, lengths[i]), "a signal must have at least one point, but got ",
              lengths[i]);
    axes.push_back({dims[i], lengths[i]});
  }
  return axes;
}

Value AsComplex(const Call& c) {
  const DType dtype = c.type(0).dtype;
  return Cast(c.input(0), ComplexType(IsFloatOrComplex(dtype) ? dtype : DefaultFloat()));
}

// The elements of `z` at these positions along the axis, and zero beyond its end.
Value TakenOrZero(Value z, Axis axis, Value positions) {
  Shape shape = z.shape();
  const Size size = std::exchange(shape[axis.dim], axis.length);
  if (z.type().is_empty()) return Where(positions < 0, Sum(z, {axis.dim}), 0);
  const Value is_inside = positions < SizeValue(z, size);
  const Value taken =
      Gather(z, IndexedAlong(axis.dim, z.rank()), {Where(is_inside, positions, 0)}, shape);
  return Where(is_inside, taken, 0);
}

Value Positions(Value z, Axis axis) { return Iota(z, axis.length, axis.dim, z.rank()); }

// Trims or pads the signal, and transforms it. `norm` names the direction that divides by the
// length.
Value Transformed(const Call& c, Value z, Axis axis) {
  const std::string& norm = c.Text("norm");
  c.Require(norm == "backward" || norm == "forward" || norm == "ortho",
            "norm must be 'backward', 'forward' or 'ortho', but got '", norm, "'");
  if (z.size(axis.dim) != axis.length) z = TakenOrZero(z, axis, Positions(z, axis));
  const int64_t last = z.rank() - 1;
  Value pairs = Apply(kFft, {ViewAsReal(Transpose(z, axis.dim, last))}, {c.Flag("inverse")});
  if (norm == "ortho") {
    pairs = pairs / Sqrt(SizeValue(z, axis.length));
  } else if (c.Flag("inverse") == (norm == "backward")) {
    pairs = pairs / SizeValue(z, axis.length);
  }
  return Transpose(ViewAsComplex(pairs), axis.dim, last);
}

Value Transformed(const Call& c, Value z, std::span<const Axis> axes) {
  for (const Axis axis : axes) z = Transformed(c, z, axis);
  return z;
}

const OpDef& DefineTransform(std::string_view name, Values (*expand)(const Call&)) {
  return Define({.name = name,
                 .attrs = {{"dims", AttrKind::kInts},
                           {"lengths", AttrKind::kSizes},
                           {"inverse"},
                           {"norm", AttrKind::kText}},
                 .complex = kTakesComplex,
                 .expand = expand});
}

const OpDef& kComplexFft = DefineTransform(
    "complex_fft", [](const Call& c) { return Values{Transformed(c, AsComplex(c), AxesOf(c))}; });

// Along the last of `dims`, leaves out the negative frequencies, which mirror the others.
const OpDef& kRealFft = DefineTransform("real_fft", [](const Call& c) {
  c.Require(!IsComplex(c.type(0).dtype), "the signal must be real, but got ", c.type(0));
  std::vector<Axis> axes = AxesOf(c);
  const Axis last = axes.back();
  axes.pop_back();
  const Value whole = Transformed(c, AsComplex(c), last);
  const Value half = Slice(whole, last.dim, 0, FloorDiv(last.length, 2) + 1);
  return Values{axes.empty() ? Apply(kClone, {half}) : Transformed(c, half, axes)};
});

// Takes such a half, and gives the real transform of the whole.
const OpDef& kHermitianFft = DefineTransform("hermitian_fft", [](const Call& c) {
  std::vector<Axis> axes = AxesOf(c);
  const Axis last = axes.back();
  axes.pop_back();
  const Value half = Transformed(c, AsComplex(c), axes);
  const Value ahead = Positions(half, last);
  const Value mirrored = SizeValue(half, last.length) - ahead;
  const Value taken = TakenOrZero(half, last, Minimum(ahead, mirrored));
  return Values{Real(Transformed(c, Where(ahead > mirrored, Conj(taken), taken), last))};
});

}  // namespace
}  // namespace lamina::ir
