#include "ir/ops/op_def.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>

#include "ir/ops/analysis.h"
#include "ir/ops/bitcast.h"
#include "ir/ops/creation.h"

namespace lamina::ir {
namespace {

// The registry is a hash table whose chains only ever grow at the front. Passes look up every op
// that they visit, and need no lock for that while another thread defines one.
struct Entry {
  std::string name;
  OpDef op;
  const Entry* next = nullptr;
};
constinit std::array<std::atomic<const Entry*>, 1024> chains = {};

std::atomic<const Entry*>& ChainFor(std::string_view name) {
  return chains[std::hash<std::string_view>()(name) % chains.size()];
}

const OpDef* FindFrom(const Entry* entry, std::string_view name) {
  while (entry != nullptr && entry->name != name) entry = entry->next;
  return entry == nullptr ? nullptr : &entry->op;
}

TypeRefs TypesOf(const Values& values) {
  TypeRefs types;
  for (const Value value : values) types.push_back(&value.type());
  return types;
}

void RequireSupported(const OpDef& op, DType dtype) {
  Require(op.complex.is_supported || !IsComplex(dtype), ErrorKind::kNotImplemented, op.name,
          ": complex numbers are not supported, but got ", dtype);
}

void CheckForm(const Signature& signature) {
  const OpDef& op = signature.op();
  const auto count = static_cast<int>(signature.count());
  Require(count >= op.operands.least && count <= op.operands.most, ErrorKind::kType, op.name,
          ": cannot take ", count, " operands");
  Require(signature.attrs().size() == op.attrs.size(), ErrorKind::kType, op.name, ": takes ",
          op.attrs.size(), " attributes, but got ", signature.attrs().size());
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    Require(signature.attrs()[i].index() == static_cast<size_t>(op.attrs[i].kind), ErrorKind::kType,
            op.name, ": attribute '", op.attrs[i].name, "' is of the wrong kind");
    if (const auto* dtype = std::get_if<DType>(&signature.attrs()[i])) RequireSupported(op, *dtype);
  }
  for (const TensorType* type : signature.types()) RequireSupported(op, type->dtype);
  if (op.kind == OpKind::kTransfer) return;
  const std::optional<Device> device = signature.device();
  for (const TensorType* type : signature.types()) {
    if (!type->device || !device) continue;
    signature.Require(type->device == device, "all tensors must be on one device, but got ",
                      *device, " and ", *type->device);
  }
}

}  // namespace

std::optional<Device> Signature::device() const {
  for (const TensorType* type : types_) {
    if (type->device) return type->device;
  }
  return std::nullopt;
}

std::string_view Signature::name() const { return op_.name; }

const Attr& Signature::Find(std::string_view name) const {
  for (size_t i = 0; i < op_.attrs.size(); ++i) {
    if (op_.attrs[i].name == name) return attrs_[i];
  }
  Fail(ErrorKind::kInternal, op_.name, " has no attribute '", name, "'");
}

Call::Call(Builder& builder, const OpDef& op, Values inputs, const Attrs& attrs)
    : Signature(op, TypesOf(inputs), attrs), builder_(builder), inputs_(std::move(inputs)) {}

Value Backward::grad(size_t result) const {
  return has_grad(result) ? context_.grads[result] : ZerosLike(output(result));
}

const OpDef& Define(OpDef op) {
  if (op.element != nullptr) {
    op.kind = OpKind::kElementwise;
    op.layout = ResultLayout::kLikeOperands;
  }
  if (op.host != nullptr) op.kind = OpKind::kHost;
  auto entry = std::make_unique<Entry>(std::string(op.name));
  entry->op = std::move(op);
  entry->op.name = entry->name;
  std::atomic<const Entry*>& chain = ChainFor(entry->name);
  do {
    Require(FindFrom(entry->next, entry->name) == nullptr, ErrorKind::kInternal,
            "two ops are named ", entry->name);
  } while (!chain.compare_exchange_weak(entry->next, entry.get()));
  return entry.release()->op;
}

const OpDef* FindOp(std::string_view name) { return FindFrom(ChainFor(name), name); }

std::vector<const OpDef*> AllOps() {
  std::vector<const OpDef*> ops;
  for (const Entry* entry : chains) {
    for (; entry != nullptr; entry = entry->next) ops.push_back(&entry->op);
  }
  std::ranges::sort(ops, {}, &OpDef::name);
  return ops;
}

std::optional<size_t> FindAttr(const OpDef& op, AttrRole role) {
  const auto found = std::ranges::find(op.attrs, role, &AttrSpec::role);
  return found == op.attrs.end() ? std::nullopt : std::optional<size_t>(found - op.attrs.begin());
}

Types Infer(const Signature& signature) {
  CheckForm(signature);
  const OpDef& op = signature.op();
  return op.infer != nullptr ? op.infer(signature) : InferByExpanding(signature);
}

size_t CountDifferentiable(const OpDef& op, const Types& results) {
  const size_t most = std::min<size_t>(op.differentiable_results, results.size());
  size_t count = 0;
  while (count < most && IsFloatOrComplex(results[count].dtype)) ++count;
  return count;
}

Scalar ComputeElement(const Signature& signature, DType result, Scalars operands) {
  const OpDef& op = signature.op();
  if (&op == &kSameBits) return Bitcast(operands[0], result);
  const auto conditions = static_cast<size_t>(op.conditions);
  const bool is_predicate = result == DType::kBool;
  const DType common =
      is_predicate ? Promote(std::span(signature.types()).subspan(conditions)) : result;
  SmallVector<Scalar> converted(operands.begin(), operands.end());
  for (size_t i = conditions; i < converted.size(); ++i) {
    // As in PyTorch, arithmetic on half types sees a Python number in full single precision.
    const bool stays_wide = signature.type(i).is_number() && !is_predicate;
    converted[i] =
        Cast(stays_wide ? converted[i] : Cast(converted[i], common), ComputeType(common));
  }
  return Cast(op.element(converted), result);
}

}  // namespace lamina::ir
