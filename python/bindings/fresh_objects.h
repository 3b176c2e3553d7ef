// The objects that speculative code has made, or that only its own frame holds. If that code is
// taken back, nothing can see them any more, so they may be changed freely.
#pragma once

#include <pybind11/pybind11.h>

#include "python/bindings/code_info.h"

namespace lamina::python {

// A view of a dict from addresses to objects, which keeps those addresses from being used again.
class FreshObjects {
 public:
  explicit FreshObjects(pybind11::handle table) : table_(table) {}

  // Whether an object of this type can change in a way that would be logged.
  static bool MayChange(PyObject* object);
  // Whether all references to the object are the frame's, which is at that instruction.
  static bool IsLocal(PyObject* object, Frame frame, const Instruction& instruction);

  bool Contains(PyObject* object) const;
  // With what it alone holds: its `__dict__`, or the iterators that it draws from.
  void Add(PyObject* object) const;

 private:
  void AddSources(PyObject* holder) const;

  pybind11::handle table_;
};

}  // namespace lamina::python
