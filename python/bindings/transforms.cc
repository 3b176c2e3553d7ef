// `lamina._C.transforms`: what `lamina.func` and `autograd.forward_ad` need of the core.
#include "frontend/autograd/engine.h"
#include "frontend/batching/samples.h"
#include "frontend/forward_ad/tangents.h"
#include "frontend/modes.h"
#include "python/bindings/bindings.h"

namespace lamina::python {
namespace {

using frontend::CurrentModes;
using frontend::DualLevel;
using frontend::Randomness;
using frontend::Tensors;
using frontend::VmapLevel;

// In the order of `Randomness`.
constexpr std::array<std::string_view, 3> kRandomnessNames = {"error", "different", "same"};

Tensors MapSamples(Size size, std::string_view randomness, const Tensors& inputs,
                   const py::function& function) {
  const auto* name = std::ranges::find(kRandomnessNames, randomness);
  Require(name != kRandomnessNames.end(), ErrorKind::kValue, "unknown randomness ", randomness);
  const auto level =
      std::make_shared<VmapLevel>(size, static_cast<Randomness>(name - kRandomnessNames.begin()));
  return level->Map(inputs,
                    [&](const Tensors& samples) { return function(samples).cast<Tensors>(); });
}

VmapLevel& InnermostVmap() {
  Require(CurrentModes().batch_level != nullptr, ErrorKind::kRuntime, "no vmap is running");
  return *CurrentModes().batch_level;
}

void BindBatching(py::module_& module) {
  module.def("map_samples", MapSamples);
  module.def("in_vmap", [] { return CurrentModes().batch_level != nullptr; });
  module.def("batch_size", [] { return InnermostVmap().size(); });
  module.def("randomness",
             [] { return kRandomnessNames[static_cast<size_t>(InnermostVmap().randomness())]; });
  module.def("is_batched", [](const Tensor& tensor) { return InnermostVmap().Batches(*tensor); });
  module.def("enter", [](const Tensor& tensor) { return InnermostVmap().Enter(tensor); });
  module.def("leave", [](const Tensor& tensor) { return InnermostVmap().Leave(tensor); });
  module.def("write_back", [](const Tensor& target, const Tensor& source) {
    frontend::WriteBack(target, source, &source->storage->memory() != &target->storage->memory());
  });
  module.def("call_outside_vmap", [](const py::function& function) {
    const frontend::Override outer(CurrentModes().batch_level, InnermostVmap().outer());
    return function();
  });
  module.def("all_samples", frontend::ShowAllSamples);
}

// Python numbers the open levels from the outermost.
DualLevel& DualLevelAt(int64_t depth) {
  const std::vector<DualLevel*> levels = frontend::OpenDualLevels();
  Require(depth >= 0 && depth < std::ssize(levels), ErrorKind::kRuntime, "level ", depth,
          " of forward AD does not exist; make sure to enter a dual_level first");
  return *levels[depth];
}

Tensor CheckedTangent(const Tensor& tensor, const Tensor& tangent) {
  Require(IsFloatOrComplex(tensor->dtype()) && tangent->type() == tensor->type(),
          ErrorKind::kRuntime,
          "a tangent must have the size, dtype and device of its primal, but got ", tangent->type(),
          " for ", tensor->type());
  return tangent;
}

void BindForwardAd(py::module_& module) {
  module.def("open_dual_level", frontend::OpenDualLevel);
  module.def("close_dual_level", frontend::CloseDualLevel);
  module.def("dual_level_count", [] { return frontend::OpenDualLevels().size(); });
  module.def("call_outside_dual_level", [](int64_t depth, const py::function& function) {
    const frontend::Override outer(CurrentModes().dual_level, DualLevelAt(depth).outer);
    return function();
  });
  module.def("tangent_of", [](const Tensor& tensor, int64_t depth) {
    return frontend::TangentOf(tensor, DualLevelAt(depth));
  });
  module.def("set_tangent", [](const Tensor& tensor, int64_t depth, const Tensor& tangent) {
    frontend::SetTangent(tensor, DualLevelAt(depth), CheckedTangent(tensor, tangent));
  });
  module.def("with_tangent",
             [](const Tensor& tensor, int64_t depth, const OptionalTensor& tangent) {
               return frontend::WithTangent(tensor, DualLevelAt(depth),
                                            tangent ? CheckedTangent(tensor, *tangent) : nullptr);
             });
}

}  // namespace

void BindTransforms(py::module_& parent) {
  py::module_ module = parent.def_submodule("transforms");
  BindBatching(module);
  BindForwardAd(module);
  module.def("without_history", frontend::Detach);
  module.def("depends_on_other_leaves", frontend::DependsOnOtherLeaves);
}

}  // namespace lamina::python
