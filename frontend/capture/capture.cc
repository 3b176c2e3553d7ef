#include "frontend/capture/capture.h"

#include <ranges>

#include "frontend/graph/difference.h"

namespace lamina::frontend {
namespace {

constexpr size_t kMostGraphs = 64;
constexpr size_t kMostTraces = 8;
constexpr size_t kMostEvents = 256;

void Count(Capture::Events& events, const SourceLine* line, std::string_view reason) {
  const Capture::Events::key_type event(line, reason);
  if (events.size() < kMostEvents || events.contains(event)) ++events[event];
}

}  // namespace

void Capture::NoteRun(const Trace& trace, const CompiledTrace& compiled_trace, int64_t part) {
  if (std::ranges::find(known_, compiled_trace.graph, &Known::graph) != known_.end()) return;
  std::optional<Difference> least;
  for (const Known& earlier : known_ | std::views::reverse) {
    if (!earlier.trace || !compiled_trace.was_compiled) break;
    if (earlier.part != part) continue;
    const std::optional<Difference> difference = FirstDifference(*earlier.trace, trace, dynamism);
    if (difference && (!least || difference->likeness > least->likeness)) least = difference;
  }
  if (least) Count(recompilations_, least->line, least->reason);

  if (known_.size() == kMostGraphs) known_.pop_front();
  known_.push_back({compiled_trace.graph, part, std::make_shared<Trace>(trace)});
  if (known_.size() > kMostTraces) known_[known_.size() - kMostTraces - 1].trace = nullptr;
}

void Capture::NoteBreak(const SourceLine* line, std::string_view reason) {
  Count(breaks_, line, reason);
}

std::vector<std::shared_ptr<const Graph>> Capture::graphs() const {
  const auto graphs = known_ | std::views::transform(&Known::graph);
  return {graphs.begin(), graphs.end()};
}

}  // namespace lamina::frontend
