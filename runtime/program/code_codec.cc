// Writes and reads `Code`. One list of fields for each struct serves both directions.
#include <map>
#include <type_traits>

#include "runtime/program/code.h"
#include "runtime/program/well_formed.h"
#include "runtime/wire.h"

namespace lamina::runtime {
namespace {

// Counts plans within plans as well as containers within containers.
constexpr int kMostDepth = 256;

template <typename T>
concept Sequence = requires(T items) { items.push_back(typename T::value_type()); };

constexpr auto Last(DType) { return kAllDTypes.back(); }
constexpr auto Last(DeviceKind) { return DeviceKind::kCuda; }
constexpr auto Last(ErrorKind) { return ErrorKind::kInternal; }
constexpr auto Last(LibraryOp) { return LibraryOp::kRecurrenceGradient; }
constexpr auto Last(Cell) { return Cell::kLstm; }
constexpr auto Last(KernelStep::Follows) { return KernelStep::Follows::kByPieces; }
constexpr auto Last(Structure::Kind) { return Structure::Kind::kDict; }
constexpr auto Last(Place::Kind) { return Place::Kind::kNew; }
constexpr auto Last(Condition::Relation) { return Condition::Relation::kNotZero; }
constexpr auto Last(RunNumber) { return RunNumber::kRandomOffset; }

void Fields(auto& io, Device& it) {
  io(it.kind, it.index);
  io.Check(it.index <= Device::kMaxIndex);
}

// The structs of a plan are taken apart whole, so that a new field cannot be forgotten here.
void Fields(auto& io, Buffer& it) {
  auto& [device, bytes, overwrites, overlaps] = it;
  io(device, bytes, overwrites, overlaps);
}
void Fields(auto& io, Address& it) {
  auto& [buffer, byte_offset] = it;
  io(buffer, byte_offset);
}
void Fields(auto& io, TensorRef& it) {
  auto& [address, dtype, sizes, strides] = it;
  io(address, dtype, sizes, strides);
}
void Fields(auto& io, CheckMessage& it) {
  auto& [kind, message] = it;
  io(kind, message);
}
void Fields(auto& io, ConvolutionGeometry& it) {
  auto& [strides, padding, dilations, groups] = it;
  io(strides, padding, dilations, groups);
}
void Fields(auto& io, KernelStep& it) {
  auto& [image, buffers, numbers, symbols, checks, written, follows] = it;
  io(image, buffers, numbers, symbols, checks, written, follows);
}
void Fields(auto& io, AttentionForm& it) {
  auto& [is_causal, has_mask, has_dropout] = it;
  io(is_causal, has_mask, has_dropout);
}
void Fields(auto& io, RecurrenceForm& it) {
  auto& [cell, is_reversed] = it;
  io(cell, is_reversed);
}
void Fields(auto& io, LibraryStep& it) {
  auto& [op, tensors, geometry, fallback, attention, recurrence, result_count] = it;
  io(op, tensors, geometry, attention, recurrence, result_count);
  io.Fallback(it);
}
void Fields(auto& io, CopyStep& it) {
  auto& [to, from, bytes] = it;
  io(to, from, bytes);
}
void Fields(auto& io, JumpStep& it) {
  auto& [unless, target] = it;
  io(unless, target);
}
void Fields(auto& io, Step& it) {
  auto& [device, work, name, location] = it;
  io(device, name, location);
  io.Work(it);
}
void Fields(auto& io, Plan& it) {
  // A program has no safepoints, and only `TryRun` looks at the first effect.
  auto& [external_count, buffers, steps, safepoints, first_effect] = it;
  io(external_count, buffers, steps);
}

void Fields(auto& io, Structure& it) {
  io(it.kind, it.number, it.text, it.items, it.keys);
  io.Check(it.keys.size() == (it.kind == Structure::Kind::kDict ? it.items.size() : 0) &&
           (it.is_container() || it.items.empty()));
}
void Fields(auto& io, ArrayType& it) { io(it.dtype, it.sizes); }
void Fields(auto& io, Signature::Argument& it) { io(it.name, it.structure); }
void Fields(auto& io, Signature::Update& it) { io(it.argument, it.structure); }
void Fields(auto& io, Signature& it) {
  io(it.size_names, it.arguments, it.inputs, it.result, it.updates, it.outputs);
}
void Fields(auto& io, SizeRange& it) { io(it.least, it.most); }
void Fields(auto& io, Condition& it) { io(it.size, it.relation); }
void Fields(auto& io, Region& it) { io(it.ranges, it.conditions); }
void Fields(auto& io, Place& it) { io(it.kind, it.index, it.byte_offset); }
void Fields(auto& io, Variant& it) {
  io(it.signature, it.region, it.plan, it.externals, it.numbers, it.outputs, it.written_inputs,
     it.draws);
}

// The steps that are plain data. The others call functions of the process that compiled them.
using StoredWork = std::variant<KernelStep, LibraryStep, CopyStep, JumpStep>;

// What many steps share is written once, at its first use, after its number.
class Encoder {
 public:
  void operator()(const auto&... values) { (Put(values), ...); }
  static void Check(bool holds) { Require(holds, ErrorKind::kInternal, "a program is malformed"); }
  std::string Finish() { return out_.Finish(); }

  void Work(const Step& step) {
    std::visit(
        [&]<typename T>(const T& work) {
          if constexpr (std::is_constructible_v<StoredWork, T>) {
            (*this)(StoredWork(T()).index(), work);
          } else {
            Fail(ErrorKind::kNotImplemented, "its step '", step.name, "'",
                 step.location.empty() ? "" : Str(" at ", step.location),
                 " is not part of the runtime");
          }
        },
        step.work);
  }

  // A fallback depends on all but the addresses.
  void Fallback(const LibraryStep& step) {
    Encoder key;
    key(step.op, step.geometry, step.attention, step.recurrence);
    for (const TensorRef& tensor : step.tensors) key(tensor.dtype, tensor.sizes, tensor.strides);
    std::shared_ptr<const Plan>& plan = fallbacks_[key.Finish()];
    if (!plan) plan = std::make_shared<Plan>(step.fallback());
    Put(plan);
  }

 private:
  template <typename T>
  void Put(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      out_.Integer(static_cast<uint64_t>(value));
    } else if constexpr (Sequence<T>) {
      out_.Integer(value.size());
      for (const auto& item : value) Put(item);
    } else {
      Fields(*this, const_cast<T&>(value));
    }
  }
  void Put(const std::string& text) { out_.String(text); }
  void Put(const Size& size) { out_.Expression(size); }
  void Put(const Number& number) { (*this)(number.dtype(), number.bits()); }
  void Put(const KernelImage& image) { out_.String(Serialize(image)); }
  void Put(const std::optional<Address>& address) {
    (*this)(address.has_value(), address.value_or(Address{}));
  }
  template <typename T>
  void Put(const std::shared_ptr<const T>& shared) {
    auto& numbers = std::get<Numbers<T>>(shared_);
    const auto [entry, is_new] = numbers.try_emplace(shared, numbers.size());
    out_.Integer(entry->second);
    if (is_new) Put(*shared);
  }

  template <typename T>
  using Numbers = std::map<std::shared_ptr<const T>, size_t>;

  WireWriter out_;
  std::tuple<Numbers<KernelImage>, Numbers<Plan>> shared_;
  std::map<std::string, std::shared_ptr<const Plan>> fallbacks_;
};

class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : in_(bytes, "its code") {}

  void operator()(auto&... values) { (Get(values), ...); }
  void Check(bool holds) const { in_.Check(holds); }
  void Finish() const { in_.Finish(); }

  void Work(Step& step) { GetWork(step, in_.Integer(std::variant_size_v<StoredWork> - 1)); }

  void Fallback(LibraryStep& step) {
    std::shared_ptr<const Plan> plan;
    Get(plan);
    Check(plan->external_count == std::ssize(step.tensors) && IsWellFormed(*plan, 0));
    step.fallback = [plan] { return *plan; };
  }

 private:
  template <size_t kIndex = 0>
  void GetWork(Step& step, size_t index) {
    if constexpr (kIndex < std::variant_size_v<StoredWork>) {
      if (index != kIndex) return GetWork<kIndex + 1>(step, index);
      Get(step.work.emplace<std::variant_alternative_t<kIndex, StoredWork>>());
    }
  }

  template <typename T>
  void Get(T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(in_.Integer(static_cast<uint64_t>(Last(value))));
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(in_.Integer(std::numeric_limits<T>::max()));
    } else if constexpr (Sequence<T>) {
      // Item by item, so that a false count takes no more memory than the bytes that are there.
      value.clear();
      for (uint64_t left = in_.Integer(); left > 0; --left) {
        value.push_back({});
        Get(value.back());
      }
    } else {
      Check(++depth_ <= kMostDepth);
      Fields(*this, value);
      --depth_;
    }
  }
  void Get(std::string& text) { text = in_.String(); }
  void Get(Size& size) { size = in_.Expression(); }
  void Get(Number& number) {
    DType dtype = {};
    uint64_t bits = 0;
    (*this)(dtype, bits);
    Check(dtype == DType::kInt64 || dtype == DType::kUInt64 || dtype == DType::kFloat64 ||
          (dtype == DType::kBool && bits <= 1));
    number = Number::Load(dtype, &bits);
  }
  void Get(KernelImage& image) { image = DeserializeKernelImage(in_.String()); }
  void Get(std::optional<Address>& address) {
    bool is_present = false;
    (*this)(is_present, address.emplace());
    if (!is_present) address.reset();
  }
  template <typename T>
  void Get(std::shared_ptr<const T>& shared) {
    auto& known = std::get<Known<T>>(shared_);
    const size_t number = in_.Integer(known.size());
    if (number == known.size()) {
      known.emplace_back();
      auto fresh = std::make_shared<T>();
      Get(*fresh);
      known[number] = std::move(fresh);
    }
    shared = known[number];
    Check(shared != nullptr);  // Or else it would be a part of itself.
  }

  template <typename T>
  using Known = std::vector<std::shared_ptr<const T>>;

  WireReader in_;
  std::tuple<Known<KernelImage>, Known<Plan>> shared_;
  int depth_ = 0;
};

}  // namespace

std::string_view CodeStamp() {
  return
#include "runtime/program/stamp.inc"
      ;
}

std::string EncodeCode(const Code& code) {
  Encoder encode;
  encode(code);
  return encode.Finish();
}

Code DecodeCode(std::string_view bytes) {
  Decoder decode(bytes);
  Code code;
  decode(code);
  decode.Finish();
  return code;
}

}  // namespace lamina::runtime
