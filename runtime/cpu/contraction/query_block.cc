#include "runtime/cpu/contraction/query_block.h"

#include <cmath>
#include <utility>

namespace lamina::runtime::cpu::contraction {
namespace {

// Whether any element has other bits than these.
template <typename Bits>
bool AnyDiffers(Lines lines, int64_t count, int64_t length, Bits bits) {
  for (int64_t line = 0; line < (lines.pitch == 0 ? 1 : count); ++line) {
    const auto* elements = reinterpret_cast<const Bits*>(lines.At(line, 0));
    Bits differences = 0;
    for (int64_t i = 0; i < length; ++i) differences |= elements[i] ^ bits;
    if (differences != 0) return true;
  }
  return false;
}

// Whether any element of a mask is other than the one that hides a key, or the one that shows it.
bool AnyOther(Lines mask, int64_t count, int64_t length, bool hides) {
  if (mask.format == Format::kMask) return AnyDiffers<uint8_t>(mask, count, length, hides ? 0 : 1);
  if (mask.format == Format::kFloat32)
    return AnyDiffers<uint32_t>(mask, count, length, hides ? 0xff800000 : 0);
  const uint16_t minus_infinity = mask.format == Format::kBFloat16 ? 0xff80 : 0xfc00;
  return AnyDiffers<uint16_t>(mask, count, length, hides ? minus_infinity : 0);
}

}  // namespace

QueryBlock::QueryBlock(const AttentionPlan& plan, const AttentionTensors& tensors, int64_t pair,
                       int64_t index, Scratch& scratch)
    : plan_(plan),
      tensors_(tensors),
      scratch_(scratch),
      batch_(pair / plan.shape.key_heads),
      key_head_(pair % plan.shape.key_heads),
      lanes_(plan.Lanes(index)),
      padded_(RoundUp(lanes_.size(), plan.multiplier.arithmetic().lanes)),
      keys_{0, plan.shape.keys},
      keys_seen_by_all_(plan.shape.keys),
      job_{.scores = NewLines(AttentionPlan::kKeysAtOnce),
           .queries = size(),
           .scale = *tensors.scale.lines.Floats(0)} {
  if (tensors.mask.lines.data != nullptr) job_.mask = NewLines(AttentionPlan::kKeysAtOnce);
  if (plan.shape.is_causal) {
    int32_t* last_keys = NewLanes(int32_t{0});
    for (int64_t i = 0, query = lanes_.begin % plan.shape.queries; i < size(); ++i) {
      last_keys[i] = static_cast<int32_t>(query);
      if (++query == plan.shape.queries) query = 0;
    }
    const auto [least, most] = std::minmax_element(last_keys, last_keys + size());
    keys_seen_by_all_ = *least + 1;
    keys_.end = std::min<int64_t>(*most + 1, keys_.end);
    job_.last_keys = last_keys;
  }
  constexpr int64_t kTrimmed = 32;
  const auto hides = [&](int64_t first) {
    return job_.mask.data != nullptr && keys_.size() > kTrimmed &&
           !EffectsOn({first, first + kTrimmed}).shows;
  };
  while (hides(keys_.end - kTrimmed)) keys_.end -= kTrimmed;
  while (hides(keys_.begin)) keys_.begin += kTrimmed;
  if (tensors.seeds.lines.data != nullptr) {
    const float probability = *tensors.probability.lines.Floats(0);
    job_.seeds = {Column<uint32_t>(tensors.seeds, 0), Column<uint32_t>(tensors.seeds, 1)};
    job_.threshold = static_cast<uint32_t>(std::ldexp(probability, 24));
    job_.kept_factor = probability < 1 ? 1 / (1 - probability) : 0;
  }
}

Lines QueryBlock::Gather(const HeadTensor& tensor, int64_t length) const {
  const Lines rows = scratch_.Matrix(size(), length, plan_.multiplier.arithmetic().operands);
  ForHeads(tensor, [&](Lines lines, int64_t lane, int64_t count) {
    plan_.multiplier.kernels().copy({rows.From(lane, 0), lines, count, length, true});
  });
  return rows;
}

Lines QueryBlock::NewPanel(Lines gathered, int64_t length) const {
  const Lines panel = plan_.multiplier.NewPanel(scratch_, size(), length);
  plan_.multiplier.Pack(panel, {gathered, true, size(), length});
  return panel;
}

void QueryBlock::Multiply(Lines sums, Lines addend, const Block& left, Lines panel,
                          Lookahead ahead) const {
  const Multiplier& multiplier = plan_.multiplier;
  Scratch scratch;
  if (panel.format != multiplier.arithmetic().operands) {
    const Lines packed = multiplier.NewPanel(scratch, padded_, left.depth);
    multiplier.Pack(packed, {std::exchange(panel, packed), false, padded_, left.depth});
  }
  // Tiles go down the lines of a transposed block many times, which only nearby lines allow.
  const bool copies = !left.depth_is_inner && left.lines.pitch % 512 == 0 &&
                      padded_ > multiplier.arithmetic().lanes;
  multiplier.Multiply({multiplier.Arrange(left, scratch, copies),
                       panel,
                       sums,
                       addend,
                       left.width,
                       padded_,
                       multiplier.Words(left.depth),
                       {ahead}});
}

QueryBlock::MaskEffects QueryBlock::EffectsOn(Interval keys) const {
  MaskEffects effects;
  ForHeads(tensors_.mask, [&](Lines lines, int64_t, int64_t count) {
    effects.shows = effects.shows || AnyOther(lines.From(0, keys.begin), count, keys.size(), true);
    effects.changes =
        effects.changes || AnyOther(lines.From(0, keys.begin), count, keys.size(), false);
  });
  return effects;
}

std::optional<ScoresJob> QueryBlock::ScoresOf(Interval keys) const {
  ScoresJob job = job_;
  job.first_key = keys.begin;
  job.keys = keys.size();
  if (keys.end <= keys_seen_by_all_) job.last_keys = nullptr;
  if (job.mask.data == nullptr) return job;

  const MaskEffects effects = EffectsOn(keys);
  if (!effects.shows) return std::nullopt;
  if (!effects.changes) {
    job.mask = {};
    return job;
  }
  if (size() < padded_) FillWithZeros(job.mask, 1, keys.size() * padded_);
  ForHeads(tensors_.mask, [&](Lines lines, int64_t lane, int64_t count) {
    plan_.multiplier.kernels().transpose(
        {job.mask.From(0, lane), lines.From(0, keys.begin), count, keys.size()});
  });
  return job;
}

}  // namespace lamina::runtime::cpu::contraction
