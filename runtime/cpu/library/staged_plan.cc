#include "runtime/cpu/library/staged_plan.h"

#include <oneapi/dnnl/dnnl_threadpool.h>

#include <algorithm>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <string_view>
#include <utility>

#include "runtime/base/error.h"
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

bool Holds(const Strided& layout, const Format& format) {
  if (format.get_inner_nblks() != 0 || format.get_padded_dims() != format.get_dims()) return false;
  const dnnl::memory::dims strides = format.get_strides();
  return layout.SameAs({layout.sizes, Dims(strides.begin(), strides.end())});
}

}  // namespace

const dnnl::engine& Engine() {
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

Format FormatOf(const Strided& layout) {
  // oneDNN reads meaning into the stride of a dimension of size 1: give it that of a dense layout.
  Dims strides = layout.strides;
  int64_t extent = 1;
  for (size_t axis = strides.size(); axis-- > 0;) {
    if (layout.sizes[axis] == 1) strides[axis] = extent;
    extent = std::max(extent, strides[axis] * layout.sizes[axis]);
  }
  return {ToDnnl(layout.sizes), dnnl::memory::data_type::f32, ToDnnl(strides)};
}

Format AnyFormat(const Dims& sizes) {
  return {ToDnnl(sizes), dnnl::memory::data_type::f32, dnnl::memory::format_tag::any};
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

  void Run(std::span<void* const> tensors, void* workspace) {
    const auto address_of = [&](Place place) {
      void* base = place.tensor == Place::kWorkspace ? workspace : tensors[place.tensor];
      return reinterpret_cast<float*>(static_cast<char*>(base) + place.byte_offset);
    };
    size_t next = 0;
    for (const auto& stage : program_.stages_) {
      if (const auto* plain = std::get_if<RoutineStage>(&stage)) {
        SmallVector<float*> addresses;
        for (const Place place : plain->places) addresses.push_back(address_of(place));
        plain->routine(addresses);
        continue;
      }
      const auto& [primitive, arguments] = std::get<PrimitiveStage>(stage);
      const dnnl_exec_arg_t* first = &arguments_[next];
      for (const Memory& argument : arguments) {
        memories_[next++].set_data_handle(address_of(argument.place));
      }
      const dnnl_status_t status = dnnl_primitive_execute(
          primitive.get(), stream_.get(), static_cast<int>(arguments.size()), first);
      Require(status == dnnl_success,
              status == dnnl_out_of_memory ? ErrorKind::kOutOfMemory : ErrorKind::kInternal,
              "oneDNN failed with status ", static_cast<int>(status), " in ",
              program_.description_);
    }
  }

 private:
  const StagedPlan& program_;
  PoolAdapter pool_;
  dnnl::stream stream_;
  // The arguments of all primitives, in order.
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

StagedPlan::StagedPlan(int threads) : threads_(threads) {
  dnnl_threadpool_interop_set_max_concurrency(threads_);
}

StagedPlan::~StagedPlan() { delete idle_context_.load(); }

void StagedPlan::Add(const dnnl::primitive_desc& primitive, const std::vector<Argument>& operands,
                     const Argument& result) {
  const auto memory_for = [&](const Argument& argument) {
    const Format format = primitive.query_md(dnnl::query::exec_arg_md, argument.id);
    const bool in_place = Holds(argument.tensor.layout, format);
    const Place place = in_place ? argument.tensor.place : Reserve(format.get_size());
    return std::pair(Memory{argument.id, place, format}, in_place);
  };

  std::vector<Memory> arguments;
  for (const Argument& operand : operands) {
    const auto [memory, in_place] = memory_for(operand);
    if (!in_place) {
      Tensor source = operand.tensor;
      if (!source.layout.IsNested()) source = Arrange(source, RowMajor(source.layout.sizes));
      AddReorder(memory.place, memory.format, source.place, FormatOf(source.layout));
    }
    arguments.push_back(memory);
  }
  const auto [output, in_place] = memory_for(result);
  arguments.push_back(output);
  AddPrimitive(primitive.impl_info_str(), primitive, std::move(arguments));
  if (!in_place) {
    AddReorder(result.tensor.place, FormatOf(result.tensor.layout), output.place, output.format);
  }
}

void StagedPlan::Add(std::string_view name, Routine routine, std::vector<Place> places) {
  stages_.emplace_back(RoutineStage{std::move(routine), std::move(places)});
  NoteStage(name);
}

Tensor StagedPlan::NewTensor(const Strided& layout) {
  return {Reserve(layout.element_count() * sizeof(float)), layout};
}

Tensor StagedPlan::Arrange(const Tensor& tensor, const Strided& layout) {
  if (tensor.layout.SameAs(layout)) return {tensor.place, layout};
  Tensor copy = NewTensor(layout);
  AddCopy(copy, tensor);
  return copy;
}

void StagedPlan::AddCopy(const Tensor& to, const Tensor& from) {
  if (from.layout.IsNested()) {
    return AddReorder(to.place, FormatOf(to.layout), from.place, FormatOf(from.layout));
  }
  const StridedCopy copy(to.layout, from.layout);
  Add("copy", [copy](Addresses at) { copy.Run(at[0], at[1]); }, {to.place, from.place});
}

void StagedPlan::Run(std::span<void* const> tensors, void* workspace, Stream& /*stream*/) const {
  std::unique_ptr<Context> context(idle_context_.exchange(nullptr));
  if (context == nullptr) context = std::make_unique<Context>(*this);
  // oneDNN asks this, and not the pool, in code that it runs without one.
  dnnl_threadpool_interop_set_max_concurrency(threads_);
  context->Run(tensors, workspace);
  context.reset(idle_context_.exchange(context.release()));
}

Place StagedPlan::Reserve(int64_t bytes) {
  const Place place = {.byte_offset = workspace_bytes_};
  workspace_bytes_ += (bytes + kWorkspaceAlignment - 1) & -kWorkspaceAlignment;
  return place;
}

void StagedPlan::AddPrimitive(std::string_view name, const dnnl::primitive_desc_base& primitive,
                              std::vector<Memory> arguments) {
  if (const Format scratch = primitive.scratchpad_desc(); scratch.get_size() > 0) {
    arguments.push_back({DNNL_ARG_SCRATCHPAD, Reserve(scratch.get_size()), scratch});
  }
  stages_.emplace_back(PrimitiveStage{dnnl::primitive(primitive.get()), std::move(arguments)});
  NoteStage(name);
}

void StagedPlan::AddReorder(Place to, const Format& to_format, Place from,
                            const Format& from_format) {
  const dnnl::reorder::primitive_desc reorder(Engine(), from_format, Engine(), to_format,
                                              Attributes());
  AddPrimitive("reorder", reorder,
               {{DNNL_ARG_FROM, from, from_format}, {DNNL_ARG_TO, to, to_format}});
}

void StagedPlan::NoteStage(std::string_view name) {
  description_ += Str(description_.empty() ? "" : ", ", name);
}

}  // namespace lamina::runtime::cpu::library
