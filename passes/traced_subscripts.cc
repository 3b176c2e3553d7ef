// Rewrites a subscript whose index depends on data as a selection among all that it may give. The
// declared type says which those are, and a check raises if the index names any other.
#include "ir/dialect/conversions.h"
#include "ir/dialect/ir_builder.h"
#include "ir/dialect/program_attrs.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/views.h"
#include "llvm/Support/InterleavedRange.h"
#include "passes/containers.h"
#include "passes/subscripts.h"

namespace lamina::passes {
namespace {

using ValueList = llvm::SmallVector<mlir::Value>;

constexpr llvm::StringLiteral kChoiceAttr = "lamina.choice";

// Whether the value hides no container, string or slice that another subscript has yet to give.
bool IsKnown(mlir::Value value) {
  if (const auto elements = ElementsOf(value)) return llvm::all_of(*elements, IsKnown);
  if (ir::ItemTypes(value.getType())) return false;
  mlir::Operation* source = value.getDefiningOp();
  return !mlir::isa<ir::StringType, ir::SliceType>(value.getType()) ||
         mlir::isa_and_present<ir::ConstantOp, ir::SliceOp>(source) || IsChoice(source);
}

// The first choice in an index, or null.
mlir::Operation* FindChoice(mlir::Value index) {
  if (IsChoice(index.getDefiningOp())) return index.getDefiningOp();
  for (const mlir::Value part : ElementsOf(index).value_or(mlir::ValueRange())) {
    if (mlir::Operation* choice = FindChoice(part)) return choice;
  }
  return nullptr;
}

mlir::ValueRange OptionsOf(mlir::Operation* choice) {
  return choice->getOperand(0).getDefiningOp()->getOperands();
}

class TracedResolver {
 public:
  explicit TracedResolver(mlir::Operation* op)
      : op_(op),
        container_(op->getOperand(0)),
        index_(op->getOperand(1)),
        declared_(op->getResult(0).getType()),
        dict_(mlir::dyn_cast<ir::DictType>(container_.getType())),
        builder_(op) {}

  mlir::Value Get(mlir::ValueRange elements) {
    const ir::Value position = Position(std::ssize(elements));
    Cases cases;
    for (const auto [i, element] : llvm::enumerate(elements)) {
      if (const mlir::Value fitted = AsDeclared(element, position, i))
        cases.push_back({static_cast<int64_t>(i), fitted});
    }
    if (cases.empty()) {
      Fail(ErrorKind::kType, "the result is declared as ", Describe(declared_), ", but ",
           Describe(container_.getType()), " holds no such element");
    }
    return Choose(position, cases);
  }

  mlir::Value Set(mlir::ValueRange elements, mlir::Value assigned) {
    const auto types = ir::ItemTypes(declared_).value_or(llvm::ArrayRef<mlir::Type>());
    ValueList after(elements);
    if (dict_ && types.size() == after.size() + 1) after.push_back(assigned);
    // The positions whose type or key is new. The index must name each of them.
    Dims changed;
    for (size_t i = 0; i < std::min(types.size(), after.size()); ++i) {
      if (i == elements.size() || types[i] != after[i].getType())
        changed.push_back(static_cast<int64_t>(i));
    }
    if (types.size() != after.size() || !KeepsKeys() || changed.size() > 1 ||
        (changed.empty() ? !llvm::is_contained(types, assigned.getType())
                         : types[changed.front()] != assigned.getType())) {
      Fail(ErrorKind::kType, "no assignment of ", Describe(assigned.getType()), " turns ",
           Describe(container_.getType()), " into ", Describe(declared_));
    }
    if (dict_) dict_ = mlir::cast<ir::DictType>(declared_);
    const ir::Value position = Position(std::ssize(after));
    if (changed.empty()) {
      for (const auto [i, item] : llvm::enumerate(after)) {
        if (types[i] == assigned.getType()) {
          item = Choose(position, {{0, item}, {static_cast<int64_t>(i), assigned}});
        } else {
          ir::Check(ir::Ne(position, i), position, position, ErrorKind::kType,
                    Str("the index puts ", Describe(assigned.getType()), " at position {value}, ",
                        "where the result is declared to hold ", Describe(types[i])));
        }
      }
    } else {
      ir::Check(ir::Eq(position, changed.front()), position, builder_.Constant(changed.front()),
                ErrorKind::kType,
                Str("the index puts ", Describe(assigned.getType()), " at position {value}, but ",
                    "the result is declared to hold it at position {limit}"));
      after[changed.front()] = assigned;
    }
    return Build(builder_.mlir_builder(), op_->getLoc(), declared_, after);
  }

  // Takes the subscript once for each option of a choice in its index, and picks among the results.
  mlir::Value Distribute(mlir::Operation* choice) {
    mlir::OpBuilder& builder = builder_.mlir_builder();
    const mlir::Type unknown = ir::UnknownType::get(op_->getContext());
    ValueList results;
    for (const mlir::Value option : OptionsOf(choice)) {
      const mlir::Value index = Substitute(index_, choice->getResult(0), option);
      mlir::Operation* copy = builder.clone(*op_);
      copy->setOperand(1, index);
      copy->getResult(0).setType(unknown);
      results.push_back(copy->getResult(0));
    }
    return builder.create<ir::GetItemOp>(
        op_->getLoc(), declared_, builder.create<ir::TupleOp>(op_->getLoc(), unknown, results),
        choice->getOperand(1));
  }

 private:
  struct Case {
    int64_t position = 0;
    mlir::Value value;
  };
  using Cases = llvm::SmallVector<Case>;

  // Element `i` in the declared type, or null if it cannot have that. Unless it is sure to, a check
  // guards its position.
  mlir::Value AsDeclared(mlir::Value element, ir::Value position, size_t i) {
    if (element.getType() == declared_) return element;
    ir::Value is_fine = ir::Ne(position, i);
    mlir::Value fitted;
    if (ir::IsTensor(element.getType()) && ir::IsTensor(declared_)) {
      const ir::Value tensor = builder_.Wrap(element);
      const ir::TensorType wanted = ir::ImportType(declared_);
      if (ir::MayEqual(tensor.type(), wanted) && tensor.type().is_empty() == wanted.is_empty()) {
        ir::Value has_shape = Scalar(Number(true));
        for (const auto [size, expected] : llvm::zip(tensor.shape(), wanted.shape))
          has_shape = has_shape & ir::Eq(ir::SizeValue(tensor, size - expected), 0);
        is_fine = is_fine | has_shape;
        fitted = builder_.Unwrap(AssumeShape(tensor, wanted.shape));
      }
    }
    ir::Check(is_fine, position, position, ErrorKind::kType,
              Str("the index picks ", Describe(element.getType()),
                  " at position {value}, but the result is declared as ", Describe(declared_)));
    return fitted;
  }

  bool KeepsKeys() const {
    return !dict_ || dict_.getKeys().getValue() ==
                         mlir::cast<ir::DictType>(declared_).getKeys().getValue().take_front(
                             dict_.getKeys().size());
  }

  // Where the index points among `count` elements, as a checked 0-d tensor.
  ir::Value Position(int64_t count) {
    if (!dict_) {
      return ir::CheckedIndex(Scalar(index_), count, ir::NegativeIndex::kCountsFromEnd,
                              ErrorKind::kIndex, "for a sequence");
    }
    ir::Value position = Scalar(Number(-1));
    for (const auto [i, key] : llvm::enumerate(dict_.getKeys()))
      position = ir::Where(Matches(key, index_), i, position);
    const bool is_whole = IsScalar(index_.getType()) && !IsFloatOrComplex(ir::TypeOf(index_).dtype);
    std::string message = is_whole ? "the key {value} is not" : "the key is not";
    llvm::raw_string_ostream(message)
        << " among those that the dict is declared to have: "
        << llvm::interleaved_array(llvm::map_range(dict_.getKeys(), DescribeKey));
    ir::Check(position >= 0, is_whole ? Scalar(index_) : position, position, ErrorKind::kValue,
              std::move(message));
    return position;
  }

  static std::string DescribeKey(mlir::Attribute key) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    key.print(stream, /*elideType=*/true);
    return text;
  }

  // Whether `index` equals the key. A tensor in it counts as the number that it holds.
  ir::Value Matches(mlir::Attribute key, mlir::Value index) {
    if (const mlir::Attribute constant = ConstantKey(index))
      return Scalar(Number(IsSameKey(key, constant)));
    const ir::Value never = Scalar(Number(false));
    if (mlir::Operation* choice = index.getDefiningOp(); IsChoice(choice)) {
      ir::Value any = never;
      for (const auto [i, option] : llvm::enumerate(OptionsOf(choice)))
        any = any | (ir::Eq(builder_.Wrap(choice->getOperand(1)), i) & Matches(key, option));
      return any;
    }
    if (auto tuple = index.getDefiningOp<ir::TupleOp>()) {
      const auto parts = mlir::dyn_cast<mlir::ArrayAttr>(key);
      if (!parts || parts.size() != tuple.getNumOperands()) return never;
      ir::Value all = ~never;
      for (const auto [part, element] : llvm::zip(parts, tuple.getElements()))
        all = all & Matches(part, element);
      return all;
    }
    if (!IsScalar(index.getType()))
      Fail(ErrorKind::kType, Describe(index.getType()), " cannot be the key of a dict");
    if (const auto real = mlir::dyn_cast<mlir::FloatAttr>(key))
      return ir::Eq(ir::Cast(Scalar(index), DType::kFloat64), real.getValueAsDouble());
    if (const auto flag = mlir::dyn_cast<mlir::BoolAttr>(key))
      return ir::Eq(Scalar(index), flag.getValue());
    const auto whole = mlir::dyn_cast<mlir::IntegerAttr>(key);
    return whole ? ir::Eq(Scalar(index), whole.getInt()) : never;
  }

  // The value of the case at `position`, and that of the first if there is none. All have one type.
  mlir::Value Choose(ir::Value position, const Cases& cases) {
    const mlir::Value first = cases.front().value;
    const mlir::Type type = first.getType();
    const auto is_first = [&](const Case& each) {
      return each.value == first || (first.getDefiningOp<ir::ConstantOp>() &&
                                     ConstantKey(each.value) == ConstantKey(first));
    };
    if (mlir::isa<mlir::NoneType, ir::EllipsisType>(type) || llvm::all_of(cases, is_first))
      return first;
    const auto select = [&](llvm::function_ref<ir::Value(size_t)> tensor) {
      ir::Value chosen = tensor(0);
      for (size_t i = 1; i < cases.size(); ++i)
        chosen = ir::Where(ir::Eq(position, cases[i].position), tensor(i), chosen);
      return chosen;
    };
    if (ir::IsTensor(type))
      return builder_.Unwrap(select([&](size_t i) { return builder_.Wrap(cases[i].value); }));
    if (ir::IsNumber(type)) {
      static const ir::OpDef& as_number = *ir::FindOp("as_number");
      const ir::TensorType held = position.type().With(ir::TypeOf(first).dtype);
      const ir::Value chosen =
          select([&](size_t i) { return ir::ConvertTo(builder_.Wrap(cases[i].value), held); });
      return builder_.Unwrap(ir::Apply(as_number, {chosen}));
    }
    mlir::OpBuilder& builder = builder_.mlir_builder();
    ValueList items;
    if (const auto item_types = ir::ItemTypes(type)) {
      for (size_t item = 0; item < item_types->size(); ++item) {
        Cases inner = cases;
        for (Case& each : inner) each.value = each.value.getDefiningOp()->getOperand(item);
        items.push_back(Choose(position, inner));
      }
      return Build(builder, op_->getLoc(), type, items);
    }
    for (const Case& each : cases) items.push_back(each.value);
    const ir::Value option = select([&](size_t i) { return Scalar(Number(i)); });
    auto choice = builder.create<ir::GetItemOp>(
        op_->getLoc(), type, BuildTuple(builder, op_->getLoc(), items), builder_.Unwrap(option));
    choice->setAttr(kChoiceAttr, builder.getUnitAttr());
    return choice;
  }

  mlir::Value Substitute(mlir::Value index, mlir::Value old, mlir::Value fresh) {
    const std::optional<mlir::ValueRange> parts = ElementsOf(index);
    if (!parts) return index == old ? fresh : index;
    const auto replaced =
        llvm::map_to_vector(*parts, [&](mlir::Value part) { return Substitute(part, old, fresh); });
    return Build(builder_.mlir_builder(), op_->getLoc(), index.getType(), replaced);
  }

  // A number, or a tensor of one element, as a 0-d tensor of i64 or f64.
  ir::Value Scalar(mlir::Value value) {
    const ir::Value given = builder_.Wrap(value);
    const DType dtype = IsFloat(given.dtype()) ? DType::kFloat64 : DType::kInt64;
    if (given.type().is_number()) return ir::ConvertTo(given, {dtype, {}, device()});
    return ir::Cast(given.rank() == 0 ? given : ir::Reshape(given, {}), dtype);
  }

  ir::Value Scalar(Number number) {
    return ir::Full(builder_, {number.dtype(), {}, device()}, number);
  }

  Device device() const { return DeviceOf(*op_->getBlock()); }

  mlir::Operation* op_;
  mlir::Value container_;
  mlir::Value index_;
  mlir::Type declared_;
  ir::DictType dict_;  // Null for a list or tuple.
  ir::IrBuilder builder_;
};

}  // namespace

bool IsChoice(mlir::Operation* op) {
  return mlir::isa_and_present<ir::GetItemOp>(op) && op->hasAttr(kChoiceAttr) &&
         op->getOperand(0).getDefiningOp<ir::TupleOp>();
}

bool ResolveTracedSubscript(mlir::Operation* op) {
  const mlir::Value container = op->getOperand(0);
  if (!llvm::all_of(op->getOperands(), IsKnown)) return false;
  const bool is_dict = mlir::isa<ir::DictType>(container.getType());
  const std::optional<mlir::ValueRange> elements = ElementsOf(container);
  TracedResolver resolver(op);
  mlir::Value result;
  if (mlir::Operation* choice = is_dict ? nullptr : FindChoice(op->getOperand(1))) {
    result = resolver.Distribute(choice);
  } else if (!elements || ir::IsUnknown(op->getResult(0).getType())) {
    return false;
  } else if (auto write = mlir::dyn_cast<ir::SetItemOp>(op)) {
    result = resolver.Set(*elements, write.getValue());
  } else {
    result = resolver.Get(*elements);
  }
  op->getResult(0).replaceAllUsesWith(result);
  op->erase();
  return true;
}

}  // namespace lamina::passes
