// Writes the traces of a function as the IR of a program.
#include <set>

#include "frontend/program/difference.h"
#include "frontend/program/function_writer.h"
#include "frontend/program/module.h"
#include "ir/dialect/program_attrs.h"

namespace lamina::frontend {
namespace {

// Gives each storage one name and one entry among the program's weights.
class WeightNames {
 public:
  WeightNames(const std::vector<std::pair<std::string, Tensor>>& named,
              std::vector<runtime::Weight>& weights)
      : weights_(weights) {
    for (const auto& [name, tensor] : named) {
      const Geometry whole = Geometry::RowMajor(tensor->sizes());
      if (whole.count() == tensor->storage->CountOf(tensor->dtype()) &&
          whole.SameElements(tensor->geometry))
        given_.try_emplace({tensor->storage, tensor->dtype()}, name, Evaluate(tensor->sizes()));
    }
  }

  std::string operator()(const TracedWeight& traced) {
    const auto [entry, is_new] = numbers_.try_emplace(traced, weights_.size());
    if (is_new) {
      runtime::Weight& weight = weights_.emplace_back("", OnHost(traced));
      if (const auto given = given_.find(traced); given != given_.end()) {
        std::tie(weight.name, weight.array.sizes) = given->second;
      } else {
        weight.name = Str(kConstantPrefix, constant_count_++);
      }
    }
    return weights_[entry->second].name;
  }

 private:
  std::vector<runtime::Weight>& weights_;
  std::map<TracedWeight, std::pair<std::string, Dims>> given_;
  std::map<TracedWeight, size_t> numbers_;
  int constant_count_ = 0;
};

// A value that Python has read is a constant of the program, so no variant may change it.
void RequireReadsAreConstant(std::span<const TracedVariant> variants) {
  std::set<std::shared_ptr<Storage>> state;
  for (const auto& [region, call, repeated] : variants) {
    for (const auto& [kind, index, offset, number] : call->written) {
      if (kind == TracedCall::Source::Kind::kWeight) state.insert(call->weights[index].storage);
    }
  }
  for (const TracedVariant& variant : variants) {
    // Against the other trace, since what each call makes anew is no state.
    for (const auto& [storage, line] : variant.repeated->host_reads) {
      Require(!state.contains(storage.lock()), ErrorKind::kRuntime,
              "Python reads the value of a tensor", At(line),
              " that the model also writes to, so a program would keep using its first "
              "value. Use the tensor itself, as in cache[position] for cache[int(position)]");
    }
  }
}

// Such as "graph_N_1".
std::string NameOf(const TracedVariant& variant, const std::vector<std::string>& size_names) {
  std::string name = "graph";
  for (const auto& [range, size] : llvm::zip(variant.region.ranges, size_names)) {
    if (range.least == range.most) name += Str("_", size, "_", range.least);
  }
  return name;
}

}  // namespace

ProgramSource Export(std::span<const TracedVariant> variants,
                     const std::vector<std::string>& size_names,
                     const std::vector<std::pair<std::string, Tensor>>& named) {
  RequireReadsAreConstant(variants);
  std::map<std::string, int> name_counts;
  ProgramSource source;
  WeightNames names(named, source.weights);
  const ProgramModule module;
  mlir::Builder builder(*module);
  for (const TracedVariant& variant : variants) {
    Require(!FindDifference(*variant.call, *variant.repeated), ErrorKind::kValue,
            "the two traces of a variant must not differ");
    mlir::func::FuncOp function = WriteFunction(variant, std::ref(names), *module);
    const std::string name = NameOf(variant, size_names);
    const int earlier = name_counts[name]++;
    function.setName(earlier == 0 ? name : Str(name, ".", earlier));
    function->moveAfter(&(*module).getBody()->back());
  }
  if (!size_names.empty()) {
    module->setAttr(ir::kSizeNamesAttr,
                    builder.getStrArrayAttr(llvm::to_vector_of<llvm::StringRef>(size_names)));
  }
  if (ir::DefaultFloat() != DType::kFloat32) {
    module->setAttr(ir::kDefaultFloatAttr, builder.getStringAttr(Str(ir::DefaultFloat())));
  }
  source.ir = module.Print();
  return source;
}

}  // namespace lamina::frontend
