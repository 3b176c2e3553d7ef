#include "frontend/graph/trace.h"

namespace lamina::frontend {
namespace {

void AddLayout(KeyWriter& key, const ir::BoundaryLayout& layout) {
  key.Add(layout.order);
  key.Add((layout.strides ? 1 : 0) + (layout.any_order ? 2 : 0));
}

}  // namespace

const ir::OpDef kLoopStart = {.name = "loop_start"};
const ir::OpDef kLoopEnd = {.name = "loop_end"};

ValueId Trace::AddValue(ir::TensorType type, Origin origin) {
  types.push_back(std::move(type));
  origins.push_back(origin);
  return static_cast<ValueId>(types.size() - 1);
}

ValueId Trace::AddInput(ir::TensorType type, ir::BoundaryLayout layout) {
  const ValueId value = AddValue(std::move(type), {Origin::Kind::kInput, inputs.size()});
  return inputs.emplace_back(value, std::move(layout)).value;
}

ValueId Trace::AddLiteral(Number number) {
  const ValueId value =
      AddValue(ir::TensorType::OfNumber(number.dtype()), {Origin::Kind::kLiteral, literals.size()});
  return literals.emplace_back(value, number).value;
}

ValueIds Trace::AddOp(Op op, const ir::Types& results) {
  op.results.clear();
  for (const ir::TensorType& type : results) {
    op.results.push_back(AddValue(type, {Origin::Kind::kOp, ops.size()}));
  }
  return ops.emplace_back(std::move(op)).results;
}

void Trace::ForEachSize(const std::function<void(Size&)>& visit) {
  const auto visit_all = [&](Shape* sizes) {
    if (sizes != nullptr) std::ranges::for_each(*sizes, std::cref(visit));
  };
  const auto visit_strides = [&](ir::BoundaryLayout& layout) {
    visit_all(layout.strides ? &*layout.strides : nullptr);
  };
  for (ir::TensorType& type : types) visit_all(&type.shape);
  for (Input& input : inputs) visit_strides(input.layout);
  for (Output& output : outputs) visit_strides(output.layout);
  for (Op& op : ops) {
    for (ir::Attr& attr : op.attrs) visit_all(std::get_if<Shape>(&attr));
  }
}

bool Trace::HasSmallTensors() const {
  constexpr int64_t kLimit = std::numeric_limits<int32_t>::max();
  const auto fits = [&](const auto& boundary) {
    const std::optional<Shape>& strides = boundary.layout.strides;
    Size span = 0;
    for (size_t dim = 0; strides && dim < strides->size(); ++dim) {
      span += (*strides)[dim] * types[boundary.value].shape[dim];
    }
    return span.value() < kLimit;
  };
  return std::ranges::all_of(inputs, fits) && std::ranges::all_of(outputs, fits) &&
         std::ranges::all_of(types,
                             [](const auto& type) { return Product(type.shape).value() < kLimit; });
}

void KeyWriter::Add(const ir::Attrs& attrs, bool with_sizes) {
  for (const ir::Attr& attr : attrs) {
    std::visit(
        [&]<typename T>(const T& value) {
          if constexpr (std::same_as<T, Shape>) {
            with_sizes ? Add(value) : Add(std::ssize(value));
          } else if constexpr (std::same_as<T, DType>) {
            Add(static_cast<int64_t>(value));
          } else if constexpr (std::same_as<T, Device>) {
            Add(value.ordinal());
          } else if constexpr (std::same_as<T, std::string>) {
            Add(static_cast<int64_t>(Hash(value).low));
          } else {
            Add(value);
          }
        },
        attr);
  }
}

Fingerprint TakeFingerprint(Trace& trace) {
  KeyWriter key;
  key.Add(Dims{std::ssize(trace.types), std::ssize(trace.inputs), std::ssize(trace.literals),
               std::ssize(trace.ops), trace.HasSmallTensors() ? 1 : 0,
               static_cast<int64_t>(ir::DefaultFloat())});
  for (const ir::TensorType& type : trace.types) {
    key.Add((type.rank() << 24) + (static_cast<int64_t>(type.dtype) << 16) +
            (type.device ? type.device->ordinal() + 1 : 0));
  }
  for (const Trace::Input& input : trace.inputs) {
    key.Add(input.value);
    AddLayout(key, input.layout);
  }
  for (const Trace::Literal& literal : trace.literals) {
    key.Add(literal.value);
    key.Add(static_cast<int64_t>(literal.number.bits()));
  }
  for (const Trace::Op& op : trace.ops) {
    key.Add(op.def);
    key.Add(op.attrs, /*with_sizes=*/false);
    key.Add(op.operands);
    key.Add((2 * int64_t{op.predicate}) + (op.checks_hold ? 1 : 0));
    // An error names its line, so the same ops from another line are another graph.
    if (op.can_fail || op.def->has_effect)
      key.Add(op.line == nullptr || op.line->layer.empty() ? op.line : op.line->without_layer);
  }
  for (const Trace::Output& output : trace.outputs) {
    key.Add(output.value);
    AddLayout(key, output.layout);
    key.Add(output.overwrite ? output.overwrite->same.value_or(-1) : -2);
    if (output.overwrite) key.Add(output.overwrite->overlapping);
  }
  for (const Trace::Safepoint& safepoint : trace.safepoints) {
    key.Add(Dims{static_cast<int64_t>(safepoint.op), std::ssize(safepoint.stores)});
    for (const auto& [output, value, order] : safepoint.stores) {
      key.Add(Dims{output, value});
      key.Add(order);
    }
  }
  Fingerprint fingerprint;
  trace.ForEachSize([&](const Size& size) {
    fingerprint.sizes.push_back(size.value());
    key.Add(size == 0 || size == 1 ? size.value() : 2);
  });
  fingerprint.structure = key.Finish();
  return fingerprint;
}

}  // namespace lamina::frontend
