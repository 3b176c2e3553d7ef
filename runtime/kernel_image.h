// A compiled kernel, as the code generator hands it to the runtime and as the disk cache keeps it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "runtime/base/device.h"
#include "runtime/base/size.h"

namespace lamina::runtime {

// Where kernels report a failed check, such as an index out of range. They never trap.
struct Status {
  int64_t code = 0;  // 0 until a check fails. The first failure wins, by compare-and-swap.
  int64_t value = 0;
  int64_t limit = 0;
};

// One call of an entry point. Its sizes are expressions of the kernel's own symbols. A launch whose
// grid has no blocks is skipped, so an image can choose between entry points by size.
struct Launch {
  std::string entry;
  // On a GPU, the numbers of blocks and of threads. On the CPU, `grid[0]` counts units of work, any
  // split of which into ranges gives the same result; the other extents are 1.
  std::array<Size, 3> grid = {1, 1, 1};
  std::array<Size, 3> block = {1, 1, 1};
  // CPU only: the fewest units that are worth handing to another thread.
  Size grain = 1;
  // CPU only. If not 0, the units are this many equal runs, and run p reads only piece p of the
  // rows of a long reduction. Each piece but the last ones has rows / pieces of them, rounded up.
  Size pieces = 0;
};

// Every entry point takes the same list of 64-bit words:
//   1. an address for each buffer of the kernel, aligned to its element size
//   2. the bits of each run-time number
//   3. the value of each of `size_arguments`
//   4. if `scratch_bytes` is not the constant 0: uninitialized scratch memory, aligned to 64 bytes,
//      which all launches of one run share
//   5. if `has_checks`: the address of a `Status`, then the code to report for check 0. Check i
//      reports that code plus i.
// A GPU entry point takes them as parameters. A CPU one is a `HostEntry`.
struct KernelImage {
  DeviceKind kind = DeviceKind::kCpu;
  std::string code;  // An ELF object for the CPU, PTX text for a GPU.
  std::vector<Launch> launches;
  Shape size_arguments;
  Size scratch_bytes = 0;
  bool has_checks = false;
};

// Does the units of work from `begin` up to `end`. Those of an epilogue are rows, of which it does
// the given columns, as far as they exist. Other kernels ignore these.
using HostEntry = void (*)(const uint64_t* words, int64_t begin, int64_t end, int64_t first_column,
                           int64_t end_column);
inline constexpr int64_t kAllColumns = INT64_MAX;

// The format of the disk cache. `Deserialize` throws on anything that `Serialize` did not write.
std::string Serialize(const KernelImage& image);
KernelImage DeserializeKernelImage(std::string_view bytes);

}  // namespace lamina::runtime
