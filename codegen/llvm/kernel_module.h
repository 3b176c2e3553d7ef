// The LLVM module of one kernel image while it is being written. It knows the calling convention of
// runtime/kernel_image.h, and lets a schedule ask for any size as it goes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "codegen/kernel/kernel.h"
#include "codegen/llvm/builder.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"
#include "runtime/kernel_image.h"

namespace lamina::codegen {

// The widths of the integers that count positions and of those that address elements.
struct IndexBits {
  int position = 64;
  int offset = 64;
};

class KernelModule {
 public:
  KernelModule(const Kernel& kernel, const llvm::TargetMachine& machine, TargetTraits target,
               IndexBits bits = {});

  Builder& builder() { return builder_; }
  llvm::Module& module() { return module_; }
  llvm::Type* index_type() const { return index_type_; }
  llvm::Type* offset_type() const { return offset_type_; }

  // Adds an entry point, whose code `body` writes. It returns how the entry point is launched.
  void AddEntry(std::string_view name, function_ref<runtime::Launch()> body);
  void SetScratchBytes(Size bytes) { image_.scratch_bytes = bytes; }

  // The arguments of the entry point under way. They may be used anywhere in it.
  Value* Buffer(int buffer);  // Past the kernel's own buffers, the scratch memory.
  Value* NumberBits(int number);
  Value* Int64(Size size);
  Value* Index(Size size);
  Value* StatusAddress();
  Value* FirstCheckCode();
  // On the CPU.
  Range Units();
  Range Columns();

  // Settles the order of the arguments. The image lacks only its code.
  runtime::KernelImage Finish();

 private:
  enum class Source : uint8_t { kWord, kScratch, kStatus, kParameter };

  // Stands for an argument until the number of size arguments is known.
  struct Placeholder {
    Source source;
    size_t index;
    llvm::LoadInst* value;
  };
  struct Draft {
    llvm::Function* body;
    std::vector<Placeholder> arguments;
  };

  Value* Argument(Source source, size_t index, llvm::Type* type);
  size_t WordIndex(Source source, size_t index) const;
  llvm::FunctionType* EntryType();
  void Complete(const Draft& draft, const std::string& name);

  llvm::LLVMContext context_;
  llvm::Module module_;
  Builder builder_;
  llvm::Type* index_type_;
  llvm::Type* offset_type_;
  llvm::PointerType* pointer_type_;
  size_t buffer_count_;
  size_t number_count_;
  std::vector<Draft> drafts_;
  runtime::KernelImage image_;
};

}  // namespace lamina::codegen
