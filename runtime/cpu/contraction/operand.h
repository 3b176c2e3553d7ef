// An operand of a product as an index map: a matrix that need not exist in memory, and is read a
// block at a time.
#pragma once

#include "runtime/cpu/contraction/multiplier.h"

namespace lamina::runtime::cpu::contraction {

class Operand {
 public:
  struct Memory {
    std::byte* data = nullptr;
    std::byte* scales = nullptr;
  };

  Operand(Format format, bool depth_is_inner) : format_(format), depth_is_inner_(depth_is_inner) {}
  virtual ~Operand() = default;

  Format format() const { return format_; }
  bool depth_is_inner() const { return depth_is_inner_; }
  // Whether it does lie in memory as a matrix, which `Read` then points to.
  virtual bool is_plain() const { return false; }
  // Whether a few of its lines take about as long to read as all do.
  virtual bool is_read_whole() const { return false; }

  // Gives some elements of some lines. Unless it is plain, it puts them in `room`.
  virtual Lines Read(const Microkernels& kernels, Memory memory, Interval lines, Interval elements,
                     Lines room) const = 0;
  virtual Lookahead Ahead(Memory /*memory*/, Interval /*lines*/, Interval /*elements*/) const {
    return {};
  }

 private:
  Format format_;
  bool depth_is_inner_;
};

class Matrix final : public Operand {
 public:
  Matrix(Format format, bool depth_is_inner, int64_t pitch)
      : Operand(format, depth_is_inner), pitch_(pitch) {}

  Lines LinesAt(std::byte* data) const { return {data, pitch_, format()}; }
  bool is_plain() const override { return true; }
  Lines Read(const Microkernels& /*kernels*/, Memory memory, Interval lines, Interval elements,
             Lines /*room*/) const override {
    return LinesAt(memory.data).From(lines.begin, elements.begin);
  }
  Lookahead Ahead(Memory memory, Interval lines, Interval elements) const override {
    return {LinesAt(memory.data).From(lines.begin, elements.begin), lines.size(), elements.size()};
  }

 private:
  int64_t pitch_;
};

// Has a line for each column. It is read in whole groups.
class QuantizedMatrix final : public Operand {
 public:
  // `quantized` has no address.
  QuantizedMatrix(int64_t pitch, Quantized quantized)
      : Operand(Format::kInt8, true), pitch_(pitch), quantized_(quantized) {}

  Lines Read(const Microkernels& kernels, Memory memory, Interval lines, Interval elements,
             Lines room) const override {
    Quantized part = quantized_;
    part.scales.data = memory.scales;
    part.scales = part.scales.From(lines.begin, elements.begin / Quantized::kGroup);
    kernels.dequantize({room, Codes(memory, lines, elements), lines.size(), elements.size()}, part);
    return room;
  }
  Lookahead Ahead(Memory memory, Interval lines, Interval elements) const override {
    return {Codes(memory, lines, elements), lines.size(), elements.size() * quantized_.bits / 8};
  }

 private:
  Lines Codes(Memory memory, Interval lines, Interval elements) const {
    return Lines{memory.data, pitch_, format()}.From(lines.begin,
                                                     elements.begin * quantized_.bits / 8);
  }

  int64_t pitch_;
  Quantized quantized_;
};

}  // namespace lamina::runtime::cpu::contraction
