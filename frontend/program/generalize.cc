#include "frontend/program/generalize.h"

#include <unordered_map>

#include "frontend/program/difference.h"

namespace lamina::frontend {
namespace {

using Samples = std::span<const std::shared_ptr<const Sample>>;

template <typename Read>
auto Collect(Samples samples, const Read& read) {
  std::vector<decltype(read(*samples.front()))> values;
  values.reserve(samples.size());
  for (const auto& sample : samples) values.push_back(read(*sample));
  return values;
}

class Generalizer {
 public:
  explicit Generalizer(Samples samples)
      : samples_(samples),
        trace_(samples.front()->trace),
        fit_(Collect(samples, [](const Sample& sample) { return sample.symbols; })) {
    std::vector<Size*> slots;
    trace_.ForEachSize([&](Size& size) { slots.push_back(&size); });
    std::vector<SizeFit::Values> columns(slots.size());
    for (const auto& sample : samples) {
      auto column = columns.begin();
      Trace(sample->trace).ForEachSize([&](Size size) { column++->push_back(size.value()); });
    }
    for (size_t i = 0; i < slots.size(); ++i) {
      if (std::ranges::count(columns[i], slots[i]->value()) == std::ssize(samples)) continue;
      unsolved_[slots[i]] = std::move(columns[i]);
    }
  }

  // In the order of the ops, so that a size is sought among those that Python has seen before it.
  GeneralTrace Run() && {
    for (Trace::Op& op : trace_.ops) SolveOp(op);
    trace_.ForEachSize([&](Size& size) { Solve(size, nullptr); });
    std::vector<InputFormula> formulas;
    formulas.reserve(trace_.inputs.size());
    for (size_t input = 0; input < trace_.inputs.size(); ++input)
      formulas.push_back(FormulaOf(input));
    return {std::move(trace_), std::move(formulas)};
  }

 private:
  [[noreturn]] static void FailToFit(std::string_view what, const SourceLine* line) {
    Fail(ErrorKind::kRuntime, what, At(line),
         " depends on a dynamic size in a way that a program cannot compute");
  }

  void Solve(Size& size, const SourceLine* line, std::optional<Size> guess = std::nullopt) {
    const auto entry = unsolved_.find(&size);
    if (entry == unsolved_.end()) return;
    const std::optional<Size> found = fit_.Find(entry->second, guess);
    if (!found) FailToFit("a size", line);
    size = *found;
    unsolved_.erase(entry);
  }

  void SolveOp(Trace::Op& op) {
    ir::TypeRefs operands;
    for (const ValueId operand : op.operands) {
      for (Size& size : trace_.types[operand].shape) Solve(size, op.line);
      operands.push_back(&trace_.types[operand]);
    }
    for (ir::Attr& attr : op.attrs) {
      if (auto* sizes = std::get_if<Shape>(&attr)) {
        for (Size& size : *sizes) Solve(size, op.line);
      }
    }
    const auto is_unsolved = [&](ValueId result) {
      return std::ranges::any_of(trace_.types[result].shape,
                                 [&](const Size& size) { return unsolved_.contains(&size); });
    };
    if (std::ranges::none_of(op.results, is_unsolved)) return;
    const bool is_mark = op.def == &kLoopStart || op.def == &kLoopEnd;
    const ir::Types inferred = is_mark ? ir::Types() : ir::Infer({*op.def, operands, op.attrs});
    for (size_t i = 0; i < op.results.size(); ++i) {
      Shape& shape = trace_.types[op.results[i]].shape;
      for (size_t dim = 0; dim < shape.size(); ++dim)
        Solve(shape[dim], op.line, is_mark ? std::optional<Size>() : inferred[i].shape[dim]);
    }
  }

  InputFormula FormulaOf(size_t input) {
    const auto line = [&] { return FirstLineWith(trace_, trace_.inputs[input].value); };
    const auto of = [&](const auto& read) {
      return Collect(samples_,
                     [&](const Sample& sample) { return read(sample.sources[input], sample); });
    };
    const auto is_constant = [](const auto& values) {
      return std::ranges::count(values, values.front()) == std::ssize(values);
    };
    if (samples_.front()->sources[input].kind != Sample::Source::Kind::kNumber) {
      const auto offset =
          fit_.Find(of([](const auto& source, const auto&) { return source.offset; }));
      if (!offset) FailToFit("the start of a slice", line());
      return *offset;
    }

    const auto numbers = of([](const auto& source, const auto&) { return source.number; });
    if (is_constant(numbers)) return numbers.front();
    for (const auto base : {runtime::RunNumber::kRandomSeed, runtime::RunNumber::kRandomOffset}) {
      const auto shifts = of([&](const auto& source, const Sample& sample) {
        return source.number.bits() - (base == runtime::RunNumber::kRandomSeed
                                           ? sample.random.seed
                                           : sample.random.offset);
      });
      if (is_constant(shifts)) return RandomNumber{base, static_cast<int64_t>(shifts.front())};
    }
    // The first two samples have the same sizes.
    Require(numbers[0] == numbers[1], ErrorKind::kRuntime, "a Python number", At(line()),
            " changes from call to call, from ", numbers[0], " to ", numbers[1],
            ". A program can keep such state only in a tensor");
    if (numbers.front().is_float()) {
      const auto real =
          fit_.Find(of([](const auto& source, const auto&) { return source.number.ToDouble(); }));
      if (real) return *real;
    } else if (numbers.front().dtype() == DType::kInt64) {
      const auto whole =
          fit_.Find(of([](const auto& source, const auto&) { return source.number.ToInt(); }));
      if (whole) return *whole;
    }
    FailToFit("a Python number", line());
  }

  Samples samples_;
  Trace trace_;
  SizeFit fit_;
  std::unordered_map<const Size*, SizeFit::Values> unsolved_;  // The sizes of `trace_` that vary.
};

}  // namespace

GeneralTrace Generalize(Samples samples) {
  Require(samples.size() >= 2 && samples[0]->symbols == samples[1]->symbols, ErrorKind::kValue,
          "a program needs two samples of the same sizes first");
  for (const auto& sample : samples) {
    Require(sample->structure == samples.front()->structure &&
                sample->symbols.size() == samples.front()->symbols.size(),
            ErrorKind::kValue, "the samples of a program must have one structure");
  }
  return Generalizer(samples).Run();
}

}  // namespace lamina::frontend
