"""Modules that learn the shapes of their parameters from their first input."""

from typing import Any, ClassVar

from lamina import _core
from lamina._core._tensor import Tensor
from lamina.autograd import no_grad
from lamina.nn.modules._devices import mark_constants
from lamina.nn.modules.module import Module
from lamina.nn.parameter import is_lazy


class LazyModuleMixin(Module):
    """For a module with an `UninitializedParameter` or `UninitializedBuffer`. List it first.

    The first call passes its arguments to `initialize_parameters`, which must `materialize` each.
    The module then becomes a `cls_to_become`, if that is set. A state dict gives shapes too.
    """

    cls_to_become: ClassVar[type[Module] | None] = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._initialize_hook = self.register_forward_pre_hook(_initialize, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materializes and initializes the tensors that are not yet, for these arguments."""
        raise NotImplementedError(f"{type(self).__name__} does not define initialize_parameters()")

    def has_uninitialized_params(self) -> bool:
        """Whether any of the module's own parameters and buffers waits for its shape."""
        return any(map(is_lazy, (*self._parameters.values(), *self._buffers.values())))

    def _materialize(self, **shapes: tuple[int, ...]) -> None:
        """Gives a shape to each named tensor that lacks one."""
        for name, shape in shapes.items():
            if is_lazy(tensor := getattr(self, name)):
                tensor.materialize(shape)

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        super()._save_to_state_dict(destination, prefix, True)
        for name, tensor in self._own_state():
            if not keep_vars and not is_lazy(tensor) and destination.get(prefix + name) is tensor:
                destination[prefix + name] = tensor.detach()

    def _load_tensor(self, name: str, key: str, given: Any, assign: bool) -> str | None:
        own: Tensor = getattr(self, name)
        if is_lazy(own) and is_lazy(given):
            return None
        if is_lazy(own) and _core.is_tensor(given):
            own.materialize(given.shape)
        return super()._load_tensor(name, key, given, assign)


def _initialize(module: LazyModuleMixin, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    with no_grad():
        module.initialize_parameters(*args, **kwargs)
    if module.has_uninitialized_params():
        raise RuntimeError(f"module {module._get_name()} has not been fully initialized")
    mark_constants(module._buffers)
    module._initialize_hook.remove()
    del module._initialize_hook
    if module.cls_to_become is not None:
        module.__class__ = module.cls_to_become  # type: ignore[assignment]
