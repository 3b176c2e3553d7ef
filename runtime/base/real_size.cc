#include "runtime/base/real_size.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "runtime/base/intern.h"
#include "runtime/base/size_terms.h"
#include "runtime/base/text.h"

namespace lamina {
namespace {

constexpr RealFunction kFunctions[] = {
    {"add", 2, [](double a, double b) { return a + b; }},
    {"sub", 2, [](double a, double b) { return a - b; }},
    {"mul", 2, [](double a, double b) { return a * b; }},
    {"div", 2, [](double a, double b) { return a / b; }},
    {"pow", 2, [](double a, double b) { return std::pow(a, b); }},
    {"sqrt", 1, [](double a, double) { return std::sqrt(a); }},
    {"exp", 1, [](double a, double) { return std::exp(a); }},
    {"log", 1, [](double a, double) { return std::log(a); }},
    {"log2", 1, [](double a, double) { return std::log2(a); }},
    {"log10", 1, [](double a, double) { return std::log10(a); }},
};

}  // namespace

const RealFunction* FindRealFunction(std::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &RealFunction::name);
  return found == std::end(kFunctions) ? nullptr : found;
}

const RealSize* RealConstant(double value) {
  // The shortest text that reads back as the same double.
  std::array<char, 32> digits{};
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr;
  return Intern(RealSize{.constant = value, .text = std::string(digits.data(), end)});
}

const RealSize* ToReal(Size size) {
  if (size.is_static()) return RealConstant(static_cast<double>(size.value()));
  return Intern(RealSize{.size = size, .text = Str("float(", Spell(size), ")")});
}

const RealSize* ApplyReal(const RealFunction& function, const RealSize* left,
                          const RealSize* right) {
  if (left->is_constant() && (right == nullptr || right->is_constant()))
    return RealConstant(function.compute(left->constant, right == nullptr ? 0 : right->constant));
  std::string text =
      Str(function.name, "(", left->text, right == nullptr ? "" : ", " + right->text, ")");
  return Intern(RealSize{&function, left, right, 0, 0, std::move(text)});
}

const RealSize* RealSize::Substitute(std::span<const Size> symbols) const {
  if (function == nullptr) return is_constant() ? this : ToReal(size.Substitute(symbols));
  return ApplyReal(*function, left->Substitute(symbols),
                   right == nullptr ? nullptr : right->Substitute(symbols));
}

double RealSize::Evaluate(std::span<const int64_t> symbols) const {
  if (function == nullptr)
    return is_constant() ? constant : static_cast<double>(size.Evaluate(symbols));
  return function->compute(left->Evaluate(symbols),
                           right == nullptr ? 0 : right->Evaluate(symbols));
}

int64_t FloorOf(double value) {
  constexpr auto kLimit = static_cast<double>(Size::kLimit) / 2;
  return std::isnan(value) ? 0
                           : static_cast<int64_t>(std::clamp(std::floor(value), -kLimit, kLimit));
}

Size FloorOf(const RealSize* real) {
  if (real->is_constant()) return FloorOf(real->constant);
  return FromAtom({Atom::Kind::kFloor, 0, 0, Str("floor(", real->text, ")"), real});
}

}  // namespace lamina
