#include "ir/dialect/upgrade.h"

#include "ir/dialect/conversions.h"
#include "mlir/IR/AttrTypeSubElements.h"

namespace lamina::ir {
namespace {

mlir::Type Upgraded(mlir::RankedTensorType type) {
  const auto old = mlir::dyn_cast_if_present<mlir::DictionaryAttr>(type.getEncoding());
  if (!old) return type;
  const auto device = old.getAs<mlir::StringAttr>("device");
  Require(device || !old.contains("device"), ErrorKind::kValue, "a device must be a string");
  const Shape sizes = old.contains("sizes") ? ImportSizes(old.get("sizes")) : Shape();
  Require(std::cmp_equal(sizes.size(), type.getNumDynamicDims()), ErrorKind::kValue,
          "a tensor needs one entry in `sizes` for each of its ", type.getNumDynamicDims(),
          " dynamic sizes, but got ", sizes.size());
  return type.cloneWithEncoding(Encode(type.getContext(),
                                       device ? ParseDevice(device.getValue()) : Device{},
                                       {sizes.data(), sizes.size()}));
}

}  // namespace

void Upgrade(mlir::Operation* root) {
  std::optional<std::string> problem;  // It must not unwind through the replacer.
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([&](mlir::RankedTensorType type) -> mlir::Type {
    try {
      return Upgraded(type);
    } catch (const Error& error) {
      if (!problem) problem = error.what();
      return type;
    }
  });
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  if (problem) Fail(ErrorKind::kValue, *problem);
}

}  // namespace lamina::ir
