//   a1 b1 + a2 b2 + ... => [a1 a2 ...] [b1; b2; ...]
//
// Each thin product would write, and each addition read, a whole matrix for a few multiplications.
#include <algorithm>
#include <map>
#include <vector>

#include "ir/dialect/conversions.h"
#include "ir/dialect/ir_builder.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/library.h"
#include "ir/ops/views.h"
#include "passes/passes.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

constexpr size_t kFewestProducts = 3;

ir::ApplyOp Applying(mlir::Value value, const ir::OpDef& def) {
  auto op = value.getDefiningOp<ir::ApplyOp>();
  return op && &op.getDef() == &def ? op : nullptr;
}

// An addition that neither broadcasts nor promotes.
bool IsPlainSum(mlir::Operation* op) {
  return op->getNumResults() == 1 && Applying(op->getResult(0), ir::kAdd) &&
         llvm::all_of(op->getOperandTypes(),
                      [&](mlir::Type type) { return type == op->getResult(0).getType(); });
}

// Whether copying the operands costs less than storing the result. A size that is left to run time
// is a batch, which tends to be small beside the sizes of a weight.
bool IsThinProduct(mlir::Value value) {
  ir::ApplyOp product = Applying(value, ir::kGemm);
  if (!product || product.getNumOperands() != 2 || !value.hasOneUse()) return false;
  const Shape shape = ir::TypeOf(value).shape;
  if (shape.size() != 2 || !shape[0].is_static() || !shape[1].is_static()) return false;
  const Size depth = ir::TypeOf(product.getOperand(0)).shape[1];
  const int64_t rows = shape[0].value();
  const int64_t columns = shape[1].value();
  return !depth.is_static() || depth.value() * (rows + columns) <= 2 * rows * columns;
}

class Merger {
 public:
  void Visit(mlir::Operation* op) {
    if (!IsPlainSum(op) || (op->hasOneUse() && IsPlainSum(*op->user_begin()))) return;
    std::vector<ir::ApplyOp> products;
    std::vector<mlir::Value> others;
    for (std::vector<mlir::Value> terms = {op->getOperand(1), op->getOperand(0)}; !terms.empty();) {
      const mlir::Value term = terms.back();
      terms.pop_back();
      mlir::Operation* source = term.getDefiningOp();
      if (source != nullptr && IsPlainSum(source) && term.hasOneUse()) {
        terms.insert(terms.end(), {source->getOperand(1), source->getOperand(0)});
      } else if (IsThinProduct(term)) {
        products.push_back(mlir::cast<ir::ApplyOp>(source));
      } else {
        others.push_back(term);
      }
    }
    if (products.size() < kFewestProducts) return;
    std::ranges::sort(products, {}, [&](ir::ApplyOp product) { return positions_.at(product); });

    const mlir::Value left = Joined(products, 0);
    const mlir::Value right = Joined(products, 1);
    ir::IrBuilder builder(op);
    ir::Value sum =
        ir::Apply(ir::kGemm, {ir::Transpose(builder.Wrap(left), 0, 1), builder.Wrap(right)});
    for (const mlir::Value other : others) sum = sum + builder.Wrap(other);
    builder.Replace(op, {sum});
    has_merged_ = true;
  }

  bool Run(mlir::Block& block) {
    ForEachOp(block, [&](mlir::Operation* op) {
      positions_[op] = ++position_;
      Visit(op);
    });
    return has_merged_;
  }

 private:
  // One operand of all products, with the dimension that they sum over first. Each part is copied
  // where its product stood, so that it lives no longer than it did.
  mlir::Value Joined(const std::vector<ir::ApplyOp>& products, unsigned operand) {
    std::vector<const void*> key = {operand == 0 ? this : nullptr};
    Size depth = 0;
    for (ir::ApplyOp product : products) {
      key.push_back(product.getOperand(operand).getAsOpaquePointer());
      depth += ir::TypeOf(product.getOperand(1)).shape[0];
    }
    mlir::Value& whole = joined_[key];
    if (whole) return whole;
    Size start = 0;
    for (ir::ApplyOp product : products) {
      ir::IrBuilder builder(product);
      ir::Value part = builder.Wrap(product.getOperand(operand));
      if (operand == 0) part = ir::Transpose(part, 0, 1);
      const ir::TensorType type = part.type().With(Shape{depth, part.size(1)});
      const ir::Value before = whole ? builder.Wrap(whole) : ir::Empty(builder, type);
      whole = builder.Unwrap(
          ir::ViewUpdate(before, part, ir::ViewMap::Slice(type.shape, 0, start, part.size(0))));
      start += part.size(0);
    }
    return whole;
  }

  int position_ = 0;
  bool has_merged_ = false;
  llvm::DenseMap<mlir::Operation*, int> positions_;
  std::map<std::vector<const void*>, mlir::Value> joined_;
};

}  // namespace

void MergeProducts(mlir::func::FuncOp graph) {
  bool has_merged = false;
  ForEachBlock(graph.front(), [&](mlir::Block& block) { has_merged |= Merger().Run(block); });
  if (has_merged) Simplify(graph);
}

}  // namespace lamina::passes
