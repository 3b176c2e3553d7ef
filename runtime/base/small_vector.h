// A vector of trivially copyable items that keeps its first few inline. Shapes and strides live in
// it, so making a tensor or dispatching an op allocates nothing for them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <new>
#include <span>
#include <string>
#include <type_traits>

#include "runtime/base/text.h"

namespace lamina {

template <typename T, uint32_t kInline = 6>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): `= default` would zero the buffer.
  explicit SmallVector(size_t count, T value = T()) { resize(count, value); }
  SmallVector(std::initializer_list<T> items) { append(items.begin(), items.end()); }
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    append(first, last);
  }
  SmallVector(const SmallVector& other) { append(other.begin(), other.end()); }
  SmallVector(SmallVector&& other) noexcept { Steal(other); }
  ~SmallVector() { Release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      Release();
      Steal(other);
    }
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  // Through a span, whose assertions catch what AddressSanitizer cannot see in the inline buffer.
  T& operator[](size_t i) { return std::span(data_, size_)[i]; }
  const T& operator[](size_t i) const { return std::span(data_, size_)[i]; }
  T& front() { return (*this)[0]; }
  const T& front() const { return (*this)[0]; }
  T& back() { return (*this)[size_ - 1]; }
  const T& back() const { return (*this)[size_ - 1]; }
  bool contains(const T& item) const { return std::find(begin(), end(), item) != end(); }

  void clear() { size_ = 0; }
  void pop_back() { --size_; }
  void push_back(T item) {
    reserve(size_ + 1);
    data_[size_++] = item;
  }
  void resize(size_t count, T value = T()) {
    reserve(count);
    for (size_t i = size_; i < count; ++i) data_[i] = value;
    size_ = count;
  }
  // The range must not point into this vector.
  template <typename Iterator>
  void append(Iterator first, Iterator last) {
    reserve(size_ + std::distance(first, last));
    for (; first != last; ++first) data_[size_++] = *first;
  }
  void insert(const T* position, T item) {
    const ptrdiff_t at = position - data_;
    push_back(item);
    std::rotate(begin() + at, end() - 1, end());
  }
  void erase(const T* position) {
    T* gap = data_ + (position - data_);
    std::copy(gap + 1, end(), gap);
    --size_;
  }
  void reserve(size_t count) {
    if (count > capacity_) [[unlikely]] {
      Grow(std::max<size_t>(count, 2 * size_t{capacity_}));
    }
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (uint32_t i = 0; i < a.size_; ++i) {
      if (!(a.data_[i] == b.data_[i])) return false;
    }
    return true;
  }

 private:
  T* Inline() { return reinterpret_cast<T*>(inline_); }
  void Release() {
    if (data_ != Inline()) ::operator delete(static_cast<void*>(data_));
  }
  [[gnu::noinline]] void Grow(size_t capacity) {
    T* larger = static_cast<T*>(::operator new(capacity * sizeof(T)));
    std::copy(begin(), end(), larger);
    Release();
    data_ = larger;
    capacity_ = capacity;
  }
  void Steal(SmallVector& other) {
    size_ = other.size_;
    capacity_ = other.capacity_;
    if (other.data_ == other.Inline()) {
      data_ = Inline();
      std::memcpy(inline_, other.inline_, sizeof(inline_));
    } else {
      data_ = other.data_;
    }
    other.data_ = other.Inline();
    other.size_ = 0;
    other.capacity_ = kInline;
  }

  T* data_ = Inline();
  uint32_t size_ = 0;
  uint32_t capacity_ = kInline;
  alignas(T) std::byte inline_[kInline * sizeof(T)];
};

template <typename T, uint32_t kInline>
std::string ToString(const SmallVector<T, kInline>& items) {
  return "[" + Join(items) + "]";
}

// Concrete sizes, strides, or the numbers of dimensions.
using Dims = SmallVector<int64_t>;

}  // namespace lamina
