// Reads the text that `ToString(Size)` writes.
#include <charconv>

#include "runtime/base/error.h"
#include "runtime/base/size.h"

namespace lamina {
namespace {

class SizeParser {
 public:
  explicit SizeParser(std::string_view text) : text_(text), rest_(text) {}

  Size Whole() {
    const Size size = Sum(0);
    Expect(Take("") && rest_.empty());
    return size;
  }

 private:
  static constexpr int kMaxDepth = 64;
  static constexpr size_t kMostQuoted = 100;

  Size Sum(int depth) {
    Expect(depth < kMaxDepth);
    Size sum = Take("-") ? -Term(depth) : Term(depth);
    while (true) {
      if (Take("+")) {
        sum += Term(depth);
      } else if (Take("-")) {
        sum += -Term(depth);
      } else {
        return sum;
      }
    }
  }

  Size Term(int depth) {
    Size product = Factor(depth);
    while (Take("*")) {
      // A call may simplify to a sum, and a product of such sums would grow exponentially.
      const Size factor = Factor(depth);
      Expect(!IsSum(product) && !IsSum(factor));
      product *= factor;
    }
    return product;
  }

  static bool IsSum(Size size) {
    int depth = 0;
    for (const char character : ToString(size)) {
      if (character == '(') ++depth;
      if (character == ')') --depth;
      if (character == ' ' && depth == 0) return true;
    }
    return false;
  }

  Size Factor(int depth) {
    if (Take("floordiv(")) return Call(FloorDiv, depth);
    if (Take("min(")) return Call(Min, depth);
    if (Take("max(")) return Call(Max, depth);
    if (Take("s")) return Size::Symbol(Integer<int>());
    return Integer<int64_t>();
  }

  Size Call(Size (*function)(Size, Size), int depth) {
    const Size left = Sum(depth + 1);
    Expect(Take(","));
    const Size right = Sum(depth + 1);
    Expect(Take(")"));
    return function(left, right);
  }

  template <typename T>
  T Integer() {
    T value = 0;
    const auto [stop, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    Expect(error == std::errc() && value >= 0);
    rest_.remove_prefix(stop - rest_.data());
    return value;
  }

  bool Take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(bool found) const {
    Require(found, ErrorKind::kValue, "'", text_.substr(0, kMostQuoted),
            text_.size() > kMostQuoted ? "..." : "", "' is not a size expression");
  }

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace

Size ParseSize(std::string_view text) { return SizeParser(text).Whole(); }

}  // namespace lamina
