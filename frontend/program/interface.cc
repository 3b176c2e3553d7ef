#include "frontend/program/interface.h"

#include "frontend/program/python_values.h"
#include "frontend/program/search.h"
#include "ir/dialect/conversions.h"
#include "ir/dialect/memory_attrs.h"
#include "ir/dialect/program_attrs.h"
#include "runtime/program/matching.h"

namespace lamina::frontend {
namespace {

using runtime::Place;
using runtime::Structure;

llvm::ArrayRef<mlir::Attribute> ArrayOn(mlir::Operation* op, llvm::StringRef name) {
  const auto array = op->getAttrOfType<mlir::ArrayAttr>(name);
  return array ? array.getValue() : llvm::ArrayRef<mlir::Attribute>();
}

std::string NameOr(llvm::ArrayRef<mlir::Attribute> names, size_t i, std::string_view stem) {
  const auto name = i < names.size() ? mlir::dyn_cast<mlir::StringAttr>(names[i]) : nullptr;
  return name ? name.str() : Str(stem, i);
}

class InterfaceReader {
 public:
  InterfaceReader(mlir::func::FuncOp function, const std::vector<runtime::Weight>& weights)
      : function_(function), weights_(weights), signature_(variant_.signature) {
    for (const auto [i, weight] : llvm::enumerate(weights)) weight_numbers_[weight.name] = i;
  }

  runtime::Variant Read() && {
    ReadInputs();
    ReadSymbols();
    ReadConditions();
    ReadOtherArguments();
    ReadResults();
    const auto draws = function_->getAttrOfType<mlir::IntegerAttr>(ir::kDrawsAttr);
    variant_.draws = draws ? draws.getValue().getSExtValue() : 0;
    Expect(variant_.draws >= 0, "cannot make a negative number of draws");
    return std::move(variant_);
  }

 private:
  template <typename... Parts>
  void Expect(bool holds, const Parts&... rule) {
    if (holds) return;
    const std::string location = ir::DescribeLocation(function_.getLoc());
    Fail(ErrorKind::kValue, "as a program, @", function_.getName().str(), " ", rule...,
         location.empty() ? "" : Str(" (at ", location, ")"));
  }

  runtime::ArrayType CallersType(const ir::Boundary& boundary) {
    const auto& [type, layout] = boundary;
    Expect(ir::IsTensor(type) && !layout.strides && std::ranges::is_sorted(layout.order),
           "must take and give only row-major tensors, and containers of those");
    const ir::TensorType tensor = ir::ImportType(type);
    return {tensor.dtype, tensor.shape};
  }

  Structure Nest(mlir::Attribute type, llvm::function_ref<Structure(mlir::Type)> leaf) {
    const auto held = mlir::dyn_cast<mlir::TypeAttr>(type);
    Expect(held != nullptr, "must list types for its flattened arguments and results");
    return ImportStructure(held.getValue(), leaf);
  }

  void ReadInputs() {
    const auto is_input = [&](unsigned i) {
      return i < function_.getNumArguments() && !function_.getArgAttr(i, ir::kWeightAttr) &&
             !function_.getArgAttr(i, ir::kRandomAttr);
    };
    const auto take = [&](mlir::Type /*nested*/) {
      const int i = static_cast<int>(signature_.inputs.size());
      Expect(is_input(i), "has fewer arguments than ", ir::kArgumentsAttr.data(), " lists");
      signature_.inputs.push_back(CallersType(ir::CallersArgument(function_, i)));
      variant_.externals.push_back({Place::Kind::kInput, i});
      return Structure{};
    };
    const auto nested = ArrayOn(function_, ir::kArgumentsAttr);
    for (size_t i = 0; i < nested.size() || is_input(signature_.inputs.size()); ++i) {
      signature_.arguments.push_back({NameOr(ArrayOn(function_, ir::kNamesAttr), i, "input"),
                                      i < nested.size() ? Nest(nested[i], take) : take(nullptr)});
    }
  }

  void ReadSymbols() {
    const auto is_given = [&](int symbol) {
      return llvm::any_of(signature_.inputs, [&](const runtime::ArrayType& type) {
        return llvm::any_of(type.sizes, [&](Size size) {
          return runtime::MultipleOfSymbol(size, symbol).has_value();
        });
      });
    };
    const auto names = ArrayOn(function_->getParentOp(), ir::kSizeNamesAttr);
    const auto ranges = ArrayOn(function_, ir::kRangesAttr);
    for (int i = 0; i < std::ssize(ranges) || is_given(i); ++i) {
      // The compiler takes a symbol to be neither 0 nor 1.
      const Dims ends = i < std::ssize(ranges) ? ir::ImportInts(ranges[i]) : Dims{2, INT32_MAX};
      signature_.size_names.push_back(NameOr(names, i, "s"));
      Expect(ends.size() == 2 && ends[0] > 0 &&
                 (ends[0] == ends[1] || (ends[0] < ends[1] && is_given(i))),
             "needs a range for ", signature_.size_names.back(),
             ", and an input that gives its value");
      variant_.region.ranges.push_back({ends[0], ends[1]});
    }
  }

  void ReadConditions() {
    const mlir::Attribute listed = function_->getAttr(ir::kConditionsAttr);
    Expect(!listed || mlir::isa<mlir::ArrayAttr>(listed), "must have its conditions in a list");
    const Shape symbols = SymbolsOf(variant_.region);
    for (const mlir::Attribute each : ArrayOn(function_, ir::kConditionsAttr)) {
      const auto text = mlir::dyn_cast<mlir::StringAttr>(each);
      Expect(text != nullptr, "must have a string for each condition");
      const runtime::Condition condition = runtime::ParseCondition(text.getValue());
      try {
        condition.size.Substitute(std::span<const Size>(symbols));
      } catch (const Error&) {
        Expect(false, "has a condition on a size that no input gives: ", text.str());
      }
      variant_.region.conditions.push_back(condition);
    }
  }

  Place PlaceInWeight(mlir::Attribute name, const ir::Boundary& boundary, Size offset) {
    const auto& [type, layout] = boundary;
    const auto text = mlir::dyn_cast<mlir::StringAttr>(name);
    const auto found = weight_numbers_.find(text ? text.str() : "");
    Expect(found != weight_numbers_.end(), "names a weight that ", ir::kWeightsAttr.data(),
           " lacks");
    const runtime::Array& weight = weights_[found->second].array;
    const ir::TensorType view = ir::ImportType(type);
    const Shape strides = layout.Strides(view.shape);
    Expect(!view.is_number() && view.dtype == weight.dtype && strides.size() == view.shape.size(),
           "must use the weight '", found->first, "' as a tensor of ", weight.dtype);
    Size last = offset;
    for (const auto [size, stride] : llvm::zip(view.shape, strides)) last += (size - 1) * stride;
    for (const auto end : {&runtime::SizeRange::least, &runtime::SizeRange::most}) {
      Dims symbols;
      for (const runtime::SizeRange& range : variant_.region.ranges) symbols.push_back(range.*end);
      Expect(offset.Evaluate(symbols) >= 0 &&
                 last.Evaluate(symbols) < weight.bytes() / ItemSize(weight.dtype),
             "reaches outside the weight '", found->first, "', which has sizes ", weight.sizes);
    }
    return {Place::Kind::kWeight, static_cast<int>(found->second), offset * ItemSize(weight.dtype)};
  }

  void ReadOtherArguments() {
    for (unsigned i = signature_.inputs.size(); i < function_.getNumArguments(); ++i) {
      const mlir::Type type = function_.getArgumentTypes()[i];
      if (const mlir::Attribute weight = function_.getArgAttr(i, ir::kWeightAttr)) {
        const mlir::Attribute start = function_.getArgAttr(i, ir::kOffsetAttr);
        const Size offset = start ? Product(ir::ImportSizes(start)) : 0;
        variant_.externals.push_back(
            PlaceInWeight(weight, ir::CallersArgument(function_, i), offset));
        continue;
      }
      const auto part = function_.getArgAttrOfType<mlir::StringAttr>(i, ir::kRandomAttr);
      Expect(part && type.isInteger(64), "must take its inputs before its weights");
      variant_.numbers.push_back(part.getValue() == "seed" ? runtime::RunNumber::kRandomSeed
                                                           : runtime::RunNumber::kRandomOffset);
    }
  }

  bool HasOutputLeft() {
    return next_result_ < function_.getNumResults() &&
           !ir::OutputOverwrite(function_, next_result_);
  }

  // `leaf` is an entry of `lamina.leaves` for a tensor, or null.
  Structure TakeOutput(mlir::Attribute leaf) {
    if (const auto argument = mlir::dyn_cast_if_present<mlir::IntegerAttr>(leaf)) {
      const uint64_t input = argument.getValue().getLimitedValue();
      Expect(input < signature_.inputs.size(), "passes on an input that it does not have");
      signature_.outputs.push_back(signature_.inputs[input]);
      variant_.outputs.push_back({Place::Kind::kInput, static_cast<int>(input)});
      return {};
    }
    Expect(HasOutputLeft(), "has fewer results than ", ir::kLeavesAttr.data(), " lists");
    variant_.outputs.push_back({Place::Kind::kNew, static_cast<int>(signature_.outputs.size())});
    variant_.externals.push_back(variant_.outputs.back());
    signature_.outputs.push_back(CallersType(ir::CallersResult(function_, next_result_)));
    ++next_result_;
    return {};
  }

  void ReadResults() {
    auto leaves = ArrayOn(function_, ir::kLeavesAttr);
    std::vector<Structure> values;
    for (const mlir::Attribute nested : ArrayOn(function_, ir::kResultsAttr)) {
      values.push_back(Nest(nested, [&](mlir::Type type) {
        Expect(!leaves.empty(), "needs an entry in ", ir::kLeavesAttr.data(), " for each leaf");
        const mlir::Attribute leaf = std::exchange(leaves, leaves.drop_front()).front();
        return ir::IsTensor(type) ? TakeOutput(leaf) : ImportConstant(leaf);
      }));
    }
    while (HasOutputLeft()) values.push_back(TakeOutput(nullptr));
    ReadWrites();

    const mlir::Attribute listed = function_->getAttr(ir::kUpdatesAttr);
    const Dims updated = listed ? ir::ImportInts(listed) : Dims{};
    Expect(updated.size() <= values.size(), "needs a result for each argument that it updates");
    const size_t own_count = values.size() - updated.size();
    for (const auto [i, argument] : llvm::enumerate(updated)) {
      Structure& value = values[own_count + i];
      Expect(argument >= 0 && argument < std::ssize(signature_.arguments) && value.is_container() &&
                 value.kind == signature_.arguments[argument].structure.kind,
             "can update only a container argument, and must keep its kind");
      signature_.updates.push_back({static_cast<int>(argument), std::move(value)});
    }
    values.resize(own_count);
    signature_.result = own_count == 1
                            ? values.front()
                            : Structure{.kind = Structure::Kind::kTuple, .items = values};
  }

  void ReadWrites() {
    for (unsigned i = next_result_; i < function_.getNumResults(); ++i) {
      const std::optional<ir::Overwrite> overwrite = ir::OutputOverwrite(function_, i);
      Expect(overwrite.has_value(), "must give its results before what it overwrites");
      const ir::Boundary written = ir::CallersResult(function_, i);
      Expect(llvm::all_of(overwrite->overlapping,
                          [&](uint64_t input) { return input < function_.getNumArguments(); }) &&
                 (!overwrite->same || overwrite->overlapping.contains(*overwrite->same)),
             "overwrites an argument that it does not have");
      if (const mlir::Attribute weight = function_.getResultAttr(i, ir::kWeightAttr)) {
        variant_.externals.push_back(PlaceInWeight(weight, written, 0));
        continue;
      }
      const int64_t input = overwrite->same.value_or(INT64_MAX);
      Expect(input < std::ssize(signature_.inputs) &&
                 Product(CallersType(written).sizes) == Product(signature_.inputs[input].sizes) &&
                 ir::ImportType(written.type).dtype == signature_.inputs[input].dtype,
             "can overwrite only a weight, or an input as a whole");
      variant_.externals.push_back({Place::Kind::kInput, static_cast<int>(input)});
      variant_.written_inputs.push_back(static_cast<int>(input));
    }
  }

  mlir::func::FuncOp function_;
  const std::vector<runtime::Weight>& weights_;
  std::map<std::string, size_t> weight_numbers_;
  runtime::Variant variant_;
  runtime::Signature& signature_;
  unsigned next_result_ = 0;
};

}  // namespace

runtime::Variant ReadInterface(mlir::func::FuncOp function,
                               const std::vector<runtime::Weight>& weights) {
  return InterfaceReader(function, weights).Read();
}

}  // namespace lamina::frontend
