// Dispatch is a stack of layers. An op visits, in order, those that its traits, its operands or the
// thread's modes call for. Each layer passes it on, or finishes it with other ops, which start at
// the top again.
#pragma once

#include <array>
#include <bit>

#include "frontend/dispatch/resolution.h"

namespace lamina::frontend {

// Batching lies below autograd, which thus sees single samples. So one graph and one engine serve
// `grad` both inside and outside `vmap`, and composites keep their own gradients.
enum class Layer : uint8_t {
  kBoundedSizes,  // Operands whose size depends on data: bounded/bounded_size.h
  kViews,         // views.h
  kAutocast,      // autocast.h
  kDevices,       // devices.h
  kForwardAd,     // Operands that have tangents: forward_ad/layer.h
  kAutograd,      // autograd/layer.h
  kResults,       // results.h
  kBatching,      // Operands that have a value for each sample: batching/layer.h
  kExecution,     // The tape, or eager mode: execution.h
};
inline constexpr size_t kLayerCount = static_cast<size_t>(Layer::kExecution) + 1;

struct OpCall;
using LayerFunction = void (*)(OpCall&);

// A layer that dispatch does not depend on enters itself here, before it makes the first tensor or
// mode that calls for it.
extern constinit std::array<LayerFunction, kLayerCount> layer_functions;
inline void InstallLayer(Layer layer, LayerFunction function) {
  layer_functions[static_cast<size_t>(layer)] = function;
}

// A view computes nothing, and so ends above autograd's layer. Autograd sets this function instead,
// to give a view its history. `form` is that of the op, or null if strides alone define the view.
inline constinit void (*track_view)(const Tensor& view, const Tensor& source,
                                    std::shared_ptr<const OpForm> form) = nullptr;

// One op on its way down, with the arguments of `Apply`.
struct OpCall {
  const ir::OpDef& op;
  Tensors& operands;
  const ir::Attrs& attrs;
  const Tensor& out;
  uint32_t layers = 0;  // A bit for each layer that it has yet to visit.

  // Both are set below `kResults`, where `results` starts with the tensors that are overwritten.
  std::shared_ptr<Resolution> resolution;
  Tensors results;

  void Visit(Layer layer) { layers |= 1U << static_cast<int>(layer); }
  void PassOn() {
    const int next = std::countr_zero(layers);
    layers &= layers - 1;
    layer_functions[next](*this);
  }
};

}  // namespace lamina::frontend
