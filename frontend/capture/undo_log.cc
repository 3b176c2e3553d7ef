#include "frontend/capture/undo_log.h"

#include <ranges>

namespace lamina::frontend {

void UndoLog::Prune() const {
  for (const Entry& entry : entries_) {
    if (entry.change.prune) entry.change.prune();
  }
}

// Gives the entries, latest first.
std::vector<UndoLog::Entry> UndoLog::Undo(size_t op) {
  std::vector<Entry> undone;
  for (; !entries_.empty() && entries_.back().op_count > op; entries_.pop_back()) {
    entries_.back().change.swap();
    undone.push_back(std::move(entries_.back()));
  }
  return undone;
}

void UndoLog::RollBack(size_t op) { Undo(op); }

void UndoLog::WhileRolledBack(size_t op, const std::function<void()>& body) {
  std::vector<Entry> undone = Undo(op);
  body();
  for (Entry& entry : undone | std::views::reverse) {
    entry.change.swap();
    entries_.push_back(std::move(entry));
  }
}

}  // namespace lamina::frontend
