#include "ir/ops/elementwise.h"
#include "ir/ops/library.h"

namespace lamina::ir {
namespace {

constexpr std::string_view kPrefix = "casting_";

}  // namespace

const OpDef* CastingForm(const OpDef& op) { return FindOp(Str(kPrefix, op.name)); }

const OpDef& PlainForm(const OpDef& op) {
  return *(op.name.starts_with(kPrefix) ? FindOp(op.name.substr(kPrefix.size())) : &op);
}

const OpDef& DefineCastingForm(const OpDef& op) {
  const auto infer = [&op](const Signature& casting) {
    Types types;
    const DType dtype = casting.type(0).dtype;
    for (const TensorType* type : casting.types())
      types.push_back(type->dtype == DType::kFloat32 && IsHalf(dtype) ? type->With(dtype) : *type);
    return Infer(Signature(op, RefsTo(types), casting.attrs()));
  };
  const auto expand = [&op](const Call& c) {
    Values operands;
    for (const Value operand : c.inputs()) operands.push_back(Cast(operand, c.type(0).dtype));
    return c.builder().Apply(op, operands, c.attrs());
  };
  return Define({.name = Str(kPrefix, op.name),
                 .kind = op.kind,
                 .operands = op.operands,
                 .attrs = op.attrs,
                 .infer = infer,
                 .expand = expand});
}

}  // namespace lamina::ir
