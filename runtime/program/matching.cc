#include "runtime/program/matching.h"

#include <algorithm>

namespace lamina::runtime {
namespace {

[[noreturn]] void FailInput(const Signature& signature, size_t input, const Array& given,
                            std::string_view rule = "") {
  Fail(ErrorKind::kRuntime, "input ", signature.InputNames()[input], " must be ",
       signature.Describe(signature.inputs[input]), rule, ", but got ",
       signature.Describe({given.dtype, ToShape(given.sizes)}));
}

std::string DescribeValues(const Signature& signature, const Dims& symbols) {
  std::vector<std::string> values;
  values.reserve(symbols.size());
  for (size_t i = 0; i < symbols.size(); ++i) {
    values.push_back(Str(signature.size_names[i], "=", symbols[i]));
  }
  return Join(values);
}

// For a symbol that has one value in each variant, and so appears in none: the value of a variant
// whose constant sizes are those of the inputs.
int64_t FixedValueOf(int symbol, const Code& code, std::span<const Array> inputs) {
  const auto fits = [](const ArrayType& type, const Array& given) {
    return std::ranges::equal(type.sizes, given.sizes, [](Size size, int64_t value) {
      return !size.is_static() || size.value() == value;
    });
  };
  for (const Variant& variant : code) {
    if (std::ranges::equal(variant.signature.inputs, inputs, fits))
      return variant.region.ranges[symbol].least;
  }
  return code.front().region.ranges[symbol].least;
}

// From the first size of an input that names the symbol.
int64_t ValueOf(int symbol, const Code& code, std::span<const Array> inputs) {
  for (const Variant& variant : code) {
    const Signature& signature = variant.signature;
    for (size_t input = 0; input < inputs.size(); ++input) {
      const Shape& sizes = signature.inputs[input].sizes;
      for (size_t dim = 0; dim < sizes.size(); ++dim) {
        const std::optional<int64_t> multiple = MultipleOfSymbol(sizes[dim], symbol);
        if (!multiple) continue;
        const Dims& given = inputs[input].sizes;
        if (given.size() != sizes.size() || given[dim] % *multiple != 0) {
          FailInput(signature, input, inputs[input]);
        }
        return given[dim] / *multiple;
      }
    }
  }
  return FixedValueOf(symbol, code, inputs);
}

bool Overlap(const Array& a, const Array& b) {
  return a.data() < b.data() + b.bytes() && b.data() < a.data() + a.bytes();
}

}  // namespace

std::optional<int64_t> MultipleOfSymbol(Size size, int symbol) {
  if (size.is_static()) return std::nullopt;
  const std::optional<Size> multiple = ExactDiv(size, Size::Symbol(symbol));
  if (!multiple || !multiple->is_static() || multiple->value() <= 0) return std::nullopt;
  return multiple->value();
}

Match MatchInputs(const Code& code, std::span<const Array> inputs, Device device) {
  const Signature& general = code.front().signature;
  if (inputs.size() != general.inputs.size()) {
    Fail(ErrorKind::kType, "the program takes ", general.inputs.size(), " tensor(s) (",
         Join(general.InputNames()), "), but got ", inputs.size());
  }
  Match match;
  for (int symbol = 0; symbol < std::ssize(general.size_names); ++symbol) {
    match.symbols.push_back(ValueOf(symbol, code, inputs));
  }
  match.variant = code.size() - 1;
  while (!code[match.variant].region.Contains(match.symbols)) {
    if (match.variant-- > 0) continue;
    std::vector<std::string> ranges;
    for (const Variant& variant : code)
      ranges.push_back(Describe(variant.region, general.size_names));
    Fail(ErrorKind::kRuntime, "the program was compiled for ", Join(ranges, "; or "),
         ", but the inputs have ", DescribeValues(general, match.symbols));
  }

  const Variant& variant = code[match.variant];
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Array& given = inputs[i];
    const ArrayType& type = variant.signature.inputs[i];
    if (given.dtype != type.dtype || given.sizes != Evaluate(type.sizes, match.symbols)) {
      const bool is_dynamic = !std::ranges::all_of(general.inputs[i].sizes, &Size::is_static);
      FailInput(general, i, given,
                is_dynamic ? Str(" with ", DescribeValues(general, match.symbols)) : "");
    }
    if (given.device != device) {
      Fail(ErrorKind::kRuntime, "input ", general.InputNames()[i], " must be on ", device,
           " like the program, but is on ", given.device);
    }
    Require(given.memory != nullptr || given.bytes() == 0, ErrorKind::kValue,
            "an input has no memory");
  }
  for (const int written : variant.written_inputs) {
    for (int other = 0; other < std::ssize(inputs); ++other) {
      if (other == written || !Overlap(inputs[written], inputs[other])) continue;
      Fail(ErrorKind::kRuntime, "the program writes to input ", general.InputNames()[written],
           ", which therefore cannot share memory with ", general.InputNames()[other]);
    }
  }
  return match;
}

}  // namespace lamina::runtime
