#include "codegen/lowering/lower_fusion.h"

#include "codegen/lowering/kernel_builder.h"
#include "ir/dialect/conversions.h"
#include "ir/ops/gather.h"
#include "ir/ops/host_array.h"
#include "ir/ops/reductions.h"
#include "ir/ops/sort.h"
#include "ir/ops/view_scatter.h"

namespace lamina::codegen {
namespace {

using ir::OpKind;

Dims VaryingDims(const Shape& shape) {
  Dims dims;
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    if (shape[dim] != 1) dims.push_back(dim);
  }
  return dims;
}

std::vector<Axis> AxesOf(ir::FusionOp fusion) {
  std::vector<Axis> axes;
  for (const Size extent : ir::ImportSizes(fusion.getSpace())) axes.push_back({extent});
  for (const int64_t axis : ir::ImportInts(fusion.getReduced())) axes[axis].sequential = true;
  // The writes of a scatter can collide along the axes that only its indices follow.
  for (ir::ApplyOp op : fusion.getOps<ir::ApplyOp>()) {
    if (op.getKind() != OpKind::kScatter) continue;
    const ir::OpSignature signature(op);
    const Dims dims = VaryingDims(signature->type(1).shape);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      axes[axis].sequential = !signature->Ints("axes").contains(dims[axis]);
    }
  }
  return axes;
}

// Works backwards from each result: an element of a value is a formula of elements of its operands.
class FusionLowering {
 public:
  FusionLowering(ir::FusionOp fusion, std::span<const Operand> operands)
      : fusion_(fusion),
        operands_(operands),
        builder_(AxesOf(fusion), ir::ImportInts(fusion.getOrder())),
        all_axes_(ir::DimRange(0, std::ssize(fusion.getSpace()))) {
    const Dims reduced = ir::ImportInts(fusion.getReduced());
    for (const int64_t axis : all_axes_) {
      if (!reduced.contains(axis)) kept_axes_.push_back(axis);
    }
  }

  KernelCall Lower(std::span<const runtime::TensorRef> results,
                   const std::optional<ContractionResult>& contraction) && {
    for (const auto& [value, tensor] :
         llvm::zip(fusion_.getBody()->back().getOperands(), results)) {
      Write(value, tensor);
    }
    for (ir::ApplyOp op : fusion_.getOps<ir::ApplyOp>()) {
      if (op.getKind() == OpKind::kCheck) Check(op);
    }
    return std::move(builder_).Finish(contraction);
  }

 private:
  // The element of `value` at the current point.
  Index AtPoint(mlir::Value value) { return builder_.Spanning(ir::TypeOf(value).shape, all_axes_); }

  void Write(mlir::Value result, const runtime::TensorRef& tensor) {
    auto op = result.getDefiningOp<ir::ApplyOp>();
    if (op.getKind() == OpKind::kScan) return Scan(op, tensor);
    if (op.getKind() == OpKind::kSort) return Sort(op, tensor);
    if (SumsColumns(op)) return ColumnSum(op, tensor);
    if (!ir::IsUpdate(op)) {
      const bool is_per_point = VaryingDims(tensor.sizes).size() == all_axes_.size();
      const Index index = builder_.Spanning(tensor.sizes, is_per_point ? all_axes_ : kept_axes_);
      return builder_.Write(tensor, index, Element(result, index),
                            is_per_point ? Store::Mode::kPoint : Store::Mode::kRow);
    }
    const ir::OpSignature signature(op);
    const Index point = AtPoint(op.getOperand(1));
    const ir::Scalar value = Element(op.getOperand(1), point);
    if (op.getKind() == OpKind::kViewUpdate) {
      return builder_.Write(tensor, ThroughView(ir::ViewMap::FromAttrs(signature), point), value,
                            Store::Mode::kPoint);
    }
    Index target = InTable(signature, op.getOperands().drop_front(2), point);
    if (&op.getDef() == &ir::kViewScatter)
      target = ThroughView(ir::ScatteredView(signature), target);
    builder_.Write(
        tensor, target, value,
        signature->Flag("accumulate") ? Store::Mode::kScatterAdd : Store::Mode::kScatter);
  }

  // Whether the op is a reduction that keeps the axis along which the kernel's rows run.
  bool SumsColumns(ir::ApplyOp op) {
    if (op.getKind() != OpKind::kReduce || fusion_.getReduced().size() != 1) return false;
    const ir::OpSignature signature(op);
    const int64_t along = ir::ImportInts(fusion_.getReduced()).front();
    const Dims dims = VaryingDims(signature->type(0).shape);
    return dims.size() == all_axes_.size() && !ir::ReducedDims(signature).contains(dims[along]) &&
           VaryingDims(ir::TypeOf(op.getResult(0)).shape).size() == 1;
  }

  void ColumnSum(ir::ApplyOp op, const runtime::TensorRef& tensor) {
    const mlir::Value input = op.getOperand(0);
    builder_.Write(tensor, builder_.Spanning(tensor.sizes, ir::ImportInts(fusion_.getReduced())),
                   ir::Cast(Element(input, AtPoint(input)), ComputeType(tensor.dtype)),
                   Store::Mode::kColumnSum);
  }

  void Scan(ir::ApplyOp op, const runtime::TensorRef& tensor) {
    const ir::OpSignature signature(op);
    const int64_t dim = ir::LaneDim(signature);
    const bool is_sum = op.getDef().reduction == ir::Reduction::kSum;
    Index index = AtPoint(op.getOperand(0));
    if (is_sum && signature->Flag("reverse")) {
      const Coordinate forwards = std::exchange(index[dim], builder_.Fixed(tensor.sizes[dim] - 1));
      builder_.Accumulate(index[dim], forwards, -1);
    }
    const Store::Mode mode = is_sum ? Store::Mode::kScanSum : Store::Mode::kScanProduct;
    builder_.Write(tensor, index, Element(op.getOperand(0), index),
                   tensor.sizes[dim] == 1 ? Store::Mode::kPoint : mode);
  }

  void Sort(ir::ApplyOp op, const runtime::TensorRef& tensor) {
    const ir::OpSignature signature(op);
    const Index index = AtPoint(op.getOperand(0));
    if (kept_axes_ == all_axes_) {
      return builder_.Write(tensor, index, builder_.ValueOf(Size(0)), Store::Mode::kPoint);
    }
    const ir::Scalar key =
        ir::SortKey(Element(op.getOperand(0), index), signature->Flag("descending"));
    builder_.Write(tensor, index, key, Store::Mode::kSort, tensor.sizes[ir::LaneDim(signature)]);
  }

  void Check(ir::ApplyOp op) {
    const ir::OpSignature signature(op);
    const bool is_per_point = VaryingDims(signature->type(0).shape).size() == all_axes_.size();
    const Index index =
        builder_.Spanning(signature->type(0).shape, is_per_point ? all_axes_ : kept_axes_);
    const ir::Scalar holds = Broadcast(op.getOperand(0), index);
    const ir::Scalar value = ir::Cast(Broadcast(op.getOperand(1), index), DType::kInt64);
    const ir::Scalar limit = ir::Cast(Broadcast(op.getOperand(2), index), DType::kInt64);
    builder_.Check(holds, value, limit,
                   {static_cast<ErrorKind>(signature->Int("kind")), signature->Text("message")});
  }

  ir::Scalar Element(mlir::Value value, const Index& index) {
    for (const auto& [known_index, element] : elements_[value]) {
      if (known_index == index) return element;
    }
    const ir::Scalar element = Compute(value, index);
    elements_[value].emplace_back(index, element);
    return element;
  }

  // The element of an operand that is broadcast to the shape that `index` is in.
  ir::Scalar Broadcast(mlir::Value operand, const Index& index) {
    const Shape shape = ir::TypeOf(operand).shape;
    Index own(index.end() - std::ssize(shape), index.end());
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] == 1) own[dim] = builder_.Fixed(0);
    }
    return Element(operand, own);
  }

  ir::Scalar Compute(mlir::Value value, const Index& index) {
    const DType dtype = ir::TypeOf(value).dtype;
    if (const auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
      const Operand& operand = operands_[argument.getArgNumber()];
      if (const int* number = std::get_if<int>(&operand))
        return builder_.LoadNumber(*number, dtype);
      return builder_.Load(std::get<runtime::TensorRef>(operand), index);
    }
    if (const std::optional<Number> number = ir::ConstantNumber(value)) {
      return builder_.program().Constant(*number, dtype);
    }
    auto op = mlir::cast<ir::ApplyOp>(value.getDefiningOp());
    const ir::OpSignature signature(op);
    switch (op.getKind()) {
      case OpKind::kElementwise: {
        std::vector<ir::Scalar> elements;
        for (const mlir::Value operand : op.getOperands())
          elements.push_back(Broadcast(operand, index));
        return ir::ComputeElement(signature, dtype, elements);
      }
      case OpKind::kView:
        return Element(op.getOperand(0), ThroughView(ir::ViewMap::FromAttrs(signature), index));
      case OpKind::kGather:
        return Element(op.getOperand(0), InTable(signature, op.getOperands().drop_front(), index));
      case OpKind::kIota:
        return builder_.ValueOf(index[signature->Int("dim")]);
      case OpKind::kSize:
        return builder_.ValueOf(signature->Sizes("value").front());
      case OpKind::kReduce:
        return Reduce(op, dtype);
      default:
        Fail(ErrorKind::kInternal, signature->name(), " cannot be read inside a fusion");
    }
  }

  // Fusion has made sure that only the current row is asked for.
  ir::Scalar Reduce(ir::ApplyOp op, DType dtype) {
    const mlir::Value input = op.getOperand(0);
    const ir::Scalar term = ir::Cast(Element(input, AtPoint(input)), ComputeType(dtype));
    if (kept_axes_ == all_axes_) return ir::Cast(term, dtype);
    return ir::Cast(builder_.program().Add({ir::ScalarOp::kReduce,
                                            term.dtype(),
                                            {term.id(), ir::kNoNode, ir::kNoNode},
                                            static_cast<int64_t>(op.getDef().reduction)}),
                    dtype);
  }

  Index ThroughView(const ir::ViewMap& map, const Index& index) {
    Index source;
    for (const Size offset : map.offsets) source.push_back(builder_.Fixed(offset));
    for (size_t dim = 0; dim < index.size(); ++dim) {
      if (map.axes[dim] == ir::ViewMap::kNoAxis) continue;
      builder_.Accumulate(source[map.axes[dim]], index[dim], map.steps[dim]);
    }
    return source;
  }

  // The element of the table of a gather or scatter that belongs to `index` in its space.
  Index InTable(const ir::Signature& op, mlir::ValueRange indices, const Index& index) {
    Index table;
    auto next = indices.begin();
    for (const int64_t axis : op.Ints("axes")) {
      table.push_back(axis == ir::kIndexed
                          ? Coordinate{builder_.Fixed(0).affine, Broadcast(*next++, index)}
                          : index[axis]);
    }
    return table;
  }

  ir::FusionOp fusion_;
  std::span<const Operand> operands_;
  KernelBuilder builder_;
  Dims all_axes_;
  Dims kept_axes_;
  llvm::DenseMap<mlir::Value, std::vector<std::pair<Index, ir::Scalar>>> elements_;
};

}  // namespace

KernelCall LowerFusion(ir::FusionOp fusion, std::span<const Operand> operands,
                       std::span<const runtime::TensorRef> results,
                       const std::optional<ContractionResult>& contraction) {
  return FusionLowering(fusion, operands).Lower(results, contraction);
}

KernelCall LowerCopy(const runtime::TensorRef& to, const runtime::TensorRef& from,
                     const Dims& order) {
  const Dims dims = VaryingDims(to.sizes);
  std::vector<Axis> axes;
  for (const int64_t dim : dims) axes.push_back({to.sizes[dim]});
  Dims nesting;
  for (const int64_t dim : order) {
    if (dims.contains(dim)) nesting.push_back(llvm::find(dims, dim) - dims.begin());
  }
  KernelBuilder builder(std::move(axes), nesting);
  const Index index = builder.Spanning(to.sizes, ir::DimRange(0, std::ssize(dims)));
  builder.Write(to, index, builder.Load(from, index), Store::Mode::kPoint);
  return std::move(builder).Finish();
}

}  // namespace lamina::codegen
