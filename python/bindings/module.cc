#include "frontend/modes.h"
#include "ir/ops/types.h"
#include "python/bindings/bindings.h"
#include "python/bindings/errors.h"
#include "python/bindings/overrides.h"
#include "python/bindings/program.h"
#include "python/bindings/replay.h"
#include "python/bindings/symbolic.h"
#include "runtime/base/size_oracle.h"
#include "runtime/prepared_weights.h"
#include "runtime/thread_pool.h"

namespace lamina::python {
namespace {

std::optional<DType>& AutocastFor(std::string_view device_type) {
  return frontend::CurrentModes().autocast[static_cast<size_t>(ParseDevice(device_type).kind)];
}

// See `dtype_traits` in _C/__init__.pyi.
py::tuple Describe(DType dtype) {
  constexpr std::string_view kCategories[] = {"bool", "integer", "float", "complex"};
  constexpr std::string_view kSpecials[] = {"ieee", "fn", "fnuz"};
  const DTypeTraits& traits = TraitsOf(dtype);
  return py::make_tuple(traits.short_name, kCategories[static_cast<int>(traits.category)],
                        traits.bits, traits.is_signed, traits.fraction_bits, traits.exponent_bias,
                        kSpecials[static_cast<int>(traits.specials)]);
}

void BindSettings(py::module_& module) {
  py::dict traits;
  for (const DType dtype : kAllDTypes) traits[py::str(LongName(dtype))] = Describe(dtype);
  module.attr("dtype_traits") = traits;

  module.def("wrap_dim",
             [](py::handle dim, int64_t rank) { return ir::WrapDim(AsInteger(dim), rank); });
  module.def("promote_types", py::overload_cast<DType, DType>(ir::Promote));
  module.def("result_type", [](const py::args& operands) {
    ir::Types types;
    for (const py::handle operand : operands)
      types.push_back(AsOperand(operand, "result_type")->type());
    const DType dtype = ir::Promote(ir::RefsTo(types));
    const bool only_numbers = std::ranges::all_of(types, &ir::TensorType::is_number);
    return only_numbers ? ir::DefaultFor(dtype) : dtype;
  });
  module.def("get_default_dtype", ir::DefaultFloat);
  module.def("set_default_dtype", ir::SetDefaultFloat);
  module.def("prepared_bytes", runtime::PreparedWeights::TotalBytes);
  module.def("get_num_threads", runtime::NumThreads);
  module.def("set_num_threads", runtime::SetNumThreads);
  // Whether ops are subject to `vmap`, forward derivatives, or the symbolic sizes of an export.
  module.def("is_transformed", [] {
    const frontend::Modes& modes = frontend::CurrentModes();
    return modes.batch_level != nullptr || modes.dual_level != nullptr ||
           CurrentOracle() != nullptr;
  });
  module.def("get_autocast", [](std::string_view device_type) { return AutocastFor(device_type); });
  module.def("set_autocast", [](std::string_view device_type, std::optional<DType> dtype) {
    AutocastFor(device_type) = dtype;
  });
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  DefineErrors(module);
  BindOverrides(module);
  BindTensor(module);
  BindStorage(module);
  BindSymbolic(module);
  BindOps(module);
  BindArrays(module);
  BindDlpack(module);
  BindAutograd(module);
  BindTransforms(module);
  BindCompiler(module);
  BindStaging(module);
  BindReplay(module);
  BindProgram(module);
  BindHost(module);
  BindImages(module);
  BindCuda(module);
  BindLibrary(module);
  BindMapTensor(module);
  BindDistributed(module);
  BindSettings(module);
}

}  // namespace lamina::python
