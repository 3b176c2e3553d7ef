// Reads the text that `ToString(Size)` writes.
#include <charconv>

#include "runtime/base/error.h"
#include "runtime/base/real_size.h"
#include "runtime/base/size.h"
#include "runtime/base/size_terms.h"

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
  static constexpr size_t kMostTerms = 256;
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
      Expect(CountTerms(product) * CountTerms(factor) <= kMostTerms);
      product *= factor;
    }
    return product;
  }

  static size_t CountTerms(Size size) { return size.is_static() ? 1 : TermsOf(size).size(); }

  Size Factor(int depth) {
    if (Take("floordiv(")) return Call(FloorDiv, depth);
    if (Take("min(")) return Call(Min, depth);
    if (Take("max(")) return Call(Max, depth);
    if (Take("floor(")) return FloorOf(Closed(Real(depth + 1)));
    if (Take("s")) return Size::Symbol(Integer<int>());
    return Integer<int64_t>();
  }

  Size Call(Size (*function)(Size, Size), int depth) {
    const Size left = Sum(depth + 1);
    Expect(Take(","));
    return function(left, Closed(Sum(depth + 1)));
  }

  const RealSize* Real(int depth) {
    Expect(depth < kMaxDepth);
    if (Take("float(")) return ToReal(Closed(Sum(depth + 1)));
    const RealFunction* function = FindRealFunction(rest_.substr(0, rest_.find('(')));
    if (function == nullptr) {
      double value = 0;
      const auto [stop, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
      Expect(error == std::errc());
      rest_.remove_prefix(stop - rest_.data());
      return RealConstant(value);
    }
    Expect(Take(function->name) && Take("("));
    const RealSize* left = Real(depth + 1);
    if (function->arity == 1) return ApplyReal(*function, Closed(left));
    Expect(Take(","));
    return ApplyReal(*function, left, Closed(Real(depth + 1)));
  }

  // Takes the bracket after a call's last argument.
  template <typename T>
  T Closed(T argument) {
    Expect(Take(")"));
    return argument;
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
