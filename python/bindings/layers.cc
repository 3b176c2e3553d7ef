#include "python/bindings/layers.h"

#include <map>
#include <ranges>
#include <unordered_map>

#include "python/bindings/cpython_frames.h"
#include "runtime/base/text.h"

namespace lamina::python {
namespace {

// How many containers, which are never called themselves, may lie between a layer and its caller.
constexpr int kMostContainers = 3;

// Interned by name, so all models of one structure share these, and none is kept alive.
struct Layer {
  std::string path;   // From the outermost module, such as "layer2.0.conv1".
  std::string label;  // The path and the class.
  std::unordered_map<const frontend::SourceLine*, frontend::SourceLine> lines;
};

// The addresses are only compared.
struct Call {
  PyObject* module = nullptr;
  PyTypeObject* type = nullptr;
  Layer* layer = nullptr;
};

PyTypeObject* layer_type = nullptr;

// The module whose method the frame runs, or null.
PyObject* ModuleOf(Frame frame) {
  static PyObject* const kSelf = PyUnicode_InternFromString("self");
  const PyCodeObject* code = frame.code();
  if (code->co_argcount == 0 || PyTuple_GET_ITEM(code->co_localsplusnames, 0) != kSelf)
    return nullptr;
  PyObject* self = frame.slots()[0];
  if (self != nullptr && PyCell_Check(self)) self = PyCell_GET(self);
  return self != nullptr && PyObject_TypeCheck(self, layer_type) != 0 ? self : nullptr;
}

std::string Joined(const std::string& outer, const std::string& inner) {
  return outer.empty() || inner.empty() ? outer + inner : Str(outer, ".", inner);
}

// The path from `parent` to `module`, if that is exactly so many containers further down.
std::optional<std::string> PathTo(PyObject* module, PyObject* parent, int containers) {
  static PyObject* const kModules = PyUnicode_InternFromString("_modules");
  const auto children =
      py::reinterpret_steal<py::object>(PyObject_GenericGetAttr(parent, kModules));
  if (!children) PyErr_Clear();
  if (!children || !PyDict_Check(children.ptr())) return std::nullopt;
  for (const auto [key, child] : py::reinterpret_borrow<py::dict>(children)) {
    if (child.is_none() || (containers == 0 && child.ptr() != module)) continue;
    const auto rest = containers == 0 ? "" : PathTo(module, child.ptr(), containers - 1);
    if (!rest) continue;
    const char* text = PyUnicode_Check(key.ptr()) ? PyUnicode_AsUTF8(key.ptr()) : nullptr;
    if (text == nullptr) PyErr_Clear();
    const std::string name = text == nullptr ? "?" : text;
    return Joined(name == "_orig_mod" ? "" : name, *rest);  // That is `lamina.compile`'s wrapper.
  }
  return std::nullopt;
}

// A module that its caller does not hold counts as an outermost one.
Layer* LayerOf(PyObject* module, const Call* caller) {
  static auto& layers = *new std::map<std::string, Layer>;
  std::string path;
  for (int containers = 0; caller != nullptr && containers <= kMostContainers; ++containers) {
    if (const auto found = PathTo(module, caller->module, containers)) {
      path = Joined(caller->layer->path, *found);
      break;
    }
  }
  const char* type = Py_TYPE(module)->tp_name;
  const std::string label = path.empty() ? type : Str(path, " (", type, ")");
  return &layers.try_emplace(label, path, label).first->second;
}

}  // namespace

void SetLayerType(py::type type) {
  layer_type = reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

const frontend::SourceLine* InRunningLayer(const frontend::SourceLine* line) {
  if (line == nullptr || layer_type == nullptr) return line;
  SmallVector<PyObject*, 16> modules;
  for (Frame frame = Frame::Current(); frame; frame = frame.caller()) {
    PyObject* module = ModuleOf(frame);
    if (module != nullptr && (modules.empty() || modules.back() != module))
      modules.push_back(module);
  }
  // Those of the last op, from the outermost on. The next op mostly shares them.
  static auto& calls = *new std::vector<Call>;
  size_t depth = 0;
  for (PyObject* module : std::views::reverse(modules)) {
    if (depth == calls.size() || calls[depth].module != module ||
        calls[depth].type != Py_TYPE(module)) {
      calls.resize(depth);
      calls.push_back({module, Py_TYPE(module), LayerOf(module, depth ? &calls.back() : nullptr)});
    }
    ++depth;
  }
  calls.resize(depth);
  if (calls.empty()) return line;
  Layer& layer = *calls.back().layer;
  return &layer.lines.try_emplace(line, line->file, line->line, layer.label, line).first->second;
}

}  // namespace lamina::python
