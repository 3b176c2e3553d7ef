#include "python/bindings/stand_ins.h"

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "python/bindings/casters.h"
#include "python/bindings/code_info.h"

namespace lamina::python {
namespace {

// Beyond this many objects, going through the whole heap in order is as fast.
constexpr size_t kMostNearby = 20'000;

// Replaces references to some objects, of each of which the caller holds one more.
class Replacer {
 public:
  void Add(PyObject* old, py::object replacement) { replacements_[old] = std::move(replacement); }

  bool IsDone() const {
    return std::ranges::all_of(replacements_,
                               [](const auto& entry) { return Py_REFCNT(entry.first) == 1; });
  }

  void InSlots(std::span<PyObject*> slots) {
    for (PyObject*& slot : slots) {
      if (const auto found = replacements_.find(slot); found != replacements_.end()) {
        Py_SETREF(slot, found->second.inc_ref().ptr());
      } else if (slot != nullptr) {
        Reach(slot);
      }
    }
  }

  void Reach(PyObject* object) {
    const bool is_code = PyType_Check(object) || PyModule_Check(object);
    if (PyObject_IS_GC(object) != 0 && !is_code && reached_.insert(object).second)
      queue_.push_back(py::reinterpret_borrow<py::object>(object));
  }

  // Breadth first, since a call mostly stores its results close to its arguments.
  void InReached() {
    for (size_t count = 0; count < kMostNearby && !queue_.empty(); ++count) {
      if (InObject(queue_.front().ptr(), /*goes_on=*/true) && IsDone()) break;
      queue_.pop_front();
    }
    queue_.clear();
  }

  void InHeap() {
    for (const py::handle object : py::module_::import("gc").attr("get_objects")()) {
      if (InObject(object.ptr(), /*goes_on=*/false) && IsDone()) break;
    }
  }

 private:
  // Returns whether the object held any.
  bool InObject(PyObject* holder, bool goes_on) {
    struct Visit {
      Replacer& replacer;
      bool goes_on;
      bool has_found = false;
    } visit{*this, goes_on};
    const visitproc each = [](PyObject* part, void* state) {
      auto& [replacer, goes_on, has_found] = *static_cast<Visit*>(state);
      if (IsTensor(part) && replacer.replacements_.contains(part)) {
        has_found = true;
      } else if (goes_on) {
        replacer.Reach(part);
      }
      return 0;
    };
    Py_TYPE(holder)->tp_traverse(holder, each, &visit);
    if (visit.has_found) InHolder(holder);
    return visit.has_found;
  }

  void InHolder(PyObject* holder) {
    static const py::handle deque =
        py::object(py::module_::import("collections").attr("deque")).release();
    if (PyList_Check(holder) || PyTuple_Check(holder)) {
      InSlots({PySequence_Fast_ITEMS(holder), static_cast<size_t>(Py_SIZE(holder))});
    } else if (PyDict_Check(holder)) {
      InDict(holder);
    } else if (PyMethod_Check(holder)) {
      InSlots({&reinterpret_cast<PyMethodObject*>(holder)->im_self, 1});
    } else if (PySlice_Check(holder)) {
      auto* slice = reinterpret_cast<PySliceObject*>(holder);
      for (PyObject** part : {&slice->start, &slice->stop, &slice->step}) InSlots({part, 1});
    } else if (PyCell_Check(holder)) {
      InSlots({&reinterpret_cast<PyCellObject*>(holder)->ob_ref, 1});
    } else if (const Frame frame = PyGen_Check(holder) ? Frame::OfGenerator(holder) : Frame()) {
      InSlots(frame.variables());
    } else if (PyObject_TypeCheck(holder, reinterpret_cast<PyTypeObject*>(deque.ptr())) != 0) {
      const py::list items(deque.attr("__iter__")(py::handle(holder)));
      for (size_t i = 0; i < items.size(); ++i) {
        if (const auto found = replacements_.find(items[i].ptr()); found != replacements_.end())
          deque.attr("__setitem__")(py::handle(holder), i, found->second);
      }
    }
    InAttributes(holder);
  }

  void InDict(PyObject* dict) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value) != 0;) {
      const auto found = replacements_.find(value);
      if (found != replacements_.end() && PyDict_SetItem(dict, key, found->second.ptr()) != 0)
        throw py::error_already_set();
    }
  }

  void InAttributes(PyObject* holder) {
    if (PyType_Check(holder)) return;
    if (Py_TYPE(holder)->tp_dictoffset != 0) {
      const auto attributes =
          py::reinterpret_steal<py::object>(PyObject_GenericGetDict(holder, nullptr));
      if (!attributes) throw py::error_already_set();
      InDict(attributes.ptr());
    }
    for (PyTypeObject* type = Py_TYPE(holder); type != nullptr; type = type->tp_base) {
      for (const PyMemberDef* member = type->tp_members; member && member->name; ++member) {
        if (member->type != Py_T_OBJECT_EX) continue;
        InSlots(
            {reinterpret_cast<PyObject**>(reinterpret_cast<char*>(holder) + member->offset), 1});
      }
    }
  }

  std::unordered_map<PyObject*, py::object> replacements_;
  std::unordered_set<PyObject*> reached_;
  std::deque<py::object> queue_;
};

}  // namespace

py::list StandIns::Alive() const {
  py::list tensors;
  for (const py::weakref& reference : pending_) {
    if (const py::object tensor = reference(); !tensor.is_none()) tensors.append(tensor);
  }
  return tensors;
}

void StandIns::Replace(py::handle nearby, Frame innermost) {
  Replacer replacer;
  for (const py::weakref& reference : std::exchange(pending_, {})) {
    py::object stand_in = reference();
    if (stand_in.is_none()) continue;
    py::object chosen = Wrap(UnwrapBounded(stand_in));
    if (chosen.is(stand_in)) continue;
    replacer.Add(stand_in.ptr(), std::move(chosen));
    replaced_.push_back(std::move(stand_in));
  }
  options_ = py::list();
  if (replacer.IsDone()) return;
  if (nearby) replacer.Reach(nearby.ptr());
  for (Frame frame = Frame::Current(); frame; frame = frame.caller()) {
    const Instruction* at = InstructionOf(frame);
    const int stack_end = at == nullptr ? 0 : (frame == innermost ? at->end : at->kept);
    replacer.InSlots({frame.slots(), std::max<size_t>(stack_end, frame.variables().size())});
  }
  if (!replacer.IsDone()) replacer.InReached();
  if (!replacer.IsDone()) replacer.InHeap();
}

}  // namespace lamina::python
