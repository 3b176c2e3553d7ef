"""What the built-in optimizers share: a step that is one op for each parameter."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from lamina import _C
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.autograd import enable_grad, no_grad
from lamina.nn._map_parameter import MapParameter
from lamina.optim._loading import IMPLIED_SETTINGS, check_state
from lamina.optim.optimizer import SCALAR_STATE, Optimizer, ParamsT, uses_learning_rate

type Setting = float | Tensor

# The values of the ops' attribute `decay`.
_NO_DECAY, _COUPLED_DECAY, _DECOUPLED_DECAY = range(3)

_HALF_TYPES = (_types.float16, _types.bfloat16)
_NOT_NEGATIVE = (
    "lr",
    "eps",
    "weight_decay",
    "momentum",
    "alpha",
    "momentum_decay",
    "lr_decay",
    "initial_accumulator_value",
)


class Update(NamedTuple):
    """How to update one parameter group, with an op of ir/ops/optimizers.cc."""

    op: _C.Op
    # The keys of a parameter's state, in the op's order. The last has the parameter's shape.
    state: tuple[str, ...] = ()
    # The op's operands after the learning rate and the weight decay.
    settings: tuple[Setting, ...] = ()
    # What replaces `settings` for a parameter whose state is new.
    first_settings: tuple[Setting, ...] | None = None


def _operand(setting: Setting) -> Setting:
    """Integers become floats, so that 0 and 0.1 share a kernel."""
    return setting.reshape(()) if isinstance(setting, Tensor) else float(setting)


def _check(settings: dict[str, Any]) -> None:
    for name in _NOT_NEGATIVE:
        value = settings.get(name, 0)
        if isinstance(value, Tensor) and value.numel() != 1:
            raise ValueError(f"{name} must have one element, but has shape {list(value.shape)}")
        if not value >= 0:
            raise ValueError(f"{name} must be at least 0, but got {value}")
    betas = settings.get("betas", (0, 0))
    if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
        raise ValueError(f"betas must be two numbers in [0, 1), but got {betas}")
    if not 0 <= settings.get("rho", 0) <= 1:
        raise ValueError(f"rho must be in [0, 1], but got {settings['rho']}")
    if settings.get("differentiable"):
        raise NotImplementedError("differentiable=True: an optimizer's step has no gradient")


class FusedOptimizer(Optimizer):
    """An optimizer whose step records the same graph every time, the first time included.

    The settings `foreach`, `fused` and `capturable` choose between PyTorch's implementations of one
    formula. The only one here is both fused and capturable, so they change nothing.
    """

    # While this is true, a step changes nothing. `GradScaler` puts a 0-d tensor here.
    _skip: bool | Tensor = False
    # Whether half-precision parameters are updated through a float32 copy, their state "master".
    _has_master_weights = False
    _updates_maps = True

    def __init__(self, params: ParamsT, **defaults: Any) -> None:
        _check(defaults)
        super().__init__(params, defaults)

    def _update(self, group: dict[str, Any]) -> Update:
        raise NotImplementedError

    @uses_learning_rate
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient. Returns what `closure` does, if given."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        with no_grad():
            for group in self.param_groups:
                self._step_group(group)
        return loss

    def _step_group(self, group: dict[str, Any]) -> None:
        op, names, settings, first_settings = update = self._update(group)
        usual = self._arguments(group, settings)
        states, has_master_weights = self.state, self._has_master_weights
        skip_device = self._skip.device if isinstance(self._skip, Tensor) else None
        # This loop runs for a thousand parameters on every step.
        for parameter in group["params"]:
            grad = parameter.grad
            if grad is None:
                continue
            if isinstance(parameter, MapParameter):
                self._step_rows(parameter, update, usual)
                continue
            target, arguments = parameter, usual
            buffers: Iterable[Tensor] = ()
            if has_master_weights and parameter.dtype in _HALF_TYPES:
                target = self._master(parameter)
            if names:
                state = states[parameter]
                last = state.get(names[-1])
                if last is None and first_settings is not None:
                    arguments = self._arguments(group, first_settings)
                if (
                    last is None
                    or last.dtype is not target.dtype
                    or last.device is not target.device
                ):
                    self._fit_state(parameter, names)
                buffers = [state[name] for name in names]
            if skip_device is not None and skip_device is not target.device:
                arguments = (arguments[0].to(target.device), *arguments[1:])
            op(target, grad, *buffers, *arguments)
            if target is not parameter:
                _C.copy_(parameter, target)

    def _step_rows(
        self, parameter: MapParameter, update: Update, arguments: tuple[Any, ...]
    ) -> None:
        """Applies the same op to just those rows of a map that have a gradient."""
        if update.first_settings not in (None, update.settings):
            raise NotImplementedError("the rows of a MapTensor cannot be updated with dampening")
        has_master = self._has_master_weights and parameter.dtype in _HALF_TYPES
        names = ("master", *update.state) if has_master else update.state
        state = self.state[parameter]
        for name in names:
            if name not in state:
                state[name] = self._row_state(parameter, name)
            elif state[name].dtype is not self._state_dtype(parameter, name):
                state[name] = self._row_state(parameter, name, state[name].saved())
        if isinstance(self._skip, Tensor):
            arguments = (self._skip.to(parameter.device), *arguments[1:])

        def step(rows: Tensor, grad: Tensor, buffers: list[Tensor]) -> None:
            if has_master:
                master, *buffers = buffers
                _C.ops.refresh_master(master, rows)
                update.op(master, grad, *buffers, *arguments)
                _C.copy_(rows, master)
            else:
                update.op(rows, grad, *buffers, *arguments)

        with parameter.lock:
            parameter.core.update([state[name].column for name in names], step)

    def _arguments(self, group: dict[str, Any], settings: tuple[Setting, ...]) -> tuple[Any, ...]:
        """What an op takes after the state."""
        weight_decay = group["weight_decay"]
        if not isinstance(weight_decay, Tensor) and weight_decay == 0:
            decay = _NO_DECAY
        else:
            can_decouple = "decoupled_weight_decay" in self.defaults
            is_decoupled = can_decouple and group["decoupled_weight_decay"]
            decay = _DECOUPLED_DECAY if is_decoupled else _COUPLED_DECAY
        operands = map(_operand, (group["lr"], weight_decay, *settings))
        return (self._skip, *operands, int(bool(group["maximize"])), decay)

    def _fit_state(self, parameter: Tensor, names: tuple[str, ...]) -> None:
        """Creates state that is missing, and makes the rest follow a parameter that has moved."""
        state = self.state[parameter]
        for name in names:
            value, dtype = state.get(name), self._state_dtype(parameter, name)
            if value is None:
                shape = () if name in SCALAR_STATE else None
                state[name] = _C.zeros_outside_graph(parameter, dtype, shape)
            elif value.dtype is not dtype or value.device != parameter.device:
                state[name] = self._adopt(parameter, name, value)

    def _state_dtype(self, parameter: Tensor, name: str | None) -> _types.dtype:
        is_widened = self._has_master_weights and parameter.dtype in _HALF_TYPES
        return _types.float32 if is_widened or name in SCALAR_STATE else parameter.dtype

    def _adopt(self, parameter: Tensor, name: str | None, state: Any) -> Any:
        # PyTorch has saved these as Python numbers, and as tensors of other dtypes and shapes.
        is_number = isinstance(state, int | float | Tensor)
        if name in SCALAR_STATE and is_number and not isinstance(parameter, MapParameter):
            scalar = _C.zeros_outside_graph(parameter, _types.float32, ())
            return (
                scalar.copy_(state.reshape(()))
                if isinstance(state, Tensor)
                else scalar.fill_(state)
            )
        return super()._adopt(parameter, name, state)

    def _loaded_group(
        self, group: dict[str, Any], saved: dict[str, Any], state: Mapping[Tensor, Any]
    ) -> dict[str, Any]:
        implied = {name: value for name, value in IMPLIED_SETTINGS.items() if name in self.defaults}
        loaded = implied | super()._loaded_group(group, saved, state)
        if has_fused_step(self):
            needed = self._update(group | loaded).state
            for parameter in group["params"]:
                check_state(type(self).__name__, needed, state.get(parameter, {}))
        return loaded

    def _master(self, parameter: Tensor) -> Tensor:
        state = self.state[parameter]
        if "master" not in state or state["master"].device is not parameter.device:
            self._fit_state(parameter, ("master",))
        master: Tensor = state["master"]
        _C.ops.refresh_master(master, parameter)
        return master


def has_fused_step(optimizer: object) -> bool:
    """Whether `optimizer.step` is the built-in one, which honours `_skip`."""
    return getattr(getattr(optimizer, "step", None), "__func__", None) is FusedOptimizer.step
