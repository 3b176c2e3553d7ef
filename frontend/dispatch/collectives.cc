#include "frontend/dispatch/collectives.h"

#include "codegen/plan/foreign_steps.h"
#include "frontend/capture/tape.h"
#include "frontend/dispatch/dispatch.h"
#include "ir/ops/layout.h"

namespace lamina::frontend {
namespace {

bool IsRowMajor(const TensorImpl& tensor) {
  return tensor.geometry.count() == 0 ||
         ir::SameStrides(tensor.sizes(), tensor.geometry.strides,
                         Geometry::RowMajor(tensor.sizes()).strides);
}

}  // namespace

StartedCollective::StartedCollective(const ir::OpDef& op, Tensors operands, const ir::Attrs& attrs,
                                     bool in_place, bool at_once) {
  Require(op.kind == ir::OpKind::kCollective, ErrorKind::kType, op.name, " is no collective");
  Modes& modes = CurrentModes();
  const Override no_grad(modes.grad_enabled, false);
  // In a backward pass, the line of `backward()` says more than that of some forward op.
  const Override line(modes.line, GetHost().CurrentLine());
  const bool is_meta =
      !operands.empty() && !operands.front()->is_number() && operands.front()->device().is_meta();
  if (is_meta || (modes.tape != nullptr && !at_once)) {
    const Tensor out = in_place && !operands.empty() ? operands.front() : nullptr;
    result_ = Apply(op, std::move(operands), attrs, out).front();
  } else {
    Issue(op, operands, attrs, in_place);
  }
}

void StartedCollective::Issue(const ir::OpDef& op, const Tensors& operands, const ir::Attrs& attrs,
                              bool in_place) {
  ir::Types types;
  for (const Tensor& operand : operands) types.push_back(operand->type());
  const ir::Signature signature(op, ir::RefsTo(types), attrs);
  const ir::TensorType type = ir::Infer(signature).front();
  const Tensor& input = operands.front();
  Require(IsRowMajor(*input) && (!in_place || type == input->type()), ErrorKind::kValue, op.name,
          ": needs a contiguous tensor, and in place one of its result's type");
  Materialize(*input, in_place ? Access::kReadAndWrite : Access::kRead,
              "a collective starts at once");
  result_ =
      in_place ? input : Allocate(type.dtype, Geometry::RowMajor(type.shape), input->device());
  input_storage_ = input->storage;
  output_storage_ = result_->storage;

  const runtime::CollectiveStep step = codegen::MakeCollectiveStep(signature);
  runtime::Collective call = step.call;
  call.sizes = Evaluate(input->sizes());
  call.send_counts = Evaluate(step.send_counts);
  call.receive_counts = Evaluate(step.receive_counts);
  if (operands.size() > 1) call.step = operands[1]->number.ToInt();
  if (const SourceLine* line = CurrentLine()) call.location = Str(line->file, ":", line->line);
  if (in_place) {
    ++output_storage_->write_count;
    if (!input->hides_writes) ++output_storage_->version;
  }
  const void* from = input->data();
  void* to = result_->data();
  const int64_t output_count = result_->geometry.count().value();
  {
    const Unlocked unlocked;
    pending_ = runtime::distributed::Issue(std::move(call), from, to, output_count);
  }
  ++Storage::unlocked_users;
}

StartedCollective::~StartedCollective() {
  if (pending_ != nullptr) --Storage::unlocked_users;
  const Unlocked unlocked;
  pending_.reset();
}

bool StartedCollective::IsDone() {
  const Unlocked unlocked;
  return pending_ == nullptr || pending_->IsDone();
}

int StartedCollective::Wait(std::optional<runtime::distributed::Seconds> timeout) {
  if (pending_ == nullptr) return -1;
  const int result = [&] {
    const Unlocked unlocked;
    return pending_->Wait(timeout);
  }();
  output_storage_->ForgetPrepared();
  return result;
}

}  // namespace lamina::frontend
