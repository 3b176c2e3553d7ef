// Library calls by lamina's own tiles, and which calls are better off there.
#pragma once

#include "runtime/cpu/library/calls.h"
#include "runtime/cpu/products/tiles.h"

namespace lamina::runtime::cpu::library {

bool SuitsTiles(const Matmul& matmul, const products::Tiles& tiles);
void AddTiled(StagedPlan& plan, const Matmul& matmul, const products::Tiles& tiles);

bool SuitsTiles(const Convolution& convolution);
void AddTiled(StagedPlan& plan, const Convolution& convolution, const products::Tiles& tiles);

}  // namespace lamina::runtime::cpu::library
