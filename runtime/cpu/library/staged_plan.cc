#include "runtime/cpu/library/staged_plan.h"

#include <oneapi/dnnl/dnnl_threadpool.h>

#include <algorithm>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <string_view>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/cpu/contraction/strided_copy.h"
#include "runtime/thread_pool.h"

namespace lamina::runtime::cpu::library {
namespace {

constexpr int64_t kWorkspaceAlignment = 256;

constinit thread_local bool in_parallel = false;

// Shows oneDNN a fixed number of threads, so that a primitive splits its work as it was made to.
// oneDNN puts no barriers in a pool's jobs, so fewer threads can do them one after another.
class PoolAdapter final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit PoolAdapter(int threads) : threads_(threads) {}

  int get_num_threads() const override { return threads_; }
  bool get_in_parallel() const override { return in_parallel; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int count, const std::function<void(int, int)>& job) override {
    ParallelFor(count, 1, [&](int64_t begin, int64_t end) {
      const bool was_in_parallel = std::exchange(in_parallel, true);
      for (int64_t i = begin; i < end; ++i) job(static_cast<int>(i), count);
      in_parallel = was_in_parallel;
    });
  }

 private:
  int threads_;
};

dnnl::memory::dims ToDnnl(const Dims& dims) { return {dims.begin(), dims.end()}; }

std::byte* AddressOf(Place place, std::span<void* const> tensors, void* workspace) {
  if (place.tensor == Place::kNowhere) return nullptr;
  return static_cast<std::byte*>(place.tensor == Place::kWorkspace ? workspace
                                                                   : tensors[place.tensor]) +
         place.byte_offset;
}

bool Holds(const Strided& layout, const Descriptor& format) {
  if (format.get_inner_nblks() != 0 || format.get_padded_dims() != format.get_dims()) return false;
  const dnnl::memory::dims strides = format.get_strides();
  return layout.SameAs({layout.sizes, Dims(strides.begin(), strides.end())});
}

}  // namespace

const dnnl::engine& Engine() {
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

dnnl::memory::data_type DataTypeOf(Format format) {
  return format == Format::kBFloat16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

Descriptor DescriptorOf(const Strided& layout, Format format) {
  // oneDNN reads meaning into the stride of a dimension of size 1: give it that of a dense layout.
  Dims strides = layout.strides;
  int64_t extent = 1;
  for (size_t axis = strides.size(); axis-- > 0;) {
    if (layout.sizes[axis] == 1) strides[axis] = extent;
    extent = std::max(extent, strides[axis] * layout.sizes[axis]);
  }
  return {ToDnnl(layout.sizes), DataTypeOf(format), ToDnnl(strides)};
}

Descriptor AnyLayout(const Dims& sizes, Format format) {
  return {ToDnnl(sizes), DataTypeOf(format), dnnl::memory::format_tag::any};
}

dnnl::primitive_attr Attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

Quality QualityOf(const dnnl::primitive_desc& primitive) {
  if (!primitive) return Quality::kRefused;
  const std::string_view name = primitive.impl_info_str();
  if (name.find("ref") != std::string_view::npos) return Quality::kReference;
  return name.starts_with("gemm") || name.starts_with("x64:gemm") ? Quality::kGemm
                                                                  : Quality::kDirect;
}

// oneDNN's objects for one run at a time. They are slow to make, so a plan keeps a set.
class StagedPlan::Context {
 public:
  explicit Context(const StagedPlan& plan)
      : program_(plan),
        pool_(plan.threads_),
        stream_(dnnl::threadpool_interop::make_stream(Engine(), &pool_)) {
    for (const auto& stage : plan.stages_) {
      if (!std::holds_alternative<PrimitiveStage>(stage)) continue;
      for (const Memory& argument : std::get<PrimitiveStage>(stage).arguments) {
        memories_.emplace_back(argument.format, Engine(), /*handle=*/nullptr);
        arguments_.push_back({argument.id, memories_.back().get()});
      }
    }
  }

  // Takes the place of its first argument among those of all primitives.
  void Run(const PrimitiveStage& stage, size_t first, std::span<void* const> tensors,
           void* workspace) {
    const auto& [primitive, arguments] = stage;
    for (size_t i = 0; i < arguments.size(); ++i)
      memories_[first + i].set_data_handle(AddressOf(arguments[i].place, tensors, workspace));
    // oneDNN asks this, and not the pool, in code that it runs without one.
    dnnl_threadpool_interop_set_max_concurrency(program_.threads_);
    const dnnl_status_t status = dnnl_primitive_execute(
        primitive.get(), stream_.get(), static_cast<int>(arguments.size()), &arguments_[first]);
    Require(status == dnnl_success,
            status == dnnl_out_of_memory ? ErrorKind::kOutOfMemory : ErrorKind::kInternal,
            "oneDNN failed with status ", static_cast<int>(status), " in ", program_.description_);
  }

 private:
  const StagedPlan& program_;
  PoolAdapter pool_;
  dnnl::stream stream_;
  // The arguments of all primitives, in order.
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

StagedPlan::StagedPlan(const contraction::Microkernels& kernels, int threads)
    : kernels_(kernels), threads_(threads) {
  dnnl_threadpool_interop_set_max_concurrency(threads_);
}

StagedPlan::~StagedPlan() { delete idle_context_.load(); }

void StagedPlan::Add(const dnnl::primitive_desc& primitive, const std::vector<Argument>& operands,
                     const Argument& result) {
  const auto memory_for = [&](const Argument& argument) {
    const Descriptor format = primitive.query_md(dnnl::query::exec_arg_md, argument.id);
    const bool in_place = Holds(argument.tensor.layout, format) &&
                          DataTypeOf(argument.tensor.format) == format.get_data_type();
    const Place place = in_place ? argument.tensor.place : Reserve(format.get_size());
    return std::pair(Memory{argument.id, place, format}, in_place);
  };

  std::vector<Memory> arguments;
  for (const Argument& operand : operands) {
    const auto [memory, in_place] = memory_for(operand);
    if (!in_place) {
      Tensor source = operand.tensor;
      if (!source.layout.IsNested()) source = Arrange(source, RowMajor(source.layout.sizes));
      AddReorder(memory.place, memory.format, source.place,
                 DescriptorOf(source.layout, source.format));
    }
    arguments.push_back(memory);
  }
  const auto [output, in_place] = memory_for(result);
  arguments.push_back(output);
  AddPrimitive(primitive.impl_info_str(), primitive, std::move(arguments));
  if (!in_place) {
    AddReorder(result.tensor.place, DescriptorOf(result.tensor.layout, result.tensor.format),
               output.place, output.format);
  }
}

void StagedPlan::Add(std::string_view name, Routine routine, std::vector<Place> places) {
  stages_.emplace_back(RoutineStage{std::move(routine), std::move(places)});
  NoteStage(name);
}

void StagedPlan::Add(std::shared_ptr<const contraction::Contraction> work,
                     const Operands& operands) {
  const bool prepares =
      work->prepares_weights() && operands.right.tensor == 1 && !operands.right_layout.empty();
  prepares_weights_ |= prepares;
  part_count_ = work->part_count();
  takes_epilogue_ = operands.takes_epilogue;
  const std::string_view name = work->name();
  const Place workspace = Reserve(work->workspace_bytes());
  const Digest layout = Hash(Str(kernels_.name, kernels_.bfloat16.lanes, operands.right_layout));
  Add(name,
      [work = std::move(work), prepares, layout, finishes = takes_epilogue_](Addresses at,
                                                                             const Extras& extras) {
        const contraction::Arguments arguments = {at[0],
                                                  at[1],
                                                  at[2],
                                                  at[3],
                                                  at[4],
                                                  at[5],
                                                  finishes ? extras.epilogue : nullptr,
                                                  prepares ? extras.prepared : nullptr,
                                                  layout};
        extras.part == kWhole ? work->Run(arguments) : work->RunPart(arguments, extras.part);
      },
      {operands.left, operands.right, operands.scales, operands.bias, operands.result, workspace});
}

Tensor StagedPlan::NewTensor(const Strided& layout, Format format) {
  return {Reserve(layout.element_count() * BytesOf(format)), layout, format};
}

Tensor StagedPlan::Arrange(const Tensor& tensor, const Strided& layout) {
  if (tensor.layout.SameAs(layout)) return {tensor.place, layout, tensor.format};
  // What is only read in a special way is copied as it is stored.
  Tensor stored = tensor;
  if (tensor.format == Format::kMask) stored.format = Format::kInt8;
  if (BytesOf(tensor.format) == 4) stored.format = Format::kInt32;
  return {AddCopy(NewTensor(layout, stored.format), stored).place, layout, tensor.format};
}

Tensor StagedPlan::AddCopy(const Tensor& to, const Tensor& from) {
  using contraction::StridedCopy;
  Add(std::make_shared<StridedCopy>(kernels_, to.layout.sizes,
                                    StridedCopy::Side{to.format, to.layout.strides},
                                    StridedCopy::Side{from.format, from.layout.strides}),
      {.left = from.place, .result = to.place});
  return to;
}

void StagedPlan::RunWith(std::span<void* const> tensors, void* workspace, Stream& /*stream*/,
                         const Extras& extras) const {
  std::unique_ptr<Context> context(has_primitives_ ? idle_context_.exchange(nullptr) : nullptr);
  if (has_primitives_ && context == nullptr) context = std::make_unique<Context>(*this);
  size_t arguments = 0;
  for (const auto& stage : stages_) {
    if (const auto* primitive = std::get_if<PrimitiveStage>(&stage)) {
      context->Run(*primitive, std::exchange(arguments, arguments + primitive->arguments.size()),
                   tensors, workspace);
      continue;
    }
    const auto& [routine, places] = std::get<RoutineStage>(stage);
    SmallVector<std::byte*, 16> addresses;
    for (const Place place : places) addresses.push_back(AddressOf(place, tensors, workspace));
    routine(addresses, extras);
  }
  if (context) context.reset(idle_context_.exchange(context.release()));
}

Place StagedPlan::Reserve(int64_t bytes) {
  const Place place = {.byte_offset = workspace_bytes_};
  workspace_bytes_ += (bytes + kWorkspaceAlignment - 1) & -kWorkspaceAlignment;
  return place;
}

void StagedPlan::AddPrimitive(std::string_view name, const dnnl::primitive_desc_base& primitive,
                              std::vector<Memory> arguments) {
  if (const Descriptor scratch = primitive.scratchpad_desc(); scratch.get_size() > 0) {
    arguments.push_back({DNNL_ARG_SCRATCHPAD, Reserve(scratch.get_size()), scratch});
  }
  has_primitives_ = true;
  stages_.emplace_back(PrimitiveStage{dnnl::primitive(primitive.get()), std::move(arguments)});
  NoteStage(name);
}

void StagedPlan::AddReorder(Place to, const Descriptor& to_format, Place from,
                            const Descriptor& from_format) {
  const dnnl::reorder::primitive_desc reorder(Engine(), from_format, Engine(), to_format,
                                              Attributes());
  AddPrimitive("reorder", reorder,
               {{DNNL_ARG_FROM, from, from_format}, {DNNL_ARG_TO, to, to_format}});
}

void StagedPlan::NoteStage(std::string_view name) {
  description_ += Str(description_.empty() ? "" : ", ", name);
}

}  // namespace lamina::runtime::cpu::library
