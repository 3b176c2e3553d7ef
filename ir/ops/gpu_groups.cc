// Transfers between several GPUs of one process at once, which NCCL carries out. They take vectors,
// so that many tensors travel as one.
#include <set>

#include "ir/ops/op_def.h"

namespace lamina::ir {
namespace {

Types RequireVectorsOnDistinctGpus(const Signature& op, Types types) {
  std::set<int> gpus;
  for (const TensorType& type : types) {
    const Device device = type.device.value_or(Device{});
    op.Require(device.is_cuda() && gpus.insert(device.index).second && type.rank() == 1 &&
                   type.dtype == types[0].dtype && MayEqual(type.shape, types[0].shape),
               "needs vectors of one type on distinct GPUs, but has ", types[0], " and ", type);
  }
  return types;
}

// (vector) {gpus}: a copy on each of those GPUs.
const OpDef& kFanOut = Define({
    .name = "fan_out",
    .kind = OpKind::kTransfer,
    .attrs = {{"gpus", AttrKind::kInts}},
    .infer =
        [](const Signature& op) {
          Types types = {op.type(0)};
          for (const int64_t gpu : op.Ints("gpus")) {
            types.push_back({types[0].dtype, types[0].shape, ParseDevice(Str("cuda:", gpu))});
          }
          op.Require(types.size() > 1, "needs a GPU to copy to");
          types = RequireVectorsOnDistinctGpus(op, std::move(types));
          return Types(types.begin() + 1, types.end());
        },
});

// (vectors...): their sum, on the GPU of the first.
const OpDef& kFanIn = Define({
    .name = "fan_in",
    .kind = OpKind::kTransfer,
    .operands = {2, Arity::kMany},
    .infer =
        [](const Signature& op) {
          op.Require(IsFloat(op.type(0).dtype) && !IsFloat8(op.type(0).dtype),
                     "adds only floats of at least 16 bits, but got ", op.type(0));
          Types types;
          for (const TensorType* type : op.types()) types.push_back(*type);
          return Types{RequireVectorsOnDistinctGpus(op, std::move(types)).front()};
        },
});

}  // namespace
}  // namespace lamina::ir
