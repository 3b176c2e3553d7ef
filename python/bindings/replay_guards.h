// A picture of the Python objects that a compiled call can reach, and the test of whether they are
// still like that.
//
// Each object is a node, and its *parts* are the objects that it refers to. The picture compares
// structure and aliasing, not identity, so a new list of new tensors matches the old one. It owns
// none of the nodes: a check finds each anew through one that it has already checked. A check runs
// no Python code, so nothing can change under it.
#pragma once

#include <pybind11/pybind11.h>

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "runtime/base/number.h"

namespace lamina::python {

namespace py = pybind11;

// The first of a type and its bases that is not written in Python.
PyTypeObject* NativeBase(PyTypeObject* type);

class Guards {
 public:
  // What a part has to be, other than the node at some position.
  enum Rule : int8_t {
    kEqual = -1,     // The same object, or an equal number, string or tuple of those.
    kAnything = -2,  // The call does not look at it.
    kVariable = -3,  // Any float, or any int, whose value is reported.
  };
  // What a check has come across.
  struct Found {
    std::vector<py::object> tensors;
    std::vector<py::object> picks;
    std::vector<Number> variables;
  };

  // Three lists: the object's type, contents and slots; a dict's keys and values; and the names and
  // values of its attributes. `names`, a frozenset or None, limits the entries of a plain dict, and
  // the attributes of anything else.
  static py::tuple PartsOf(py::handle object, py::handle names);

  // Adds the next node, with a rule for each of its `parts`. The first is the root, and each other
  // must be a part of an earlier one, unless `keep` makes the guards own it.
  void Add(py::handle object, const py::object& names, const py::tuple& parts,
           const std::array<std::vector<int>, 3>& rules, bool keep);
  // Only the node's very first object will do from now on.
  void Pin(int node) { nodes_.at(node).is_pinned = true; }
  // Has checks report the node's object. Returns its position among the picks.
  int Pick(int node);
  // The node that the latest check has found the object at.
  std::optional<int> Find(py::handle object) const;

  // The first node that differs, or nothing if all match.
  std::optional<int> Check(py::handle root, Found& found);
  // After one that has passed: the first node that is not the object it was added with.
  std::optional<int> FirstReplaced() const;

 private:
  static constexpr uint64_t kNoVersion = ~uint64_t{0};

  struct Link {
    PyObject* part = nullptr;
    int position = 0;    // In its listing.
    int rule = 0;        // A node, or `kVariable`.
    bool binds = false;  // It says which object the node is. Later links must agree.
  };
  struct Listing {
    uint64_t version = kNoVersion;  // That of the dict when it last matched.
    std::vector<Link> links;
    std::vector<py::object> expected;  // For each part; null unless its rule is `kEqual`.
  };
  struct Node {
    PyObject* original = nullptr;
    PyObject* attributes = nullptr;  // At the last check. It may be gone, and is only prefetched.
    PyTypeObject* native = nullptr;
    unsigned type_version = 0;
    unsigned own_version = 0;  // For a class.
    bool is_pinned = false;
    bool is_tensor = false;
    std::array<Listing, 3> listings;
    py::object names;
    py::object kept;
  };

  static constexpr int kNodesAhead = 8;
  static void Prefetch(const Node& node);
  bool Matches(Node& node, PyObject* object, Found& found);
  bool MatchesDict(Listing& listing, PyObject* dict, PyObject* names, Found& found);
  bool MatchesParts(Listing& listing);
  bool Follow(const Listing& listing, Found& found);
  std::optional<int> FindAlias();

  std::vector<Node> nodes_;
  std::vector<PyObject*> objects_;  // By node, including those that have yet to be added.
  std::vector<bool> is_linked_;     // Likewise.
  std::unordered_map<PyObject*, int> by_original_;
  std::vector<int> picks_;
  std::vector<PyObject*> parts_;                  // Scratch.
  std::vector<std::pair<PyObject*, int>> moved_;  // Scratch: nodes that are other objects now.
};

}  // namespace lamina::python
