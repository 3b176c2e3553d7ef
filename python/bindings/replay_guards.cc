#include "python/bindings/replay_guards.h"

#include <algorithm>
#include <bit>

#include "python/bindings/casters.h"
#include "python/bindings/tensor_object.h"

namespace lamina::python {
namespace {

using Parts = std::vector<PyObject*>;

// Stands for a slot that is empty.
PyObject* OrAbsent(PyObject* part) {
  return part != nullptr ? part : reinterpret_cast<PyObject*>(Py_TYPE(Py_NotImplemented));
}

// Changes whenever the dict does, and no other dict has the same.
uint64_t VersionOf(PyObject* dict) {
  if (dict == nullptr) return 0;
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
  return reinterpret_cast<PyDictObject*>(dict)->ma_version_tag;
#pragma clang diagnostic pop
}

// Likewise for a class and its bases. 0 if it has changed, or Python has run out of numbers.
unsigned AssignVersion(PyTypeObject* type) {
  return PyUnstable_Type_AssignVersionTag(type) != 0 ? type->tp_version_tag : 0;
}

PyObject* AttributesOf(PyObject* object) {
  const PyTypeObject* type = Py_TYPE(object);
  if (type->tp_dictoffset == 0 && (type->tp_flags & Py_TPFLAGS_MANAGED_DICT) == 0) return nullptr;
  PyObject* const* dict = _PyObject_GetDictPtr(object);
  if (dict == nullptr) throw std::bad_alloc();
  return *dict;
}

void ListEntries(PyObject* dict, PyObject* names, Parts& parts) {
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; dict != nullptr && PyDict_Next(dict, &at, &key, &value) != 0;) {
    if (names != Py_None && PyUnicode_CheckExact(key) && PySet_Contains(names, key) == 0) continue;
    parts.push_back(key);
    parts.push_back(value);
  }
}

void ListFunction(const PyFunctionObject& function, Parts& parts) {
  for (PyObject* part : {function.func_code, function.func_name, function.func_defaults,
                         function.func_kwdefaults, function.func_globals, function.func_builtins}) {
    parts.push_back(OrAbsent(part));
  }
  PyObject* cells = function.func_closure;
  for (Py_ssize_t i = 0; cells != nullptr && i < PyTuple_GET_SIZE(cells); ++i)
    parts.push_back(PyTuple_GET_ITEM(cells, i));
}

// What the garbage collector would find in the part of the object that is not written in Python.
void ListReferents(PyObject* object, const PyTypeObject& native, Parts& parts) {
  const size_t first = parts.size();
  native.tp_traverse(
      object,
      [](PyObject* part, void* list) {
        static_cast<Parts*>(list)->push_back(part);
        return 0;
      },
      &parts);
  if (PyObject* attributes = AttributesOf(object))
    parts.erase(std::remove(parts.begin() + static_cast<int64_t>(first), parts.end(), attributes),
                parts.end());
}

void ListContents(PyObject* object, PyTypeObject* native, Parts& parts) {
  parts.push_back(reinterpret_cast<PyObject*>(Py_TYPE(object)));
  if (native == &PyFunction_Type) {
    ListFunction(*reinterpret_cast<PyFunctionObject*>(object), parts);
  } else if (PyType_Check(object)) {
    PyObject* bases = reinterpret_cast<PyTypeObject*>(object)->tp_bases;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(bases); ++i)
      parts.push_back(PyTuple_GET_ITEM(bases, i));
  } else if (native == &_PyWeakref_RefType) {
    parts.push_back(PyWeakref_GET_OBJECT(object));
  } else if (native != &PyDict_Type && native != &PyModule_Type && native != tensor_classes.base &&
             native->tp_traverse != nullptr) {
    ListReferents(object, *native, parts);
  }
  for (const PyTypeObject* type = Py_TYPE(object); type != native; type = type->tp_base) {
    for (const PyMemberDef* slot = type->tp_members; slot != nullptr && slot->name != nullptr;
         ++slot) {
      parts.push_back(
          OrAbsent(*reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + slot->offset)));
    }
  }
}

PyObject* EntriesOf(PyObject* object) { return PyDict_Check(object) ? object : nullptr; }

PyObject* NamesOfEntries(PyObject* object, PyObject* names) {
  return PyDict_CheckExact(object) ? names : Py_None;
}

bool AreEqual(PyObject* expected, PyObject* part) {
  if (expected == part) return true;
  if (Py_TYPE(expected) != Py_TYPE(part)) return false;
  if (PyFloat_CheckExact(part)) {
    return std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(expected)) ==
           std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(part));
  }
  if (PyLong_CheckExact(part) || PyUnicode_CheckExact(part) || PyBytes_CheckExact(part))
    return PyObject_RichCompareBool(expected, part, Py_EQ) == 1;
  if (!PyTuple_CheckExact(part) || PyTuple_GET_SIZE(expected) != PyTuple_GET_SIZE(part))
    return false;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(part); ++i) {
    if (!AreEqual(PyTuple_GET_ITEM(expected, i), PyTuple_GET_ITEM(part, i))) return false;
  }
  return true;
}

std::optional<Number> ValueOf(PyObject* part) {
  if (PyFloat_CheckExact(part)) return PyFloat_AS_DOUBLE(part);
  if (!PyLong_CheckExact(part)) return std::nullopt;
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(part, &overflow);
  return overflow == 0 ? std::optional<Number>(value) : std::nullopt;
}

void RequireNames(py::handle names) {
  const auto is_text = [](py::handle name) { return PyUnicode_CheckExact(name.ptr()); };
  static auto& latest = *new py::object;  // A picture has few sets of names, used many times each.
  if (names.is_none() || names.is(latest)) return;
  Require(PyFrozenSet_CheckExact(names.ptr()) && std::all_of(names.begin(), names.end(), is_text),
          ErrorKind::kType, "expected a frozenset of names, or None");
  latest = py::reinterpret_borrow<py::object>(names);
}

}  // namespace

PyTypeObject* NativeBase(PyTypeObject* type) {
  if (PyType_IsSubtype(type, tensor_classes.base) != 0) return tensor_classes.base;
  // Every other class that a `class` statement makes has the same two functions here.
  static const auto* const model = reinterpret_cast<PyTypeObject*>(
      py::handle(reinterpret_cast<PyObject*>(&PyType_Type))("Model", py::tuple(), py::dict())
          .release()
          .ptr());
  while (type->tp_dealloc == model->tp_dealloc && type->tp_traverse == model->tp_traverse)
    type = type->tp_base;
  return type;
}

py::tuple Guards::PartsOf(py::handle object, py::handle names) {
  RequireNames(names);
  PyObject* raw = object.ptr();
  std::array<Parts, 3> parts;
  ListContents(raw, NativeBase(Py_TYPE(raw)), parts[0]);
  ListEntries(EntriesOf(raw), NamesOfEntries(raw, names.ptr()), parts[1]);
  ListEntries(AttributesOf(raw), names.ptr(), parts[2]);
  py::tuple lists(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    py::list list;
    for (PyObject* part : parts[i]) list.append(py::handle(part));
    lists[i] = std::move(list);
  }
  return lists;
}

void Guards::Add(py::handle object, const py::object& names, const py::tuple& parts,
                 const std::array<std::vector<int>, 3>& rules, bool keep) {
  RequireNames(names);
  const int position = static_cast<int>(nodes_.size());
  const auto make_room = [&](size_t node) {
    objects_.resize(std::max(objects_.size(), node + 1));
    is_linked_.resize(objects_.size());
  };
  make_room(position);
  Require(position == 0 || keep || is_linked_[position], ErrorKind::kValue,
          "a node must be kept, or be a part of an earlier one");
  PyObject* raw = object.ptr();
  const bool is_class = PyType_Check(raw);
  Node node{.original = raw,
            .native = NativeBase(Py_TYPE(raw)),
            .type_version = AssignVersion(Py_TYPE(raw)),
            .own_version = is_class ? AssignVersion(reinterpret_cast<PyTypeObject*>(raw)) : 0,
            .is_pinned = keep || is_class,
            .is_tensor = IsTensor(object),
            .names = names,
            .kept = keep ? py::reinterpret_borrow<py::object>(object) : py::object()};
  // No object has this version, so the node never matches.
  if (node.type_version == 0 || (is_class && node.own_version == 0)) node.type_version = ~0U;
  for (size_t i = 0; i < rules.size(); ++i) {
    const py::list listed = parts[i];
    Listing& listing = node.listings[i];
    for (int at = 0; at < std::ssize(rules[i]); ++at) {
      const int rule = rules[i][at];
      listing.expected.push_back(rule == kEqual ? py::object(listed[at]) : py::object());
      if (rule >= 0 || rule == kVariable) listing.links.push_back({nullptr, at, rule});
      if (rule >= 0) make_room(rule);
    }
  }
  for (Listing& listing : node.listings) {
    for (Link& link : listing.links) {
      link.binds = link.rule > position && !is_linked_[link.rule];
      if (link.binds) is_linked_[link.rule] = true;
    }
  }
  objects_[position] = raw;
  by_original_[raw] = position;
  nodes_.push_back(std::move(node));
}

int Guards::Pick(int node) {
  Require(node >= 0 && node < std::ssize(nodes_), ErrorKind::kIndex, "there is no node ", node);
  auto found = std::ranges::find(picks_, node);
  if (found == picks_.end()) found = picks_.insert(found, node);
  return static_cast<int>(found - picks_.begin());
}

std::optional<int> Guards::Find(py::handle object) const {
  const auto found = std::ranges::find(objects_, object.ptr());
  return found == objects_.end() ? std::nullopt : std::optional<int>(found - objects_.begin());
}

std::optional<int> Guards::FirstReplaced() const {
  if (moved_.empty()) return std::nullopt;
  return std::ranges::min(moved_, {}, &std::pair<PyObject*, int>::second).second;
}

bool Guards::MatchesParts(Listing& listing) {
  if (parts_.size() != listing.expected.size()) return false;
  for (size_t i = 0; i < parts_.size(); ++i) {
    PyObject* expected = listing.expected[i].ptr();
    if (expected != nullptr && expected != parts_[i] && !AreEqual(expected, parts_[i]))
      return false;
  }
  for (Link& link : listing.links) link.part = parts_[link.position];
  return true;
}

bool Guards::Follow(const Listing& listing, Found& found) {
  for (const Link& link : listing.links) {
    if (link.binds) {
      objects_[link.rule] = link.part;
    } else if (link.rule == kVariable) {
      const std::optional<Number> value = ValueOf(link.part);
      if (!value) return false;
      found.variables.push_back(*value);
    } else if (objects_[link.rule] != link.part) {
      return false;
    }
  }
  return true;
}

bool Guards::MatchesDict(Listing& listing, PyObject* dict, PyObject* names, Found& found) {
  if (const uint64_t version = VersionOf(dict); version != listing.version) {
    parts_.clear();
    ListEntries(dict, names, parts_);
    if (!MatchesParts(listing)) return false;
    listing.version = version;
  }
  return Follow(listing, found);
}

bool Guards::Matches(Node& node, PyObject* object, Found& found) {
  // With the same class, the object also has the same layout.
  if (Py_TYPE(object)->tp_version_tag != node.type_version) return false;
  if (node.is_pinned && object != node.original) return false;
  if (node.own_version != 0 &&
      reinterpret_cast<PyTypeObject*>(object)->tp_version_tag != node.own_version) {
    return false;
  }
  auto& [contents, entries, attributes] = node.listings;
  parts_.clear();
  ListContents(object, node.native, parts_);
  if (!MatchesParts(contents) || !Follow(contents, found)) return false;
  PyObject* names = node.names.ptr();
  return (!PyDict_Check(object) ||
          MatchesDict(entries, object, NamesOfEntries(object, names), found)) &&
         MatchesDict(attributes, node.attributes = AttributesOf(object), names, found);
}

// Two nodes must not have become one object.
std::optional<int> Guards::FindAlias() {
  std::ranges::sort(moved_);
  for (size_t i = 0; i < moved_.size(); ++i) {
    const auto [object, node] = moved_[i];
    if (i > 0 && moved_[i - 1].first == object) return node;
    const auto other = by_original_.find(object);
    if (other != by_original_.end() && objects_[other->second] == object) return node;
  }
  return std::nullopt;
}

// A large model has pushed all of this out of the caches since the last check.
void Guards::Prefetch(const Node& node) {
  __builtin_prefetch(node.original);
  __builtin_prefetch(node.attributes);
  for (const Listing& listing : node.listings) {
    __builtin_prefetch(listing.links.data());
    __builtin_prefetch(listing.expected.data());
  }
}

std::optional<int> Guards::Check(py::handle root, Found& found) {
  Require(!nodes_.empty() && nodes_.size() == objects_.size(), ErrorKind::kRuntime,
          "the guards are not complete");
  objects_.front() = root.ptr();
  moved_.clear();
  for (int i = 0; i < std::ssize(nodes_); ++i) {
    if (i + kNodesAhead < std::ssize(nodes_)) Prefetch(nodes_[i + kNodesAhead]);
    Node& node = nodes_[i];
    PyObject* object = objects_[i];
    if (!Matches(node, object, found)) return i;
    if (object != node.original) moved_.emplace_back(object, i);
    if (node.is_tensor) found.tensors.push_back(py::reinterpret_borrow<py::object>(object));
  }
  for (const int node : picks_)
    found.picks.push_back(py::reinterpret_borrow<py::object>(objects_[node]));
  return FindAlias();
}

}  // namespace lamina::python
