// A library plan as a short list of stages: the product itself, with the copies that bring
// operands into the layouts it wants and take its result back.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <oneapi/dnnl/dnnl.hpp>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "runtime/cpu/contraction/contraction.h"
#include "runtime/cpu/library/strided.h"
#include "runtime/library_call.h"

namespace lamina::runtime::cpu::library {

using contraction::Format;
using Descriptor = dnnl::memory::desc;

// One of the call's tensors, or a part of the workspace.
struct Place {
  static constexpr int kWorkspace = -1;
  static constexpr int kNowhere = -2;
  int tensor = kWorkspace;
  int64_t byte_offset = 0;
};

struct Tensor {
  Place place;
  Strided layout;
  Format format = Format::kFloat32;

  int64_t size(int64_t dim) const {
    return layout.sizes[dim < 0 ? dim + std::ssize(layout.sizes) : dim];
  }
  // In bytes.
  int64_t stride(int64_t dim) const {
    return layout.strides[dim < 0 ? dim + std::ssize(layout.sizes) : dim] * BytesOf(format);
  }
};

const dnnl::engine& Engine();
// Needs a nested layout.
Descriptor DescriptorOf(const Strided& layout, Format format);
// Leaves the layout to the primitive.
Descriptor AnyLayout(const Dims& sizes, Format format);
dnnl::memory::data_type DataTypeOf(Format format);
// Every primitive starts from these: its scratch memory is part of the workspace.
dnnl::primitive_attr Attributes();
// The kinds of implementation that oneDNN has, from worst to best.
enum class Quality : uint8_t { kRefused, kReference, kGemm, kDirect };
Quality QualityOf(const dnnl::primitive_desc& primitive);

class StagedPlan final : public LibraryPlan {
 public:
  // Primitives described from now on, on this thread, are tuned to that many threads.
  StagedPlan(const contraction::Microkernels& kernels, int threads);
  ~StagedPlan() override;

  struct Argument {
    int id;  // Such as DNNL_ARG_SRC.
    Tensor tensor;
  };
  // Adds a primitive, with whatever conversions its arguments need.
  void Add(const dnnl::primitive_desc& primitive, const std::vector<Argument>& operands,
           const Argument& result);
  // Adds plain code, which gets the address of each place.
  using Addresses = std::span<std::byte* const>;
  using Routine = std::function<void(Addresses, const Extras&)>;
  void Add(std::string_view name, Routine routine, std::vector<Place> places);

  void NotePreparedWeights() { prepares_weights_ = true; }

  struct Operands {
    Place left;
    Place right = {Place::kNowhere};
    Place scales = {Place::kNowhere};
    Place bias = {Place::kNowhere};
    Place result;
    // Tells this way of reading the right operand from all others, if it may be kept packed.
    std::string right_layout;
    bool takes_epilogue = false;
  };
  void Add(std::shared_ptr<const contraction::Contraction> work, const Operands& operands);

  // Aligned, in the workspace.
  Place Reserve(int64_t bytes);
  Tensor NewTensor(const Strided& layout, Format format);
  // `tensor` if it already lies as in `layout`, and otherwise a copy that does.
  Tensor Arrange(const Tensor& tensor, const Strided& layout);
  Tensor AddCopy(const Tensor& to, const Tensor& from);

  const contraction::Microkernels& kernels() const { return kernels_; }
  int threads() const { return threads_; }
  const std::string& description() const { return description_; }
  int64_t workspace_bytes() const override { return workspace_bytes_; }
  void Run(std::span<void* const> tensors, void* workspace, Stream& stream) const override {
    RunWith(tensors, workspace, stream, {});
  }
  int64_t part_count() const override { return stages_.size() == 1 ? part_count_ : 0; }
  bool takes_epilogue() const override { return takes_epilogue_; }
  bool prepares_weights() const override { return prepares_weights_; }
  void RunWith(std::span<void* const> tensors, void* workspace, Stream& stream,
               const Extras& extras) const override;

 private:
  struct Memory {
    int id;
    Place place;
    Descriptor format;
  };
  struct PrimitiveStage {
    dnnl::primitive primitive;
    std::vector<Memory> arguments;
  };
  struct RoutineStage {
    Routine routine;
    std::vector<Place> places;
  };
  class Context;

  void AddPrimitive(std::string_view name, const dnnl::primitive_desc_base& primitive,
                    std::vector<Memory> arguments);
  void AddReorder(Place to, const Descriptor& to_format, Place from, const Descriptor& from_format);
  void NoteStage(std::string_view name);

  const contraction::Microkernels& kernels_;
  int threads_;
  int64_t part_count_ = 0;
  bool takes_epilogue_ = false;
  bool prepares_weights_ = false;
  bool has_primitives_ = false;
  std::vector<std::variant<PrimitiveStage, RoutineStage>> stages_;
  int64_t workspace_bytes_ = 0;
  std::string description_;
  // A run borrows this, or makes its own if another has it.
  mutable std::atomic<Context*> idle_context_ = nullptr;
};

// A result, or else the place from which it is copied.
class Staged : public Tensor {
 public:
  Staged(StagedPlan& plan, const Tensor& result, bool is_usable, const Strided& otherwise)
      : Tensor(is_usable ? result : plan.NewTensor(otherwise, result.format)),
        result_(result),
        is_usable_(is_usable) {}

  bool is_result() const { return is_usable_; }
  void Deliver(StagedPlan& plan) const {
    if (!is_usable_) plan.AddCopy(result_, *this);
  }

 private:
  Tensor result_;
  bool is_usable_;
};

}  // namespace lamina::runtime::cpu::library
