"""Weights that are computed from other parameters before each call."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING

from lamina._core._tensor import Tensor
from lamina.autograd import no_grad
from lamina.nn import functional as F
from lamina.nn.parameter import Parameter

if TYPE_CHECKING:
    from lamina.nn.modules.module import Module

__all__ = ["remove_spectral_norm", "remove_weight_norm", "spectral_norm", "weight_norm"]


def norms_along(weight: Tensor, dim: int | None) -> Tensor:
    """One norm for each index along `dim`, or that of the whole."""
    if dim is None:
        return weight.norm()
    others = [each for each in range(weight.ndim) if each != dim % weight.ndim]
    return weight.norm(2, others, keepdim=True) if others else weight.abs()


def output_dim(module: Module) -> int:
    return 1 if getattr(module, "transposed", False) else 0


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


def random_direction(like: Tensor, size: int, eps: float) -> Tensor:
    return F.normalize(like.new_empty(size).normal_(), dim=0, eps=eps)


class _Recomputed(abc.ABC):
    """A forward pre-hook that sets the attribute `name`, from those with its `suffixes`."""

    suffixes: tuple[str, ...]

    def __init__(self, name: str) -> None:
        self.name = name

    @abc.abstractmethod
    def compute(self, module: Module, training: bool) -> Tensor: ...

    def parts(self, module: Module) -> list[Tensor]:
        return [getattr(module, self.name + suffix) for suffix in self.suffixes]

    def __call__(self, module: Module, args: object) -> None:
        setattr(module, self.name, self.compute(module, module.training))

    def install(self, module: Module, *parts: Tensor) -> None:
        delattr(module, self.name)
        for suffix, part in zip(self.suffixes, parts, strict=True):
            if isinstance(part, Parameter):
                module.register_parameter(self.name + suffix, part)
            else:
                module.register_buffer(self.name + suffix, part)
        setattr(module, self.name, self.compute(module, False).detach())
        module.register_forward_pre_hook(self)

    @classmethod
    def uninstall(cls, module: Module, name: str) -> None:
        for key, hook in module._forward_pre_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                setattr(module, name, Parameter(hook.compute(module, False)))
                for suffix in cls.suffixes:
                    delattr(module, name + suffix)
                del module._forward_pre_hooks[key]
                return
        raise ValueError(f"{type(module).__name__} has no such normalization of '{name}'")


class _WeightNorm(_Recomputed):
    suffixes = ("_g", "_v")

    def __init__(self, name: str, dim: int | None) -> None:
        super().__init__(name)
        self.dim = dim

    def compute(self, module: Module, training: bool) -> Tensor:
        length, direction = self.parts(module)
        return direction * (length / norms_along(direction, self.dim))


class _SpectralNorm(_Recomputed):
    suffixes = ("_orig", "_u", "_v")

    def __init__(self, name: str, iterations: int, eps: float, dim: int) -> None:
        super().__init__(name)
        self.iterations = iterations
        self.eps = eps
        self.dim = dim

    def compute(self, module: Module, training: bool) -> Tensor:
        weight, u, v = self.parts(module)
        matrix = as_matrix(weight, self.dim)
        with no_grad():
            for _ in range(self.iterations if training else 0):
                v.copy_(F.normalize(u @ matrix, dim=0, eps=self.eps))
                u.copy_(F.normalize(matrix @ v, dim=0, eps=self.eps))
        # Copies, since the next call may change both before this one's backward pass.
        return weight / (u.clone() @ matrix @ v.clone())


def weight_norm[M: Module](module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Trains a weight as `g * v / norm(v)`, with one norm for each index along `dim`.

    A `dim` of None, or -1 as in PyTorch, stands for a single norm.
    """
    hook = _WeightNorm(name, None if dim == -1 else dim)
    weight = module.get_parameter(name).detach()
    hook.install(module, Parameter(norms_along(weight, hook.dim)), Parameter(weight))
    return module


def remove_weight_norm[M: Module](module: M, name: str = "weight") -> M:
    """Makes the weight a plain parameter again, with its present value."""
    _WeightNorm.uninstall(module, name)
    return module


def spectral_norm[M: Module](
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divides a weight by its largest singular value, which each call in training refines.

    `dim` is the weight's dimension of outputs.
    """
    if n_power_iterations <= 0:
        raise ValueError(f"n_power_iterations must be positive, but got {n_power_iterations}")
    if dim is None:
        dim = output_dim(module)
    hook = _SpectralNorm(name, n_power_iterations, eps, dim)
    weight = module.get_parameter(name)
    vectors = (random_direction(weight, size, eps) for size in as_matrix(weight, dim).shape)
    hook.install(module, weight, *vectors)
    return module


def remove_spectral_norm[M: Module](module: M, name: str = "weight") -> M:
    """Makes the weight a plain parameter again, with its present value."""
    _SpectralNorm.uninstall(module, name)
    return module
