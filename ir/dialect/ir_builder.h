// Lets the rules of `ir/ops` write MLIR.
#pragma once

#include "ir/dialect/dialect.h"
#include "mlir/IR/Builders.h"

namespace lamina::ir {

// Inserts typed ops before an existing one, at its location. If that op's checks are known to hold,
// so are those of what is built.
class IrBuilder : public Builder {
 public:
  explicit IrBuilder(mlir::Operation* before, mlir::OpBuilder::Listener* listener = nullptr)
      : builder_(before, listener),
        location_(before->getLoc()),
        checks_hold_(before->hasAttr(kChecksHoldAttr)) {}

  Value Wrap(mlir::Value value);
  Values Wrap(mlir::ValueRange values);
  mlir::Value Unwrap(Value value) const { return values_[value.id()]; }

  Values Apply(const OpDef& op, const Values& operands, const Attrs& attrs = {}) override;
  Value Constant(Number value) override;

  // `value` with the type of `old`, which may spell dynamic sizes in another way.
  mlir::Value InPlaceOf(mlir::Value old, Value value);
  // Replaces each result by such a value, and erases `op`.
  void Replace(mlir::Operation* op, const Values& results);

  mlir::OpBuilder& mlir_builder() { return builder_; }
  mlir::Location location() const { return location_; }

 private:
  Value Adopt(mlir::Value value, TensorType type);

  mlir::OpBuilder builder_;
  mlir::Location location_;
  bool checks_hold_;
  std::vector<mlir::Value> values_;
};

}  // namespace lamina::ir
