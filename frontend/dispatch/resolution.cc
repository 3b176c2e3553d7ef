#include "frontend/dispatch/resolution.h"

#include "frontend/graph/recent_cache.h"
#include "runtime/base/size_oracle.h"

namespace lamina::frontend {
namespace {

constexpr size_t kResolutionsPerGeneration = 8192;

// Small fields share a word, since each word takes time to hash.
void AddTensor(KeyWriter& key, const TensorImpl& tensor, bool needs_grad) {
  const int64_t kind =
      tensor.is_number() ? (tensor.is_literal ? -2 : -1) : tensor.device().ordinal();
  const int64_t form =
      (kind * 64) + (static_cast<int64_t>(tensor.dtype()) * 2) + (needs_grad ? 1 : 0);
  key.Add((form * 128) + tensor.rank());
  if (tensor.is_literal) key.Add(static_cast<int64_t>(tensor.number.bits()));
  for (const Size size : tensor.geometry.sizes) key.Add(size.bits());
  for (const Size stride : tensor.geometry.strides) key.Add(stride.bits());
}

void RequireFits(const ir::OpDef& op, const ir::TensorType& result, const TensorImpl& target) {
  Require(!target.is_number() && AreEqual(result.shape, target.sizes()), ErrorKind::kRuntime,
          op.name, ": a result of shape ", result.shape, " cannot be written to ", target.type());
  Require(ir::CanCast(result.dtype, target.dtype()), ErrorKind::kRuntime, op.name, ": result type ",
          result.dtype, " can't be cast to the desired output type ", target.dtype());
  Require(
      !target.geometry.MayOverlapItself(), ErrorKind::kRuntime, op.name,
      ": more than one element of the written-to tensor refers to a single memory location (sizes ",
      target.sizes(), ", strides ", target.geometry.strides, "); clone() it first");
}

// Raises if a result with values would have to come from an operand without.
bool IsOnMeta(const OpForm& form) {
  const auto is_meta = [](const ir::TensorType& type) {
    return type.device && type.device->is_meta();
  };
  if (std::ranges::none_of(form.operand_types, is_meta))
    return std::ranges::any_of(form.result_types, is_meta);
  Require(std::ranges::all_of(form.result_types, is_meta), ErrorKind::kNotImplemented,
          "Cannot copy out of meta tensor; no data!");
  return true;
}

std::shared_ptr<Resolution> WorkOut(const ir::OpDef& op, const Tensors& operands,
                                    const ir::Attrs& attrs, const Tensor& out,
                                    const NeedsGrad& needs) {
  auto resolution = std::make_shared<Resolution>(OpForm{&op, WithExtents(op, attrs)});
  OpForm& form = resolution->form;
  SmallVector<const Shape*> strides;
  for (const Tensor& operand : operands) {
    form.operand_types.push_back(operand->type());
    strides.push_back(&operand->geometry.strides);
  }
  const ir::Signature signature(op, ir::RefsTo(form.operand_types), form.attrs);
  form.result_types = ir::Infer(signature);
  Require(!out || !form.result_types.empty(), ErrorKind::kType, op.name, " has no result to write");

  Tensors targets;
  FindTargets(op, operands, out, form.result_types.size(), targets);
  for (size_t i = 0; i < targets.size(); ++i) {
    ir::TensorType& type = form.result_types[i];
    type.shape = Extents(type.shape);
    resolution->result_geometries.push_back(
        Geometry::Dense(type.shape, ir::ResultOrder(signature, strides, type)));
    if (!targets[i]) continue;
    RequireFits(op, type, *targets[i]);
    type.shape = targets[i]->sizes();
    Require(targets[i] == out || type == targets[i]->type(), ErrorKind::kRuntime, op.name,
            ": cannot update ", targets[i]->type(), " with ", type);
    resolution->overwritten.push_back(static_cast<int64_t>(i));
  }
  resolution->is_meta = IsOnMeta(form);
  if (!resolution->is_meta) resolution->failure_cause = ir::FindFailureCause(signature);
  if (op.gradient != nullptr && needs.contains(true) &&
      IsFloatOrComplex(form.result_types.front().dtype)) {
    form.saved = ir::FindSavedValues(signature, form.result_types, needs);
  }
  return resolution;
}

}  // namespace

std::shared_ptr<Resolution> Resolve(const ir::OpDef& op, const Tensors& operands,
                                    const ir::Attrs& attrs, const Tensor& out,
                                    const NeedsGrad& needs) {
  static auto& cache = *new RecentCache<std::shared_ptr<Resolution>>(kResolutionsPerGeneration);
  KeyWriter writer;
  writer.Add(&op);
  // Each trace of a program must be asked the type rule's questions anew.
  if (const SizeOracle* oracle = CurrentOracle()) writer.Add(-oracle->serial());
  writer.Add((std::ssize(operands) * 64) + static_cast<int64_t>(ir::DefaultFloat()));
  writer.Add(attrs, /*with_sizes=*/true);
  for (size_t i = 0; i < operands.size(); ++i) AddTensor(writer, *operands[i], needs[i]);
  if (out) AddTensor(writer, *out, false);
  const Digest key = writer.Finish();
  if (std::shared_ptr<Resolution> known = cache.Find(key)) return known;
  return cache.Insert(key, WorkOut(op, operands, attrs, out, needs));
}

ir::Attrs WithExtents(const ir::OpDef& op, ir::Attrs attrs) {
  for (size_t i = 0; i < std::min(attrs.size(), op.attrs.size()); ++i) {
    auto* sizes = std::get_if<Shape>(&attrs[i]);
    if (sizes != nullptr && !op.attrs[i].holds_offsets) *sizes = Extents(*sizes);
  }
  return attrs;
}

void FindTargets(const ir::OpDef& op, const Tensors& operands, const Tensor& out,
                 size_t result_count, Tensors& targets) {
  targets.resize(result_count);
  if (out) targets.front() = out;
  for (const auto& [result, operand] : op.updates) {
    // An optional operand that is left out has no result.
    if (result < std::ssize(targets) && !targets[result]) targets[result] = operands[operand];
  }
}

}  // namespace lamina::frontend
