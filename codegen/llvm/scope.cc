#include "codegen/llvm/scope.h"

#include <algorithm>
#include <cstddef>

#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/conversion.h"
#include "runtime/base/error.h"

namespace lamina::codegen {
namespace {

using ir::NodeId;
using ir::ScalarOp;

// `sum + position * stride`, in the type of `sum`.
Value* AddTerm(KernelModule& module, Value* sum, Value* position, Size stride) {
  if (stride == 0) return sum;
  Builder& b = module.builder();
  llvm::Type* type = sum->getType();
  Value* term = b.CreateZExtOrTrunc(position, type);
  if (stride != 1) {
    Value* factor = b.CreateTrunc(module.Int64(stride), type->getScalarType());
    term = b.CreateMul(term, b.Widen(factor, WidthOf(sum)));
  }
  return sum == IntLike(sum, 0) ? term : b.CreateAdd(sum, term);
}

Value* SpreadOverLanes(KernelModule& module, Value* first, Size stride, int width) {
  Builder& b = module.builder();
  return AddTerm(module, b.Widen(first, width), b.Iota(first->getType(), width), stride);
}

void ReportFailure(KernelModule& module, int check, Value* value, Value* limit) {
  Builder& b = module.builder();
  const auto field = [&](size_t offset) {
    return b.CreateConstGEP1_64(b.getInt8Ty(), module.StatusAddress(), offset);
  };
  Value* exchange = b.CreateAtomicCmpXchg(
      field(offsetof(runtime::Status, code)), b.getInt64(0),
      b.CreateAdd(module.FirstCheckCode(), b.getInt64(check)), llvm::Align(sizeof(int64_t)),
      llvm::AtomicOrdering::Monotonic, llvm::AtomicOrdering::Monotonic);
  b.If(b.CreateExtractValue(exchange, 1), [&] {
    b.CreateStore(value, field(offsetof(runtime::Status, value)));
    b.CreateStore(limit, field(offsetof(runtime::Status, limit)));
  });
}

}  // namespace

Scope::Scope(KernelModule& module, const Kernel& kernel)
    : module_(&module),
      kernel_(&kernel),
      positions_(kernel.axes.size()),
      values_(kernel.nodes.size()),
      checked_(kernel.checks.size()) {
  for (const Access& access : kernel.accesses) {
    offsets_.push_back(
        builder().CreateTrunc(module.Int64(access.element.offset), module.offset_type()));
  }
  for (const Affine& index : kernel.indices) indices_.push_back(module.Int64(index.offset));
}

void Scope::Bind(int axis, Value* position, Lanes lanes) {
  bound_ |= Only(axis);
  positions_[axis] = position;
  if (lanes.width > 1) {
    lane_axis_ = axis;
    lanes_ = lanes;
  }
  for (size_t i = 0; i < offsets_.size(); ++i) {
    offsets_[i] =
        AddTerm(*module_, offsets_[i], position, kernel_->accesses[i].element.strides[axis]);
  }
  for (size_t i = 0; i < indices_.size(); ++i) {
    indices_[i] = AddTerm(*module_, indices_[i], position, kernel_->indices[i].strides[axis]);
  }
}

void Scope::Advance(const Work& work) {
  for (const NodeId id : work.nodes) {
    if (!values_[id] && IsReady(kernel_->nodes[id])) values_[id] = Emit(kernel_->nodes[id]);
  }
  for (const int index : work.checks) {
    const auto [holds, value, limit] = kernel_->checks[index];
    if (checked_[index] || !values_[holds] || !values_[value] || !values_[limit]) continue;
    EmitCheck(index);
    checked_[index] = true;
  }
}

void Scope::Complete(const Work& work) {
  Advance(work);
  for (const int index : work.stores) {
    const Store& store = kernel_->stores[index];
    Write(store, Get(store.value));
  }
}

void Scope::Write(const Store& store, Value* value) const {
  const Elements elements = ElementsOf(store.access, store.offset);
  if (store.mode == Store::Mode::kScatterAdd || store.mode == Store::Mode::kColumnSum) {
    AddToElements(builder(), elements, value);
  } else {
    StoreElements(builder(), elements, value);
  }
}

Value* Scope::Get(NodeId id) const {
  Require(values_[id] != nullptr, ErrorKind::kInternal, "node ", id,
          " is needed outside the loops that it varies with, in\n", *kernel_);
  return builder().Widen(values_[id], lanes_.width);
}

bool Scope::IsReady(const ir::ScalarNode& node) const {
  AxisSet axes = 0;
  if (node.op == ScalarOp::kLoad) axes = UsedAxes(kernel_->accesses[node.immediate].element);
  if (node.op == ScalarOp::kIndex) axes = UsedAxes(kernel_->indices[node.immediate]);
  return (axes & ~bound_) == 0 && std::ranges::all_of(node.operands, [&](NodeId operand) {
           return operand == ir::kNoNode || values_[operand] != nullptr;
         });
}

Value* Scope::Emit(const ir::ScalarNode& node) const {
  Builder& b = builder();
  switch (node.op) {
    case ScalarOp::kConstant:
      return EmitConstant(b, node.constant(), node.dtype);
    case ScalarOp::kLoad:
      return LoadElements(b, ElementsOf(node.immediate, node.operands[0]));
    case ScalarOp::kIndex:
      return EmitIndex(node.immediate);
    case ScalarOp::kNumber:
      return EmitNumber(node);
    default:
      break;
  }

  llvm::SmallVector<Value*, 3> in;
  int width = 1;
  for (const NodeId operand : node.operands) {
    if (operand == ir::kNoNode) break;
    in.push_back(values_[operand]);
    width = std::max(width, WidthOf(in.back()));
  }
  for (Value*& operand : in) operand = b.Widen(operand, width);
  const DType source = kernel_->nodes[node.operands[0]].dtype;
  switch (node.op) {
    case ScalarOp::kCast:
      return EmitCast(b, in[0], source, node.dtype);
    case ScalarOp::kBitcast:
      return b.CreateBitCast(in[0], b.TypeOf(node.dtype, width));
    case ScalarOp::kSelect:
      return b.CreateSelect(in[0], in[1], in[2]);
    default:
      return EmitArithmetic(b, node.op, source, in);
  }
}

Value* Scope::EmitIndex(int index) const {
  const Size stride = lane_axis_ == kNoAxis ? 0 : kernel_->indices[index].strides[lane_axis_];
  if (stride == 0) return indices_[index];
  return SpreadOverLanes(*module_, indices_[index], stride, lanes_.width);
}

Value* Scope::EmitNumber(const ir::ScalarNode& node) const {
  Builder& b = builder();
  const DType passed = IsFloat(node.dtype) ? DType::kFloat64 : DType::kInt64;
  Value* value = b.CreateBitCast(module_->NumberBits(node.immediate), b.TypeOf(passed));
  return EmitCast(b, value, passed, node.dtype);
}

Elements Scope::ElementsOf(int access, NodeId offset) const {
  Builder& b = builder();
  const auto& [buffer, element] = kernel_->accesses[access];
  // Only a kernel with no sequential axis may update a buffer in place.
  const bool read_only =
      std::ranges::any_of(kernel_->axes, &Axis::sequential) && !IsScatter(*kernel_);
  Elements elements{.dtype = kernel_->buffers[buffer],
                    .buffer = module_->Buffer(buffer),
                    .offset = offsets_[access],
                    .read_only = read_only};
  if (lanes_.aligned) elements.aligned = offset == ir::kNoNode ? Aligned::kYes : Aligned::kPerhaps;
  Value* moved = offset == ir::kNoNode ? nullptr : values_[offset];
  const bool moves_each_lane = moved && WidthOf(moved) > 1;
  const Size stride = lane_axis_ == kNoAxis ? 0 : element.strides[lane_axis_];
  if (stride != 0 || moves_each_lane) {
    elements.width = lanes_.width;
    elements.mask = lanes_.mask;
  }
  if (moved) {
    moved = b.CreateTrunc(moved, WithWidth(module_->offset_type(), WidthOf(moved)));
    if (!moves_each_lane) elements.offset = b.CreateAdd(elements.offset, moved);
  }
  if (stride.is_static() && !moves_each_lane) {
    elements.stride = stride.value();
    return elements;
  }
  elements.offset = SpreadOverLanes(*module_, elements.offset, stride, lanes_.width);
  if (moves_each_lane) elements.offset = b.CreateAdd(elements.offset, moved);
  return elements;
}

void Scope::EmitCheck(int index) const {
  Builder& b = builder();
  const Check& check = kernel_->checks[index];
  Value* fails = b.CreateNot(values_[check.holds]);
  const int width = WidthOf(fails);
  if (width > 1 && lanes_.mask) fails = b.CreateAnd(fails, lanes_.mask);
  Value* failing_lanes = b.CreateBitCast(fails, b.getIntNTy(width));
  b.IfRarely(b.CreateIsNotNull(failing_lanes), [&] {
    const auto at_first_failure = [&](Value* value) -> Value* {
      if (width == 1 || WidthOf(value) == 1) return b.Lane(value, 0);
      Value* bits = b.CreateZExt(failing_lanes, b.getIntNTy(std::max(width, 32)));
      return b.CreateExtractElement(
          value, b.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, bits, b.getTrue()));
    };
    ReportFailure(*module_, index, at_first_failure(values_[check.value]),
                  at_first_failure(values_[check.limit]));
  });
}

}  // namespace lamina::codegen
