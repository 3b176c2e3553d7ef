#include "runtime/cpu/contraction/product.h"

#include <utility>

namespace lamina::runtime::cpu::contraction {
namespace {

using Packing = Blocking::Packing;

// Quantized weights come in groups of this many, and every word divides it.
constexpr int64_t kDepthUnit = Quantized::kGroup;
// An epilogue waits for about this much of the result, so that it runs along the rows.
constexpr int64_t kBytesWorthFinishing = 64 << 10;

// `room` is needed only if the operand is not plain, and is taken from `scratch` if it is null.
Block ReadBlock(const Multiplier& multiplier, const Operand& operand, Operand::Memory memory,
                Interval width, Interval depth, Scratch& scratch, Lines room = {}) {
  const bool is_inner = operand.depth_is_inner();
  const auto [lines, elements] = is_inner ? std::pair(width, depth) : std::pair(depth, width);
  if (!operand.is_plain() && room.data == nullptr)
    room = scratch.Matrix(lines.size(), elements.size(), multiplier.arithmetic().operands);
  return {operand.Read(multiplier.kernels(), memory, lines, elements, room), is_inner, width.size(),
          depth.size()};
}

Lookahead AheadOf(const Operand& operand, Operand::Memory memory, Interval width, Interval depth) {
  return operand.depth_is_inner() ? operand.Ahead(memory, width, depth)
                                  : operand.Ahead(memory, depth, width);
}

ProductShape WithMergedRows(ProductShape shape) {
  shape.result = shape.result.Merged();
  return shape;
}

}  // namespace

struct Product::Task {
  int64_t index = 0;  // In the batch.
  Interval rows;
  Interval columns;  // All panels are cut to these.
  Interval panels;
  Interval blocks;
  std::byte* packed = nullptr;  // All panels of this product, unless it is null.
  Lines piece;                  // Where the sums stay, unless it is null.
};

Product::Product(const Microkernels& kernels, ProductShape shape, int threads)
    : shape_(WithMergedRows(std::move(shape))),
      multiplier_(kernels, shape_.left->format()),
      threads_(UsefulThreads(shape_.multiply_adds(), threads)),
      blocking_(shape_, multiplier_, threads_) {}

int64_t Product::PackedBytes() const {
  return RoundUp(multiplier_.PanelPitch(shape_.columns) * multiplier_.Words(shape_.depth),
                 kCacheLine);
}

int64_t Product::EarlyBytes() const {
  return blocking_.packing == Packing::kEarly ? shape_.batch.count() * PackedBytes() : 0;
}

int64_t Product::PiecesBytes() const {
  const int64_t pitch = PitchFor(shape_.columns, multiplier_.arithmetic().sums);
  return blocking_.pieces == 1 ? 0 : shape_.batch.count() * blocking_.pieces * shape_.rows * pitch;
}

Lines Product::PieceSums(const Arguments& arguments, int64_t index, int64_t piece) const {
  const Format format = multiplier_.arithmetic().sums;
  const Lines all = {arguments.workspace + EarlyBytes(), PitchFor(shape_.columns, format), format};
  return all.From(((index * blocking_.pieces) + piece) * shape_.rows, 0);
}

// With many rows, packing is too small a part of the work to be worth the memory. A quantized
// weight would lose what it is for.
bool Product::prepares_weights() const {
  constexpr int64_t kManyRows = 1024;
  constexpr int64_t kFewBytes = 8 << 10;
  const Operand& right = *shape_.right;
  return blocking_.packing != Packing::kNone && PackedBytes() >= kFewBytes &&
         (right.is_read_whole() || (right.is_plain() && shape_.batch.count() == 1)) &&
         (blocking_.packing == Packing::kEarly || shape_.rows < kManyRows);
}

Interval Product::Depth(int64_t block) const {
  return Interval{0, shape_.depth}.Part(block, blocking_.depth_blocks, kDepthUnit);
}

Interval Product::Panel(int64_t index) const {
  return multiplier_.Panel(shape_.columns, index, blocking_.panels);
}

void Product::Run(const Arguments& arguments) const {
  const auto& [packing, copies_left, row_blocks, panels, panel_blocks, depth_blocks, pieces] =
      blocking_;
  const int64_t batch = shape_.batch.count();
  const PackedWeights packed(arguments, panels, batch * PackedBytes(),
                             EarlyBytes() > 0 ? arguments.workspace : nullptr,
                             [&](std::byte* to) { PackAll(arguments, to); });
  ForEachTask(batch * pieces * panel_blocks * row_blocks, threads_, [&](int64_t number) {
    const auto next = [&](int64_t count) {
      return count == 1 ? 0 : std::exchange(number, number / count) % count;
    };
    Task task = {.rows = Interval{0, shape_.rows}.Part(next(row_blocks), row_blocks),
                 .columns = {0, shape_.columns},
                 .panels = Interval{0, panels}.Part(next(panel_blocks), panel_blocks)};
    const int64_t piece = next(pieces);
    task.index = number;
    task.blocks = Interval{0, depth_blocks}.Part(piece, pieces);
    if (packed.data() != nullptr) task.packed = packed.data() + (task.index * PackedBytes());
    if (pieces > 1) task.piece = PieceSums(arguments, task.index, piece);
    RunTask(arguments, task);
  });
  if (pieces > 1) AddPieces(arguments);
}

void Product::Recompute(Arguments arguments, int64_t index, Interval rows, Interval columns) const {
  arguments.epilogue = nullptr;
  Interval panels = {0, blocking_.panels};
  while (Panel(panels.begin).end <= columns.begin) ++panels.begin;
  while (Panel(panels.end - 1).begin >= columns.end) --panels.end;
  constexpr int64_t kMostRows = 512;
  for (int64_t i = 0, count = DivideUp(rows.size(), kMostRows); i < count; ++i)
    RunTask(arguments, {index, rows.Part(i, count), columns, panels, {0, blocking_.depth_blocks}});
}

void Product::PackAll(const Arguments& arguments, std::byte* packed) const {
  const int64_t count = shape_.batch.count() * blocking_.panels;
  const int threads = UsefulThreads(4.0 * shape_.batch.count() * PackedBytes(), threads_);
  ForEachTask(count, threads, [&](int64_t task) {
    const int64_t index = task / blocking_.panels;
    const Interval columns = Panel(task % blocking_.panels);
    std::byte* first = packed + (index * PackedBytes()) +
                       (multiplier_.PanelPitch(columns.begin) * multiplier_.Words(shape_.depth));
    const Operand::Memory right = {arguments.right + shape_.batch.Locate(index).right,
                                   arguments.scales};
    Pack(right, columns, {0, shape_.depth}, multiplier_.PanelAt(first, columns.size()));
  });
}

void Product::Pack(Operand::Memory right, Interval columns, Interval depth, Lines panel) const {
  const Operand& operand = *shape_.right;
  const bool reads_into_panel =
      !operand.depth_is_inner() && multiplier_.arithmetic().per_word() == 1;
  Scratch scratch;
  multiplier_.Pack(panel, ReadBlock(multiplier_, operand, right, columns, depth, scratch,
                                    reads_into_panel ? panel : Lines{}));
}

// What the next block is read from, or the next task's first, if it leaves room for this one.
Lookahead Product::NextLeft(const Task& task, Operand::Memory left, int64_t block) const {
  const bool is_last = block + 1 == task.blocks.end;
  // Patches read the same pixels for all blocks.
  if (!is_last && !shape_.left->is_plain()) return {};
  const Interval rows =
      is_last ? (task.rows + task.rows.size()).Within({0, shape_.rows}) : task.rows;
  const Lookahead ahead =
      AheadOf(*shape_.left, left, rows, Depth(is_last ? task.blocks.begin : block + 1));
  return ahead.bytes() <= CoreCacheBytes() / 4 ? ahead : Lookahead();
}

// What the next panel is read from, or this panel's share of the next block.
Lookahead Product::NextRight(const Task& task, Operand::Memory right, int64_t panel,
                             int64_t block) const {
  if (PackedBytes() <= CoreCacheBytes() / 8) return {};
  const Operand& operand = *shape_.right;
  if (task.packed == nullptr && !operand.depth_is_inner()) {
    const Interval all = {Panel(task.panels.begin).begin, Panel(task.panels.end - 1).end};
    const Lookahead whole =
        AheadOf(operand, right, all, Depth(std::min(block + 1, task.blocks.end - 1)));
    if (!operand.is_plain() || (task.blocks.size() > 1 && whole.bytes() <= CoreCacheBytes() / 4))
      return block + 1 < task.blocks.end ? whole.Part(panel - task.panels.begin, task.panels.size())
                                         : Lookahead();
  }
  if (++panel == task.panels.end) {
    panel = task.panels.begin;
    if (++block == task.blocks.end) return {};
  }
  const Interval columns = Panel(panel);
  const Interval depth = Depth(block);
  if (task.packed == nullptr) return AheadOf(operand, right, columns, depth);
  const int64_t pitch = multiplier_.PanelPitch(columns.size());
  std::byte* first = task.packed +
                     (multiplier_.PanelPitch(columns.begin) * multiplier_.Words(shape_.depth)) +
                     (pitch * multiplier_.Words(depth.begin));
  return {{first, 0, Format::kInt8}, 1, pitch * multiplier_.Words(depth.size())};
}

void Product::RunTask(const Arguments& arguments, const Task& task) const {
  const Arithmetic& arithmetic = multiplier_.arithmetic();
  const Batch::Offsets offsets = shape_.batch.Locate(task.index);
  const Operand::Memory right = {arguments.right + offsets.right, arguments.scales};
  const Interval rows = task.rows;
  const Interval columns =
      Interval{Panel(task.panels.begin).begin, Panel(task.panels.end - 1).end}.Within(task.columns);
  const int64_t widest = std::min(arithmetic.most_vectors * arithmetic.lanes, columns.size());
  const int64_t finished_together =
      std::max(kBytesWorthFinishing / arithmetic.word_bytes() / rows.size(), widest);
  Scratch scratch;

  Lines bias;
  if (shape_.bias && task.blocks.begin == 0) {
    bias = {scratch.Matrix(1, columns.size(), arithmetic.sums).data, 0, arithmetic.sums};
    const Lines all = {arguments.bias, 0, *shape_.bias};
    multiplier_.kernels().copy(
        {bias, all.From(0, offsets.column + columns.begin), 1, columns.size()});
  }

  // Those of the first row and column. Scratch memory is reused if one block completes them.
  Lines sums;
  const bool is_direct = shape_.result.format == arithmetic.sums && shape_.result.is_even();
  const bool reuses_sums = !is_direct && task.piece.data == nullptr && task.blocks.size() == 1;
  if (task.piece.data != nullptr) {
    sums = task.piece.From(rows.begin, columns.begin);
  } else if (is_direct) {
    sums =
        shape_.result.LinesAt(arguments.result + offsets.result, 0).From(rows.begin, columns.begin);
  } else {
    const int64_t length =
        reuses_sums ? std::min(finished_together + widest, columns.size()) : columns.size();
    sums = scratch.Matrix(rows.size(), length, arithmetic.sums);
  }

  for (int64_t block = task.blocks.begin; block < task.blocks.end; ++block) {
    const Interval depth = Depth(block);
    Scratch for_block;
    const Block left = ReadBlock(multiplier_, *shape_.left, {arguments.left + offsets.left}, rows,
                                 depth, for_block);
    TileJob job = {.left = multiplier_.Arrange(left, for_block, blocking_.copies_left),
                   .rows = rows.size(),
                   .words = multiplier_.Words(depth.size())};
    std::byte* room = task.packed == nullptr
                          ? multiplier_.NewPanel(for_block, widest, depth.size()).data
                          : nullptr;
    const Lookahead next_left = NextLeft(task, {arguments.left + offsets.left}, block);
    int64_t unfinished = columns.begin;
    for (int64_t index = task.panels.begin; index < task.panels.end; ++index) {
      const Interval panel = Panel(index).Within(columns);
      if (task.packed != nullptr) {
        std::byte* first =
            task.packed + (multiplier_.PanelPitch(panel.begin) * multiplier_.Words(shape_.depth));
        job.panel =
            multiplier_.PanelAt(first, panel.size()).From(multiplier_.Words(depth.begin), 0);
      } else if (blocking_.packing == Packing::kNone) {
        job.panel = shape_.right->Read(multiplier_.kernels(), right, depth, panel, {});
      } else {
        job.panel = multiplier_.PanelAt(room, panel.size());
        Pack(right, panel, depth, job.panel);
      }
      const int64_t origin = reuses_sums ? unfinished : columns.begin;
      job.sums = sums.From(0, panel.begin - origin);
      job.addend = block > task.blocks.begin ? job.sums
                   : bias.data == nullptr    ? bias
                                             : bias.From(0, panel.begin - columns.begin);
      job.columns = panel.size();
      job.ahead = {NextRight(task, right, index, block),
                   next_left.Part(index - task.panels.begin, task.panels.size())};
      multiplier_.Multiply(job);

      if (block + 1 < task.blocks.end || task.piece.data != nullptr) continue;
      if (panel.end - unfinished < finished_together && panel.end < columns.end) continue;
      Deliver(arguments, offsets, rows, {unfinished, panel.end},
              is_direct ? Lines{} : sums.From(0, unfinished - origin));
      unfinished = panel.end;
    }
  }
}

// Null sums are in the result already.
void Product::Deliver(const Arguments& arguments, const Batch::Offsets& offsets, Interval rows,
                      Interval columns, Lines sums) const {
  const int64_t run = shape_.result.axes.back().count;
  for (int64_t row = rows.begin; sums.data != nullptr && row < rows.end;) {
    const int64_t count = std::min(run - (row % run), rows.end - row);
    const Lines to = shape_.result.LinesAt(arguments.result + offsets.result, row);
    multiplier_.kernels().copy(
        {to.From(0, columns.begin), sums.From(row - rows.begin, 0), count, columns.size()});
    row += count;
  }
  arguments.Finish(rows + offsets.row, columns + offsets.column);
}

void Product::AddPieces(const Arguments& arguments) const {
  const int64_t parts = std::clamp<int64_t>(shape_.rows * shape_.columns >> 12, 1, shape_.rows);
  ForEachTask(shape_.batch.count() * parts, threads_, [&](int64_t task) {
    const int64_t index = task / parts;
    const Interval rows = Interval{0, shape_.rows}.Part(task % parts, parts);
    const Lines total = PieceSums(arguments, index, 0).From(rows.begin, 0);
    for (int64_t piece = 1; piece < blocking_.pieces; ++piece)
      Accumulate(total, PieceSums(arguments, index, piece).From(rows.begin, 0), rows.size(),
                 shape_.columns);
    Deliver(arguments, shape_.batch.Locate(index), rows, {0, shape_.columns}, total);
  });
}

}  // namespace lamina::runtime::cpu::contraction
