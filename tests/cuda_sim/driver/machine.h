// The hardware that is being simulated.
#pragma once

#include <cstddef>
#include <vector>

#include "tests/cuda_sim/ptx/syntax.h"

namespace lamina::cuda_sim {

inline constexpr int kDriverVersion = 13000;
inline constexpr int kNewestPtxVersion = 90;
inline constexpr int kMaxBlockThreads = 1024;
inline constexpr Dim3 kMaxBlock = {1024, 1024, 64};
inline constexpr Dim3 kMaxGrid = {0x7FFFFFFF, 65535, 65535};
inline constexpr int kDefaultSharedBytes = 48 * 1024;

struct Architecture {
  int number;  // 90 for sm_90.
  int oldest_ptx_version;
  int max_shared_bytes;  // For a function that opts in.
  int threads_per_multiprocessor;
};

// Null if there is no such architecture.
const Architecture* FindArchitecture(int number);

struct Machine {
  // Reads the LAMINA_SIM_* variables. A bad value is a Violation.
  static Machine FromEnvironment();

  std::vector<const Architecture*> devices;
  size_t memory_bytes;
  int multiprocessors;
  bool has_peer_access;
  int first_gpu;  // Which of all GPUs this process sees as device 0.
};

}  // namespace lamina::cuda_sim
