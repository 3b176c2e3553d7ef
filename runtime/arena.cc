#include "runtime/arena.h"

#include <algorithm>
#include <array>
#include <bit>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/skyline.h"

namespace lamina::runtime {
namespace {

// Beyond any machine, and small enough that sums cannot overflow.
constexpr int64_t kMaxArenaBytes = int64_t{1} << 60;

// A smaller one would save little, and might keep a large range from the lender.
constexpr int64_t kLeastLoan = 16 << 10;

// A heap without memory: it only hands out offsets.
class Heap {
 public:
  int64_t Take(int64_t bytes) {
    const auto hole = Choose(bytes);
    if (hole == holes_.end()) return Grow(bytes);
    const Hole taken = Remove(hole);
    if (taken.bytes > bytes) Insert({taken.bytes - bytes, taken.offset + bytes, taken.freed_at});
    return taken.offset;
  }

  void Release(int64_t offset, int64_t bytes, int step) {
    if (const auto next = holes_.find(offset + bytes); next != holes_.end()) {
      bytes += Remove(next).bytes;
    }
    if (const auto previous = EndingAt(offset); previous != holes_.end()) {
      const Hole merged = Remove(previous);
      offset = merged.offset;
      bytes += merged.bytes;
    }
    Insert({bytes, offset, step});
  }

  bool HasHoleFor(int64_t bytes) const {
    return !by_size_.empty() && by_size_.rbegin()->bytes >= bytes;
  }

  int64_t top() const { return top_; }

 private:
  struct Hole {
    int64_t bytes;
    int64_t offset;
    int freed_at;
    // The tightest fit first, and among equals the warmest.
    bool operator<(const Hole& other) const {
      return std::tie(bytes, other.freed_at, offset) <
             std::tie(other.bytes, freed_at, other.offset);
    }
  };
  using Position = std::map<int64_t, Hole>::iterator;

  // Of the few holes that fit best, the one freed last: it is the likeliest to be in a cache.
  Position Choose(int64_t bytes) {
    constexpr int kCandidates = 8;
    auto hole = by_size_.lower_bound({bytes, 0, INT32_MAX});
    if (hole == by_size_.end()) return holes_.end();
    const int64_t loosest = 2 * hole->bytes;
    auto warmest = hole;
    for (int i = 0; i < kCandidates && hole != by_size_.end() && hole->bytes <= loosest;
         ++i, ++hole) {
      if (hole->freed_at > warmest->freed_at) warmest = hole;
    }
    return holes_.find(warmest->offset);
  }

  int64_t Grow(int64_t bytes) {
    const auto last = EndingAt(top_);
    const int64_t offset = last == holes_.end() ? top_ : Remove(last).offset;
    top_ = offset + bytes;
    return offset;
  }

  Position EndingAt(int64_t end) {
    auto hole = holes_.lower_bound(end);
    if (hole == holes_.begin()) return holes_.end();
    --hole;
    return hole->first + hole->second.bytes == end ? hole : holes_.end();
  }

  void Insert(const Hole& hole) {
    holes_.emplace(hole.offset, hole);
    by_size_.insert(hole);
  }

  Hole Remove(Position position) {
    const Hole hole = position->second;
    holes_.erase(position);
    by_size_.erase(hole);
    return hole;
  }

  std::map<int64_t, Hole> holes_;  // By offset.
  std::set<Hole> by_size_;
  int64_t top_ = 0;
};

// Hands out the memory of lenders, each as a stack.
class Loans {
 public:
  struct Loan {
    int lender;
    int64_t offset;
  };

  explicit Loans(std::span<const Lender> lenders) : lenders_(lenders), stacks_(lenders.size()) {
    for (int lender = 0; lender < std::ssize(lenders); ++lender) SetTop(lender, 0);
  }

  // Among the tightest fits, that which is needed soonest after step `last`.
  std::optional<Loan> Take(int64_t bytes, int last) {
    constexpr int kCandidates = 8;
    for (const auto& bucket : std::span(buckets_).subspan(BucketOf(bytes))) {
      auto entry = bucket.lower_bound({last + 1, 0});
      for (int i = 0; i < kCandidates && entry != bucket.end(); ++i, ++entry) {
        const Loan loan = {entry->second, stacks_[entry->second].top};
        if (Room(loan.lender) < bytes) continue;
        ++stacks_[loan.lender].loans;
        SetTop(loan.lender, loan.offset + bytes);
        return loan;
      }
    }
    return std::nullopt;
  }

  void Release(Loan loan, int64_t bytes) {
    Stack& stack = stacks_[loan.lender];
    if (--stack.loans == 0) return SetTop(loan.lender, 0);
    if (loan.offset + bytes == stack.top) SetTop(loan.lender, loan.offset);
  }

 private:
  struct Stack {
    int64_t top = 0;
    int loans = 0;
  };

  static size_t BucketOf(int64_t bytes) { return std::bit_width(static_cast<uint64_t>(bytes)); }
  int64_t Room(int lender) const { return lenders_[lender].bytes - stacks_[lender].top; }

  void SetTop(int lender, int64_t top) {
    const std::pair entry(lenders_[lender].until, lender);
    buckets_[BucketOf(Room(lender))].erase(entry);
    stacks_[lender].top = top;
    buckets_[BucketOf(Room(lender))].insert(entry);
  }

  std::span<const Lender> lenders_;
  std::vector<Stack> stacks_;
  std::array<std::set<std::pair<int, int>>, 65> buckets_;  // By room: each `until`, and its lender.
};

int64_t Aligned(int64_t bytes) { return (bytes + kArenaAlignment - 1) & -kArenaAlignment; }

// The heap reuses memory that is still in a cache, so it stays unless its holes are worth closing.
void Repack(std::span<const LiveRange> ranges, ArenaLayout& layout) {
  std::vector<size_t> members;
  std::vector<LiveRange> packed;
  int64_t total = 0;
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (ranges[i].bytes == 0 || layout.lenders[i] != ArenaLayout::kNoLender) continue;
    members.push_back(i);
    packed.push_back({Aligned(ranges[i].bytes), ranges[i].first, ranges[i].last});
    total += packed.back().bytes;
    if (total > kMaxArenaBytes) return;  // A skyline's heights might overflow.
  }
  const std::vector<int64_t> offsets = PackBySkyline(packed);
  int64_t bytes = 0;
  for (size_t i = 0; i < packed.size(); ++i) bytes = std::max(bytes, offsets[i] + packed[i].bytes);
  if (layout.bytes - bytes <= bytes / 32) return;
  layout.bytes = bytes;
  for (size_t i = 0; i < members.size(); ++i) layout.offsets[members[i]] = offsets[i];
}

}  // namespace

ArenaLayout LayOutArena(std::span<const LiveRange> ranges, std::span<const Lender> lenders) {
  std::vector<int> births;
  for (int i = 0; i < std::ssize(ranges); ++i) {
    if (ranges[i].bytes > 0) births.push_back(i);
  }
  std::vector<int> deaths = births;
  // Within a step, the longest-lived go first and so lowest, which keeps the holes together.
  std::ranges::stable_sort(births, {},
                           [&](int i) { return std::pair(ranges[i].first, -ranges[i].last); });
  std::ranges::stable_sort(deaths, {}, [&](int i) { return ranges[i].last; });

  ArenaLayout layout = {std::vector<int64_t>(ranges.size()),
                        std::vector<int>(ranges.size(), ArenaLayout::kNoLender)};
  Heap heap;
  Loans loans(lenders);
  auto death = deaths.begin();
  for (const int born : births) {
    const LiveRange& range = ranges[born];
    for (; ranges[*death].last < range.first; ++death) {
      const int64_t bytes = Aligned(ranges[*death].bytes);
      if (layout.lenders[*death] == ArenaLayout::kNoLender) {
        heap.Release(layout.offsets[*death], bytes, ranges[*death].last);
      } else {
        loans.Release({layout.lenders[*death], layout.offsets[*death]}, bytes);
      }
    }
    Require(range.bytes < kMaxArenaBytes - heap.top(), ErrorKind::kOutOfMemory,
            "out of memory: cannot allocate a temporary of ", range.bytes, " bytes");
    const int64_t bytes = Aligned(range.bytes);
    const bool would_borrow = range.may_borrow && bytes >= kLeastLoan && !heap.HasHoleFor(bytes);
    const auto loan = would_borrow ? loans.Take(bytes, range.last) : std::nullopt;
    if (loan) layout.lenders[born] = loan->lender;
    layout.offsets[born] = loan ? loan->offset : heap.Take(bytes);
  }
  layout.bytes = heap.top();
  Repack(ranges, layout);
  return layout;
}

}  // namespace lamina::runtime
