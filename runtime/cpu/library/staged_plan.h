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

#include "runtime/cpu/library/strided.h"
#include "runtime/library_call.h"

namespace lamina::runtime::cpu::library {

using Format = dnnl::memory::desc;

// One of the call's tensors, or a part of the workspace.
struct Place {
  static constexpr int kWorkspace = -1;
  int tensor = kWorkspace;
  int64_t byte_offset = 0;
};

struct Tensor {
  Place place;
  Strided layout;
};

const dnnl::engine& Engine();
// Needs a nested layout.
Format FormatOf(const Strided& layout);
// Leaves the layout to the primitive.
Format AnyFormat(const Dims& sizes);
// Every primitive starts from these: its scratch memory is part of the workspace.
dnnl::primitive_attr Attributes();
// The kinds of implementation that oneDNN has, from worst to best.
enum class Quality : uint8_t { kRefused, kReference, kGemm, kDirect };
Quality QualityOf(const dnnl::primitive_desc& primitive);

class StagedPlan final : public LibraryPlan {
 public:
  // Primitives described from now on, on this thread, are tuned to that many threads.
  explicit StagedPlan(int threads);
  ~StagedPlan() override;

  struct Argument {
    int id;  // Such as DNNL_ARG_SRC.
    Tensor tensor;
  };
  // Adds a primitive, with whatever conversions its arguments need.
  void Add(const dnnl::primitive_desc& primitive, const std::vector<Argument>& operands,
           const Argument& result);
  // Adds plain code, which gets the address of each place.
  using Addresses = std::span<float* const>;
  using Routine = std::function<void(Addresses)>;
  void Add(std::string_view name, Routine routine, std::vector<Place> places);

  Tensor NewTensor(const Strided& layout);
  // `tensor` if it already lies as in `layout`, and otherwise a copy that does.
  Tensor Arrange(const Tensor& tensor, const Strided& layout);
  void AddCopy(const Tensor& to, const Tensor& from);

  int threads() const { return threads_; }
  const std::string& description() const { return description_; }
  int64_t workspace_bytes() const override { return workspace_bytes_; }
  void Run(std::span<void* const> tensors, void* workspace, Stream& stream) const override;

 private:
  struct Memory {
    int id;
    Place place;
    Format format;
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

  Place Reserve(int64_t bytes);
  void AddPrimitive(std::string_view name, const dnnl::primitive_desc_base& primitive,
                    std::vector<Memory> arguments);
  void AddReorder(Place to, const Format& to_format, Place from, const Format& from_format);
  void NoteStage(std::string_view name);

  int threads_;
  std::vector<std::variant<PrimitiveStage, RoutineStage>> stages_;
  int64_t workspace_bytes_ = 0;
  std::string description_;
  // A run borrows this, or makes its own if another has it.
  mutable std::atomic<Context*> idle_context_ = nullptr;
};

}  // namespace lamina::runtime::cpu::library
