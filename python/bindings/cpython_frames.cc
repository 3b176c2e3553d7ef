#include "python/bindings/cpython_frames.h"

#define Py_BUILD_CORE  // NOLINT(readability-identifier-naming)
#include <internal/pycore_frame.h>

static_assert(PY_MAJOR_VERSION == 3 && PY_MINOR_VERSION == 12);

namespace lamina::python {

// Skips those that stand for C code, or are still being set up.
Frame Frame::FirstFrom(_PyInterpreterFrame* frame) {
  return Frame(_PyFrame_GetFirstComplete(frame));
}

Frame Frame::Current() { return FirstFrom(PyThreadState_Get()->cframe->current_frame); }

Frame Frame::OfGenerator(PyObject* generator) {
  auto* object = reinterpret_cast<PyGenObject*>(generator);
  if (object->gi_frame_state >= FRAME_COMPLETED) return {};
  return Frame(reinterpret_cast<_PyInterpreterFrame*>(object->gi_iframe));
}

Frame Frame::caller() const { return FirstFrom(frame_->previous); }

bool Frame::is_called_from_c() const {
  return frame_->previous == nullptr || frame_->previous->owner == FRAME_OWNED_BY_CSTACK;
}

PyCodeObject* Frame::code() const { return frame_->f_code; }

PyObject* Frame::generator() const {
  if (frame_->owner != FRAME_OWNED_BY_GENERATOR) return nullptr;
  return reinterpret_cast<PyObject*>(_PyFrame_GetGenerator(frame_));
}

int Frame::position() const { return _PyInterpreterFrame_LASTI(frame_); }

PyObject** Frame::slots() const { return frame_->localsplus; }

std::span<PyObject*> Frame::variables() const {
  return {slots(), static_cast<size_t>(code()->co_nlocalsplus)};
}

bool IsInsideTracer() { return PyThreadState_Get()->tracing > 0; }

}  // namespace lamina::python
