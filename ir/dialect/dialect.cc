#include "ir/dialect/dialect.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/PatternMatch.h"

namespace lamina::ir {
namespace {

// NOLINTNEXTLINE(readability-identifier-naming): TableGen derives the name.
mlir::ParseResult parseKeyword(mlir::OpAsmParser& parser, mlir::StringAttr& name) {
  llvm::StringRef keyword;
  if (parser.parseKeyword(&keyword)) return mlir::failure();
  name = parser.getBuilder().getStringAttr(keyword);
  return mlir::success();
}

// NOLINTNEXTLINE(readability-identifier-naming): TableGen derives the name.
void printKeyword(mlir::OpAsmPrinter& printer, mlir::Operation* /*op*/, mlir::StringAttr name) {
  printer << name.getValue();
}

}  // namespace
}  // namespace lamina::ir

#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wunused-parameter"
#include "ir/dialect/dialect.cc.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/dialect/attrs.cc.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/dialect/types.cc.inc"
#define GET_OP_CLASSES
#include "ir/dialect/ops.cc.inc"
#pragma clang diagnostic pop

namespace lamina::ir {

void LaminaDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "ir/dialect/attrs.cc.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "ir/dialect/types.cc.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "ir/dialect/ops.cc.inc"
      >();
}

mlir::Operation* LaminaDialect::materializeConstant(mlir::OpBuilder& builder, mlir::Attribute value,
                                                    mlir::Type type, mlir::Location loc) {
  return builder.create<ConstantOp>(loc, type, value);
}

const OpDef& ApplyOp::getDef() {
  const OpDef* def = FindOp(getCallee());
  Require(def != nullptr, ErrorKind::kValue, "there is no op named '", getCallee().str(), "'");
  return *def;
}

// A composite may hide a check, so only primitives are known to be pure.
void ApplyOp::getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& effects) {
  const OpDef* def = FindOp(getCallee());
  if (def == nullptr || def->has_effect || def->kind == OpKind::kCheck ||
      def->kind == OpKind::kComposite) {
    effects.emplace_back(mlir::MemoryEffects::Write::get());
  }
}

std::string DescribeLocation(mlir::Location location) {
  const auto line = location->findInstanceOf<mlir::FileLineColLoc>();
  return line ? Str(line.getFilename().str(), ":", line.getLine()) : "";
}

mlir::LogicalResult Report(std::optional<mlir::Location> location, const Error& error) {
  if (location) {
    mlir::InFlightDiagnostic report = mlir::emitError(*location, error.what());
    report.getUnderlyingDiagnostic()->getMetadata().emplace_back(static_cast<int>(error.kind()));
  }
  return mlir::failure();
}

std::optional<ErrorKind> ReportedKind(mlir::Diagnostic& diagnostic) {
  if (diagnostic.getMetadata().empty()) return std::nullopt;
  return static_cast<ErrorKind>(diagnostic.getMetadata().front().getAsInteger());
}

}  // namespace lamina::ir
