// Reading the index of a `getitem` or `setitem`, and the steps that resolve one. Typing and
// resolving read an index through the same functions, so they cannot disagree.
#pragma once

#include <optional>

#include "ir/dialect/dialect.h"
#include "ir/ops/subscript.h"

namespace lamina::passes {

// The elements of a list, tuple or dict that was built in the graph.
std::optional<mlir::ValueRange> ElementsOf(mlir::Value container);

// The positions of a list, tuple or dict that a constant index names.
struct Selection {
  Dims positions;  // Empty for a key that the dict does not have.
  bool is_slice = false;
  // For a slice with a step of 1, which may be assigned any number of elements: where they go.
  std::optional<int64_t> splice_at;
  mlir::Attribute key;  // For a dict.
};
// Absent unless the index is constant. Raises Python's error for one that the container refuses.
std::optional<Selection> Select(mlir::Type container, mlir::Value index);

// Python's `items[selection] = assigned`, on types or on values. For an index that is no slice,
// `assigned` is the one new element.
template <typename T>
llvm::SmallVector<T> Assign(llvm::SmallVector<T> items, const Selection& selection,
                            llvm::ArrayRef<T> assigned) {
  if (selection.splice_at) {
    auto* first = items.begin() + *selection.splice_at;
    items.insert(items.erase(first, first + selection.positions.size()), assigned.begin(),
                 assigned.end());
  } else if (selection.key && selection.positions.empty()) {
    items.push_back(assigned.front());
  } else {
    Require(assigned.size() == selection.positions.size(), ErrorKind::kValue,
            "attempt to assign sequence of size ", assigned.size(), " to extended slice of size ",
            selection.positions.size());
    for (size_t i = 0; i < assigned.size(); ++i) items[selection.positions[i]] = assigned[i];
  }
  return items;
}

// The keys of a dict after an assignment to `selection`.
mlir::ArrayAttr KeysAfter(ir::DictType dict, const Selection& selection);

// The key that a value spells; null unless it is constant.
mlir::Attribute ConstantKey(mlir::Value value);
// As in Python, 1, 1.0 and True are one key.
bool IsSameKey(mlir::Attribute a, mlir::Attribute b);

// Whether the type is that of a number, or of a tensor with one element, which stands for one.
bool IsScalar(mlir::Type type);

// A type as an error shows it.
std::string Describe(mlir::Type type);

// The type of the tensor that a value spells: a tensor, a number, or nested lists and tuples of
// those. Absent if one of them was not built in the graph. Raises for any other value.
std::optional<ir::TensorType> SpelledTensorType(mlir::Value value, Device device);

// The masks and integer tensors of a subscript broadcast together, each mask as the vector of its
// true positions. The last size of that broadcast is the subscript's *length*.
struct TensorSubscript {
  struct Index {
    mlir::Value value;  // A tensor, or what spells one.
    ir::TensorType type;
    std::optional<Size> length;  // Absent for a mask whose count depends on data.

    bool is_mask() const { return type.dtype == DType::kBool; }
    // How many dimensions of the view it takes.
    int64_t dim_count() const { return is_mask() ? std::max<int64_t>(type.rank(), 1) : 1; }
  };

  ir::Subscript parsed;
  ir::TensorType view;
  std::vector<Index> indices;

  // Absent if it depends on data.
  std::optional<Size> KnownLength() const;
  // Each dimension of the view that an index takes.
  Dims IndexedDims() const;
  // The type of what the subscript selects, if it has that length.
  ir::TensorType SelectedType(Size length) const;
};
// Absent if the index holds a slice or a container that is not known yet.
std::optional<TensorSubscript> ReadTensorSubscript(const ir::TensorType& tensor, mlir::Value index);

// A tensor in a shape that it may turn out to have, for use after a check that it does. Its last
// elements are repeated if it does not, since a kernel may read it before that check raises.
ir::Value AssumeShape(ir::Value tensor, const Shape& shape);

// Gives a subscript's result its type, or checks the declared one, as far as data does not decide.
// Needs typed operands.
void InferSubscript(mlir::Operation* op);

// Each of these takes a subscript with typed operands that `InferSubscript` has seen, and tells
// whether it has rewritten it. What it leaves in its place may hold simpler subscripts.
bool ResolveTensorSubscript(mlir::Operation* op);
// For a list, tuple or dict under a constant index.
bool ResolveConstantSubscript(mlir::Operation* op);
// For a list, tuple or dict under an index that depends on data, and for any index with a choice.
bool ResolveTracedSubscript(mlir::Operation* op);

// A *choice* is a string or slice that depends on data. No kernel can hold one, so it stays a
// marked `getitem` of a tuple, at a position in range, until the subscripts that use it are gone.
bool IsChoice(mlir::Operation* op);

}  // namespace lamina::passes
