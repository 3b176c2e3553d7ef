#include "runtime/library_command.h"

#include <algorithm>
#include <atomic>
#include <bit>

namespace lamina::runtime {
namespace {

// Runs a reduction over the rows of a contraction's result. Whichever thread finishes the last
// block of a piece reduces that piece, so the sums are those that the kernel would give by itself.
class PieceCounter {
 public:
  PieceCounter(const LibraryCommand& command, Epilogue kernel)
      : kernel_(kernel), rows_(command.rows), columns_(command.columns) {
    const BoundLaunch& launch = command.epilogue->launches.front();
    units_ = launch.grid[0] / launch.pieces;
    rows_each_ = (rows_ + launch.pieces - 1) / launch.pieces;
    missing_ = std::vector<std::atomic<int64_t>>(launch.pieces);
    for (int64_t piece = 0; piece < launch.pieces; ++piece) {
      missing_[piece].store(Overlap(piece, 0, rows_) * columns_, std::memory_order_relaxed);
      if (missing_[piece] == 0) Reduce(piece);
    }
  }

  Epilogue AsEpilogue() { return {&Finish, &self_}; }

 private:
  static void Finish(const uint64_t* words, int64_t begin, int64_t end, int64_t first_column,
                     int64_t end_column) {
    PieceCounter& self = *std::bit_cast<PieceCounter*>(*words);
    for (int64_t piece = begin / self.rows_each_; piece * self.rows_each_ < end; ++piece) {
      const int64_t count = self.Overlap(piece, begin, end) * (end_column - first_column);
      if (self.missing_[piece].fetch_sub(count, std::memory_order_acq_rel) == count)
        self.Reduce(piece);
    }
  }

  int64_t Overlap(int64_t piece, int64_t begin, int64_t end) const {
    return std::max<int64_t>(
        std::min((piece + 1) * rows_each_, end) - std::max(piece * rows_each_, begin), 0);
  }
  void Reduce(int64_t piece) const {
    kernel_.entry(kernel_.words, piece * units_, (piece + 1) * units_, 0, kAllColumns);
  }

  uint64_t self_ = std::bit_cast<uint64_t>(this);
  Epilogue kernel_;
  int64_t rows_;
  int64_t columns_;
  int64_t units_;  // Of each piece.
  int64_t rows_each_;
  std::vector<std::atomic<int64_t>> missing_;  // The elements of each piece that are not yet there.
};

}  // namespace

void Enqueue(const LibraryCommand& command, std::span<const uint64_t> words,
             PreparedWeights* prepared, Stream& stream, int64_t part) {
  SmallVector<void*, 16> tensors;
  for (const uint64_t word : words.first(command.tensor_count))
    tensors.push_back(std::bit_cast<void*>(word));
  const auto run = [&](const Epilogue* epilogue) {
    command.plan->RunWith(tensors, std::bit_cast<void*>(words[command.tensor_count]), stream,
                          {epilogue, prepared, part});
  };
  if (!command.epilogue) return run(nullptr);

  const auto& [kernel, launches, synchronize] = *command.epilogue;
  const std::span<const uint64_t> own = words.subspan(command.tensor_count + 1);
  const Epilogue by_blocks = {kernel->host_entry(launches.front()), own.data()};
  if (launches.front().pieces == 0) return run(&by_blocks);
  PieceCounter counter(command, by_blocks);
  const Epilogue by_pieces = counter.AsEpilogue();
  run(&by_pieces);
  for (const BoundLaunch& launch : std::span(launches).subspan(1)) kernel->Run(launch, own, stream);
}

}  // namespace lamina::runtime
