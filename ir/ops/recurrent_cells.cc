// One step of each recurrent cell. The first two operands are the projections of the input and of
// the hidden state, with the cell's gates side by side in their last dimension.
//
// The activated gates are results too. The gradient reads them, and since they are differentiable,
// it can be differentiated in turn.
#include <array>

#include "ir/ops/complex.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

// The type of each result, for a cell that takes (projection, projection, state).
TensorType StateType(const Signature& op, int gates) {
  const TensorType& state = op.type(2);
  Shape expected = state.shape;
  if (!expected.empty()) expected.back() *= gates;
  op.Require(state.rank() > 0 && MayEqual(op.type(0).shape, expected) &&
                 MayEqual(op.type(1).shape, expected),
             "each projection needs ", gates, " gates of the state's shape, but got ", op.type(0),
             " and ", op.type(1), " for ", state);
  const DType dtype = Promote(op.types());
  op.Require(IsFloatOrComplex(dtype), "the operands must be floating point, but got ", state);
  return state.With(dtype);
}

Value Gate(Value projection, int position, Size width) {
  return Widen(Slice(projection, projection.rank() - 1, width * position, width));
}

Value SideBySide(const Values& gates) { return Apply(kCat, gates, {gates.front().rank() - 1}); }

Values Rounded(Values values, DType dtype) {
  for (Value& value : values) value = Cast(value, dtype);
  return values;
}

// From the activations' results.
Value SigmoidSlope(Value y) { return y * (1 - y); }
Value TanhSlope(Value y) { return 1 - (y * y); }

// A result's gradient as an operand. Zeros would be a tensor to fill and to read.
Value GradOrZero(const Backward& b, size_t result) {
  return b.has_grad(result) ? b.grad(result) : b.builder().Constant(0);
}

// The operands of a composite gradient, which is one kernel in eager mode.
template <size_t kCount>
std::array<Value, kCount> WideInputs(const Call& c) {
  std::array<Value, kCount> inputs;
  for (size_t i = 0; i < kCount; ++i) inputs[i] = Widen(c.input(i));
  return inputs;
}

// Adds a gradient that `GradOrZero` gave.
Value Plus(Value x, Value grad) { return grad.type().is_number() ? x : x + grad; }

// (old memory, memory, the four gates, the gradients of all six results): those of either
// projection and of the old memory.
const OpDef& kLstmCellGradient = Define({
    .name = "lstm_cell_gradient",
    .operands = 12,
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const auto [old, memory, admit, forget, candidate, emit, hidden_grad, memory_grad,
                      admit_grad, forget_grad, candidate_grad, emit_grad] = WideInputs<12>(c);
          const Value squashed = Tanh(memory);
          const Value total = Plus(hidden_grad * emit * TanhSlope(squashed), memory_grad);
          const DType dtype = c.type(1).dtype;
          const Values gates = {Plus(total * candidate, admit_grad) * SigmoidSlope(admit),
                                Plus(total * old, forget_grad) * SigmoidSlope(forget),
                                Plus(total * admit, candidate_grad) * TanhSlope(candidate),
                                Plus(hidden_grad * squashed, emit_grad) * SigmoidSlope(emit)};
          return Values{SideBySide(Rounded(gates, dtype)), Cast(total * forget, dtype)};
        },
});

// (projection, projection, memory): the hidden state, the new memory, and the four gates.
const OpDef& kLstmCell = Define({
    .name = "lstm_cell",
    .operands = 3,
    .complex = kHolomorphic,
    .infer = [](const Signature& op) { return Types(6, StateType(op, 4)); },
    .expand =
        [](const Call& c) {
          const TensorType state = StateType(c, 4);
          const auto gate = [&](int i) {
            return Gate(c.input(0), i, state.shape.back()) +
                   Gate(c.input(1), i, state.shape.back());
          };
          const Value admit = Sigmoid(gate(0));
          const Value forget = Sigmoid(gate(1));
          const Value candidate = Tanh(gate(2));
          const Value emit = Sigmoid(gate(3));
          const Value memory = (forget * c.input(2)) + (admit * candidate);
          return Rounded({emit * Tanh(memory), memory, admit, forget, candidate, emit},
                         state.dtype);
        },
    .differentiable_results = 6,
    .gradient =
        [](const Backward& b) {
          Values operands = {b.input(2)};
          for (size_t i = 1; i < 6; ++i) operands.push_back(b.output(i));
          for (size_t i = 0; i < 6; ++i) operands.push_back(GradOrZero(b, i));
          const Values grads = b.builder().Apply(kLstmCellGradient, operands);
          return Values{grads[0], grads[0], grads[1]};
        },
});

// (the hidden state's projection, that state, the three gates, the gradients of all four results):
// those of the cell's operands.
const OpDef& kGruCellGradient = Define({
    .name = "gru_cell_gradient",
    .operands = 9,
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const auto [projection, old, reset, update, candidate, hidden_grad, reset_grad,
                      update_grad, candidate_grad] = WideInputs<9>(c);
          const Value into_candidate =
              Plus(hidden_grad * (1 - update), candidate_grad) * TanhSlope(candidate);
          const Value into_reset =
              Plus(into_candidate * Gate(projection, 2, old.size(-1)), reset_grad) *
              SigmoidSlope(reset);
          const Value into_update =
              Plus(hidden_grad * (old - candidate), update_grad) * SigmoidSlope(update);
          const DType dtype = c.type(2).dtype;
          return Values{
              SideBySide(Rounded({into_reset, into_update, into_candidate}, dtype)),
              SideBySide(Rounded({into_reset, into_update, into_candidate * reset}, dtype)),
              Cast(hidden_grad * update, dtype)};
        },
});

// (projection, projection, hidden state): the new hidden state, and the three gates.
const OpDef& kGruCell = Define({
    .name = "gru_cell",
    .operands = 3,
    .complex = kHolomorphic,
    .infer = [](const Signature& op) { return Types(4, StateType(op, 3)); },
    .expand =
        [](const Call& c) {
          const TensorType state = StateType(c, 3);
          const auto gate = [&](int operand, int i) {
            return Gate(c.input(operand), i, state.shape.back());
          };
          const Value reset = Sigmoid(gate(0, 0) + gate(1, 0));
          const Value update = Sigmoid(gate(0, 1) + gate(1, 1));
          const Value candidate = Tanh(gate(0, 2) + (reset * gate(1, 2)));
          return Rounded(
              {candidate + (update * (c.input(2) - candidate)), reset, update, candidate},
              state.dtype);
        },
    .differentiable_results = 4,
    .gradient =
        [](const Backward& b) {
          Values operands = {b.input(1), b.input(2), b.output(1), b.output(2), b.output(3)};
          for (size_t i = 0; i < 4; ++i) operands.push_back(GradOrZero(b, i));
          return b.builder().Apply(kGruCellGradient, operands);
        },
});

// (projection, projection): the new hidden state. The activation's gradient reads only its result.
const OpDef& DefinePlainCell(std::string_view name, const OpDef& (*activation)(),
                             ComplexRule complex = {}) {
  return Define({
      .name = name,
      .operands = 2,
      .complex = complex,
      .infer = FloatsOnly,
      .expand =
          [=](const Call& c) { return Values{Apply(activation(), {c.input(0) + c.input(1)})}; },
      .gradient =
          [=](const Backward& b) {
            const Attrs none;
            const Call call(b.builder(), activation(), {b.output()}, none);
            const Value grad = activation().gradient({call, {{b.output()}, {b.grad()}, {true}}})[0];
            return Values{grad, grad};
          },
  });
}

// The activations are named late, since their files may not have been initialized yet.
const OpDef& kTanhCell =
    DefinePlainCell("tanh_cell", []() -> const OpDef& { return kTanh; }, kHolomorphic);
const OpDef& kReluCell = DefinePlainCell("relu_cell", []() -> const OpDef& { return kRelu; });

}  // namespace
}  // namespace lamina::ir
