// Convolutions whose groups are narrower than a vector, with a lane for each channel. A task copies
// a *box* of its input, with the padding and as float32, so that the loops over it test no bounds.
//
// For groups of several *members* it makes a copy for each, in which all channels of a group show
// that member. Those are then just more taps: all of the first member's, and so on.
#pragma once

#include <optional>
#include <vector>

#include "runtime/cpu/contraction/contraction.h"
#include "runtime/cpu/contraction/filter.h"
#include "runtime/cpu/contraction/windows.h"

namespace lamina::runtime::cpu::contraction {

// Boxes are rectangles of positions in one plane of an image.
class Boxes {
 public:
  struct Box {
    int64_t plane = 0;  // Counts through all images.
    Interval rows;
    Interval columns;
  };

  Boxes(const Microkernels& kernels, const Windows& windows, const Rows& outputs, int members,
        int threads);

  int64_t count() const { return windows_.images * windows_.axes[0].positions * down_ * across_; }
  Box At(int64_t index) const;
  int64_t chunks() const { return chunks_; }
  Interval Channels(int64_t chunk) const {
    return Interval{0, windows_.channels}.Part(chunk, chunks_, kernels_.lanes());
  }

  // A task takes all chunks of a box, unless there are too few boxes.
  int64_t chunk_blocks() const { return chunk_blocks_; }
  int64_t taps() const { return std::ssize(taps_); }
  // The input and the output of a box, which may be past the last.
  Lookaheads Ahead(std::byte* input, std::byte* output, int64_t index) const;

  // Fills in all of a job but its weights, bias and result.
  DepthwiseJob Stage(std::byte* input, const Box& box, Interval channels, Scratch& scratch) const;
  // The box's first row in the output.
  Lines Outputs(std::byte* data, const Box& box, Interval channels) const;
  int64_t output_down() const { return outputs_.axes[2].stride; }
  const Windows& windows() const { return windows_; }
  const Microkernels& kernels() const { return kernels_; }

 private:
  const Microkernels& kernels_;
  Windows windows_;
  Rows outputs_;
  int members_;
  int64_t chunks_;
  int64_t chunk_blocks_ = 1;
  int64_t down_;
  int64_t across_;
  int64_t staged_height_;
  int64_t staged_width_;
  std::vector<int64_t> taps_;
};

class Depthwise final : public Contraction {
 public:
  // The filter has one channel, and a column for each of the images'.
  Depthwise(const Microkernels& kernels, const Windows& windows, Filter filter,
            std::optional<Format> bias, const Rows& result, int members, int threads);

  std::string_view name() const override { return "depthwise"; }
  void Run(const Arguments& arguments) const override;

 private:
  int threads_;
  Boxes boxes_;
  Filter filter_;
  std::optional<Format> bias_;
};

// The left operand is the gradient of the output, and the right one the input. The result has all
// taps of one channel after another.
class DepthwiseWeightGradient final : public Contraction {
 public:
  DepthwiseWeightGradient(const Microkernels& kernels, const Windows& windows, const Rows& outputs,
                          Format format, int members, int threads);

  std::string_view name() const override { return "depthwise"; }
  int64_t workspace_bytes() const override;
  void Run(const Arguments& arguments) const override;

 private:
  int threads_;
  Boxes boxes_;
  Format format_;
  int64_t pieces_;  // Of the boxes. Each has sums of its own in the workspace.
};

}  // namespace lamina::runtime::cpu::contraction
