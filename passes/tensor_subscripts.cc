// Rewrites a subscript of a tensor as a view, a gather, a scatter or a masked update.
#include "ir/dialect/conversions.h"
#include "ir/dialect/ir_builder.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/views.h"
#include "passes/subscripts.h"

namespace lamina::passes {
namespace {

class TensorResolver {
 public:
  TensorResolver(mlir::Operation* op, TensorSubscript subscript)
      : op_(op), subscript_(std::move(subscript)), builder_(op) {}

  void Get() {
    const ir::Value view = ir::View(builder_.Wrap(op_->getOperand(0)), subscript_.parsed.view);
    if (subscript_.indices.empty()) return builder_.Replace(op_, {view});
    const ir::TensorType declared = ir::TypeOf(op_->getResult(0));
    const std::optional<Size> known = subscript_.KnownLength();
    const Size length = known ? *known : LengthIn(declared.shape);
    const ir::TensorType selected = subscript_.SelectedType(length);
    Require(ir::MayEqual(selected, declared), ErrorKind::kValue, "the result is declared as ",
            declared, ", but the subscript gives ", selected, " or another length of that");
    const ir::Values positions = Positions(length);
    if (!known) {
      RequireLength(length, Str("a mask selects {value} elements, but the result is declared as ",
                                declared, ", which holds {limit}"));
    }
    builder_.Replace(op_, {Expand(ir::kGetItem, {view}, positions, subscript_.IndexedDims())});
  }

  void Set(mlir::Value assigned, const ir::TensorType& type) {
    const ir::Value target = builder_.Wrap(op_->getOperand(0));
    const ir::ViewMap& map = subscript_.parsed.view;
    ir::Value value = Tensor(assigned, type.With(target.dtype()));
    if (subscript_.indices.empty()) {
      value = ir::TrimLeadingOnes(value, std::ssize(map.sizes));
      Require(ir::BroadcastsTo(value.shape(), map.sizes), ErrorKind::kRuntime, "a value of shape ",
              type.shape, " cannot be broadcast to the indexed shape ", map.sizes);
      value = ir::ConvertTo(value, subscript_.view);
    } else {
      value = Written(ir::View(target, map), value);
    }
    builder_.Replace(op_,
                     {map.IsIdentity(target.shape()) ? value : ir::ViewUpdate(target, value, map)});
  }

 private:
  ir::Value Written(ir::Value view, ir::Value value) {
    const TensorSubscript::Index& first = subscript_.indices.front();
    const Dims& dims = subscript_.parsed.indexed_dims;
    if (subscript_.indices.size() == 1 && first.is_mask() &&
        ir::IsUniformUnderMask(value.shape(), view.shape(), dims.front(), first.type.rank())) {
      return Expand(ir::kSetItem, {view, value}, {Tensor(first.value, first.type)}, dims);
    }
    const auto scatter = [&](const ir::Values& positions) {
      return Expand(ir::kSetItem, {view, value}, positions, subscript_.IndexedDims());
    };
    if (const std::optional<Size> known = subscript_.KnownLength())
      return scatter(Positions(*known));
    if (const Size length = LengthIn(value.shape()); length != 1) {
      const ir::Values positions = Positions(length);
      RequireLength(length,
                    "shape mismatch: a value of length {limit} cannot be assigned to the {value} "
                    "elements that a mask selects");
      return scatter(positions);
    }
    // The value suits any length. So take the greatest, and write the last position again and
    // again.
    Size longest = 1;
    for (const TensorSubscript::Index& index : subscript_.indices) {
      if (index.is_mask()) longest = Max(longest, Product(index.type.shape));
    }
    const ir::Value written = scatter(Positions(longest));
    return ir::Where(true_length_ > 0, written, view);
  }

  // The size of `shape` that lines up with the subscript's length, as in broadcasting.
  Size LengthIn(const Shape& shape) const {
    const Shape one = subscript_.SelectedType(1).shape;
    const Shape two = subscript_.SelectedType(2).shape;
    const int64_t from_end = one.end() - std::ranges::mismatch(one, two).in1;
    return from_end <= std::ssize(shape) ? shape[shape.size() - from_end] : Size(1);
  }

  // An integer tensor for each indexed dimension. A mask that depends on data gives `length`.
  ir::Values Positions(Size length) {
    ir::Values positions;
    for (const TensorSubscript::Index& index : subscript_.indices) {
      const ir::Value tensor = Tensor(index.value, index.type);
      if (!index.is_mask()) {
        positions.push_back(tensor);
        continue;
      }
      const Shape sizes = tensor.rank() == 0 ? Shape{1} : tensor.shape();
      const ir::Value flat = TruePositions(tensor, index.length.value_or(length), !index.length);
      for (const Size* size = sizes.begin(); size != sizes.end(); ++size) {
        const Size stride = Product(Shape(size + 1, sizes.end()));
        positions.push_back(ir::Quotient(flat, ir::SizeValue(flat, stride)) %
                            ir::SizeValue(flat, *size));
      }
    }
    return positions;
  }

  // The first `length` of them in the flattened mask. The last is repeated if there are too few,
  // which is how a single one broadcasts.
  ir::Value TruePositions(ir::Value mask, Size length, bool depends_on_data) {
    static const ir::OpDef& compact_mask = *ir::FindOp("compact_mask");
    if (mask.type().is_empty())
      return ir::Empty(builder_, {DType::kInt64, {length}, mask.type().device});
    const ir::Values found =
        builder_.Apply(compact_mask, {ir::Reshape(mask, {Product(mask.shape())})});
    const ir::Value count = found.front();
    if (depends_on_data) BroadcastCount(count);
    const ir::Value rank = ir::Maximum(ir::Minimum(ir::Iota(mask, length), count - 1), 0);
    return ir::Gather(found.back(), {ir::kIndexed}, {rank}, {length});
  }

  // Takes a mask's count into `true_length_`, and checks that it goes with the other indices.
  void BroadcastCount(ir::Value count) {
    const std::optional<Size> known = subscript_.KnownLength();
    if (known) true_length_ = ir::ConvertTo(ir::SizeValue(count, *known), count.type());
    if (!true_length_) {
      true_length_ = count;
      return;
    }
    ir::Check(ir::Eq(count, true_length_) | ir::Eq(count, 1) | ir::Eq(true_length_, 1), count,
              true_length_, ErrorKind::kIndex,
              "indexing tensors could not be broadcast together: a mask selects {value} elements, "
              "and another index {limit}");
    true_length_ = ir::Where(ir::Eq(count, 1), true_length_, count);
  }

  void RequireLength(Size length, std::string message) {
    const ir::Value expected = ir::SizeValue(true_length_, length);
    ir::Check(ir::Eq(true_length_, expected), true_length_, expected, ErrorKind::kRuntime,
              std::move(message));
  }

  ir::Value Expand(const ir::OpDef& op, ir::Values operands, const ir::Values& indices,
                   const Dims& dims) {
    operands.append(indices.begin(), indices.end());
    const ir::Attrs attrs = {dims};
    return op.expand(ir::Call(builder_, op, operands, attrs)).front();
  }

  // The tensor of `type` that a tensor, a number or a nested list spells.
  ir::Value Tensor(mlir::Value value, const ir::TensorType& type) {
    if (ir::IsTensor(value.getType())) return ir::Cast(builder_.Wrap(value), type.dtype);
    if (ir::IsNumber(value.getType())) return ir::ConvertTo(builder_.Wrap(value), type);
    if (type.is_empty()) return ir::Empty(builder_, type);
    const ir::TensorType row_type = type.With(Shape(type.shape.begin() + 1, type.shape.end()));
    ir::Values rows;
    for (const mlir::Value row : value.getDefiningOp()->getOperands()) {
      rows.push_back(ir::Unsqueeze(Tensor(row, row_type), {0}));
    }
    return ir::Apply(ir::kCat, rows, {0});
  }

  mlir::Operation* op_;
  TensorSubscript subscript_;
  ir::IrBuilder builder_;
  ir::Value true_length_;  // A 0-d tensor, once `Positions` has met a mask that depends on data.
};

}  // namespace

bool ResolveTensorSubscript(mlir::Operation* op) {
  const ir::TensorType tensor = ir::TypeOf(op->getOperand(0));
  std::optional<TensorSubscript> subscript = ReadTensorSubscript(tensor, op->getOperand(1));
  if (!subscript || ir::IsUnknown(op->getResult(0).getType())) return false;
  TensorResolver resolver(op, std::move(*subscript));
  if (auto write = mlir::dyn_cast<ir::SetItemOp>(op)) {
    const auto type = SpelledTensorType(write.getValue(), tensor.device.value_or(Device{}));
    if (!type) return false;
    resolver.Set(write.getValue(), *type);
  } else {
    resolver.Get();
  }
  return true;
}

}  // namespace lamina::passes
