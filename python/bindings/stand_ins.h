// The Python objects of tensors that a condition or an index has chosen.
//
// Until the graph has run, such an object stands in for one of several others. Afterwards every
// reference to it is replaced by one to the object that was chosen, which is what eager mode holds.
#pragma once

#include <pybind11/pybind11.h>

#include <vector>

#include "python/bindings/cpython_frames.h"

namespace lamina::python {

class StandIns {
 public:
  void Add(pybind11::handle tensor) { pending_.emplace_back(tensor); }
  // An option with a class or attributes of its own, which its tensor alone would not keep.
  void KeepOption(pybind11::handle tensor) { options_.append(tensor); }
  const pybind11::list& options() const { return options_; }
  pybind11::list Alive() const;
  bool empty() const { return pending_.empty(); }

  // After a flush. The search begins at `nearby` and at the running frames. If `innermost` is set,
  // that frame is just about to run an instruction, whose operands are replaced too.
  void Replace(pybind11::handle nearby, Frame innermost);

 private:
  std::vector<pybind11::weakref> pending_;
  pybind11::list options_;
  // C code further up the stack may have borrowed these, so they last as long as the call.
  std::vector<pybind11::object> replaced_;
};

}  // namespace lamina::python
