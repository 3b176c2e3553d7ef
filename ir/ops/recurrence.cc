// One direction of a recurrent layer, over all steps at once. Only an LSTM changes its memory.
//
// The backward pass is linear, with *slopes* that the forward pass leaves for each step:
//   RNN   the activation's derivative
//   GRU   from the new hidden state to the three gates of its projection, to the input's candidate
//         gate, and to the old hidden state
//   LSTM  from the new memory to the first three gates, from the new hidden state to the last gate
//         and to the new memory, and from the new memory to the old
//
// The formulas here unroll the loop, so they need a static number of steps.
#include <utility>

#include "ir/ops/batching.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/library.h"
#include "ir/ops/reductions.h"
#include "ir/ops/views.h"
#include "runtime/library_call.h"

namespace lamina::ir {
namespace {

using runtime::Cell;

constexpr int kProjections = 0;
constexpr int kWeight = 1;
constexpr int kBias = 2;
constexpr int kHidden = 3;
constexpr int kMemory = 4;

Cell CellOf(const Signature& op) { return static_cast<Cell>(op.Int("cell")); }

// With so many parts for each sequence at each step.
TensorType ForAllSteps(const Signature& op, int64_t parts) {
  const Shape& state = op.type(kHidden).shape;
  return op.type(kHidden).With(Shape{op.type(kProjections).shape[0], state[1], state[2] * parts});
}

// `more` is what follows the operands of the forward pass.
void CheckOperands(const Signature& op, Types (*more)(const Signature&)) {
  const TensorType& hidden = op.type(kHidden);
  op.Require(op.Int("cell") >= 0 && CellOf(op) <= Cell::kLstm && IsFloat(hidden.dtype) &&
                 hidden.rank() == 3 && op.type(kProjections).rank() == 3 &&
                 op.type(kProjections).shape[0] != 0,
             "takes a cell from 0 to 3, at least one step, and floating-point tensors of three "
             "dimensions, but got ",
             op.Int("cell"), ", ", op.type(kProjections), " and ", hidden);
  const Size gates = hidden.shape[2] * GatesOf(CellOf(op));
  const TensorType state = hidden.With(Shape{1, hidden.shape[1], hidden.shape[2]});
  Types wanted = {ForAllSteps(op, GatesOf(CellOf(op))), hidden.With(Shape{gates, hidden.shape[2]}),
                  hidden.With(Shape{gates}), state, state};
  for (const TensorType& type : more(op)) wanted.push_back(type);
  for (size_t i = 0; i < wanted.size(); ++i) {
    op.Require(op.type(i).dtype == wanted[i].dtype && MayEqual(op.type(i).shape, wanted[i].shape),
               "operand ", i, " must be ", wanted[i], ", but is ", op.type(i));
  }
}

Value Part(const Signature& op, Value x, int64_t first, int64_t count = 1) {
  const Size width = op.type(kHidden).shape[2];
  return Slice(x, 2, width * first, width * count);
}

Value SideBySide(const Values& parts) { return Apply(kCat, parts, {2}); }

// Calls `body(step)` in the order of the loop or against it, and stacks each of the values it
// gives.
template <typename Body>
Values Unroll(const Signature& op, bool is_backward, const Body& body) {
  const Size steps = op.type(kProjections).shape[0];
  op.Require(steps.is_static(), "can be unrolled only for a static number of steps");
  std::vector<Values> stacks;
  for (int64_t turn = 0; turn < steps.value(); ++turn) {
    const int64_t step = is_backward == op.Flag("reverse") ? turn : steps.value() - 1 - turn;
    const Values values = body([step](Value x) { return Slice(x, 0, step, 1); });
    stacks.resize(values.size(), Values(steps.value()));
    for (size_t i = 0; i < values.size(); ++i) stacks[i][step] = values[i];
  }
  Values stacked;
  for (const Values& stack : stacks) stacked.push_back(Apply(kCat, stack, {0}));
  return stacked;
}

Values UnrollForward(const Call& c) {
  Value hidden = c.input(kHidden);
  Value memory = c.input(kMemory);
  const Values all = Unroll(c, false, [&](const auto& now) -> Values {
    const Value from_input = now(c.input(kProjections));
    const Value from_hidden = Matmul(hidden, Transpose(c.input(kWeight), 0, 1)) + c.input(kBias);
    const auto gate = [&](int i) { return Part(c, from_input, i) + Part(c, from_hidden, i); };
    if (CellOf(c) == Cell::kTanh) {
      hidden = Tanh(gate(0));
      return {hidden, 1 - (hidden * hidden)};
    }
    if (CellOf(c) == Cell::kRelu) {
      hidden = Apply(kRelu, {gate(0)});
      return {hidden, Cast(Ne(hidden, 0), hidden.dtype())};
    }
    const Value first = Sigmoid(gate(0));
    const Value second = Sigmoid(gate(1));
    if (CellOf(c) == Cell::kGru) {
      const Value candidate = Tanh(Part(c, from_input, 2) + (first * Part(c, from_hidden, 2)));
      const Value change = hidden - candidate;
      const Value slope = (1 - second) * (1 - (candidate * candidate));
      hidden = candidate + (second * change);
      return {hidden, SideBySide({slope * Part(c, from_hidden, 2) * first * (1 - first),
                                  change * second * (1 - second), slope * first, slope, second})};
    }
    const Value candidate = Tanh(gate(2));
    const Value emit = Sigmoid(gate(3));
    const Value old = std::exchange(memory, (second * memory) + (first * candidate));
    const Value squashed = Tanh(memory);
    hidden = emit * squashed;
    return {hidden, SideBySide({candidate * first * (1 - first), old * second * (1 - second),
                                first * (1 - (candidate * candidate)), squashed * emit * (1 - emit),
                                emit * (1 - (squashed * squashed)), second})};
  });
  return {all[0], memory, all[1]};
}

Values UnrollBackward(const Call& c, Value slopes, Value given, Value memory) {
  Value hidden = ZerosLike(memory);
  const Cell cell = CellOf(c);
  const Values all = Unroll(c, true, [&](const auto& now) -> Values {
    const auto slope = [&](int64_t i) { return Part(c, now(slopes), i); };
    const Value total = now(given) + hidden;
    if (cell == Cell::kLstm) memory = memory + (total * slope(4));
    Values gates;
    for (int64_t i = 0; i < GatesOf(cell); ++i)
      gates.push_back((cell == Cell::kLstm && i < 3 ? memory : total) * slope(i));
    const Value of_gates = SideBySide(gates);
    hidden = Matmul(of_gates, c.input(kWeight));
    if (cell == Cell::kGru) hidden = hidden + (total * slope(4));
    if (cell == Cell::kLstm) memory = memory * slope(5);
    return {of_gates, total};
  });
  return {all[0], all[1], hidden, memory};
}

Values RecurrenceGradient(const Backward& b) {
  const Value slopes = b.is_differentiated() ? UnrollForward(b)[2] : b.output(2);
  Values operands = b.inputs();
  for (const Value more : {slopes, b.grad(0), b.grad(1)}) operands.push_back(more);
  const Values found = b.is_differentiated()
                           ? UnrollBackward(b, slopes, b.grad(0), b.grad(1))
                           : b.builder().Apply(kRecurrenceGradient, operands, b.attrs());
  const Value of_gates = found[0];
  const auto of_projections = [&] {
    return CellOf(b) != Cell::kGru
               ? of_gates
               : SideBySide({Part(b, of_gates, 0, 2), found[1] * Part(b, slopes, 3)});
  };
  const auto of_weight = [&] {
    const bool is_reversed = b.Flag("reverse");
    const Value earlier = Slice(b.output(0), 0, is_reversed ? 1 : 0, of_gates.size(0) - 1);
    const Value before = Apply(
        kCat, is_reversed ? Values{earlier, b.input(kHidden)} : Values{b.input(kHidden), earlier},
        {0});
    const auto rows = [](Value x) { return Reshape(x, {x.size(0) * x.size(1), x.size(2)}); };
    return Apply(kGemm, {Transpose(rows(of_gates), 0, 1), rows(before)});
  };
  return b.Each(
      of_projections, of_weight, [&] { return Sum(of_gates, {0, 1}, Reduced::kDrop); },
      [&] { return found[2]; }, [&] { return found[3]; });
}

// The samples become more sequences.
Values BatchRecurrence(const Batched& b) {
  b.Require(!b.is_batched(kWeight) && !b.is_batched(kBias), "vmap cannot batch its weights");
  Values operands = b.inputs();
  for (size_t i = 0; i < b.count(); ++i) {
    const Shape& shape = b.sample().type(i).shape;
    if (shape.size() == 3)
      operands[i] =
          Reshape(Transpose(b.Expanded(i), 0, 1), {shape[0], b.size() * shape[1], shape[2]});
  }
  Values results = b.builder().Apply(b.op(), operands, b.attrs());
  const Size batch = b.sample().type(kHidden).shape[1];
  for (Value& result : results)
    result = Transpose(Reshape(result, {result.size(0), b.size(), batch, result.size(2)}), 0, 1);
  return results;
}

}  // namespace

const OpDef& kRecurrence = Define({
    .name = "recurrence",
    .kind = OpKind::kLibrary,
    .operands = 5,
    .attrs = {{"cell"}, {"reverse"}},
    .infer =
        [](const Signature& op) {
          CheckOperands(op, [](const Signature&) { return Types{}; });
          return Types{ForAllSteps(op, 1), op.type(kMemory), ForAllSteps(op, SlopesOf(CellOf(op)))};
        },
    .expand = UnrollForward,
    .differentiable_results = 2,
    .gradient = RecurrenceGradient,
    .batch = BatchRecurrence,
});

// It takes all operands of the forward pass, which second derivatives need to have been saved.
const OpDef& kRecurrenceGradient = Define({
    .name = "recurrence_gradient",
    .kind = OpKind::kLibrary,
    .operands = 8,
    .attrs = {{"cell"}, {"reverse"}},
    .infer =
        [](const Signature& op) {
          CheckOperands(op, [](const Signature& it) {
            return Types{ForAllSteps(it, SlopesOf(CellOf(it))), ForAllSteps(it, 1),
                         it.type(kMemory)};
          });
          return Types{op.type(kProjections), ForAllSteps(op, 1), op.type(kHidden),
                       op.type(kMemory)};
        },
    .expand = [](const Call& c) { return UnrollBackward(c, c.input(5), c.input(6), c.input(7)); },
    .batch = BatchRecurrence,
});

}  // namespace lamina::ir
