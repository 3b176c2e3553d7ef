// The frontend's spans for runtime/profiler.h. Each is at the user's line, and needs the host's
// lock when it starts.
#pragma once

#include <span>
#include <string_view>

#include "frontend/modes.h"
#include "frontend/tensor/tensor.h"
#include "runtime/base/text.h"
#include "runtime/profiler.h"

namespace lamina::frontend {

inline runtime::Span SpanAtCurrentLine(runtime::Span::Kind kind, std::string_view name) {
  const SourceLine* line = CurrentLineInLayer();
  if (line == nullptr) return {kind, std::string(name)};
  return {kind, std::string(name),
          Str(line->file, ":", line->line, line->layer.empty() ? "" : " in ", line->layer)};
}

inline runtime::Profiled ProfileStage(std::string_view name) {
  if (!runtime::IsProfiling()) return {};
  return runtime::Profiled(SpanAtCurrentLine(runtime::Span::Kind::kStage, name));
}

// An op that only goes on the tape has no span: its graph's kernels will.
inline runtime::Profiled ProfileOp(std::string_view name, std::span<const Tensor> operands) {
  if (!runtime::IsProfiling() || CurrentModes().tape != nullptr) return {};
  runtime::Span span = SpanAtCurrentLine(runtime::Span::Kind::kOp, name);
  for (const Tensor& operand : operands) span.shapes.push_back(Evaluate(operand->sizes()));
  return runtime::Profiled(std::move(span));
}

}  // namespace lamina::frontend
