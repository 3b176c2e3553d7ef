// The settings of one compiled function, and what has happened in its calls.
#pragma once

#include <deque>
#include <map>

#include "frontend/graph/graph_cache.h"

namespace lamina::frontend {

class Capture {
 public:
  // Something that has happened at a line, and why. The counts are of a few such, at most.
  using Events = std::map<std::pair<const SourceLine*, std::string>, int64_t>;

  Capture() = default;
  Capture(bool fullgraph, Dynamism dynamism) : fullgraph(fullgraph), dynamism(dynamism) {}

  bool fullgraph = false;
  Dynamism dynamism = Dynamism::kWhenTheyChange;

  // `part` says which of a call's graphs it is. Each is compared only with its like.
  void NoteRun(const Trace& trace, const CompiledTrace& compiled_trace, int64_t part);
  void NoteBreak(const SourceLine* line, std::string_view reason);

  // The latest few, without repeats.
  std::vector<std::shared_ptr<const Graph>> graphs() const;
  const Events& breaks() const { return breaks_; }
  // How each graph differs from the earlier one that it is most like.
  const Events& recompilations() const { return recompilations_; }

 private:
  struct Known {
    std::shared_ptr<const Graph> graph;
    int64_t part = 0;
    std::shared_ptr<const Trace> trace;  // Of its first run. Only the latest graphs keep it.
  };

  std::deque<Known> known_;
  Events breaks_;
  Events recompilations_;
};

}  // namespace lamina::frontend
