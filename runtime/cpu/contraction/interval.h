#pragma once

#include <algorithm>
#include <cstdint>

namespace lamina::runtime::cpu::contraction {

constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t unit) { return DivideUp(a, unit) * unit; }

struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  Interval operator+(int64_t shift) const { return {begin + shift, end + shift}; }
  Interval operator*(int64_t factor) const { return {begin * factor, end * factor}; }
  // May be empty, and is then still inside `other`.
  Interval Within(Interval other) const {
    const int64_t first = std::clamp(begin, other.begin, other.end);
    return {first, std::clamp(end, first, other.end)};
  }

  // One of `count` nearly equal parts. All but the last are multiples of `unit`.
  Interval Part(int64_t index, int64_t count, int64_t unit = 1) const {
    if (count == 1) return *this;
    const int64_t units = DivideUp(size(), unit);
    const auto boundary = [&](int64_t i) {
      return std::min(begin + (units * i / count * unit), end);
    };
    return {boundary(index), boundary(index + 1)};
  }
};

}  // namespace lamina::runtime::cpu::contraction
