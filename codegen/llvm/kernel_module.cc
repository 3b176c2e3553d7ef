#include "codegen/llvm/kernel_module.h"

#include <algorithm>

namespace lamina::codegen {
namespace {

constexpr unsigned kGlobalAddressSpace = 1;

}  // namespace

KernelModule::KernelModule(const Kernel& kernel, const llvm::TargetMachine& machine,
                           TargetTraits target, IndexBits bits)
    : module_("kernel", context_),
      builder_(context_, target),
      index_type_(builder_.getIntNTy(bits.position)),
      offset_type_(builder_.getIntNTy(bits.offset)),
      pointer_type_(builder_.getPtrTy(target.gpu ? kGlobalAddressSpace : 0)),
      buffer_count_(kernel.buffers.size()),
      number_count_(kernel.number_count) {
  module_.setTargetTriple(machine.getTargetTriple());
  module_.setDataLayout(machine.createDataLayout());
  image_.kind = target.gpu ? DeviceKind::kCuda : DeviceKind::kCpu;
  image_.has_checks = !kernel.checks.empty();
}

void KernelModule::AddEntry(std::string_view name, function_ref<runtime::Launch()> body) {
  auto* function = llvm::Function::Create(llvm::FunctionType::get(builder_.getVoidTy(), false),
                                          llvm::Function::ExternalLinkage, "", module_);
  drafts_.push_back({function, {}});
  builder_.SetInsertPoint(llvm::BasicBlock::Create(context_, "", function));
  image_.launches.push_back(body());
  image_.launches.back().entry = name;
  builder_.CreateRetVoid();
}

Value* KernelModule::Buffer(int buffer) {
  if (static_cast<size_t>(buffer) >= buffer_count_) {
    return Argument(Source::kScratch, 0, pointer_type_);
  }
  return Argument(Source::kWord, buffer, pointer_type_);
}

Value* KernelModule::NumberBits(int number) {
  return Argument(Source::kWord, buffer_count_ + number, builder_.getInt64Ty());
}

Value* KernelModule::Int64(Size size) {
  if (size.is_static()) return builder_.getInt64(size.value());
  Shape& sizes = image_.size_arguments;
  if (!sizes.contains(size)) sizes.push_back(size);
  const size_t position = std::ranges::find(sizes, size) - sizes.begin();
  return Argument(Source::kWord, buffer_count_ + number_count_ + position, builder_.getInt64Ty());
}

Value* KernelModule::Index(Size size) { return builder_.CreateTrunc(Int64(size), index_type_); }

Value* KernelModule::StatusAddress() { return Argument(Source::kStatus, 0, pointer_type_); }

Value* KernelModule::FirstCheckCode() {
  return Argument(Source::kStatus, 1, builder_.getInt64Ty());
}

Range KernelModule::Units() {
  return {Argument(Source::kParameter, 1, index_type_),
          Argument(Source::kParameter, 2, index_type_)};
}

Range KernelModule::Columns() {
  return {Argument(Source::kParameter, 3, index_type_),
          Argument(Source::kParameter, 4, index_type_)};
}

runtime::KernelImage KernelModule::Finish() {
  for (size_t i = 0; i < drafts_.size(); ++i) Complete(drafts_[i], image_.launches[i].entry);
  drafts_.clear();
  return image_;
}

Value* KernelModule::Argument(Source source, size_t index, llvm::Type* type) {
  Draft& draft = drafts_.back();
  for (const Placeholder& known : draft.arguments) {
    if (known.source == source && known.index == index) return known.value;
  }
  llvm::BasicBlock& entry = draft.body->getEntryBlock();
  llvm::LoadInst* value = llvm::IRBuilder<>(&entry, entry.begin())
                              .CreateLoad(type, llvm::PoisonValue::get(builder_.getPtrTy()));
  draft.arguments.push_back({source, index, value});
  return value;
}

size_t KernelModule::WordIndex(Source source, size_t index) const {
  if (source == Source::kWord) return index;
  const size_t scratch = buffer_count_ + number_count_ + image_.size_arguments.size();
  if (source == Source::kScratch) return scratch;
  return scratch + (image_.scratch_bytes == 0 ? 0 : 1) + index;
}

llvm::FunctionType* KernelModule::EntryType() {
  llvm::Type* word = builder_.getInt64Ty();
  if (!builder_.target().gpu) {
    return llvm::FunctionType::get(builder_.getVoidTy(), {pointer_type_, word, word, word, word},
                                   false);
  }
  std::vector<llvm::Type*> words(buffer_count_, pointer_type_);
  words.resize(WordIndex(Source::kScratch, 0), word);
  if (image_.scratch_bytes != 0) words.push_back(pointer_type_);
  if (image_.has_checks) words.insert(words.end(), {pointer_type_, word});
  return llvm::FunctionType::get(builder_.getVoidTy(), words, false);
}

void KernelModule::Complete(const Draft& draft, const std::string& name) {
  auto* entry = llvm::Function::Create(EntryType(), llvm::Function::ExternalLinkage, name, module_);
  entry->copyAttributesFrom(draft.body);
  entry->splice(entry->begin(), draft.body);
  draft.body->eraseFromParent();
  entry->setDoesNotThrow();

  for (const auto& [source, index, placeholder] : draft.arguments) {
    Value* argument = nullptr;
    if (source == Source::kParameter) {
      argument = entry->getArg(index);
    } else if (builder_.target().gpu) {
      argument = entry->getArg(WordIndex(source, index));
    } else {
      llvm::IRBuilder<> here(placeholder);
      Value* word =
          here.CreateConstGEP1_64(here.getInt64Ty(), entry->getArg(0), WordIndex(source, index));
      argument = here.CreateLoad(placeholder->getType(), word);
    }
    placeholder->replaceAllUsesWith(argument);
    placeholder->eraseFromParent();
  }
}

}  // namespace lamina::codegen
