// The update of one parameter by each optimizer, with the formulas and state of PyTorch's.
//
// Operands: (parameter, gradient, state..., skip, lr, weight decay, further settings...). The op
// overwrites the parameter and its state, unless `skip` is true. Settings are numbers or 0-d
// tensors. State starts as zeros: a rule that needs another start tests the step count.
// Attributes: {maximize, decay}, where `decay` is a WeightDecay.
#include <array>

#include "ir/ops/complex.h"
#include "ir/ops/elementwise.h"

namespace lamina::ir {
namespace {

enum class WeightDecay : uint8_t {
  kNone,
  kCoupled,    // Added to the gradient.
  kDecoupled,  // Shrinks the parameter, as in AdamW.
};

// Parameter and gradient come before the state; skip, lr and weight decay after it.
constexpr int kFirstState = 2;
constexpr int kCommonSettings = 3;

// The operands of an update, widened, and with `maximize` and weight decay already applied.
class Step {
 public:
  explicit Step(const Call& call)
      : call_(call),
        skip_operand_(kFirstState + call.op().updates.size() - 1),
        parameter_(Widen(call.input(0))),
        gradient_(Narrow(call.input(1))) {
    if (call.Flag("maximize")) gradient_ = -gradient_;
    const Value decay = call.input(skip_operand_ + 2);
    switch (static_cast<WeightDecay>(call.Int("decay"))) {
      case WeightDecay::kNone:
        break;
      case WeightDecay::kCoupled:
        gradient_ = gradient_ + (decay * parameter_);
        break;
      case WeightDecay::kDecoupled:
        parameter_ = parameter_ * (1 - (lr() * decay));
        break;
    }
  }

  Value parameter() const { return parameter_; }
  Value gradient() const { return gradient_; }
  Value skip() const { return call_.input(skip_operand_); }
  Value lr() const { return call_.input(skip_operand_ + 1); }
  Value state(size_t index) const { return Widen(call_.input(kFirstState + index)); }

  template <size_t kCount>
  std::array<Value, kCount> settings() const {
    std::array<Value, kCount> values;
    for (size_t i = 0; i < kCount; ++i) {
      values[i] = call_.input(skip_operand_ + kCommonSettings + i);
    }
    return values;
  }

  // The number of this step, from 1, if the first state is the step count. It is f64 because
  // `1 - pow(beta, count)` cancels.
  Value Count() const { return Cast(state(0), DType::kFloat64) + 1; }
  // Converts to the dtype of the parameter's arithmetic.
  Value Narrow(Value x) const { return Cast(x, parameter_.dtype()); }

 private:
  const Call& call_;
  size_t skip_operand_;
  Value parameter_;
  Value gradient_;
};

// Gives the new parameter, and then each new state.
using Rule = Values (*)(const Step&);

// The rows of a MapTensor each count their own steps.
Shape OnePerRow(Shape shape) {
  if (!shape.empty()) std::fill(shape.begin() + 1, shape.end(), 1);
  return shape;
}

Types InferUpdate(const Signature& op) {
  const TensorType& parameter = op.type(0);
  op.Require(IsFloatOrComplex(parameter.dtype),
             "the parameter must be floating point or complex, but got ", parameter);
  op.Require(MayEqual(op.type(1).shape, parameter.shape), "the gradient is ", op.type(1),
             ", but the parameter is ", parameter);
  Types results;
  for (const Update update : op.op().updates) {
    const TensorType& type = op.type(update.operand);
    op.Require(!type.is_number() && (type.rank() == 0 || MayEqual(type.shape, parameter.shape) ||
                                     MayEqual(type.shape, OnePerRow(parameter.shape))),
               "the state is ", type, ", but the parameter is ", parameter);
    results.push_back(type);
  }
  for (size_t i = kFirstState + results.size() - 1; i < op.count(); ++i) {
    op.Require(op.type(i).rank() == 0, "a setting must be a number or 0-d, but got ", op.type(i));
  }
  return results;
}

template <Rule kRule>
Values ExpandUpdate(const Call& c) {
  // As in PyTorch, the two parts of a complex parameter are updated as two real ones.
  if (IsComplex(c.type(0).dtype)) {
    Values pairs = c.inputs();
    for (Value& each : pairs) each = IsComplex(each.dtype()) ? ViewAsReal(each) : each;
    Values results = ExpandUpdate<kRule>(Call(c.builder(), c.op(), pairs, c.attrs()));
    for (const auto [result, operand] : c.op().updates) {
      if (IsComplex(c.type(operand).dtype)) results[result] = ViewAsComplex(results[result]);
    }
    return results;
  }
  const Step step(c);
  Values results = kRule(step);
  for (const Update update : c.op().updates) {
    const Value old = c.input(update.operand);
    c.Require(MayEqual(results[update.result].shape(), old.shape()), "the state is ", old.type(),
              ", but the parameter is ", c.type(0));
    results[update.result] = Where(step.skip(), old, Cast(results[update.result], old.dtype()));
  }
  return results;
}

struct Counts {
  int states = 0;
  int settings = 0;
};

template <Rule kRule>
const OpDef& DefineUpdate(std::string_view name, Counts counts) {
  std::vector<Update> updates = {{.result = 0, .operand = 0}};
  for (int i = 0; i < counts.states; ++i) {
    updates.push_back({.result = 1 + i, .operand = kFirstState + i});
  }
  return Define({.name = name,
                 .operands = kFirstState + counts.states + kCommonSettings + counts.settings,
                 .attrs = {{"maximize"}, {"decay"}},
                 .layout = ResultLayout::kLikeOperands,
                 .updates = std::move(updates),
                 .complex = kTakesComplex,
                 .infer = InferUpdate,
                 .expand = ExpandUpdate<kRule>});
}

Value MovingAverage(Value average, Value sample, Value decay) {
  return (decay * average) + ((1 - decay) * sample);
}

Value BiasCorrection(Value beta, Value count) { return 1 - Pow(beta, count); }

Values Sgd(const Step& s) { return {s.parameter() - (s.lr() * s.gradient())}; }

// State: momentum_buffer.
template <bool kNesterov>
Values MomentumSgd(const Step& s) {
  const auto [momentum, dampening] = s.settings<2>();
  const Value velocity = (momentum * s.state(0)) + ((1 - dampening) * s.gradient());
  const Value direction = kNesterov ? s.gradient() + (momentum * velocity) : velocity;
  return {s.parameter() - (s.lr() * direction), velocity};
}

// State: step, exp_avg, exp_avg_sq, and for AMSGrad max_exp_avg_sq.
template <bool kAmsGrad>
Values Adam(const Step& s) {
  const auto [beta1, beta2, eps] = s.settings<3>();
  const Value count = s.Count();
  const Value mean = MovingAverage(s.state(1), s.gradient(), beta1);
  const Value square = MovingAverage(s.state(2), s.gradient() * s.gradient(), beta2);
  const Value peak = kAmsGrad ? Maximum(s.state(3), square) : square;
  const Value step_size = s.Narrow(s.lr() / BiasCorrection(beta1, count));
  const Value scale = (Sqrt(peak) * s.Narrow(Rsqrt(BiasCorrection(beta2, count)))) + eps;
  Values results = {s.parameter() - (step_size * mean / scale), count, mean, square};
  if (kAmsGrad) results.push_back(peak);
  return results;
}

// State: step, exp_avg, exp_inf.
Values Adamax(const Step& s) {
  const auto [beta1, beta2, eps] = s.settings<3>();
  const Value count = s.Count();
  const Value mean = MovingAverage(s.state(1), s.gradient(), beta1);
  const Value norm = Maximum(beta2 * s.state(2), Abs(s.gradient()) + eps);
  const Value step_size = s.Narrow(s.lr() / BiasCorrection(beta1, count));
  return {s.parameter() - (step_size * mean / norm), count, mean, norm};
}

// State: step, mu_product, exp_avg, exp_avg_sq.
Values NAdam(const Step& s) {
  const auto [beta1, beta2, eps, momentum_decay] = s.settings<4>();
  const Value count = s.Count();
  const auto mu = [&](Value t) { return beta1 * (1 - (0.5 * Pow(0.96, t * momentum_decay))); };
  const Value mu_now = mu(count);
  const Value mu_next = mu(count + 1);
  const Value product = Where(Eq(count, 1), 1, s.state(1)) * mu_now;
  const Value mean = MovingAverage(s.state(2), s.gradient(), beta1);
  const Value square = MovingAverage(s.state(3), s.gradient() * s.gradient(), beta2);
  const Value gradient_weight = s.Narrow(s.lr() * (1 - mu_now) / (1 - product));
  const Value mean_weight = s.Narrow(s.lr() * mu_next / (1 - (product * mu_next)));
  const Value scale = Sqrt(square / s.Narrow(BiasCorrection(beta2, count))) + eps;
  const Value change = ((gradient_weight * s.gradient()) + (mean_weight * mean)) / scale;
  return {s.parameter() - change, count, product, mean, square};
}

// State: step, exp_avg, exp_avg_sq.
Values RAdam(const Step& s) {
  const auto [beta1, beta2, eps] = s.settings<3>();
  const Value count = s.Count();
  const Value mean = MovingAverage(s.state(1), s.gradient(), beta1);
  const Value square = MovingAverage(s.state(2), s.gradient() * s.gradient(), beta2);
  // The length of the simple moving average that `square` resembles, now and in the limit. While
  // it is short, the variance of the adaptive rate is not defined, and momentum is used alone.
  const Value correction = BiasCorrection(beta2, count);
  const Value limit = (2 / (1 - beta2)) - 1;
  const Value length = limit - (2 * count * Pow(beta2, count) / correction);
  const Value rectifier =
      Sqrt(correction * (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length));
  const Value rate = Where(length > 5, s.Narrow(rectifier) / (Sqrt(square) + eps), 1);
  const Value step_size = s.Narrow(s.lr() / BiasCorrection(beta1, count));
  return {s.parameter() - (step_size * mean * rate), count, mean, square};
}

// State: step, square_avg, and where they apply grad_avg and momentum_buffer.
template <bool kCentered, bool kMomentum>
Values RmsProp(const Step& s) {
  const auto [alpha, eps, momentum] = s.settings<3>();
  Value variance = MovingAverage(s.state(1), s.gradient() * s.gradient(), alpha);
  Values results = {Value(), s.Count(), variance};
  if (kCentered) {
    const Value mean = MovingAverage(s.state(2), s.gradient(), alpha);
    variance = variance - (mean * mean);
    results.push_back(mean);
  }
  Value direction = s.gradient() / (Sqrt(variance) + eps);
  if (kMomentum) {
    direction = (momentum * s.state(kCentered ? 3 : 2)) + direction;
    results.push_back(direction);
  }
  results[0] = s.parameter() - (s.lr() * direction);
  return results;
}

// State: step, sum.
Values Adagrad(const Step& s) {
  const auto [lr_decay, initial_sum, eps] = s.settings<3>();
  const Value count = s.Count();
  const Value sum = Where(Eq(count, 1), initial_sum, s.state(1)) + (s.gradient() * s.gradient());
  const Value step_size = s.Narrow(s.lr() / (1 + ((count - 1) * lr_decay)));
  return {s.parameter() - (step_size * s.gradient() / (Sqrt(sum) + eps)), count, sum};
}

// State: step, square_avg, acc_delta.
Values Adadelta(const Step& s) {
  const auto [rho, eps] = s.settings<2>();
  const Value square = MovingAverage(s.state(1), s.gradient() * s.gradient(), rho);
  const Value delta = Sqrt(s.state(2) + eps) / Sqrt(square + eps) * s.gradient();
  return {s.parameter() - (s.lr() * delta), s.Count(), square,
          MovingAverage(s.state(2), delta * delta, rho)};
}

const std::array kUpdates = {
    &DefineUpdate<Sgd>("sgd", {}),
    &DefineUpdate<MomentumSgd<false>>("sgd_momentum", {.states = 1, .settings = 2}),
    &DefineUpdate<MomentumSgd<true>>("sgd_nesterov", {.states = 1, .settings = 2}),
    &DefineUpdate<Adam<false>>("adam", {.states = 3, .settings = 3}),
    &DefineUpdate<Adam<true>>("adam_amsgrad", {.states = 4, .settings = 3}),
    &DefineUpdate<Adamax>("adamax", {.states = 3, .settings = 3}),
    &DefineUpdate<NAdam>("nadam", {.states = 4, .settings = 4}),
    &DefineUpdate<RAdam>("radam", {.states = 3, .settings = 3}),
    &DefineUpdate<RmsProp<false, false>>("rmsprop", {.states = 2, .settings = 3}),
    &DefineUpdate<RmsProp<true, false>>("rmsprop_centered", {.states = 3, .settings = 3}),
    &DefineUpdate<RmsProp<false, true>>("rmsprop_momentum", {.states = 3, .settings = 3}),
    &DefineUpdate<RmsProp<true, true>>("rmsprop_centered_momentum", {.states = 4, .settings = 3}),
    &DefineUpdate<Adagrad>("adagrad", {.states = 2, .settings = 3}),
    &DefineUpdate<Adadelta>("adadelta", {.states = 3, .settings = 2}),
};

}  // namespace
}  // namespace lamina::ir
