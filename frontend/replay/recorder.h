// Listens to one traced call, and makes its replay plan, or says why it can have none.
//
// It holds what the call starts with only weakly, so that memory is freed when it otherwise would
// be, and so that it can see when that is.
#pragma once

#include <string>
#include <unordered_map>

#include "frontend/capture/listener.h"
#include "frontend/replay/replay_plan.h"

namespace lamina::frontend {

class Recorder final : public TapeListener {
 public:
  // `given` must be every tensor that the call can reach, other than as a gradient.
  Recorder(Tensors given, std::span<const Number> variables);

  void Decline(std::string_view reason, const SourceLine* line) override;
  void Decline(std::string_view reason) { Decline(reason, nullptr); }
  const std::string& reason() const { return reason_; }
  const SourceLine* line() const { return line_; }

  // What the call has started with. Those that have been freed are null.
  Tensors GivenTensors() const {
    Tensors tensors;
    for (const std::weak_ptr<TensorImpl>& tensor : tensors_) tensors.push_back(tensor.lock());
    return tensors;
  }

  void NoteInput(const void* address, const std::shared_ptr<Storage>& storage,
                 int64_t offset) override;
  // The call has looked at where a tensor lies in its storage.
  void NotePosition() { plan_.precondition.PinAll(); }
  void NoteCheck(std::shared_ptr<const runtime::Executable> executable,
                 const RunArguments& arguments) override;
  void NoteGraph(std::shared_ptr<const runtime::Executable> executable, const Trace& trace,
                 const RunArguments& arguments,
                 std::span<const std::shared_ptr<Storage>> outputs) override;

  // Once, after the call has returned these. Nothing if it has declined.
  std::optional<ReplayPlan> Finish(const Tensors& results);

 private:
  struct Input {
    std::shared_ptr<Storage> constant;  // If it is not from outside.
    ReplayPlan::Place place;
  };
  struct Noted {
    std::shared_ptr<const runtime::Executable> executable;
    std::vector<Input> inputs;
    std::vector<uint64_t> numbers;
  };
  struct Known {
    std::weak_ptr<Storage> storage;
    int64_t version = 0;
    int64_t write_count = 0;
  };

  explicit Recorder(const Outside& outside);
  void Note(std::shared_ptr<const runtime::Executable> executable, const RunArguments& arguments);
  void NoteOutput(const std::shared_ptr<Storage>& storage, bool is_overwritten);
  void NoteFallibleOps(const Trace& trace);
  void NoteEarlyWrites(const Trace& trace);
  void FinishRuns();
  void FinishGradients();
  void FinishStorages();
  int PositionOf(const std::shared_ptr<Storage>& storage) const;
  int PositionOf(const Tensor& tensor);

  ReplayPlan plan_;
  int64_t first_storage_ = Storage::NextSerial();
  std::vector<std::weak_ptr<TensorImpl>> tensors_;
  std::vector<int> gradients_;  // By position: that of the gradient it started with.
  std::vector<Known> storages_;
  // Of storages and tensors. The weak pointers above keep their addresses from being used again.
  std::unordered_map<const void*, int> positions_;
  std::unordered_map<const void*, Input> inputs_;
  std::vector<Noted> runs_;
  std::vector<ReplayPlan::Place> outputs_;
  bool has_run_ = false;
  std::string reason_;
  const SourceLine* line_ = nullptr;
};

}  // namespace lamina::frontend
