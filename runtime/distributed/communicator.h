// A group's MPI communicator, and how its tags are shared out.
#pragma once

#include <cstdint>

#include "runtime/distributed/mpi_api.h"

namespace lamina::runtime::distributed {

struct Communicator {
  MPI_Comm handle = nullptr;  // Null in a group of one rank, which needs no MPI.
  int rank = 0;
  int size = 1;
};

inline constexpr int kFingerprintTag = 0;
inline constexpr int kCollectiveTag = 1;

// A send and its receive exchange three kinds of message.
enum class PairMessage : uint8_t { kOffer, kReply, kData };
// Open MPI has 23 bits of tag or more over shared memory, TCP and UCX.
inline constexpr int kMostUserTag = (1 << 21) - 1;

constexpr int PairTag(int user_tag, PairMessage message) {
  return 2 + (3 * user_tag) + static_cast<int>(message);
}

}  // namespace lamina::runtime::distributed
