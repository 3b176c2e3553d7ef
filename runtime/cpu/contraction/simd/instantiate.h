// All microkernels for one instruction set.
#pragma once

#include "runtime/cpu/contraction/simd/cells.h"
#include "runtime/cpu/contraction/simd/copies.h"
#include "runtime/cpu/contraction/simd/depthwise_loops.h"
#include "runtime/cpu/contraction/simd/softmax.h"
#include "runtime/cpu/contraction/simd/thin.h"
#include "runtime/cpu/contraction/simd/tiles.h"
#include "runtime/cpu/contraction/simd/winograd_transforms.h"

namespace lamina::runtime::cpu::contraction {

template <typename Isa>
inline constexpr Microkernels kMicrokernels = {
    .name = Isa::kName,
    .float32 = Tiles<Isa, FloatKind<Isa, float>>::Describe(),
    .float64 = Tiles<Isa, FloatKind<Isa, double>>::Describe(),
    .int8 = Tiles<Isa, Int8Kind<Isa>>::Describe(),
    .copy = &Copies<Isa>::Copy,
    .transpose = &Copies<Isa>::Transpose,
    .interleave = &Copies<Isa>::Interleave,
    .dequantize = &Thin<Isa>::Dequantize,
    .dot_products = &Thin<Isa>::DotProducts,
    .add_multiples = &Thin<Isa>::AddMultiples,
    .winograd = {Transforms<Isa, TwoOutputs<Isa>>::Describe(),
                 Transforms<Isa, FourOutputs<Isa>>::Describe()},
    .spread_member = &DepthwiseLoops<Isa>::SpreadMember,
    .depthwise = &DepthwiseLoops<Isa>::Convolve,
    .depthwise_weight_gradient = &DepthwiseLoops<Isa>::AddWeightGradient,
    .softmax_step = &Softmax<Isa>::Step,
    .softmax_gradient = &Softmax<Isa>::Gradient,
    .softmax_along_line = &Softmax<Isa>::AlongLine,
    .scale_lanes = &Softmax<Isa>::ScaleLanes,
    .cells = {&Cells<Isa>::Tanh, &Cells<Isa>::Relu, &Cells<Isa>::Gru, &Cells<Isa>::Lstm},
};

}  // namespace lamina::runtime::cpu::contraction
