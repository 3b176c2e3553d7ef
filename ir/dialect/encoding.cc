// The text and the rules of `#lamina.tensor`.
#include "ir/dialect/dialect.h"

namespace lamina::ir {
namespace {

// Reads a quoted string and gives it to `take`, whose error is reported at that string.
mlir::ParseResult ParseQuoted(mlir::AsmParser& parser,
                              llvm::function_ref<void(const std::string&)> take) {
  const llvm::SMLoc place = parser.getCurrentLocation();
  std::string text;
  if (parser.parseString(&text)) return mlir::failure();
  try {
    take(text);
    return mlir::success();
  } catch (const Error& error) {
    return parser.emitError(place, error.what());
  }
}

}  // namespace

mlir::Attribute EncodingAttr::parse(mlir::AsmParser& parser, mlir::Type /*type*/) {
  std::optional<Device> device;
  llvm::SmallVector<Size> sizes;
  const auto parse_size = [&] {
    return ParseQuoted(parser, [&](const std::string& text) { sizes.push_back(ParseSize(text)); });
  };
  const auto parse_field = [&]() -> mlir::ParseResult {
    const llvm::SMLoc place = parser.getCurrentLocation();
    llvm::StringRef name;
    if (parser.parseKeyword(&name) || parser.parseEqual()) return mlir::failure();
    if (name == "device" && !device)
      return ParseQuoted(parser, [&](const std::string& text) { device = ParseDevice(text); });
    if (name == "sizes" && sizes.empty())
      return parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Square, parse_size);
    return parser.emitError(place, "expected `device` or `sizes`, once each, but got ") << name;
  };
  if (parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::LessGreater, parse_field))
    return {};
  return get(parser.getContext(), device.value_or(Device{}), sizes);
}

void EncodingAttr::print(mlir::AsmPrinter& printer) const {
  const bool has_device = getDevice() != Device{};
  printer << "<";
  if (has_device) printer << "device = \"" << ToString(getDevice()) << "\"";
  if (!getSizes().empty()) {
    printer << (has_device ? ", " : "") << "sizes = [";
    llvm::interleaveComma(getSizes(), printer,
                          [&](Size size) { printer.printString(ToString(size)); });
    printer << "]";
  }
  printer << ">";
}

mlir::LogicalResult EncodingAttr::verifyEncoding(
    llvm::ArrayRef<int64_t> shape, mlir::Type /*elementType*/,
    // NOLINTNEXTLINE(readability-identifier-naming): TableGen names the parameter.
    llvm::function_ref<mlir::InFlightDiagnostic()> emitError) const {
  const auto dynamic = llvm::count_if(shape, mlir::ShapedType::isDynamic);
  if (dynamic == std::ssize(getSizes())) return mlir::success();
  return emitError() << "a tensor needs one entry in `sizes` for each of its " << dynamic
                     << " dynamic sizes, but got " << getSizes().size();
}

}  // namespace lamina::ir
