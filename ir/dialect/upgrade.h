// Brings the IR of earlier releases, as programs and printed files hold it, up to date.
#pragma once

#include "ir/dialect/dialect.h"

namespace lamina::ir {

// Takes IR that was parsed and not yet verified, and leaves current IR as it is.
//   tensor<?xf32, {device = "cuda:1", sizes = ["s0"]}>
//     => tensor<?xf32, #lamina.tensor<device = "cuda:1", sizes = ["s0"]>>
// Throws if such a dictionary is malformed.
void Upgrade(mlir::Operation* root);

}  // namespace lamina::ir
