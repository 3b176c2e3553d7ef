// The running frames of CPython 3.12, for which it has no public interface. This is the only C++
// that knows their layout, as compiler/_cpython is the only Python that knows the bytecode.
#pragma once

#include <Python.h>

#include <span>

struct _PyInterpreterFrame;  // NOLINT(bugprone-reserved-identifier)

namespace lamina::python {

// Does not own the frame, and is valid only while that runs or is suspended.
class Frame {
 public:
  Frame() = default;
  // The innermost one of this thread.
  static Frame Current();
  // That of a generator which has yet to finish, or none.
  static Frame OfGenerator(PyObject* generator);

  explicit operator bool() const { return frame_ != nullptr; }
  bool operator==(const Frame&) const = default;

  Frame caller() const;
  // Whether C code has called it, and not an instruction directly.
  bool is_called_from_c() const;
  PyCodeObject* code() const;
  PyObject* generator() const;  // Null for a plain function.
  // In code units: the instruction that is running, or one of its caches. -1 before the first.
  int position() const;

  // The variables and cells, and then the operand stack, of which only the bytecode knows the
  // depth. An empty slot is null.
  PyObject** slots() const;
  std::span<PyObject*> variables() const;

 private:
  explicit Frame(_PyInterpreterFrame* frame) : frame_(frame) {}
  static Frame FirstFrom(_PyInterpreterFrame* frame);

  _PyInterpreterFrame* frame_ = nullptr;
};

// Whether this thread runs inside a debugger's or a monitor's callback, which gets no events.
bool IsInsideTracer();

}  // namespace lamina::python
