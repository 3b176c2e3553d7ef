#include "frontend/program/module.h"

#include "codegen/listing.h"
#include "ir/dialect/conversions.h"
#include "ir/dialect/program_attrs.h"
#include "ir/dialect/upgrade.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "passes/pipeline.h"
#include "runtime/interrupt.h"

namespace lamina::frontend {
namespace {

// MLIR's parser recurses without a limit of its own.
void RequireShallow(std::string_view text, const std::string& path) {
  constexpr int kMostDepth = 256;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i) {
        if (text[i] == '\\') ++i;
      }
    } else if (text.substr(i, 2) == "//") {
      i = std::min(text.find('\n', i), text.size());
    } else if (text.substr(i, 2) == "->") {
      ++i;
    } else if (llvm::StringRef("([{<").contains(text[i])) {
      Require(++depth <= kMostDepth, ErrorKind::kValue, "brackets may nest ", kMostDepth,
              " deep, but those of ", path, " go deeper");
    } else if (llvm::StringRef(")]}>").contains(text[i])) {
      depth = std::max(depth - 1, 0);
    }
  }
}

std::string DescribePlace(mlir::Location location) {
  const auto place = location->findInstanceOf<mlir::FileLineColLoc>();
  if (!place) return "";
  return Str(" (at ", ir::DescribeLocation(location),
             place.getColumn() == 0 ? "" : Str(":", place.getColumn()), ")");
}

}  // namespace

ProgramModule::ProgramModule() {
  context_.loadDialect<ir::LaminaDialect, mlir::func::FuncDialect>();
  module_ = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context_));
}

ProgramModule::ProgramModule(std::string_view text, const std::string& path) : ProgramModule() {
  RequireShallow(text, path);
  std::string problem;
  const mlir::ScopedDiagnosticHandler handler(&context_, [&](mlir::Diagnostic& diagnostic) {
    if (problem.empty()) problem = Str(diagnostic.str(), DescribePlace(diagnostic.getLocation()));
  });
  // The parser looks for a null character after the end.
  module_ = mlir::parseSourceString<mlir::ModuleOp>(
      std::string(text), mlir::ParserConfig(&context_, /*verifyAfterParse=*/false), path);
  Require(static_cast<bool>(module_), ErrorKind::kValue, problem);
  ir::Upgrade(*module_);

  // Type rules depend on it, the verifier's too.
  const auto named = (*this)->getAttrOfType<mlir::StringAttr>(ir::kDefaultFloatAttr);
  const DType dtype = named ? ParseDType(named.str()).value_or(DType::kBool) : DType::kFloat32;
  if (dtype != ir::DefaultFloat()) {
    outer_default_float_ = ir::DefaultFloat();
    ir::SetDefaultFloat(dtype);
  }
  Require(mlir::succeeded(mlir::verify(*module_)), ErrorKind::kValue, problem);
  const auto is_graph = [](mlir::Operation& op) {
    auto function = mlir::dyn_cast<mlir::func::FuncOp>(op);
    return function && function.getBody().hasOneBlock();
  };
  Require(!functions().empty() && llvm::all_of(*module_->getBody(), is_graph), ErrorKind::kValue,
          path, " must hold one or more functions of one block, and nothing else");
}

ProgramModule::~ProgramModule() {
  if (outer_default_float_) ir::SetDefaultFloat(*outer_default_float_);
}

void ProgramModule::MoveTo(Device device) {
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([&](mlir::RankedTensorType type) -> mlir::Type {
    const auto old = mlir::dyn_cast_if_present<ir::EncodingAttr>(type.getEncoding());
    return type.cloneWithEncoding(
        ir::Encode(&context_, device, old ? old.getSizes() : llvm::ArrayRef<Size>()));
  });
  for (const mlir::func::FuncOp function : functions()) {
    replacer.recursivelyReplaceElementsIn(function, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                          /*replaceTypes=*/true);
  }
  module_->walk([&](ir::ApplyOp op) {
    mlir::NamedAttrList settings(op.getSettingsAttr());
    if (!settings.get("device")) return;
    settings.set("device", mlir::StringAttr::get(&context_, ToString(device)));
    op.setSettingsAttr(settings.getDictionary(&context_));
  });
}

void ProgramModule::Lower(Stage stage) {
  const bool is_fused =
      module_->walk([](ir::FusionOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
  if (stage == Stage::kTraced || is_fused) return;
  passes::RunPipeline(*module_, /*use_libraries=*/true, runtime::CheckInterrupt,
                      stage == Stage::kTyped ? "infer-types" : "");
}

std::string ProgramModule::Print() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  (*this)->print(stream, mlir::OpPrintingFlags().enableDebugInfo().assumeVerified());
  return text;
}

Device DeviceOfTarget(const std::string& target) {
  codegen::RequireKnownArchitecture(target);
  return runtime::DefaultDevice({.target = target});
}

}  // namespace lamina::frontend
