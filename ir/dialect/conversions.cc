#include "ir/dialect/conversions.h"

#include "mlir/IR/Builders.h"

namespace lamina::ir {
namespace {

template <typename T>
std::string Print(T printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text;
}

template <typename T>
T Expect(mlir::Attribute attribute, std::string_view what) {
  auto found = mlir::dyn_cast_if_present<T>(attribute);
  if (!found) Fail(ErrorKind::kValue, "expected ", what, ", but got ", Print(attribute));
  return found;
}

std::string_view ImportText(mlir::Attribute attribute) {
  return Expect<mlir::StringAttr>(attribute, "a string").getValue();
}

int64_t ImportInt(mlir::Attribute attribute) {
  const auto integer = Expect<mlir::IntegerAttr>(attribute, "an integer");
  return integer.getType().isInteger(1) ? integer.getValue().getBoolValue()
                                        : integer.getValue().getSExtValue();
}

mlir::Type ExportDType(mlir::Builder builder, DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return builder.getI1Type();
    case DType::kFloat16:
      return builder.getF16Type();
    case DType::kBFloat16:
      return builder.getBF16Type();
    case DType::kFloat32:
      return builder.getF32Type();
    case DType::kFloat64:
      return builder.getF64Type();
    case DType::kFloat8E4M3Fn:
      return builder.getType<mlir::Float8E4M3FNType>();
    case DType::kFloat8E5M2:
      return builder.getType<mlir::Float8E5M2Type>();
    case DType::kFloat8E4M3Fnuz:
      return builder.getType<mlir::Float8E4M3FNUZType>();
    case DType::kFloat8E5M2Fnuz:
      return builder.getType<mlir::Float8E5M2FNUZType>();
    default:
      if (IsComplex(dtype)) return mlir::ComplexType::get(ExportDType(builder, PartType(dtype)));
      return IsUnsigned(dtype) ? builder.getIntegerType(TraitsOf(dtype).bits, /*isSigned=*/false)
                               : builder.getIntegerType(TraitsOf(dtype).bits);
  }
}

DType ImportDType(mlir::Type type) {
  if (type.isF32()) return DType::kFloat32;  // By far the most common.
  for (const DType dtype : kAllDTypes) {
    if (ExportDType(mlir::Builder(type.getContext()), dtype) == type) return dtype;
  }
  Fail(ErrorKind::kValue, Print(type), " is not a dtype");
}

struct AttrExporter {
  mlir::Attribute operator()(int64_t value) { return builder.getI64IntegerAttr(value); }
  mlir::Attribute operator()(const Dims& ints) { return ExportInts(builder.getContext(), ints); }
  mlir::Attribute operator()(const Shape& sizes) {
    return ExportSizes(builder.getContext(), sizes);
  }
  // Dtypes, devices and text.
  mlir::Attribute operator()(const auto& value) { return builder.getStringAttr(Str(value)); }

  mlir::Builder builder;
};

Attr ImportAttr(AttrKind kind, mlir::Attribute attribute) {
  switch (kind) {
    case AttrKind::kInt:
      return ImportInt(attribute);
    case AttrKind::kInts:
      return ImportInts(attribute);
    case AttrKind::kSizes:
      return ImportSizes(attribute);
    case AttrKind::kDType:
      if (const std::optional<DType> dtype = ParseDType(ImportText(attribute))) return *dtype;
      Fail(ErrorKind::kValue, Print(attribute), " is not a dtype");
    case AttrKind::kDevice:
      return ParseDevice(ImportText(attribute));
    case AttrKind::kText:
      break;
  }
  return std::string(ImportText(attribute));
}

Types ImportTypes(mlir::TypeRange types) {
  Types imported;
  imported.reserve(types.size());
  for (const mlir::Type type : types) imported.push_back(ImportType(type));
  return imported;
}

}  // namespace

EncodingAttr Encode(mlir::MLIRContext* context, Device device, llvm::ArrayRef<Size> sizes) {
  if (device == Device{} && sizes.empty()) return nullptr;
  return EncodingAttr::get(context, device, sizes);
}

mlir::Type ExportType(mlir::MLIRContext* context, const TensorType& type) {
  mlir::Builder builder(context);
  const mlir::Type element = ExportDType(builder, type.dtype);
  if (!type.device) return element;
  llvm::SmallVector<int64_t> sizes;
  llvm::SmallVector<Size> symbolic;
  for (const Size size : type.shape) {
    sizes.push_back(size.is_static() ? size.value() : mlir::ShapedType::kDynamic);
    if (!size.is_static()) symbolic.push_back(size);
  }
  return mlir::RankedTensorType::get(sizes, element, Encode(context, *type.device, symbolic));
}

TensorType ImportType(mlir::Type type) {
  const auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  if (!tensor) {
    if (IsNumber(type)) return TensorType::OfNumber(ImportDType(type));
    Fail(ErrorKind::kType, "expected a tensor or a number, but got ", Print(type));
  }
  TensorType imported{.dtype = ImportDType(tensor.getElementType())};
  llvm::ArrayRef<Size> symbolic;
  if (tensor.getEncoding()) {
    const auto encoding = Expect<EncodingAttr>(tensor.getEncoding(), "a #lamina.tensor encoding");
    imported.device = encoding.getDevice();
    symbolic = encoding.getSizes();
  }
  if (symbolic.size() != static_cast<size_t>(tensor.getNumDynamicDims())) {
    Fail(ErrorKind::kValue, Print(type), " needs one entry in `sizes` for each dynamic size");
  }
  const Size* next = symbolic.begin();
  for (const int64_t size : tensor.getShape()) {
    imported.shape.push_back(mlir::ShapedType::isDynamic(size) ? *next++ : size);
  }
  return imported;
}

bool MayEqual(const TensorType& a, const TensorType& b) {
  return a.dtype == b.dtype && a.device == b.device && MayEqual(a.shape, b.shape);
}

bool AreCompatible(mlir::Type a, mlir::Type b) {
  if (a == b || IsUnknown(a) || IsUnknown(b)) return true;
  try {
    return IsTensor(a) && IsTensor(b) && MayEqual(ImportType(a), ImportType(b));
  } catch (const Error&) {
    return false;
  }
}

mlir::ArrayAttr ExportInts(mlir::MLIRContext* context, const Dims& ints) {
  return mlir::Builder(context).getI64ArrayAttr({ints.data(), ints.size()});
}

Dims ImportInts(mlir::Attribute attribute) {
  Dims ints;
  for (const auto item : Expect<mlir::ArrayAttr>(attribute, "an array"))
    ints.push_back(ImportInt(item));
  return ints;
}

mlir::ArrayAttr ExportSizes(mlir::MLIRContext* context, const Shape& sizes) {
  mlir::Builder builder(context);
  llvm::SmallVector<mlir::Attribute> items;
  for (const Size size : sizes) {
    items.push_back(size.is_static() ? mlir::Attribute(builder.getI64IntegerAttr(size.value()))
                                     : builder.getStringAttr(Str(size)));
  }
  return builder.getArrayAttr(items);
}

Shape ImportSizes(mlir::Attribute attribute) {
  Shape sizes;
  for (const auto item : Expect<mlir::ArrayAttr>(attribute, "an array")) {
    sizes.push_back(mlir::isa<mlir::StringAttr>(item) ? ParseSize(ImportText(item))
                                                      : ImportInt(item));
  }
  return sizes;
}

mlir::DictionaryAttr ExportAttrs(mlir::MLIRContext* context, const OpDef& op, const Attrs& attrs) {
  if (attrs.empty()) return nullptr;
  AttrExporter exporter{mlir::Builder(context)};
  mlir::NamedAttrList settings;
  for (const auto& [spec, attr] : llvm::zip(op.attrs, attrs)) {
    settings.append(spec.name, std::visit(exporter, attr));
  }
  return settings.getDictionary(context);
}

Attrs ImportAttrs(const OpDef& op, mlir::DictionaryAttr settings) {
  const size_t count = settings ? settings.size() : 0;
  Require(count <= op.attrs.size(), ErrorKind::kValue, op.name, " takes ", op.attrs.size(),
          " attributes, but got ", count);
  Attrs attrs;
  attrs.reserve(count);
  for (const AttrSpec& spec : op.attrs) {
    const mlir::Attribute attribute = settings ? settings.get(spec.name) : nullptr;
    Require(attribute != nullptr, ErrorKind::kValue, op.name, " needs the attribute '", spec.name,
            "'");
    attrs.push_back(ImportAttr(spec.kind, attribute));
  }
  return attrs;
}

mlir::TypedAttr ExportNumber(mlir::MLIRContext* context, Number number) {
  mlir::Builder builder(context);
  if (number.is_float()) return builder.getF64FloatAttr(number.ToDouble());
  Require(!number.is_complex(), ErrorKind::kInternal, "a complex constant is made of its parts");
  return builder.getIntegerAttr(ExportDType(builder, number.dtype()), number.ToInt());
}

std::optional<Number> ConstantNumber(mlir::Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant || !IsNumber(value.getType())) return std::nullopt;
  if (const auto real = mlir::dyn_cast<mlir::FloatAttr>(constant.getValue())) {
    return real.getValueAsDouble();
  }
  return Number(ImportInt(constant.getValue())).RoundedTo(ImportDType(value.getType()));
}

OpSignature::OpSignature(const OpDef& op, mlir::TypeRange operands, mlir::DictionaryAttr settings)
    : types_(ImportTypes(operands)),
      attrs_(ImportAttrs(op, settings)),
      signature_(op, RefsTo(types_), attrs_) {}

}  // namespace lamina::ir
