// The innermost loops of all contractions. Each is written once, for any width of vectors, and is
// compiled for every instruction set. They know nothing of threads, caches or tensors.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/cpu/contraction/simd/lines.h"

namespace lamina::runtime::cpu::contraction {

// sums = addend + left * panel. Both operands are made of *words*: one float32 or float64, or the
// two bfloat16s or four int8s that an instruction multiplies at once, consecutive along the depth.
struct TileJob {
  struct Left {
    const std::byte* data = nullptr;
    int64_t row_stride = 0;  // Both in bytes.
    int64_t word_stride = 0;
  };
  Left left;
  Lines panel;  // A line for each word of the depth, which is read in whole vectors.
  Lines sums;
  Lines addend;  // May be null, or `sums`, or one line with a pitch of 0.
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t words = 0;
  Lookaheads ahead;
};

// One way to multiply and add.
struct Arithmetic {
  Format operands = Format::kFloat32;
  Format sums = Format::kFloat32;
  int64_t lanes = 0;
  int64_t usual_vectors = 0;  // Across a panel.
  int64_t most_vectors = 0;
  void (*multiply)(const TileJob&) = nullptr;  // Null if the processor cannot.

  int64_t word_bytes() const { return BytesOf(sums); }
  int64_t per_word() const { return word_bytes() / BytesOf(operands); }
};

struct CopyJob {
  Lines to;
  Lines from;
  int64_t lines = 0;  // Both are those of `from`.
  int64_t length = 0;
  bool pads = false;  // Each line of `to` is filled with zeros to a whole vector.
};

// Lines of weights in groups, each with one scale. See ir/ops/quantized.cc for the encoding.
struct Quantized {
  static constexpr int64_t kGroup = 32;
  int bits = 0;  // 0 if the weights are not quantized.
  Lines scales;
};

// A product with so few rows that its weights are read once, where they lie.
struct ThinJob {
  static constexpr int64_t kMostRows = 4;
  Lines sums;  // Float32, like the inputs. Both are padded with zeros to whole vectors.
  Lines inputs;
  Lines weights;
  Quantized quantized;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
};

// A square of pixels with their channels side by side, of which some may lie outside the image.
struct Square {
  Lines line;  // Its first row.
  int64_t down = 0;
  uint64_t inside = 0;  // Bit `y * side + x`.
};

// The transforms of F(m x m, 3 x 3). Each takes `count` channels from one side to the other.
// `points` has a line of float32s for each of the (m + 2)^2 points, padded to whole vectors.
struct WinogradTransforms {
  int64_t outputs = 0;  // m
  void (*from_input)(Lines points, const Square& pixels, int64_t count) = nullptr;
  void (*from_output)(Lines points, const Square& pixels, int64_t count) = nullptr;
  void (*from_taps)(Lines points, Lines taps, int64_t count) = nullptr;
  // These return whether the results can be trusted: they are finite, and were not lost beside far
  // greater ones. `bias` may be null.
  bool (*to_output)(const Square& pixels, Lines points, const float* bias, int64_t count) = nullptr;
  bool (*to_taps)(Lines taps, Lines points, int64_t count) = nullptr;

  int64_t side() const { return outputs + 2; }
  int64_t points() const { return side() * side(); }
};

// A box of a depthwise convolution, for up to `kChannels` channels. All but `result` is float32
// with room for that many in each pixel or tap, and distances count those.
struct DepthwiseJob {
  static constexpr int64_t kChannels = 64;
  const float* input = nullptr;
  std::span<const int64_t> taps;  // Where each reads for the first output.
  int64_t across = 0;             // From one output to the next, in the input.
  int64_t down = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  float* weights = nullptr;  // The gradient adds to them.
  const float* bias = nullptr;
  Lines result;  // The first row of pixels. The gradient reads it, with room for all channels.
  int64_t result_down = 0;  // In bytes.
  Lookaheads ahead;
};

// A block of attention's scores, with a line for each key and a lane for each query. Every array is
// float32 or int32, and padded to whole vectors.
struct ScoresJob {
  Lines scores;  // They become the weights.
  Lines mask;    // Added, unless it is null.
  int64_t first_key = 0;
  int64_t keys = 0;
  int64_t queries = 0;
  const int32_t* last_keys = nullptr;  // The last that each query sees, unless this is null.
  float scale = 1;
  float* greatest = nullptr;  // Score, so far.
  float* total = nullptr;     // Of the weights so far. For the gradient, its final inverse.

  // Dropout, unless the seeds are null. See ir/ops/attention.h.
  std::array<const uint32_t*, 2> seeds = {};
  uint32_t threshold = 0;
  float kept_factor = 1;
};

// One step of a recurrent cell, with a line of float32s for each sequence. Gates and slopes lie
// side by side in theirs. See ir/ops/recurrence.cc.
struct CellJob {
  int64_t rows = 0;
  int64_t width = 0;
  Lines from_input;
  Lines from_hidden;
  Lines before;  // The hidden state.
  Lines after;
  Lines memory;  // Updated in place.
  Lines slopes;
};

struct Microkernels {
  std::string_view name;
  Arithmetic float32;
  Arithmetic float64;
  Arithmetic bfloat16;
  Arithmetic int8;

  // Both convert between the formats of float32, and `copy` also between int8 and int32.
  void (*copy)(const CopyJob&) = nullptr;
  void (*transpose)(const CopyJob&) = nullptr;
  // Joins each two or four lines into one line of words, and always pads.
  void (*interleave)(const CopyJob&) = nullptr;
  void (*dequantize)(const CopyJob&, const Quantized&) = nullptr;

  // For weights with a line for each column, and with one for each step of the depth. The second
  // adds to the sums.
  void (*dot_products)(const ThinJob&) = nullptr;
  void (*add_multiples)(const ThinJob&) = nullptr;

  std::array<WinogradTransforms, 2> winograd;
  // For `count` pixels of a `DepthwiseJob` whose channels are in groups of `size`, which divides
  // the lanes: gives each channel of `to` the value of its group's `member`.
  void (*spread_member)(float* to, const float* from, int64_t count, int64_t channels, int size,
                        int member) = nullptr;
  void (*depthwise)(const DepthwiseJob&) = nullptr;
  void (*depthwise_weight_gradient)(const DepthwiseJob&) = nullptr;

  // One step of an online softmax, which also rescales the `count` lines of `outputs`.
  void (*softmax_step)(const ScoresJob&, Lines outputs, int64_t count) = nullptr;
  // Turns the gradient of the weights into that of the scaled and masked scores. `deltas` has each
  // query's sum of output times gradient.
  void (*softmax_gradient)(const ScoresJob&, Lines gradient, const float* deltas) = nullptr;
  // The same for one query, whose scores and mask lie along their first lines. Returns the factor
  // by which its outputs must be rescaled.
  float (*softmax_along_line)(const ScoresJob&) = nullptr;
  // Multiplies each of `count` lines of float32s by the factors, in whole vectors.
  void (*scale_lanes)(Lines lines, int64_t count, const float* factors, int64_t length) = nullptr;

  // By `Cell`.
  std::array<void (*)(const CellJob&), 4> cells = {};

  int64_t lanes() const { return float32.lanes; }
};

Microkernels Sse2Microkernels();
Microkernels Avx2Microkernels(bool has_vnni);
Microkernels Avx512Microkernels(bool has_vnni, bool has_bfloat16);

// All that this processor can run, from the least to the best.
const std::vector<Microkernels>& AvailableMicrokernels();
// The best, or those of the level of x86-64 that LAMINA_CPU names.
const Microkernels& HostMicrokernels();

}  // namespace lamina::runtime::cpu::contraction
