// Writes the samples of a function as the IR of a program.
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
      if (whole.count() == tensor->storage->count() && whole.SameElements(tensor->geometry))
        given_.try_emplace(tensor->storage.get(), name, Evaluate(tensor->sizes()));
    }
  }

  std::string operator()(const std::shared_ptr<Storage>& storage) {
    const auto [entry, is_new] = numbers_.try_emplace(storage.get(), weights_.size());
    if (is_new) {
      runtime::Weight& weight = weights_.emplace_back("", OnHost(storage));
      if (const auto given = given_.find(storage.get()); given != given_.end()) {
        std::tie(weight.name, weight.array.sizes) = given->second;
      } else {
        weight.name = Str(kConstantPrefix, constant_count_++);
      }
    }
    return weights_[entry->second].name;
  }

 private:
  std::vector<runtime::Weight>& weights_;
  std::map<const Storage*, std::pair<std::string, Dims>> given_;
  std::map<const Storage*, size_t> numbers_;
  int constant_count_ = 0;
};

// Such as "graph_N_1".
std::string NameOf(const SampledVariant& variant, const std::vector<std::string>& size_names) {
  std::string name = "graph";
  for (const auto& [range, size] : llvm::zip(variant.ranges, size_names)) {
    if (range.least == range.most) name += Str("_", size, "_", range.least);
  }
  return name;
}

}  // namespace

ProgramSource Export(std::span<const SampledVariant> variants,
                     const std::vector<std::string>& size_names,
                     const std::vector<std::pair<std::string, Tensor>>& named) {
  ProgramSource source;
  WeightNames names(named, source.weights);
  const ProgramModule module;
  mlir::Builder builder(*module);
  for (const SampledVariant& variant : variants) {
    mlir::func::FuncOp function = WriteFunction(variant, std::ref(names), *module);
    function.setName(NameOf(variant, size_names));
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
