#include "ir/ops/analysis.h"

#include <map>
#include <set>

namespace lamina::ir {
namespace {

// Computes nothing, but notes which values are used.
class TypeBuilder : public Builder {
 public:
  Value Placeholder(const TensorType& type) { return NewValue(type); }

  Call Placeholders(const Signature& signature) {
    Values inputs;
    for (const TensorType* type : signature.types()) inputs.push_back(NewValue(*type));
    return {*this, signature.op(), inputs, signature.attrs()};
  }

  Values Apply(const OpDef& op, const Values& operands, const Attrs& attrs) override {
    for (const Value operand : operands) Use(operand);
    Values results;
    for (TensorType& type : Infer(Call(*this, op, operands, attrs))) {
      results.push_back(NewValue(std::move(type)));
    }
    return results;
  }

  Value Constant(Number value) override { return NewValue(TensorType::OfNumber(value.dtype())); }

  void Use(Value value) { used_.insert(value.id()); }
  bool IsUsed(Value value) const { return used_.contains(value.id()); }

 private:
  std::set<int32_t> used_;
};

// Expands composites all the way, and follows each check back to the values that it depends on.
class CheckFinder : public TypeBuilder {
 public:
  Values Apply(const OpDef& op, const Values& operands, const Attrs& attrs) override {
    if (op.kind == OpKind::kComposite) return op.expand(Call(*this, op, operands, attrs));
    Values results = TypeBuilder::Apply(op, operands, attrs);
    for (const Value result : results) sources_[result.id()] = operands;
    calls_host_ |= op.kind == OpKind::kHost;
    if (op.kind == OpKind::kCheck) {
      for (const Value operand : operands) MarkChecked(operand);
    }
    return results;
  }

  bool calls_host() const { return calls_host_; }
  bool can_fail() const { return calls_host_ || !checked_.empty(); }
  bool IsChecked(Value value) const { return checked_.contains(value.id()); }

 private:
  void MarkChecked(Value value) {
    if (!checked_.insert(value.id()).second) return;
    for (const Value source : sources_[value.id()]) MarkChecked(source);
  }

  std::map<int32_t, Values> sources_;
  std::set<int32_t> checked_;
  bool calls_host_ = false;
};

class PointwiseFinder : public TypeBuilder {
 public:
  Values Apply(const OpDef& op, const Values& operands, const Attrs& attrs) override {
    if (op.kind == OpKind::kComposite) return op.expand(Call(*this, op, operands, attrs));
    is_pointwise &= op.kind == OpKind::kElementwise || op.kind == OpKind::kCheck;
    return TypeBuilder::Apply(op, operands, attrs);
  }

  bool is_pointwise = true;
};

class DrawFinder : public TypeBuilder {
 public:
  Values Apply(const OpDef& op, const Values& operands, const Attrs& attrs) override {
    if (op.kind == OpKind::kComposite) return op.expand(Call(*this, op, operands, attrs));
    draws |= op.is_random;
    return TypeBuilder::Apply(op, operands, attrs);
  }

  bool draws = false;
};

// Only what a library call or a host function gives is sure to be stored. The rest may be fused.
class TemporaryFinder : public TypeBuilder {
 public:
  Values Apply(const OpDef& op, const Values& operands, const Attrs& attrs) override {
    if (op.kind == OpKind::kComposite) return op.expand(Call(*this, op, operands, attrs));
    Values results = TypeBuilder::Apply(op, operands, attrs);
    if (op.kind != OpKind::kLibrary && op.kind != OpKind::kHost) return results;
    for (const Value result : results) {
      const int64_t item_size = ItemSize(result.type().dtype);
      const int64_t count = Product(result.type().shape).value();
      largest = std::max(largest, std::min(count, Size::kLimit / item_size) * item_size);
    }
    return results;
  }

  int64_t largest = 0;
};

}  // namespace

int64_t LargestTemporary(const Signature& signature) {
  if (signature.op().kind != OpKind::kComposite) return 0;
  TemporaryFinder finder;
  const Call call = finder.Placeholders(signature);
  finder.Apply(call.op(), call.inputs(), call.attrs());
  return finder.largest;
}

bool IsPointwise(const Signature& signature) {
  PointwiseFinder finder;
  const Call call = finder.Placeholders(signature);
  finder.Apply(call.op(), call.inputs(), call.attrs());
  return finder.is_pointwise;
}

bool Draws(const Signature& signature) {
  DrawFinder finder;
  const Call call = finder.Placeholders(signature);
  finder.Apply(call.op(), call.inputs(), call.attrs());
  return finder.draws;
}

Types InferByExpanding(const Signature& signature) {
  TypeBuilder builder;
  Types types;
  for (const Value result : signature.op().expand(builder.Placeholders(signature))) {
    types.push_back(result.type());
  }
  return types;
}

std::optional<FailureCause> FindFailureCause(const Signature& signature) {
  CheckFinder finder;
  const Call call = finder.Placeholders(signature);
  finder.Apply(call.op(), call.inputs(), call.attrs());
  if (!finder.can_fail()) return std::nullopt;
  FailureCause failure_cause{.calls_host = finder.calls_host()};
  for (size_t i = 0; i < call.count(); ++i) {
    if (finder.IsChecked(call.input(i)))
      failure_cause.checked_operands.push_back(static_cast<int64_t>(i));
  }
  return failure_cause;
}

SavedValues FindSavedValues(const Signature& signature, const Types& results,
                            const SmallVector<bool, 16>& needs_grad) {
  TypeBuilder builder;
  const Call call = builder.Placeholders(signature);
  Values outputs;
  for (const TensorType& type : results) outputs.push_back(builder.Placeholder(type));
  Values grads(CountDifferentiable(signature.op(), results));
  for (size_t i = 0; i < grads.size(); ++i) grads[i] = builder.Placeholder(results[i]);
  const Backward backward(call, {outputs, grads, needs_grad});
  for (const Value grad : signature.op().gradient(backward)) {
    if (grad) builder.Use(grad);
  }
  SavedValues saved;
  for (const Value input : call.inputs()) saved.inputs.push_back(builder.IsUsed(input));
  for (const Value output : outputs) saved.outputs.push_back(builder.IsUsed(output));
  return saved;
}

}  // namespace lamina::ir
