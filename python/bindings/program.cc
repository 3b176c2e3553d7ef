#include "python/bindings/program.h"

#include <set>

#include "frontend/program/difference.h"
#include "frontend/program/source.h"
#include "python/bindings/bindings.h"
#include "python/bindings/structures.h"
#include "python/bindings/symbolic.h"
#include "runtime/base/counters.h"
#include "runtime/program/matching.h"
#include "runtime/program/program.h"

namespace lamina::python {
namespace {

using frontend::ProgramSource;
using frontend::TracedCall;
using frontend::Tracer;
using runtime::Array;
using StepKind = TracedCall::Step::Kind;

class ArrayMemory : public frontend::ForeignMemory {
 public:
  explicit ArrayMemory(Array array) : array_(std::move(array)) {}
  // A program's weights are, and its outputs are not.
  bool IsReachable() const override { return array_.memory.use_count() > 1; }

 private:
  Array array_;
};

Tensor ToTensor(const Array& array) {
  const auto geometry = frontend::Geometry::RowMajor(ToShape(array.sizes));
  return frontend::Borrow(array.dtype, geometry, array.device, array.data(),
                          std::make_unique<ArrayMemory>(array));
}

Array ToArray(const Tensor& tensor) {
  const frontend::Geometry& geometry = tensor->geometry;
  Require(ir::IsDense(geometry.sizes, geometry.strides, ir::DimRange(0, geometry.rank())) ||
              geometry.count() == 0,
          ErrorKind::kValue, "expected a contiguous tensor");
  return {tensor->dtype(),
          Evaluate(tensor->sizes()),
          tensor->device(),
          {tensor->storage, tensor->data()}};
}

int Build(Tracer& tracer, py::handle steps) {
  TracedCall::Step step{.kind = StepKind::kBuild, .value = StructureOf(steps)};
  for (const auto& item : step.value.items)
    step.operands.push_back(static_cast<int>(item.number.ToInt()));
  return tracer.Add(std::move(step));
}

void BindTracing(py::module_& module) {
  py::class_<Tracer, std::shared_ptr<Tracer>>(module, "Tracer", MadeOnlyByTheCore())
      .def("symbols", &Tracer::symbols)
      .def("input", &Tracer::Input)
      .def("argument",
           [](Tracer& tracer, std::string name, py::handle value) {
             return tracer.Argument(std::move(name), StructureOf(value));
           })
      .def("output",
           [](Tracer& tracer, py::handle tensor) { return tracer.Output(AsBoundedTensor(tensor)); })
      .def("constant",
           [](Tracer& tracer, py::handle value) {
             return tracer.Add({.kind = StepKind::kConstant, .value = StructureOf(value)});
           })
      .def("build", Build)
      .def("get_item",
           [](Tracer& tracer, int container, py::handle key) {
             return tracer.Add({StepKind::kGetItem, 0, StructureOf(key), {container}});
           })
      .def("set_item",
           [](Tracer& tracer, int container, py::handle key, int value) {
             return tracer.Add({StepKind::kSetItem, 0, StructureOf(key), {container, value}});
           })
      .def("finish", [](Tracer& tracer, std::vector<int> results, Dims updated, int64_t seed,
                        int64_t offset, int64_t draws) {
        tracer.Finish(std::move(results), std::move(updated), {seed, offset}, draws);
      });
  py::class_<TracedCall, std::shared_ptr<TracedCall>>(module, "TracedCall", MadeOnlyByTheCore())
      .def("difference", frontend::FindDifference)
      .def("difference_on_arguments", frontend::FindDifferenceOnArguments);
  module.def("has_dynamic_sizes",
             [](py::handle tensor) { return !AsBoundedTensor(tensor)->geometry.is_static(); });
  module.def("trace", [](py::handle body, frontend::DecisionLog& log, bool fills_caches) {
    const frontend::Override running(RunningTrace(), log.serial());
    return std::make_shared<TracedCall>(Tracer::Trace(
        [&](const std::shared_ptr<Tracer>& tracer) { body(tracer); }, log, fills_caches));
  });
}

using VariantSpec =
    std::tuple<runtime::Region, std::shared_ptr<TracedCall>, std::shared_ptr<TracedCall>>;

ProgramSource ExportVariants(const std::vector<VariantSpec>& specs,
                             const std::vector<std::string>& size_names,
                             const std::vector<std::pair<std::string, Tensor>>& named) {
  std::vector<frontend::TracedVariant> variants;
  for (const auto& [region, call, repeated] : specs) {
    Require(call && repeated, ErrorKind::kType, "expected a TracedCall, but got None");
    variants.push_back({region, call, repeated});
  }
  return frontend::Export(variants, size_names, named);
}

py::list NamedWeights(const ProgramSource& source) {
  py::list weights;
  for (const auto& [name, array] : source.weights) {
    if (name.starts_with(frontend::kConstantPrefix)) continue;
    weights.append(py::make_tuple(name, array.dtype, array.sizes, array.memory != nullptr));
  }
  return weights;
}

void SetWeight(ProgramSource& source, const std::string& name, const Tensor& value) {
  const auto weight = std::ranges::find(source.weights, name, &runtime::Weight::name);
  Require(weight != source.weights.end() && weight->array.dtype == value->dtype() &&
              weight->array.sizes == Evaluate(value->sizes()),
          ErrorKind::kValue, "the program has no weight '", name, "' of type ", value->type());
  weight->array = ToArray(value).To(Device{});
}

void BindSource(py::module_& module) {
  py::class_<ProgramSource>(module, "Source", MadeOnlyByTheCore())
      .def("weights", NamedWeights)
      .def("set_weight", SetWeight)
      .def("ir",
           [](const ProgramSource& source, const std::string& target, std::string_view stage,
              bool with_weights) {
             using enum frontend::Stage;
             return frontend::PrintIr(source, target,
                                      stage == "traced"  ? kTraced
                                      : stage == "typed" ? kTyped
                                                         : kFused,
                                      with_weights);
           })
      .def("dot", frontend::PrintDot)
      .def("llvm", frontend::PrintLlvm)
      .def("ptx", frontend::PrintPtx)
      .def("program", [](const ProgramSource& source, const std::string& target) {
        const runtime::ProgramFile file = frontend::BuildProgramFile(source, target);
        return std::pair(py::bytes(runtime::EncodeProgramFile(file)),
                         file.code_stamp.empty() ? file.code : "");
      });
  module.def("check_target", frontend::DeviceOfTarget);
  module.def("export", ExportVariants);
  module.def("parse", frontend::ParseSource);
  module.def("read_source", [](const std::string& path) {
    runtime::ProgramFile file = runtime::ReadProgramFile(path);
    return ProgramSource{std::move(file.ir), std::move(file.weights)};
  });
}

// Gives the result, and the new content of each container argument that has one.
py::tuple Run(const runtime::Program& program, const std::vector<Tensor>& tensors,
              py::handle reserve) {
  std::vector<Array> inputs;
  inputs.reserve(tensors.size());
  for (const Tensor& tensor : tensors) inputs.push_back(ToArray(tensor));
  const runtime::Variant& variant =
      program.code()[runtime::MatchInputs(program.code(), inputs, program.device()).variant];
  const auto [seed, offset] = reserve(variant.draws).cast<std::pair<int64_t, int64_t>>();
  std::vector<Array> outputs;
  {
    const frontend::Unlocked unlocked;
    outputs =
        program.Run(inputs, [&](int64_t) { return runtime::RandomState{seed, offset}; }).outputs;
  }
  Count(Counter::kGraphsRun);
  size_t next = 0;
  const auto take = [&] {
    const runtime::Place& place = variant.outputs[next];
    const Array& output = outputs[next++];
    return Wrap(place.kind == runtime::Place::Kind::kInput ? tensors[place.index]
                                                           : ToTensor(output));
  };
  const py::object result = Assemble(variant.signature.result, take);
  py::dict updates;
  for (const auto& [argument, structure] : variant.signature.updates) {
    updates[py::int_(argument)] = Assemble(structure, take);
  }
  return py::make_tuple(result, updates);
}

// The arguments by name, and the result, with the text of its type in the place of each tensor.
py::tuple DescribeSignature(const runtime::Program& program) {
  const runtime::Signature& signature = program.signature();
  const runtime::ArrayType* next = signature.inputs.data();
  const auto take = [&]() -> py::object { return py::str(signature.Describe(*next++)); };
  py::list arguments;
  for (const auto& [name, structure] : signature.arguments) {
    arguments.append(py::make_tuple(name, Assemble(structure, take)));
  }
  next = signature.outputs.data();
  return py::make_tuple(arguments, Assemble(signature.result, take));
}

void BindRunning(py::module_& module) {
  py::class_<runtime::Program>(module, "Program", MadeOnlyByTheCore())
      .def("device", &runtime::Program::device)
      .def("signature", DescribeSignature)
      .def("ranges",
           [](const runtime::Program& program) {
             std::vector<std::string> ranges;
             for (const runtime::Variant& variant : program.code())
               ranges.push_back(Describe(variant.region, variant.signature.size_names));
             return ranges;
           })
      .def("written_inputs",
           [](const runtime::Program& program) {
             std::set<int> written;
             for (const runtime::Variant& variant : program.code())
               written.insert(variant.written_inputs.begin(), variant.written_inputs.end());
             return written;
           })
      .def("weights",
           [](const runtime::Program& program) {
             py::dict weights;
             for (const auto& [name, array] : program.weights()) {
               if (!name.starts_with(frontend::kConstantPrefix))
                 weights[py::str(name)] = ToTensor(array);
             }
             return weights;
           })
      .def("run", Run);
  module.def("load", frontend::LoadProgram);
}

}  // namespace

void BindProgram(py::module_& parent) {
  py::module_ module = parent.def_submodule("program");
  BindRegions(module);
  BindTracing(module);
  BindSource(module);
  BindRunning(module);
}

}  // namespace lamina::python
