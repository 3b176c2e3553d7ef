"""The base class of optimizers: parameter groups, state and hooks."""

import copy
import functools
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from lamina import _C
from lamina._core import _types
from lamina._core._hooks import RemovableHandle
from lamina._core._marks import RuntimeScalar
from lamina._core._tensor import Tensor
from lamina.autograd import no_grad
from lamina.nn._map_parameter import MapParameter, drop_or_zero_grad
from lamina.nn._map_tensor import MapTensor
from lamina.optim._row_state import RowState, with_rows_saved

__all__ = ["Optimizer", "ParamsT", "StateDict", "required"]

type ParamsT = (
    Iterable[Tensor | MapTensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]
)
type StateDict = dict[str, Any]
type _Hook = Callable[..., Any]

SCALAR_STATE = ("step", "mu_product")


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"

    def __reduce__(self) -> str:
        return "required"


# As a default, marks a setting that each parameter group must give.
required = _Required()

# For the functions that pass the groups' "lr" to ops, or never read it.
uses_learning_rate = RuntimeScalar("param_groups", key="lr")


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def step_with_hooks(self: "Optimizer", *args: Any, **kwargs: Any) -> Any:
        # Only the outermost `step` runs the hooks, not one reached through `super()`.
        if not getattr(self, "_hooks", None) or type(self).step is not step_with_hooks:
            return step(self, *args, **kwargs)
        args = (self, *args)
        for hook in self._hooks_for("step_pre"):
            args, kwargs = hook(self, args, kwargs) or (args, kwargs)
        loss = step(*args, **kwargs)
        for hook in self._hooks_for("step_post"):
            hook(self, args, kwargs)
        return loss

    return step_with_hooks


class Optimizer:
    """Updates parameters from their gradients. A subclass defines `step`.

    Args:
        params: Tensors, `(name, tensor)` pairs, or groups: dicts that hold either under "params",
            beside the settings in which the group differs from `defaults`.
        defaults: Settings such as "lr".
    """

    # Whether `step` can update the rows of a `MapTensor`.
    _updates_maps = False

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor | MapTensor):
            raise TypeError("an optimizer takes an iterable of tensors or dicts, but got a tensor")
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        self._hooks: list[tuple[str, _Hook, object]] = []
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("optimizer got an empty parameter list")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "step" in vars(cls):
            cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters. A `closure` computes the gradients first and returns the loss."""
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients of all parameters, or fills them with zeros."""
        for parameter in self._parameters():
            drop_or_zero_grad(parameter, set_to_none)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds parameters with settings of their own, as when layers are unfrozen."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, but got {type(param_group)}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("parameters must be ordered, but a set's order changes between runs")
        entries = [given] if isinstance(given, Tensor | MapTensor) else list(given)
        names = [entry[0] for entry in entries if isinstance(entry, tuple)]
        parameters = [entry[1] if isinstance(entry, tuple) else entry for entry in entries]
        parameters = [each.weight if isinstance(each, MapTensor) else each for each in parameters]
        self._check_parameters(parameters, names)
        param_group["params"] = parameters
        if names:
            param_group["param_names"] = names
        for name, default in self.defaults.items():
            if param_group.setdefault(name, default) is required:
                raise ValueError(f"a parameter group gives no value for the required '{name}'")
        self.param_groups.append(param_group)

    def _check_parameters(self, parameters: list[Any], names: list[str]) -> None:
        for parameter in parameters:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"an optimizer can only optimize tensors, not {type(parameter)}")
            if not parameter.is_leaf:
                raise ValueError("can't optimize a non-leaf Tensor")
            is_map = isinstance(parameter, MapParameter) and parameter.requires_grad
            if is_map and not self._updates_maps:
                raise TypeError(
                    f"{type(self).__name__} cannot update a MapTensor; give its parameter to an "
                    "optimizer of lamina.optim"
                )
        is_named = "param_names" in self.param_groups[0] if self.param_groups else bool(names)
        if len(names) != (len(parameters) if is_named else 0):
            raise ValueError("either all parameters of an optimizer have names, or none")
        identities = set(map(id, parameters))
        if len(identities) < len(parameters):
            warnings.warn("a parameter group holds a parameter twice", stacklevel=4)
        if not identities.isdisjoint(map(id, self._parameters())):
            raise ValueError("some parameters appear in more than one parameter group")

    @staticmethod
    def _group_tensors_by_device_and_dtype(
        tensorlistlist: list[list[Any]], with_indices: bool = False
    ) -> dict[tuple[_types.device, _types.dtype], tuple[list[list[Any]], list[int]]]:
        """Splits parallel lists by the first one's tensors, for optimizers written for PyTorch."""
        places = defaultdict(list)
        for place, tensor in enumerate(tensorlistlist[0]):
            places[tensor.device, tensor.dtype].append(place)
        return {
            key: (
                [[items[place] for place in chosen if items] for items in tensorlistlist],
                chosen if with_indices else [],
            )
            for key, chosen in places.items()
        }

    @uses_learning_rate
    def _parameters(self) -> Iterator[Tensor]:
        return (parameter for group in self.param_groups for parameter in group["params"])

    def state_dict(self) -> StateDict:
        """The "state" and "param_groups", with numbers for parameters. State is not copied."""
        for hook in self._hooks_for("state_dict_pre"):
            hook(self)
        numbers: dict[int, int] = {}
        for number, parameter in enumerate(self._parameters()):
            numbers.setdefault(id(parameter), number)
        result = {
            "state": {
                numbers.get(id(key), key): with_rows_saved(state)
                for key, state in self.state.items()
            },
            "param_groups": [
                {**group, "params": [numbers[id(parameter)] for parameter in group["params"]]}
                for group in self.param_groups
            ],
        }
        for hook in self._hooks_for("state_dict_post"):
            result = hook(self, result) or result
        return result

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes the settings of `state_dict`, and copies its state to the parameters' devices."""
        state_dict = dict(state_dict)
        for hook in self._hooks_for("load_state_dict_pre"):
            state_dict = hook(self, state_dict) or state_dict
        saved_groups = copy.deepcopy(state_dict["param_groups"])
        saved_sizes = [len(group["params"]) for group in saved_groups]
        sizes = [len(group["params"]) for group in self.param_groups]
        if saved_sizes != sizes:
            raise ValueError(
                f"the loaded state has parameter groups of sizes {saved_sizes}, but the "
                f"optimizer's have sizes {sizes}"
            )
        numbers = (number for group in saved_groups for number in group["params"])
        parameters = dict(zip(numbers, self._parameters(), strict=True))
        state: defaultdict[Any, Any] = defaultdict(dict)
        with no_grad():
            for key, saved in state_dict["state"].items():
                if key in parameters:
                    state[parameters[key]] = self._adopt(parameters[key], None, saved)
                else:
                    state[key] = saved
        earlier = self.param_groups
        groups = [
            self._loaded_group(group, saved, state)
            for group, saved in zip(earlier, saved_groups, strict=True)
        ]
        self.__setstate__({"state": state, "param_groups": groups})
        # Only now, so that `__setstate__` can say what an older state means by lacking a setting.
        for group, loaded in zip(earlier, self.param_groups, strict=False):
            loaded |= {name: group[name] for name in group if name not in loaded}
        for hook in self._hooks_for("load_state_dict_post"):
            hook(self)

    def _loaded_group(
        self, group: dict[str, Any], saved: dict[str, Any], state: Mapping[Tensor, Any]
    ) -> dict[str, Any]:
        """What takes the place of `group`. It may still refuse the `state`: nothing has changed."""
        return {**saved, "params": group["params"]}

    def _state_dtype(self, parameter: Tensor, name: str | None) -> _types.dtype:
        """The dtype of a parameter's floating-point state `name`."""
        return _types.float32 if name == "step" else parameter.dtype

    def _row_state(self, parameter: MapParameter, name: str, saved: Any = None) -> RowState:
        """New state for the rows of a map. What is one number for a tensor is one for each row."""
        shape = tuple(1 if name in SCALAR_STATE else size for size in parameter.shape[1:])
        return RowState(parameter, shape, self._state_dtype(parameter, name), saved)

    def _adopt(self, parameter: Tensor, name: str | None, state: Any) -> Any:
        """A copy of `state` with the device, dtype and layout that go with `parameter`."""
        if isinstance(parameter, MapParameter) and name is not None:
            if not (isinstance(state, dict) and state.keys() == {"keys", "rows"}):
                raise ValueError(f"the loaded state '{name}' is not that of a MapTensor")
            return self._row_state(parameter, name, state)
        if isinstance(state, dict):
            return {key: self._adopt(parameter, key, value) for key, value in state.items()}
        if type(state) in (list, tuple):
            return type(state)(self._adopt(parameter, name, value) for value in state)
        if not isinstance(state, Tensor):
            return state
        is_float = state.dtype.is_floating_point and parameter.dtype.is_floating_point
        is_float |= state.dtype.is_complex and parameter.dtype.is_complex
        dtype = self._state_dtype(parameter, name) if is_float else state.dtype
        shape = None if state.shape == parameter.shape else state.shape
        return _C.zeros_outside_graph(parameter, dtype, shape).copy_(state)

    def register_step_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls `hook(optimizer, args, kwargs)`, which may return new `(args, kwargs)`."""
        return self._add_hook("step_pre", hook, prepend=False)

    def register_step_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls `hook(optimizer, args, kwargs)` after each step."""
        return self._add_hook("step_post", hook, prepend=False)

    def register_state_dict_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer)` before `state_dict`."""
        return self._add_hook("state_dict_pre", hook, prepend)

    def register_state_dict_post_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer, state_dict)`, which may return another result."""
        return self._add_hook("state_dict_post", hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: _Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Calls `hook(optimizer, state_dict)`, which may return another dict to load."""
        return self._add_hook("load_state_dict_pre", hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: _Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Calls `hook(optimizer)` after `load_state_dict`."""
        return self._add_hook("load_state_dict_post", hook, prepend)

    def _add_hook(self, event: str, hook: _Hook, prepend: bool) -> RemovableHandle:
        hooks = self._hooks
        entry = (event, hook, object())  # The object tells two registrations of one hook apart.
        hooks.insert(0 if prepend else len(hooks), entry)
        return RemovableHandle(lambda: hooks.remove(entry) if entry in hooks else None)

    def _hooks_for(self, event: str) -> list[_Hook]:
        return [hook for when, hook, _ in getattr(self, "_hooks", ()) if when == event]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_hooks"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self).setdefault("_hooks", [])

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {number}")
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])
