//   a1 b1 + a2 b2 + ... => [a1 a2 ...] [b1; b2; ...]
//
// Each thin product would write, and each addition read, a whole matrix for a few multiplications.
#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "ir/dialect/conversions.h"
#include "ir/dialect/ir_builder.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/library.h"
#include "ir/ops/views.h"
#include "passes/memory/budget.h"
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
  explicit Merger(mlir::Block& block) : block_(block) {}

  bool Run() {
    std::vector<Products> sums;
    ForEachOp(block_, [&](mlir::Operation* op) {
      if (!IsPlainSum(op) || (op->hasOneUse() && IsPlainSum(*op->user_begin()))) return;
      if (Products products = ThinTermsOf(op); products.size() >= kFewestProducts)
        sums.push_back(std::move(products));
    });
    if (sums.empty()) return false;
    MemoryBudget budget(block_);
    std::vector<Products> batches;
    for (Products& products : sums) {
      std::ranges::sort(products, {}, [&](ir::ApplyOp each) { return budget.PositionOf(each); });
      for (llvm::ArrayRef<ir::ApplyOp> rest = products; !rest.empty();) {
        const llvm::ArrayRef<ir::ApplyOp> batch = TakeBatch(rest, budget);
        if (batch.size() >= kFewestProducts) batches.push_back(batch);
        rest = rest.drop_front(batch.size());
      }
    }
    for (const Products& batch : batches) Merge(batch);
    return !batches.empty();
  }

 private:
  using Products = std::vector<ir::ApplyOp>;

  static Products ThinTermsOf(mlir::Operation* sum) {
    Products products;
    for (std::vector<mlir::Value> terms = {sum->getOperand(1), sum->getOperand(0)};
         !terms.empty();) {
      const mlir::Value term = terms.back();
      terms.pop_back();
      mlir::Operation* source = term.getDefiningOp();
      if (source != nullptr && IsPlainSum(source) && term.hasOneUse()) {
        terms.insert(terms.end(), {source->getOperand(1), source->getOperand(0)});
      } else if (IsThinProduct(term)) {
        products.push_back(mlir::cast<ir::ApplyOp>(source));
      }
    }
    return products;
  }

  // The first few products, as many as there is memory to join, but at least one.
  llvm::ArrayRef<ir::ApplyOp> TakeBatch(llvm::ArrayRef<ir::ApplyOp> products,
                                        MemoryBudget& budget) {
    // The gradients of a layer's two weights have one operand in common, which is joined only once.
    std::array<bool, 2> is_joined = {};
    for (const unsigned operand : {0, 1}) {
      const auto earlier = batch_by_start_[operand].find(products.front()->getOperand(operand));
      if (earlier == batch_by_start_[operand].end()) continue;
      const auto same = products.take_front(earlier->second.size());
      is_joined[operand] = llvm::equal(same, earlier->second, [&](ir::ApplyOp a, ir::ApplyOp b) {
        return a.getOperand(operand) == b.getOperand(operand);
      });
      if (is_joined[operand]) products = same;
    }
    const int first = budget.PositionOf(products.front());
    int64_t bytes = 0;
    size_t count = 0;
    for (ir::ApplyOp product : products) {
      int64_t more = 0;
      for (const unsigned operand : {0, 1})
        more += is_joined[operand] ? 0 : EstimateBytes(product.getOperand(operand));
      if (bytes + more > budget.Headroom(first, budget.PositionOf(product))) break;
      bytes += more;
      ++count;
    }
    if (count < kFewestProducts || (count < products.size() && (is_joined[0] || is_joined[1])))
      return products.take_front();
    budget.TryReserve(bytes, first, budget.PositionOf(products[count - 1]));
    for (const unsigned operand : {0, 1})
      batch_by_start_[operand][products.front()->getOperand(operand)] = products.take_front(count);
    return products.take_front(count);
  }

  // The last product becomes that of all, and the others drop out of the sum.
  void Merge(const Products& products) {
    const mlir::Value left = Joined(products, 0);
    const mlir::Value right = Joined(products, 1);
    ir::ApplyOp last = products.back();
    ir::IrBuilder builder(last);
    last.getResult(0).replaceAllUsesWith(builder.Unwrap(
        ir::Apply(ir::kGemm, {ir::Transpose(builder.Wrap(left), 0, 1), builder.Wrap(right)})));
    for (ir::ApplyOp product : llvm::drop_end(products)) {
      mlir::OpOperand& use = *product->use_begin();
      mlir::Operation* sum = use.getOwner();
      sum->getResult(0).replaceAllUsesWith(sum->getOperand(1 - use.getOperandNumber()));
      sum->erase();
    }
  }

  // One operand of all products, with the dimension that they sum over first. Each part is copied
  // where its product stood, so that it lives no longer than it did.
  mlir::Value Joined(const Products& products, unsigned operand) {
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

  mlir::Block& block_;
  // For each operand: from that of a batch's first product, to the batch.
  std::array<llvm::DenseMap<mlir::Value, llvm::ArrayRef<ir::ApplyOp>>, 2> batch_by_start_;
  std::map<std::vector<const void*>, mlir::Value> joined_;
};

}  // namespace

void MergeMatmuls(mlir::func::FuncOp graph) {
  bool has_merged = false;
  ForEachBlock(graph.front(), [&](mlir::Block& block) { has_merged |= Merger(block).Run(); });
  if (has_merged) Simplify(graph);
}

}  // namespace lamina::passes
