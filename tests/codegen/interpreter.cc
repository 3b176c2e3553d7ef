#include "tests/codegen/interpreter.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "codegen/kernel/analysis.h"
#include "runtime/base/error.h"

namespace lamina::codegen::testing {
namespace {

using ir::kNoNode;
using ir::NodeId;
using ir::ScalarOp;

Number FloatOp(ScalarOp op, DType dtype, double x, double y, double z) {
  switch (op) {
      // clang-format off
    case ScalarOp::kAdd: return x + y;
    case ScalarOp::kSub: return x - y;
    case ScalarOp::kMul: return x * y;
    case ScalarOp::kDiv: return x / y;
    case ScalarOp::kRem: return std::fmod(x, y);
    case ScalarOp::kNeg: return -x;
    case ScalarOp::kAbs: return std::abs(x);
    case ScalarOp::kMin: return std::isnan(y) ? y : std::min(x, y);
    case ScalarOp::kMax: return std::isnan(y) ? y : std::max(x, y);
    case ScalarOp::kEq: return x == y;
    case ScalarOp::kNe: return x != y;
    case ScalarOp::kLt: return x < y;
    case ScalarOp::kLe: return x <= y;
    case ScalarOp::kFma: return dtype == DType::kFloat32 ? std::fmaf(x, y, z) : std::fma(x, y, z);
    case ScalarOp::kSqrt: return std::sqrt(x);
    case ScalarOp::kFloor: return std::floor(x);
    case ScalarOp::kCeil: return std::ceil(x);
    case ScalarOp::kRound: return std::nearbyint(x);
    case ScalarOp::kTrunc: return std::trunc(x);
    case ScalarOp::kExp: return std::exp(x);
    case ScalarOp::kExpm1: return std::expm1(x);
    case ScalarOp::kLog: return std::log(x);
    case ScalarOp::kLog1p: return std::log1p(x);
    case ScalarOp::kPow: return std::pow(x, y);
    case ScalarOp::kSin: return std::sin(x);
    case ScalarOp::kCos: return std::cos(x);
    case ScalarOp::kTan: return std::tan(x);
    case ScalarOp::kAsin: return std::asin(x);
    case ScalarOp::kAcos: return std::acos(x);
    case ScalarOp::kAtan2: return std::atan2(x, y);
    case ScalarOp::kTanh: return std::tanh(x);
    case ScalarOp::kErf: return std::erf(x);
    default: Fail(ErrorKind::kInternal, op, " is no op on floats");
      // clang-format on
  }
}

Number IntegerOp(ScalarOp op, DType dtype, int64_t x, int64_t y) {
  const auto wrapping = static_cast<uint64_t>(x);
  const bool shifts_all_out = y < 0 || y >= 8 * ItemSize(dtype);
  if (dtype == DType::kUInt64) {
    const auto other = static_cast<uint64_t>(y);
    switch (op) {
        // clang-format off
      case ScalarOp::kDiv: return other == 0 ? 0 : wrapping / other;
      case ScalarOp::kRem: return other == 0 ? 0 : wrapping % other;
      case ScalarOp::kAbs: return wrapping;
      case ScalarOp::kMin: return std::min(wrapping, other);
      case ScalarOp::kMax: return std::max(wrapping, other);
      case ScalarOp::kLt: return wrapping < other;
      case ScalarOp::kLe: return wrapping <= other;
      case ScalarOp::kShiftRight: return shifts_all_out ? 0 : wrapping >> other;
      default: break;
        // clang-format on
    }
  }
  switch (op) {
      // clang-format off
    case ScalarOp::kAdd: return wrapping + y;
    case ScalarOp::kSub: return wrapping - y;
    case ScalarOp::kMul: return wrapping * y;
    case ScalarOp::kDiv: return y == 0 ? 0 : y == -1 ? -wrapping : x / y;
    case ScalarOp::kRem: return y == 0 || y == -1 ? 0 : x % y;
    case ScalarOp::kNeg: return -wrapping;
    case ScalarOp::kAbs: return x < 0 ? -wrapping : wrapping;
    case ScalarOp::kMin: return std::min(x, y);
    case ScalarOp::kMax: return std::max(x, y);
    case ScalarOp::kEq: return x == y;
    case ScalarOp::kNe: return x != y;
    case ScalarOp::kLt: return x < y;
    case ScalarOp::kLe: return x <= y;
    case ScalarOp::kAnd: return x & y;
    case ScalarOp::kOr: return x | y;
    case ScalarOp::kXor: return x ^ y;
    case ScalarOp::kNot: return dtype == DType::kBool ? 1 - x : ~x;
    case ScalarOp::kShiftLeft: return shifts_all_out ? 0 : wrapping << y;
    case ScalarOp::kShiftRight: return x >> (shifts_all_out ? 63 : y);
    default: Fail(ErrorKind::kInternal, op, " is no op on integers");
      // clang-format on
  }
}

// The result is not yet rounded to its dtype.
Number Apply(ScalarOp op, DType dtype, Number x, Number y = 0, Number z = 0) {
  return IsFloat(dtype) ? FloatOp(op, dtype, x.ToDouble(), y.ToDouble(), z.ToDouble())
                        : IntegerOp(op, dtype, x.ToInt(), y.ToInt());
}

class Interpreter {
 public:
  explicit Interpreter(const Case& test)
      : test_(test),
        kernel_(test.kernel),
        outcome_{test.buffers, {}},
        position_(kernel_.axes.size()),
        values_(kernel_.nodes.size()) {}

  Outcome Run() {
    ForEach(false, 0, [&] { RunRow(); });
    return outcome_;
  }

 private:
  void ForEach(bool sequential, size_t axis, const std::function<void()>& body) {
    if (axis == kernel_.axes.size()) return body();
    if (kernel_.axes[axis].sequential != sequential) return ForEach(sequential, axis + 1, body);
    const int64_t extent = kernel_.axes[axis].extent.Evaluate(test_.symbols);
    for (position_[axis] = 0; position_[axis] < extent; ++position_[axis]) {
      ForEach(sequential, axis + 1, body);
    }
    position_[axis] = 0;
  }

  void ScanRow(const Store& store) {
    const DType dtype = kernel_.nodes[store.value].dtype;
    const bool is_sum = store.mode == Store::Mode::kScanSum;
    Number total = is_sum ? 0 : 1;
    ForEach(true, 0, [&] {
      EvaluateUpTo(kernel_.nodes.size());
      total = Apply(is_sum ? ScalarOp::kAdd : ScalarOp::kMul, dtype, total, values_[store.value]);
      total.Store(dtype, Address(store.access, kNoNode));
    });
  }

  void SortRow(const Store& store) {
    std::vector<std::pair<int64_t, int64_t>> keys_and_positions;
    ForEach(true, 0, [&] {
      EvaluateUpTo(kernel_.nodes.size());
      keys_and_positions.emplace_back(values_[store.value].ToInt(), keys_and_positions.size());
    });
    std::ranges::sort(keys_and_positions);
    const int64_t count = store.count.Evaluate(test_.symbols);
    int64_t rank = 0;
    ForEach(true, 0, [&] {
      if (rank == count) return;
      Number(keys_and_positions[rank++].second)
          .Store(DType::kInt64, Address(store.access, kNoNode));
    });
  }

  void RunRow() {
    if (IsScan(kernel_)) return ScanRow(kernel_.stores[0]);
    if (IsSort(kernel_)) return SortRow(kernel_.stores[0]);
    for (size_t id = 0; id < kernel_.nodes.size(); ++id) {
      const ir::ScalarNode& node = kernel_.nodes[id];
      if (node.op != ScalarOp::kReduce) continue;
      const auto reduction = static_cast<ir::Reduction>(node.immediate);
      Number total = Identity(reduction, node.dtype);
      ForEach(true, 0, [&] {
        EvaluateUpTo(id);
        total = Apply(Combiner(reduction), node.dtype, total, values_[node.operands[0]]);
        if (!IsFloat(node.dtype)) total = total.RoundedTo(node.dtype);
      });
      values_[id] = total.RoundedTo(node.dtype);
    }
    ForEach(true, 0, [&] {
      EvaluateUpTo(kernel_.nodes.size());
      RunChecks();
      RunStores(false);
    });
    EvaluateUpTo(kernel_.nodes.size());
    RunStores(true);
  }

  void RunChecks() {
    for (size_t i = 0; i < kernel_.checks.size() && outcome_.status.code == 0; ++i) {
      const auto [holds, value, limit] = kernel_.checks[i];
      if (values_[holds].ToBool()) continue;
      outcome_.status = {static_cast<int64_t>(i) + 1, values_[value].ToInt(),
                         values_[limit].ToInt()};
    }
  }

  void RunStores(bool per_row) {
    for (const Store& store : kernel_.stores) {
      if ((store.mode == Store::Mode::kRow) != per_row) continue;
      const DType dtype = kernel_.nodes[store.value].dtype;
      void* element = Address(store.access, store.offset);
      Number value = values_[store.value];
      if (store.mode == Store::Mode::kColumnSum) {
        Number(column_sums_[element] += value.ToDouble())
            .Store(kernel_.buffers[kernel_.accesses[store.access].buffer], element);
        continue;
      }
      if (store.mode == Store::Mode::kScatterAdd) {
        value = Apply(ScalarOp::kAdd, dtype, Number::Load(dtype, element), value);
      }
      value.Store(dtype, element);
    }
  }

  void EvaluateUpTo(size_t end) {
    for (size_t id = 0; id < end; ++id) {
      const ir::ScalarNode& node = kernel_.nodes[id];
      if (node.op != ScalarOp::kReduce) values_[id] = Evaluate(node).RoundedTo(node.dtype);
    }
  }

  Number Evaluate(const ir::ScalarNode& node) {
    const auto in = [&](int i) {
      return node.operands[i] == kNoNode ? 0 : values_[node.operands[i]];
    };
    const auto source = [&] { return kernel_.nodes[node.operands[0]].dtype; };
    switch (node.op) {
      case ScalarOp::kConstant:
        return node.constant();
      case ScalarOp::kCast:
        return in(0);
      case ScalarOp::kBitcast: {
        uint64_t bits = 0;
        in(0).Store(source(), &bits);
        return Number::Load(node.dtype, &bits);
      }
      case ScalarOp::kSelect:
        return in(0).ToBool() ? in(1) : in(2);
      case ScalarOp::kLoad:
        return Number::Load(node.dtype, Address(node.immediate, node.operands[0]));
      case ScalarOp::kIndex:
        return At(kernel_.indices[node.immediate]);
      case ScalarOp::kNumber:
        return test_.numbers[node.immediate];
      default:
        return Apply(node.op, source(), in(0), in(1), in(2));
    }
  }

  int64_t At(const Affine& affine) const {
    int64_t sum = affine.offset.Evaluate(test_.symbols);
    for (size_t axis = 0; axis < position_.size(); ++axis) {
      sum += affine.strides[axis].Evaluate(test_.symbols) * position_[axis];
    }
    return sum;
  }

  void* Address(int access, NodeId offset) {
    const auto& [buffer, element] = kernel_.accesses[access];
    const int64_t index = At(element) + (offset == kNoNode ? 0 : values_[offset].ToInt());
    return &outcome_.buffers[buffer].at(index * ItemSize(kernel_.buffers[buffer]));
  }

  const Case& test_;
  const Kernel& kernel_;
  Outcome outcome_;
  Dims position_;
  std::vector<Number> values_;
  std::map<void*, double> column_sums_;
};

}  // namespace

Outcome Interpret(const Case& test) { return Interpreter(test).Run(); }

}  // namespace lamina::codegen::testing
