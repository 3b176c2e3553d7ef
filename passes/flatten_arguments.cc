#include "ir/dialect/conversions.h"
#include "ir/dialect/program_attrs.h"
#include "mlir/IR/Builders.h"
#include "passes/containers.h"
#include "passes/flatten.h"
#include "passes/subscripts.h"
#include "passes/walk.h"

namespace lamina::passes {

void FlattenArguments(mlir::func::FuncOp graph) {
  llvm::ArrayRef<mlir::Type> nested = graph.getArgumentTypes();
  while (!nested.empty() && !ir::ItemTypes(nested.back())) nested = nested.drop_back();
  if (nested.empty()) return;

  mlir::Block& body = graph.front();
  auto builder = mlir::OpBuilder::atBlockBegin(&body);
  const unsigned old_count = body.getNumArguments();
  llvm::SmallVector<mlir::DictionaryAttr> attrs;
  for (unsigned i = 0; i < old_count; ++i) {
    mlir::BlockArgument old = body.getArgument(i);
    // The new arguments follow all others.
    old.replaceAllUsesWith(Pack(builder, old.getLoc(), old.getType(), [&](mlir::Type leaf) {
      if (leaf != old.getType() && !ir::IsTensor(leaf)) {
        throw LocatedError(
            Error(ErrorKind::kType,
                  Str("a container argument can hold only tensors and other containers, but got ",
                      Describe(leaf))),
            old.getLoc());
      }
      return body.addArgument(leaf, old.getLoc());
    }));
    const mlir::DictionaryAttr own =
        ir::ItemTypes(old.getType()) ? nullptr : graph.getArgAttrDict(i);
    attrs.resize(body.getNumArguments() - old_count, own ? own : builder.getDictionaryAttr({}));
  }
  body.eraseArguments(0, old_count);
  graph->setAttr(ir::kArgumentsAttr, builder.getTypeArrayAttr(nested));
  graph.setType(builder.getFunctionType(body.getArgumentTypes(), graph.getResultTypes()));
  graph.setAllArgAttrs(attrs);
}

}  // namespace lamina::passes
