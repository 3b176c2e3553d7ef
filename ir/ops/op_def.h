// The one record that defines an op for both modes and every device.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/ops/builder.h"
#include "ir/ops/scalar.h"
#include "runtime/base/error.h"
#include "runtime/base/host_array.h"

namespace lamina::ir {

// An op with its operands' types and its attributes: what a type rule sees.
class Signature {
 public:
  Signature(const OpDef& op, TypeRefs types, const Attrs& attrs)
      : op_(op), types_(std::move(types)), attrs_(attrs) {}

  const OpDef& op() const { return op_; }
  const Attrs& attrs() const { return attrs_; }
  const TypeRefs& types() const { return types_; }
  size_t count() const { return types_.size(); }
  const TensorType& type(size_t operand) const { return *types_[operand]; }
  // The device of the tensor operands; absent if all are numbers.
  std::optional<Device> device() const;

  int64_t Int(std::string_view name) const { return std::get<int64_t>(Find(name)); }
  bool Flag(std::string_view name) const { return Int(name) != 0; }
  const Dims& Ints(std::string_view name) const { return std::get<Dims>(Find(name)); }
  const Shape& Sizes(std::string_view name) const { return std::get<Shape>(Find(name)); }
  const std::string& Text(std::string_view name) const { return std::get<std::string>(Find(name)); }
  DType DTypeAttr() const { return std::get<DType>(Find("dtype")); }
  Device DeviceAttr() const { return std::get<Device>(Find("device")); }

  // Raises RuntimeError, with the op's name before the message.
  template <typename... Parts>
  void Require(bool holds, const Parts&... parts) const {
    lamina::Require(holds, ErrorKind::kRuntime, name(), ": ", parts...);
  }
  std::string_view name() const;

 private:
  const Attr& Find(std::string_view name) const;

  const OpDef& op_;
  TypeRefs types_;
  const Attrs& attrs_;
};

// A signature with its operands: what a composite op sees.
class Call : public Signature {
 public:
  Call(Builder& builder, const OpDef& op, Values inputs, const Attrs& attrs);

  Builder& builder() const { return builder_; }
  const Values& inputs() const { return inputs_; }
  // None for an optional operand that is left out.
  Value input(size_t operand) const { return operand < count() ? inputs_[operand] : Value(); }

 private:
  Builder& builder_;
  Values inputs_;
};

// What a gradient sees. Autograd saves just the inputs and outputs that the gradient passes to an
// op; asking for a type costs nothing.
class Backward : public Call {
 public:
  struct Context {
    Values outputs;
    Values grads;  // For each differentiable result; none if no gradient has reached it.
    SmallVector<bool, 16> needs;
    bool is_differentiated = false;
  };

  Backward(Call call, Context context) : Call(std::move(call)), context_(std::move(context)) {}

  // The gradient of a differentiable result, or zeros if none has reached it. A rule may skip the
  // terms of those, but must then read nothing that it would not read otherwise.
  Value grad(size_t result = 0) const;
  bool has_grad(size_t result) const { return static_cast<bool>(context_.grads[result]); }
  size_t grad_count() const { return context_.grads.size(); }
  const Values& outputs() const { return context_.outputs; }
  Value output(size_t result = 0) const { return context_.outputs[result]; }
  bool needs(size_t operand) const { return operand < count() && context_.needs[operand]; }
  // True under `create_graph`. By-products then have to be recomputed, from inputs that the
  // gradient uses in any case, so that their own derivatives count.
  bool is_differentiated() const { return context_.is_differentiated; }

  // Takes one function for each operand and calls those whose gradient is needed.
  template <typename... Functions>
  Values Each(const Functions&... functions) const {
    Values grads;
    (grads.push_back(needs(grads.size()) ? functions() : Value()), ...);
    return grads;
  }

 private:
  Context context_;
};

// How the compiler treats an op. Each kind from kView on belongs to one op, or to a few.
enum class OpKind : uint8_t {
  kComposite,    // Replaced by `expand`.
  kElementwise,  // Broadcasts and promotes its operands, then computes `element`.
  kReduce,       // Has a `reduction`.
  kLibrary,      // Goes to a vendor's library if that takes it, and else to `expand`.
  kHost,         // Has no kernel, and runs `host`.
  kView,
  kReshape,
  kViewUpdate,
  kGather,
  kScatter,
  kScan,  // Applies its `reduction` to each prefix along `dim`.
  kSort,
  kIota,
  kEmpty,
  kSize,
  kCheck,
  kTransfer,
  kCollective,
};

// The order in memory of a result's dimensions, as Python sees it.
enum class ResultLayout : uint8_t {
  kRowMajor,
  kLikeOperands,  // That of the first operand that has the result's rank and is not broadcast.
  kLikeImages,    // Channels-last if an operand of the result's rank is.
};

// What autocast does to an op's floating-point operands, other than f64 ones.
enum class Autocast : uint8_t { kKeep, kToHalf, kToFloat32 };

// How an op treats complex tensors. Kernels never see one; see complex.h.
struct ComplexRule {
  bool is_supported = false;
  // The op has a complex derivative, and its `gradient` multiplies by that as it would by a real
  // one. Autograd adds the conjugations. Any other `gradient` must be right for complex as it is.
  bool is_holomorphic = false;
  // For a primitive that computes: the same op in terms of real and imaginary parts.
  Values (*split)(const Call&) = nullptr;
};
// For an op that only moves elements, or a composite whose rules hold for complex too.
inline constexpr ComplexRule kTakesComplex = {.is_supported = true};

// What an attribute means, for the layers of dispatch that know no op by name.
enum class AttrRole : uint8_t {
  kNone,
  kLaneDim,        // The op works on each vector along this dimension, apart from all the others.
  kReducedDims,    // It reduces its first operand over these, and has `keepdim` too.
  kLossReduction,  // It computes a loss for each element or row, and then reduces those.
};

struct AttrSpec {
  std::string_view name;
  AttrKind kind = AttrKind::kInt;
  // For sizes that are positions or distances, not lengths. Such a symbol may be 0 or 1.
  bool holds_offsets = false;
  AttrRole role = AttrRole::kNone;
};
inline constexpr AttrSpec kLaneDimAttr = {.name = "dim", .role = AttrRole::kLaneDim};
inline constexpr AttrSpec kReducedDimsAttr = {
    .name = "dims", .kind = AttrKind::kInts, .role = AttrRole::kReducedDims};

class Batched;

struct Arity {
  static constexpr int kMany = 1 << 30;
  constexpr Arity(int count) : least(count), most(count) {}
  constexpr Arity(int least, int most) : least(least), most(most) {}
  int least;
  int most;
};

// "Result `result` is the new content of operand `operand`", as with running statistics.
struct Update {
  int result = 0;
  int operand = 0;
};

// The rules are closures, so an op can be made at run time, or by a function that makes a family.
struct OpDef {
  std::string_view name;
  OpKind kind = OpKind::kComposite;
  Arity operands = 1;  // Optional operands come last.
  std::vector<AttrSpec> attrs;
  // Elementwise ops are always kLikeOperands.
  ResultLayout layout = ResultLayout::kRowMajor;
  Autocast autocast = Autocast::kKeep;
  // The frontend writes these results in place. They come after all others.
  std::vector<Update> updates;
  // Something outside the process sees the op run. So it runs exactly once and in program order,
  // even if nothing uses its result.
  bool has_effect = false;
  ComplexRule complex;

  // Checks the operands and gives the results' types. Without it, a composite is typed by expanding
  // it, and so checks its operands there.
  std::function<Types(const Signature&)> infer;
  std::function<Scalar(Scalars)> element;
  int conditions = 0;  // Leading operands of `element` that are not promoted.
  Reduction reduction = Reduction::kSum;
  std::function<Values(const Call&)> expand;
  // Takes the operands and then the results.
  std::function<void(const Signature&, HostArrays)> host;

  // How many results, from the first, can have a gradient; `Arity::kMany` for all. The others are
  // by-products, which autograd does not follow.
  int differentiable_results = 1;
  // One value for each operand; none, or a shorter list, for those that get no gradient. Autograd
  // sums each over broadcast dimensions and casts it. A composite with no gradient is expanded when
  // one is needed. Any other op with none does not pass gradients on.
  std::function<Values(const Backward&)> gradient;
  // The op is linear in this many leading operands together, and so gives its own forward
  // derivative. That of any other op is derived from `gradient`.
  int linear_operands = 0;
  // For `vmap`, where no rule follows from the op's kind or attributes; see batching.h.
  std::function<Values(const Batched&)> batch;
  // It is the source of random bits, and its first operand is a position in their stream.
  bool is_random = false;
  // For a composite that reduces: an element that changes no result.
  std::optional<Number> neutral;
  // For a loss of (scores, targets, ...) by rows: the operand with the target that does not count.
  std::optional<int> ignored_target;
};

// Registers an op for the life of the process: `const OpDef& kAdd = Define({...});`. Any thread may
// do so at any time. The op's name is copied, but not those of its attributes.
const OpDef& Define(OpDef op);
const OpDef* FindOp(std::string_view name);
std::vector<const OpDef*> AllOps();

// The position of the attribute that has this role.
std::optional<size_t> FindAttr(const OpDef& op, AttrRole role);

// Checks arity, attributes and devices, then applies the op's type rule.
Types Infer(const Signature& signature);

// How many of these results get a gradient: the differentiable ones, up to the first whose dtype
// has none.
size_t CountDifferentiable(const OpDef& op, const Types& results);

// Applies the formula of an elementwise op to one element of each operand, with the conversions
// that its type rule implies.
Scalar ComputeElement(const Signature& signature, DType result, Scalars operands);

}  // namespace lamina::ir
