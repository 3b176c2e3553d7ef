// Changes to anything but the values of tensors, made ahead of ops that may yet fail.
#pragma once

#include <functional>
#include <vector>

namespace lamina::frontend {

class UndoLog {
 public:
  struct Change {
    // Exchanges the present state with the saved one, so a second call redoes the change.
    std::function<void()> swap;
    // Optional. Lets go of state that nothing else can see, which a graph then need not compute.
    std::function<void()> prune;
  };

  // The change was made when `op_count` ops had been recorded.
  void Add(size_t op_count, Change change) { entries_.push_back({op_count, std::move(change)}); }
  size_t size() const { return entries_.size(); }
  void Truncate(size_t size) { entries_.resize(size); }
  void Prune() const;

  // Undoes and forgets all that was changed after op number `op` had been recorded.
  void RollBack(size_t op);
  // Calls `body` with that undone, and then redoes it. If `body` throws, it stays undone.
  void WhileRolledBack(size_t op, const std::function<void()>& body);

 private:
  struct Entry {
    size_t op_count = 0;
    Change change;
  };

  std::vector<Entry> Undo(size_t op);

  std::vector<Entry> entries_;
};

}  // namespace lamina::frontend
