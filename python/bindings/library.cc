// What `lamina.library` needs of the core: an op whose host function is written in Python.
#include <cstring>

#include "frontend/capture/host_access.h"
#include "frontend/capture/listener.h"
#include "frontend/capture/open_tapes.h"
#include "frontend/dispatch/dispatch.h"
#include "python/bindings/bindings.h"

namespace lamina::python {
namespace {

using frontend::CurrentModes;
using frontend::Override;
using frontend::Tensors;

// What runs meanwhile is no part of the compiled call that is being traced or run.
class OutsideTheCall {
 public:
  OutsideTheCall()
      : modes_(CurrentModes(), {.grad_enabled = false}),
        listener_(frontend::TapeListener::Current(), nullptr) {}

 private:
  Override<frontend::Modes> modes_;
  Override<frontend::TapeListener*> listener_;
};

HostArray ArrayOf(const frontend::TensorImpl& tensor) {
  return {tensor.data(), tensor.dtype(), Evaluate(tensor.sizes()),
          Evaluate(tensor.geometry.strides)};
}

// The results' types are attributes, since only Python can work them out. Their sizes may become
// symbols, like any others.
ir::Attrs AttrsOf(std::string call, const std::vector<std::pair<Shape, DType>>& results) {
  Dims dtypes;
  Dims ranks;
  Shape sizes;
  for (const auto& [shape, dtype] : results) {
    dtypes.push_back(static_cast<int64_t>(dtype));
    ranks.push_back(std::ssize(shape));
    sizes.append(shape.begin(), shape.end());
  }
  return {std::move(call), dtypes, ranks, sizes};
}

ir::Types ResultTypes(const ir::Signature& op) {
  const Dims& dtypes = op.Ints("dtypes");
  const Dims& ranks = op.Ints("ranks");
  std::span<const Size> sizes = op.Sizes("sizes");
  op.Require(dtypes.size() == ranks.size(), "each result needs a dtype and a rank");
  for (const ir::TensorType* operand : op.types())
    op.Require(operand->device == Device{}, "takes tensors on the CPU, but got ", *operand);
  ir::Types types;
  for (size_t i = 0; i < ranks.size(); ++i) {
    op.Require(
        dtypes[i] >= 0 && dtypes[i] < kDTypeCount && ranks[i] >= 0 && ranks[i] <= std::ssize(sizes),
        "result ", i, " has no valid type");
    types.push_back({static_cast<DType>(dtypes[i]), ToShape(sizes.first(ranks[i]))});
    sizes = sizes.subspan(ranks[i]);
  }
  return types;
}

// The function gets copies, since it may keep them, and the graph's memory is soon used again.
void RunFunction(py::handle function, const ir::Signature& op, HostArrays arrays) {
  const py::gil_scoped_acquire lock;
  const OutsideTheCall outside;
  const frontend::OpenTapes::MidGraph mid_graph(op.name());
  Tensors operands;
  for (const HostArray& array : arrays.first(op.count())) {
    operands.push_back(
        frontend::Allocate(array.dtype, frontend::Geometry::RowMajor(ToShape(array.sizes)), {}));
    CopyElements(ArrayOf(*operands.back()), array);
  }
  const auto results = function(op.Text("call"), operands).cast<Tensors>();
  const HostArrays targets = arrays.subspan(op.count());
  op.Require(results.size() == targets.size(), "gave ", results.size(),
             " tensors, but its fake kernel gave ", targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    const Tensor result = frontend::ReadableOnHost(results[i], "");
    const ir::TensorType expected = {targets[i].dtype, ToShape(targets[i].sizes)};
    op.Require(result->type() == expected, "result ", i, " is ", result->type(),
               ", but its fake kernel gave ", expected);
    CopyElements(targets[i], ArrayOf(*result));
  }
}

// Python may raise, draw random numbers or count its calls, so the op has an effect.
struct PythonOp {
  PythonOp(const std::string& name, const py::function& function) {
    // An op is never replaced, so no graph of an earlier definition can be taken for this one's.
    std::string unique = name;
    for (int version = 2; ir::FindOp(unique) != nullptr; ++version)
      unique = Str(name, "$", version);
    def = &ir::Define({
        .name = unique,
        .operands = {1, ir::Arity::kMany},
        .attrs = {{"call", ir::AttrKind::kText},
                  {"dtypes", ir::AttrKind::kInts},
                  {"ranks", ir::AttrKind::kInts},
                  {"sizes", ir::AttrKind::kSizes}},
        .has_effect = true,
        .complex = ir::kTakesComplex,
        .infer = ResultTypes,
        .host = std::bind_front(RunFunction, py::handle(function).inc_ref()),
    });
  }

  const ir::OpDef* def = nullptr;
};

py::object CallWithoutValues(const py::function& function) {
  const frontend::Modes::Autocast autocast = CurrentModes().autocast;
  const OutsideTheCall outside;
  CurrentModes().autocast = autocast;
  py::object result;
  frontend::Tape::RecordOnly([&](frontend::Recording& /*recording*/) { result = function(); });
  return result;
}

}  // namespace

void BindLibrary(py::module_& module) {
  py::module_ library = module.def_submodule("library");
  const py::class_<PythonOp> op_class(library, "PythonOp", MadeOnlyByTheCore());
  library.def("define", [](const std::string& name, const py::function& function) {
    return PythonOp(name, function);
  });
  library.def("apply", [](const PythonOp& op, Tensors operands, std::string call,
                          const std::vector<std::pair<Shape, DType>>& results) {
    return frontend::Apply(*op.def, std::move(operands), AttrsOf(std::move(call), results));
  });
  library.def("call_without_values", CallWithoutValues);
  library.def("share_memory",
              [](const Tensor& a, const Tensor& b) { return a->storage == b->storage; });
}

}  // namespace lamina::python
