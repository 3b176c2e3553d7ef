// What the monitor knows of a code object. It is stored in that object, and dies with it.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <vector>

#include "python/bindings/cpython_frames.h"

namespace lamina::python {

// What a function's definition has declared; see lamina/_core/_marks.py.
enum class CodeMark : uint8_t { kNone, kPure, kHook, kUnwatched, kWatched };

// For which operands an instruction has to be judged. Any others are sure to have no effect.
enum class Gate : uint8_t {
  kNever,
  kAlways,
  kCall,     // What is called is not written in Python, and not known only to read.
  kRead,     // The first is a subclass of dict, which may fill in a missing key.
  kIterate,  // The last is an iterator.
  kUpdate,   // The first is mutable, and no tensor.
  kCell,     // Other code can see the cell.
  kRepeat,   // Never, but a speculative trace counts it.
};

// Positions are among `Frame::slots`.
struct Instruction {
  Gate gate = Gate::kNever;
  bool sees_identity = false;  // It can tell two tensors with the same memory apart.
  bool follows_maker = false;  // The top of the stack may be a new object.
  int first_operand = 0;
  int operand_count = 0;
  int end = 0;   // Of the stack, before it runs.
  int kept = 0;  // Of the part of the stack that it leaves alone.
};

struct CodeInfo {
  CodeMark mark = CodeMark::kNone;
  int64_t instrumented_in = 0;            // Which use of the monitor last turned its events on.
  std::vector<Instruction> instructions;  // By code unit. Empty until it is first watched.
};

// Null if nothing is known.
CodeInfo* FindInfo(PyCodeObject* code);
CodeInfo& InfoOf(PyCodeObject* code);
CodeMark MarkOf(PyCodeObject* code);
// The one that the frame is at, or null if that is not known.
const Instruction* InstructionOf(Frame frame);

}  // namespace lamina::python
