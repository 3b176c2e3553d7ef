#include "python/bindings/symbolic.h"

#include "frontend/dispatch/dispatch.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "python/bindings/bindings.h"
#include "runtime/base/real_size.h"
#include "runtime/base/size_oracle.h"

namespace lamina::python {
namespace {

// What a `SymInt` or a `SymFloat` holds.
struct Expression {
  Size size;
  const RealSize* real = nullptr;  // Set for a float.
  // Once its trace has ended, it is the number that it was in that call.
  Number example;
  int64_t oracle = 0;

  bool is_live() const {
    if (CurrentOracle() != nullptr && CurrentOracle()->serial() == oracle) return true;
    Require(oracle != RunningTrace(), ErrorKind::kRuntime,
            "a dynamic size can be used only on the thread that traces its program");
    return false;
  }
};

// The two classes. The references are never dropped.
constinit PyObject* integer_type = nullptr;
constinit PyObject* float_type = nullptr;

bool IsSymbolicFloat(py::handle object) { return py::type::handle_of(object).ptr() == float_type; }

Expression ExpressionOf(py::handle object) { return object.attr("_expression").cast<Expression>(); }

double ExampleOf(const RealSize& real) {
  if (real.is_constant()) return real.constant;
  if (real.function == nullptr) return static_cast<double>(CurrentOracle()->Example(real.size));
  return real.function->compute(ExampleOf(*real.left),
                                real.right == nullptr ? 0 : ExampleOf(*real.right));
}

const RealSize* AsReal(py::handle object) {
  if (IsSymbolicInteger(object)) return ToReal(AsSize(object));
  if (!IsSymbolicFloat(object)) return RealConstant(object.cast<double>());
  const Expression expression = ExpressionOf(object);
  return expression.is_live() ? expression.real : RealConstant(expression.example.ToDouble());
}

py::object FromReal(const RealSize* real) {
  if (real->is_constant()) return py::float_(real->constant);
  return py::handle(float_type)(Expression{0, real, ExampleOf(*real), CurrentOracle()->serial()});
}

Tensor OperandOf(Size size) { return frontend::Apply(ir::kSize, {}, {Shape{size}}).front(); }

Tensor OperandOf(const RealSize& real) {
  if (real.is_constant()) return frontend::WrapNumber(real.constant);
  if (real.function == nullptr) {
    const Tensor one = frontend::WrapNumber(1.0, /*is_literal=*/true);
    return frontend::Apply(ir::kMul, {OperandOf(real.size), one}).front();
  }
  frontend::Tensors operands = {OperandOf(*real.left)};
  if (real.right != nullptr) operands.push_back(OperandOf(*real.right));
  return frontend::Apply(*ir::FindOp(real.function->name), std::move(operands)).front();
}

// Makes the value of each size in it a condition.
void Specialize(const RealSize& real) {
  real.size.value();
  for (const RealSize* operand : {real.left, real.right}) {
    if (operand != nullptr) Specialize(*operand);
  }
}

py::object ValueOf(py::handle number) {
  if (IsSymbolicInteger(number)) return py::int_(AsSize(number).value());
  Specialize(*AsReal(number));
  return FromNumber(ExpressionOf(number).example);
}

py::object Compute(std::string_view name, const py::args& operands) {
  const RealFunction* function = FindRealFunction(name);
  Require(function != nullptr && function->arity == std::ssize(operands), ErrorKind::kValue,
          "there is no function ", name, " of ", operands.size(), " floats");
  return FromReal(ApplyReal(*function, AsReal(operands[0]),
                            function->arity == 2 ? AsReal(operands[1]) : nullptr));
}

bool ProvesAtMost(Size a, Size b) {
  const Size slack = b - a;
  return slack.is_static() ? slack >= 0 : CurrentOracle()->ProvesNotNegative(slack);
}

}  // namespace

int64_t& RunningTrace() {
  static constinit int64_t serial = 0;
  return serial;
}

bool IsSymbolicInteger(py::handle object) {
  return py::type::handle_of(object).ptr() == integer_type;
}

Size AsSize(py::handle object) {
  if (!IsSymbolicInteger(object)) return AsInteger(object);
  const Expression expression = ExpressionOf(object);
  return expression.is_live() ? expression.size : expression.example.ToInt();
}

py::object FromSize(Size size) {
  const SizeOracle* oracle = size.is_static() ? nullptr : CurrentOracle();
  if (oracle == nullptr) return py::int_(size.value());
  return py::handle(integer_type)(
      Expression{size, nullptr, oracle->Example(size), oracle->serial()});
}

Tensor AsSymbolicOperand(py::handle object) {
  if (IsSymbolicInteger(object)) return OperandOf(AsSize(object));
  return IsSymbolicFloat(object) ? OperandOf(*AsReal(object)) : nullptr;
}

void BindSymbolic(py::module_& parent) {
  py::module_ module = parent.def_submodule("symbolic");
  py::class_<Expression>(module, "Expression", MadeOnlyByTheCore())
      .def("example", [](const Expression& self) { return FromNumber(self.example); });
  module.def("register_types", [](py::type integer, py::type real) {
    integer_type = integer.release().ptr();
    float_type = real.release().ptr();
  });
  module.def("add", [](Size a, Size b) { return a + b; });
  module.def("multiply", [](Size a, Size b) { return a * b; });
  module.def("floor_divide", FloorDiv);
  module.def("minimum", Min);
  module.def("maximum", Max);
  module.def("is_less", [](Size a, Size b) { return a < b; });
  module.def("is_equal", [](Size a, Size b) { return AreEqual(a, b); });
  module.def("proves_at_most", ProvesAtMost);
  module.def("value", ValueOf);
  module.def("to_float", [](py::handle number) { return FromReal(AsReal(number)); });
  module.def("compute", Compute);
  module.def("floor", [](py::handle number) { return FloorOf(AsReal(number)); });
}

}  // namespace lamina::python
