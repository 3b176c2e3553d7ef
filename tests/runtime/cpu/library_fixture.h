// Runs library calls on every engine that this processor has, beside plain loops in float64.
#pragma once

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <cmath>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>

#include "runtime/backend.h"
#include "runtime/base/number.h"
#include "runtime/cpu/library/library.h"
#include "tests/runtime/fixtures.h"

namespace lamina::runtime::cpu::library {

template <typename Visit>
void ForEachIndex(const Dims& sizes, const Visit& visit) {
  Dims index(sizes.size());
  for (int64_t axis = 0; axis >= 0;) {
    visit(index);
    for (axis = std::ssize(sizes) - 1; axis >= 0 && ++index[axis] == sizes[axis]; --axis) {
      index[axis] = 0;
    }
  }
}

// Holds the values of its dtype as doubles.
struct Array {
  explicit Array(const TensorLayout& layout) : layout(layout) {
    Dims last = layout.sizes;
    for (int64_t& index : last) --index;
    data.resize(Offset(last) + 1);
  }

  int64_t Offset(const Dims& index) const {
    return std::inner_product(index.begin(), index.end(), layout.strides.begin(), int64_t{0});
  }
  double operator[](const Dims& index) const { return data[Offset(index)]; }
  double& operator[](const Dims& index) { return data[Offset(index)]; }

  TensorLayout layout;
  std::vector<double> data;
};

inline double Rounded(double value, DType dtype) {
  uint64_t bits = 0;
  (IsFloat(dtype) ? Number(value) : Number(static_cast<int64_t>(value))).Store(dtype, &bits);
  return Number::Load(dtype, &bits).ToDouble();
}

// Ends just before a page that cannot be touched. Its bytes start as those of NaNs.
class FencedMemory {
 public:
  explicit FencedMemory(int64_t bytes)
      : length_(((bytes / kPage) + 2) * kPage),
        pages_(static_cast<std::byte*>(
            mmap(nullptr, length_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        data_(pages_ + length_ - kPage - bytes) {
    std::memset(pages_, 0xff, length_);
    mprotect(pages_ + length_ - kPage, kPage, PROT_NONE);
  }
  ~FencedMemory() { munmap(pages_, length_); }
  FencedMemory(const FencedMemory&) = delete;
  FencedMemory& operator=(const FencedMemory&) = delete;

  std::byte* data() const { return data_; }

 private:
  static constexpr int64_t kPage = 4096;
  int64_t length_;
  std::byte* pages_;
  std::byte* data_;
};

// The arrays of a call in memory.
class Loaded {
 public:
  Loaded(std::vector<Array> arrays, size_t result_count) : arrays_(std::move(arrays)) {
    for (const Array& array : arrays_) {
      const DType dtype = array.layout.dtype;
      std::byte* memory = memories_.emplace_back(array.data.size() * ItemSize(dtype)).data();
      addresses_.push_back(memory);
      if (addresses_.size() + result_count > arrays_.size()) continue;
      for (size_t i = 0; i < array.data.size(); ++i) {
        const double value = array.data[i];
        (IsFloat(dtype) ? Number(value) : Number(static_cast<int64_t>(value)))
            .Store(dtype, memory + (i * ItemSize(dtype)));
      }
    }
  }

  std::vector<Array> Run(const LibraryPlan& plan, const LibraryPlan::Extras& extras = {}) const {
    const FencedMemory workspace(plan.workspace_bytes());
    plan.RunWith(addresses_, workspace.data(), GetBackend({}).CurrentStream(), extras);
    std::vector<Array> arrays = arrays_;
    for (size_t index = 0; index < arrays.size(); ++index) {
      auto& [layout, data] = arrays[index];
      for (size_t i = 0; i < data.size(); ++i)
        data[i] = Number::Load(layout.dtype, memories_[index].data() + (i * ItemSize(layout.dtype)))
                      .ToDouble();
    }
    return arrays;
  }

  void* address(size_t index) const { return addresses_[index]; }

 private:
  std::vector<Array> arrays_;
  std::deque<FencedMemory> memories_;
  std::vector<void*> addresses_;
};

// `order` goes from the innermost dimension outwards. `gap` is left after each but the innermost.
inline TensorLayout Layout(const Dims& sizes, const Dims& order, int64_t gap = 0) {
  Dims strides(sizes.size());
  int64_t stride = 1;
  for (const int64_t axis : order) {
    strides[axis] = stride;
    stride = (stride * sizes[axis]) + gap;
  }
  return {DType::kFloat32, sizes, strides};
}

inline Dims RowMajorOrder(size_t rank) {
  Dims order;
  for (int64_t axis = rank - 1; axis >= 0; --axis) order.push_back(axis);
  return order;
}

inline Dims ChannelsLastOrder(size_t rank) {
  Dims order = RowMajorOrder(rank);
  std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  return order;
}

inline TensorLayout Typed(TensorLayout layout, DType dtype) {
  layout.dtype = dtype;
  return layout;
}

inline TensorLayout RowMajorLayout(const Dims& sizes, DType dtype = DType::kFloat32) {
  return Typed(Layout(sizes, RowMajorOrder(sizes.size())), dtype);
}

// Every element is within `slack`, and the rounding of its dtype, of the exact one.
inline testing::AssertionResult IsClose(const Array& found, const Array& exact, double slack) {
  const DType dtype = found.layout.dtype;
  const double rounding = IsFloat(dtype) ? std::ldexp(1.0, -TraitsOf(dtype).fraction_bits - 1) : 0;
  testing::AssertionResult result = testing::AssertionSuccess();
  ForEachIndex(found.layout.sizes, [&](const Dims& index) {
    const double wanted = IsFloat(dtype) ? exact[index] : Rounded(exact[index], dtype);
    const bool is_close =
        std::isfinite(wanted)
            ? std::abs(found[index] - wanted) <= slack + (rounding * (std::abs(wanted) + slack))
            : found[index] == wanted || (std::isnan(wanted) && std::isnan(found[index]));
    if (result && !is_close)
      result = testing::AssertionFailure()
               << Str("at ", index, ": ", found[index], " for ", wanted, "; ");
  });
  return result;
}

inline std::string Describe(const LibraryCall& call) {
  const auto& [strides, padding, dilations, groups] = call.geometry;
  std::string text =
      Str("op ", static_cast<int>(call.op), " ", strides, padding, dilations, groups);
  for (const TensorLayout& tensor : call.tensors)
    text += Str(" ", tensor.dtype, tensor.sizes, tensor.strides);
  return text;
}

// The last is the best again, with oneDNN taking what it would take with AMX.
inline std::vector<Engines> AllEngines() {
  std::vector<Engines> engines;
  for (const contraction::Microkernels& kernels : contraction::AvailableMicrokernels())
    engines.push_back({&kernels, false});
  if (engines.back().kernels->bfloat16.multiply != nullptr)
    engines.push_back({engines.back().kernels, true});
  return engines;
}

class LibraryTest : public testing::TestWithParam<Engines> {
 protected:
  static std::shared_ptr<const LibraryPlan> Prepare(const LibraryCall& call) {
    return library::Prepare(call, GetParam());
  }

  int64_t Between(int64_t low, int64_t high) { return low + (random_() % (high - low + 1)); }
  int64_t OneOf(const Dims& choices) { return choices[random_() % choices.size()]; }
  DType OneOf(std::initializer_list<DType> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  DType AnySingleOrHalf() { return OneOf({DType::kFloat32, DType::kBFloat16, DType::kFloat16}); }

  Dims AnyOrder(size_t rank) {
    const int64_t kind = Between(0, 2);
    Dims order = kind == 0 && rank > 1 ? ChannelsLastOrder(rank) : RowMajorOrder(rank);
    if (kind == 1) std::shuffle(order.begin(), order.end(), random_);
    return order;
  }

  TensorLayout AnyResult(const Dims& sizes, DType dtype = DType::kFloat32) {
    TensorLayout layout = Typed(Layout(sizes, AnyOrder(sizes.size())), dtype);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] == 1) layout.strides[axis] = Between(0, 50);
    }
    return layout;
  }

  // Dense, sliced, stepped, broadcast or overlapping.
  TensorLayout AnyOperand(const Dims& sizes, DType dtype = DType::kFloat32) {
    const int64_t kind = Between(0, 7);
    if (kind == 0) return Typed(Layout(sizes, AnyOrder(sizes.size()), Between(1, 3)), dtype);
    TensorLayout layout = AnyResult(sizes, dtype);
    for (int64_t& stride : layout.strides) {
      if (kind == 1) stride *= 2;
      if (kind == 2 && Between(0, 1) == 0) stride = 0;
      if (kind == 3 && Between(0, 2) == 0) stride = Between(1, 3);
    }
    return layout;
  }

  // Floats are from -1 to 1, and integers are any bytes.
  std::vector<Array> RandomArrays(const LibraryCall& call) {
    std::vector<Array> arrays;
    for (const TensorLayout& layout : call.tensors) {
      for (double& value : arrays.emplace_back(layout).data) {
        const double drawn = std::uniform_real_distribution(-1.0, 1.0)(random_);
        value = layout.dtype == DType::kBool
                    ? (drawn > 0 ? 1 : 0)
                    : Rounded(IsFloat(layout.dtype) ? drawn : drawn * 129, layout.dtype);
      }
    }
    return arrays;
  }

  ScopedThreadCount threads_{3};
  // --gtest_random_seed explores other cases.
  std::mt19937 random_{static_cast<uint32_t>(GTEST_FLAG_GET(random_seed))};
};

}  // namespace lamina::runtime::cpu::library
