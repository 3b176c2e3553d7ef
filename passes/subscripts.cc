#include "passes/subscripts.h"

#include "ir/dialect/conversions.h"
#include "ir/dialect/program_attrs.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"

namespace lamina::passes {
namespace {

std::optional<int64_t> ConstantInt(mlir::Value value) {
  const std::optional<Number> number = ir::ConstantNumber(value);
  return number && !number->is_float() ? std::optional(number->ToInt()) : std::nullopt;
}

std::optional<ir::Range> ConstantRange(mlir::Value value) {
  auto slice = value.getDefiningOp<ir::SliceOp>();
  if (!slice) return std::nullopt;
  const auto bound = [](mlir::IntegerAttr attribute) {
    return attribute ? std::optional(attribute.getInt()) : std::nullopt;
  };
  return ir::Range{bound(slice.getStartAttr()), bound(slice.getStopAttr()),
                   bound(slice.getStepAttr())};
}

// Wide enough to hold every i64 and every f64 exactly.
std::optional<long double> NumericValue(mlir::Attribute key) {
  if (const auto flag = mlir::dyn_cast<mlir::BoolAttr>(key)) return flag.getValue();
  if (const auto whole = mlir::dyn_cast<mlir::IntegerAttr>(key)) return whole.getInt();
  if (const auto real = mlir::dyn_cast<mlir::FloatAttr>(key)) return real.getValueAsDouble();
  return std::nullopt;
}

// A dict keeps the spelling of a key that came first.
std::optional<Selection> SelectKey(ir::DictType dict, mlir::Value index) {
  Selection selection{.key = ConstantKey(index)};
  if (!selection.key) return std::nullopt;
  const auto* found = llvm::find_if(
      dict.getKeys(), [&](mlir::Attribute key) { return IsSameKey(key, selection.key); });
  if (found == dict.getKeys().end()) return selection;
  return Selection{.positions = {found - dict.getKeys().begin()}, .key = *found};
}

std::optional<Selection> SelectPositions(std::string_view kind, int64_t length, mlir::Value index) {
  if (const std::optional<int64_t> position = ConstantInt(index)) {
    Require(*position >= -length && *position < length, ErrorKind::kIndex, kind, " index ",
            *position, " is out of range for length ", length);
    return Selection{.positions = {*position < 0 ? *position + length : *position}};
  }
  const std::optional<ir::Range> range = ConstantRange(index);
  if (!range) {
    const mlir::Type type = index.getType();
    if (IsScalar(type) ? !IsFloatOrComplex(ir::TypeOf(index).dtype)
                       : mlir::isa<ir::SliceType>(type))
      return std::nullopt;
    Fail(ErrorKind::kType, kind, " indices must be integers or slices, but got ", Describe(type));
  }
  const ir::SliceBounds bounds = ir::ResolveRange(*range, length);
  Selection selection{.is_slice = true};
  if (bounds.step == 1) selection.splice_at = bounds.start.value();
  for (int64_t i = 0; i < bounds.count.value(); ++i) {
    selection.positions.push_back(bounds.start.value() + (i * bounds.step));
  }
  return selection;
}

// Whether the type is that of a number, or of nested lists and tuples of numbers.
bool SpellsNumbers(mlir::Type type) {
  const auto items = ir::ItemTypes(type);
  return items ? llvm::all_of(*items, SpellsNumbers) : ir::IsNumber(type);
}

// A tuple has a part for each dimension. As in PyTorch, so has a list that holds more than numbers.
llvm::SmallVector<mlir::Value> PartsOf(mlir::Value index) {
  const bool is_tuple =
      mlir::isa<mlir::TupleType>(index.getType()) ||
      (mlir::isa<ir::ListType>(index.getType()) && !SpellsNumbers(index.getType()));
  if (!is_tuple) return {index};
  return llvm::SmallVector<mlir::Value>(index.getDefiningOp()->getOperands());
}

// How many elements of a mask are true, if all are constants.
std::optional<int64_t> ConstantCount(mlir::Value mask) {
  const std::optional<mlir::ValueRange> rows = ElementsOf(mask);
  if (!rows) return ConstantInt(mask);
  int64_t count = 0;
  for (const mlir::Value row : *rows) {
    const std::optional<int64_t> in_row = ConstantCount(row);
    if (!in_row) return std::nullopt;
    count += *in_row;
  }
  return count;
}

std::optional<Size> LengthOf(mlir::Value index, const ir::TensorType& type) {
  if (type.dtype != DType::kBool) return type.rank() == 0 ? Size(1) : type.shape.back();
  if (type.is_empty()) return Size(0);
  return ConstantCount(index);
}

}  // namespace

std::optional<mlir::ValueRange> ElementsOf(mlir::Value container) {
  mlir::Operation* op = container.getDefiningOp();
  if (!mlir::isa_and_present<ir::ListOp, ir::TupleOp, ir::DictOp>(op)) return std::nullopt;
  return op->getOperands();
}

std::optional<Selection> Select(mlir::Type container, mlir::Value index) {
  if (const auto dict = mlir::dyn_cast<ir::DictType>(container)) return SelectKey(dict, index);
  if (const auto list = mlir::dyn_cast<ir::ListType>(container)) {
    return SelectPositions("list", std::ssize(list.getElements()), index);
  }
  return SelectPositions("tuple", std::ssize(mlir::cast<mlir::TupleType>(container)), index);
}

mlir::ArrayAttr KeysAfter(ir::DictType dict, const Selection& selection) {
  return mlir::ArrayAttr::get(
      dict.getContext(),
      Assign<mlir::Attribute>(llvm::to_vector(dict.getKeys()), selection, selection.key));
}

mlir::Attribute ConstantKey(mlir::Value value) {
  // As a key, `unit` is None.
  if (mlir::isa<ir::EllipsisType>(value.getType())) return nullptr;
  if (auto constant = value.getDefiningOp<ir::ConstantOp>()) return constant.getValue();
  auto tuple = value.getDefiningOp<ir::TupleOp>();
  if (!tuple) return nullptr;
  const auto parts = llvm::map_to_vector(tuple.getElements(), ConstantKey);
  return llvm::is_contained(parts, nullptr) ? nullptr
                                            : mlir::ArrayAttr::get(value.getContext(), parts);
}

bool IsSameKey(mlir::Attribute a, mlir::Attribute b) {
  const auto first = mlir::dyn_cast<mlir::ArrayAttr>(a);
  const auto second = mlir::dyn_cast<mlir::ArrayAttr>(b);
  if (first && second) return std::ranges::equal(first.getValue(), second.getValue(), IsSameKey);
  return a == b || (NumericValue(a) && NumericValue(a) == NumericValue(b));
}

bool IsScalar(mlir::Type type) {
  return ir::IsNumber(type) || (ir::IsTensor(type) && Product(ir::ImportType(type).shape) == 1);
}

std::string Describe(mlir::Type type) {
  if (ir::IsTensor(type) || ir::IsNumber(type)) return ir::ToString(ir::ImportType(type));
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}

std::optional<ir::TensorType> SpelledTensorType(mlir::Value value, Device device) {
  if (ir::IsTensor(value.getType())) return ir::TypeOf(value);
  if (ir::IsNumber(value.getType())) return ir::TensorType{ir::TypeOf(value).dtype, {}, device};
  if (!mlir::isa<ir::ListType, mlir::TupleType>(value.getType()))
    Fail(ErrorKind::kType, "cannot make a tensor of ", Describe(value.getType()));
  const std::optional<mlir::ValueRange> elements = ElementsOf(value);
  if (!elements) return std::nullopt;
  ir::TensorType type{elements->empty() ? DType::kInt64 : DType::kBool, {}, device};
  for (const auto [position, element] : llvm::enumerate(*elements)) {
    const std::optional<ir::TensorType> row = SpelledTensorType(element, device);
    if (!row) return std::nullopt;
    Require(position == 0 || row->shape == type.shape, ErrorKind::kValue,
            "the rows of a nested list must have one shape, but got ", type.shape, " and ",
            row->shape);
    type = row->With(ir::Promote(type.dtype, row->dtype));
  }
  type.shape.insert(type.shape.begin(), std::ssize(*elements));
  return type;
}

std::optional<Size> TensorSubscript::KnownLength() const {
  std::optional<Size> known = 1;
  for (const Index& index : indices) {
    if (!index.length) {
      known.reset();
    } else if (*index.length != 1) {
      return index.length;
    }
  }
  return known;
}

Dims TensorSubscript::IndexedDims() const {
  Dims dims;
  for (const auto& [index, first] : llvm::zip(indices, parsed.indexed_dims)) {
    for (int64_t i = 0; i < index.dim_count(); ++i) dims.push_back(first + i);
  }
  return dims;
}

ir::TensorType TensorSubscript::SelectedType(Size length) const {
  if (indices.empty()) return view;
  ir::Types types = {view};
  for (const Index& index : indices) {
    const ir::TensorType positions = {
        DType::kInt64, {index.length.value_or(length)}, index.type.device};
    types.insert(types.end(), index.dim_count(), index.is_mask() ? positions : index.type);
  }
  const ir::Attrs attrs = {IndexedDims()};
  return ir::Infer({ir::kGetItem, ir::RefsTo(types), attrs}).front();
}

std::optional<TensorSubscript> ReadTensorSubscript(const ir::TensorType& tensor,
                                                   mlir::Value index) {
  if (ir::ItemTypes(index.getType()) && !ElementsOf(index)) return std::nullopt;
  TensorSubscript subscript;
  std::vector<ir::SubscriptItem> items;
  for (const mlir::Value part : PartsOf(index)) {
    const mlir::Type type = part.getType();
    if (mlir::isa<mlir::NoneType>(type)) {
      items.emplace_back(ir::NewAxis{});
    } else if (mlir::isa<ir::EllipsisType>(type)) {
      items.emplace_back(ir::Ellipsis{});
    } else if (const auto position = ConstantInt(part); position && !type.isInteger(1)) {
      items.emplace_back(*position);
    } else if (mlir::isa<ir::SliceType>(type)) {
      const std::optional<ir::Range> range = ConstantRange(part);
      if (!range) return std::nullopt;
      items.emplace_back(*range);
    } else {
      const std::optional<ir::TensorType> spelled =
          SpelledTensorType(part, tensor.device.value_or(Device{}));
      if (!spelled) return std::nullopt;
      items.emplace_back(ir::IndexTensor{*spelled});
      subscript.indices.push_back({part, *spelled, LengthOf(part, *spelled)});
    }
  }
  subscript.parsed = ir::ParseSubscript(tensor.shape, items);
  subscript.view = tensor.With(subscript.parsed.view.sizes);
  return subscript;
}

ir::Value AssumeShape(ir::Value tensor, const Shape& shape) {
  Dims axes = ir::DimRange(0, tensor.rank());
  ir::Values indices;
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.size(dim) == shape[dim]) continue;
    axes[dim] = ir::kIndexed;
    indices.push_back(ir::Minimum(ir::Iota(tensor, shape[dim], dim, tensor.rank()),
                                  ir::SizeValue(tensor, tensor.size(dim) - 1)));
  }
  return indices.empty() ? tensor : ir::Gather(tensor, axes, indices, shape);
}

}  // namespace lamina::passes
