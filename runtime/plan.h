// A compiled graph as plain data: buffers, and a flat list of steps over them. Sizes are
// expressions of the graph's symbols, so one plan serves every binding of them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/base/device.h"
#include "runtime/base/error.h"
#include "runtime/base/size.h"
#include "runtime/collective.h"
#include "runtime/kernel_image.h"
#include "runtime/library_call.h"

namespace lamina::runtime {

// A block of memory. The first `Plan::external_count` are the caller's (inputs and outputs). The
// rest are temporaries, which live from the first step that names them to the last.
struct Buffer {
  Device device;
  // Of a temporary. Or of a new output, which temporaries may borrow until a step first names it.
  Size bytes = 0;
  // Of an output that existed before the run: the inputs that may show its memory.
  bool overwrites = false;
  std::vector<int> overlaps;
};

struct Address {
  int buffer = 0;
  Size byte_offset = 0;
};

struct TensorRef {
  Address address;
  DType dtype = DType::kFloat32;
  Shape sizes;
  Shape strides;
};

// What a failed check raises. In `message`, "{value}" and "{limit}" stand for the `Status` fields.
struct CheckMessage {
  ErrorKind kind = ErrorKind::kRuntime;
  std::string message;
};

struct KernelStep {
  std::shared_ptr<const KernelImage> image;
  std::vector<Address> buffers;
  std::vector<int> numbers;  // Indices into the numbers of a run.
  Shape symbols;             // The value of each of the kernel's own symbols.
  std::vector<CheckMessage> checks;
  std::vector<int> written;  // Indices into `buffers`.
  // How it may run along with the library step before it, none of whose operands it writes to.
  enum class Follows : uint8_t {
    kNot,
    kByBlocks,  // It is an `Epilogue`.
    kByPieces,  // It reduces over the rows of that step's result; see `Launch::pieces`.
  };
  Follows follows = Follows::kNot;
};

struct Plan;

struct LibraryStep {
  LibraryOp op = LibraryOp::kMatmul;
  std::vector<TensorRef> tensors;  // As in `LibraryCall`.
  ConvolutionGeometry geometry;
  // Compiles the same work from generated kernels, for when the library refuses a binding. That
  // plan has this one's symbols, and one external buffer for each of `tensors`, at its address.
  std::function<Plan()> fallback;
  AttentionForm attention;
  RecurrenceForm recurrence;
  int result_count = 1;
};

// The two buffers may be on different devices.
struct CopyStep {
  Address to;
  Address from;
  Size bytes = 0;
};

// A tensor in host memory.
struct HostTensor {
  void* data = nullptr;
  TensorLayout layout;
};

// Work that has no kernel. The function gets its operands and then its results, all in host
// memory, once earlier steps have finished. Tensors on a GPU are copied there and back.
struct HostStep {
  std::function<void(std::span<const HostTensor>)> function;
  std::vector<TensorRef> operands;
  std::vector<TensorRef> results;  // Dense.
};

// A collective takes two steps, which differ only in their phase. The steps between them overlap
// with it, and name neither of its buffers. No two that are under way have the same output.
struct CollectiveStep {
  enum class Phase : uint8_t { kStart, kFinish };
  Phase phase = Phase::kStart;
  Collective call;  // Without what the fields below and the step's location give.
  TensorRef input;
  TensorRef output;
  Shape send_counts;
  Shape receive_counts;
  std::optional<int> step_number;  // An index into the numbers of a run.
};

// A transfer between several GPUs of this process, of `count` dense elements on each. It copies one
// source to all targets, or adds up several in one target, on the GPU of the first.
struct GroupStep {
  std::vector<Address> sources;
  std::vector<Address> targets;
  DType dtype = DType::kFloat32;
  Size count = 0;
};

// Goes on at step `target`, which may be just past the last. With `unless`, the address of a bool,
// it does so only if that is false. A jump back closes a loop; loops nest, and none is jumped into.
struct JumpStep {
  std::optional<Address> unless;
  int target = 0;
};

struct Step {
  Device device;
  std::variant<KernelStep, LibraryStep, CopyStep, HostStep, CollectiveStep, GroupStep, JumpStep>
      work;
  std::string name;      // The ops that it computes, such as "add_relu".
  std::string location;  // The user's "file:line", or empty.
};

// When a check fails on the CPU, the caller's memory is as it was at the last safepoint. Before the
// first, or without any, nothing that existed before the run has changed.
struct Plan {
  int external_count = 0;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  // For each safepoint, the step that follows it. None is inside a loop, or is jumped over.
  std::vector<int> safepoints;
  // The run can be abandoned before this step, the first that writes to memory which existed
  // before, starts a collective, or starts a loop, during which the caller may look at its memory.
  int first_effect = 0;
};

}  // namespace lamina::runtime
