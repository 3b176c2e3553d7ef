// What the IR of a program says about its caller. A graph of graph mode has none of this.
//
// The module has a function for each variant of the program. Its arguments are the caller's values,
// then the weights, then the numbers of the random stream. Its results are the caller's result,
// then the updated containers, then the new contents of the inputs and weights that it writes to.
// An attribute that names an argument by number counts the tensors of a container one by one.
#pragma once

#include <optional>

#include "ir/dialect/dialect.h"

namespace lamina::ir {

// On the module.
inline constexpr llvm::StringLiteral kSizeNamesAttr = "lamina.sizes";  // For s0, s1, ...
// In printed IR, by name: the value of each weight, or only its type.
inline constexpr llvm::StringLiteral kWeightsAttr = "lamina.weights";
inline constexpr llvm::StringLiteral kDefaultFloatAttr = "lamina.default_float";  // Unless "f32".

// On a function.
inline constexpr llvm::StringLiteral kRangesAttr = "lamina.ranges";  // [least, most] by symbol.
// What else the sizes must satisfy, such as "s0 - 2*floordiv(s0, 2) == 0".
inline constexpr llvm::StringLiteral kConditionsAttr = "lamina.conditions";
inline constexpr llvm::StringLiteral kNamesAttr = "lamina.names";  // Of the caller's values.
// Which of the caller's values the updated containers are.
inline constexpr llvm::StringLiteral kUpdatesAttr = "lamina.updates";
inline constexpr llvm::StringLiteral kDrawsAttr = "lamina.draws";  // Offsets that a run uses.
// The types that the first arguments and results had before they were flattened.
inline constexpr llvm::StringLiteral kArgumentsAttr = "lamina.arguments";
inline constexpr llvm::StringLiteral kResultsAttr = "lamina.results";
// For each leaf of those results: the value of a constant, or, for a tensor, the number of the
// argument that it is, or `unit` if it is the next result.
inline constexpr llvm::StringLiteral kLeavesAttr = "lamina.leaves";

// On an argument that shows a weight, or a result that overwrites one: its name.
inline constexpr llvm::StringLiteral kWeightAttr = "lamina.weight";
// On such an argument: [the first element that it shows], unless that is 0.
inline constexpr llvm::StringLiteral kOffsetAttr = "lamina.offset";
inline constexpr llvm::StringLiteral kRandomAttr = "lamina.random";  // "seed" or "offset".

// The types in a list, tuple or dict; absent for any other type.
inline std::optional<llvm::ArrayRef<mlir::Type>> ItemTypes(mlir::Type type) {
  if (const auto list = mlir::dyn_cast<ListType>(type)) return list.getElements();
  if (const auto dict = mlir::dyn_cast<DictType>(type)) return dict.getValues();
  if (const auto tuple = mlir::dyn_cast<mlir::TupleType>(type)) return tuple.getTypes();
  return std::nullopt;
}

}  // namespace lamina::ir
