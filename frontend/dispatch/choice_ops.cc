#include "frontend/dispatch/choice_ops.h"

#include "frontend/capture/tape.h"
#include "frontend/dispatch/tensor_builder.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/subscript.h"

namespace lamina::frontend {
namespace {

Dims AxesAround(int64_t dim, int64_t rank) {
  Dims axes = ir::DimRange(0, rank - 1);
  axes.insert(axes.begin() + dim, ir::kIndexed);
  return axes;
}

// In an arm that has not run, a selector holds anything.
ir::Value InRange(TensorBuilder& builder, const Tensor& selector, Size count) {
  const ir::Value given = builder.Wrap(selector);
  return ir::Where((given >= 0) & (given < ir::SizeValue(given, count)), given, 0);
}

Tensor GatherAt(const Tensor& table, int64_t dim, const Tensor& position) {
  TensorBuilder builder;
  Shape sizes = table->sizes();
  sizes.erase(sizes.begin() + dim);
  return builder.Unwrap(ir::Gather(builder.Wrap(table), AxesAround(dim, table->rank()),
                                   {InRange(builder, position, table->sizes()[dim])}, sizes));
}

void CopyAcross(const Choice& choice, size_t k, const Tensor& copy, bool is_copy_written) {
  const Tensor option = Detach(choice.options[k]);
  if (choice.dim && !is_copy_written)
    return CopyInto(copy, GatherAt(option, *choice.dim, choice.selector));

  TensorBuilder builder;
  const auto here = [&](const Tensor& scalar) {
    return builder.Wrap(MoveTo(scalar, copy->device()));
  };
  const Tensor& target = is_copy_written ? option : copy;
  const ir::Value old = builder.Wrap(target);
  ir::Value updated = builder.Wrap(is_copy_written ? copy : option);
  if (choice.dim) {
    updated = ir::Scatter(old, updated, AxesAround(*choice.dim, option->rank()),
                          {InRange(builder, choice.selector, option->sizes()[*choice.dim])});
  } else {
    updated = ir::Where(ir::Eq(here(choice.selector), k), updated, old);
  }
  if (choice.predicate) updated = ir::Where(here(choice.predicate), updated, old);
  CopyInto(target, builder.Unwrap(updated));
}

}  // namespace

Tensor Pick(const Tensor& selector, const Tensors& options) {
  const Override no_grad(CurrentModes().grad_enabled, false);
  Tensors operands = {MoveTo(selector, options.front()->device())};
  if (selector->dtype() == DType::kBool)
    return Apply(ir::kWhere, {operands.front(), options.at(1), options.front()}).front();
  TensorBuilder builder;
  operands.front() = builder.Unwrap(InRange(builder, operands.front(), std::ssize(options)));
  operands.insert(operands.end(), options.begin(), options.end());
  return Apply(ir::kPick, std::move(operands)).front();
}

Tensor ChoosePosition(const Tensor& table, int64_t dim, const Tensor& position) {
  const Tensor copy = GatherAt(table, dim, position);
  CurrentModes().tape->choices().Add(copy, position, {table}, dim);
  return copy;
}

void RepeatWrite(const Storage& storage) {
  CurrentModes().tape->choices().RepeatWrite(storage, CopyAcross);
}

}  // namespace lamina::frontend
