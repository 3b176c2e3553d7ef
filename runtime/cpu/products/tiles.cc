#include "runtime/cpu/products/tiles.h"

#include "runtime/cpu/products/tile_loops.h"

namespace lamina::runtime::cpu::products {

void StoreLastColumns(const TileJob& job, Interval rows, int first_column, const float* sums,
                      int lanes) {
  const float* bias = job.bias == nullptr ? nullptr : job.bias + first_column;
  for (int64_t row = rows.begin; row < rows.end; ++row, sums += lanes) {
    float* c = job.c + job.c_rows[row] + first_column;
    StorePieces<8>(c, sums, job.accumulates ? c : bias, job.columns - first_column);
  }
}

const Tiles* HostTiles() {
  static constexpr Tiles kAvx2 = TilesFor<Avx2<NarrowShapes>>();
  static constexpr Tiles kAvx512 = TilesFor<Avx512>();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return nullptr;
  return __builtin_cpu_supports("avx512vl") ? &kAvx512 : &kAvx2;
}

}  // namespace lamina::runtime::cpu::products
