#include "python/bindings/inspection.h"

#include "codegen/cache/disk_cache.h"
#include "codegen/cache/size_limit.h"
#include "frontend/host.h"
#include "python/bindings/layers.h"
#include "runtime/profiler.h"

namespace lamina::python {
namespace {

std::string KernelFolder() { return codegen::KernelFolder(codegen::CacheDirectory()); }

py::tuple FromUsage(codegen::FolderUsage usage) { return py::make_tuple(usage.files, usage.bytes); }

py::list TakeSpans() {
  std::vector<runtime::Span> spans;
  {
    const frontend::Unlocked unlocked;
    spans = runtime::TakeSpans();
  }
  constexpr std::string_view kKinds[] = {"op", "stage", "kernel"};
  py::list rows;
  for (const runtime::Span& span : spans) {
    rows.append(py::make_tuple(kKinds[static_cast<int>(span.kind)], span.name, span.location,
                               span.shapes, span.thread, span.start, span.duration, span.new_bytes,
                               ToString(span.device), span.bytes_in_use, span.gpu_start,
                               span.gpu_duration));
  }
  return rows;
}

}  // namespace

void BindKernelCache(py::module_& module) {
  py::module_ cache = module.def_submodule("kernel_cache");
  cache.def("folder", [] { return py::bytes(KernelFolder()); });
  cache.def("is_usable", [] { return codegen::DiskCache(codegen::CacheDirectory()).is_usable(); });
  cache.def("size_limit", codegen::CacheSizeLimit);
  cache.def("usage", [] { return FromUsage(codegen::MeasureFolder(KernelFolder())); });
  cache.def("clear", [] { return FromUsage(codegen::EmptyFolder(KernelFolder())); });
}

void BindProfiler(py::module_& module) {
  py::module_ profiler = module.def_submodule("profiler");
  profiler.attr("max_spans") = runtime::kMaxSpans;
  profiler.def("set_enabled", runtime::SetProfiling);
  profiler.def("set_layer_type", SetLayerType);
  profiler.def("take_spans", TakeSpans);
}

}  // namespace lamina::python
