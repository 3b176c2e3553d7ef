"""Parametrizations that keep a weight normalized or orthogonal, with PyTorch's state dicts."""

from __future__ import annotations

import functools
from typing import Any

from lamina._core._tensor import Tensor
from lamina.autograd import no_grad
from lamina.nn import functional as F
from lamina.nn.modules.module import Module
from lamina.nn.utils import _orthogonal
from lamina.nn.utils._reparametrization import as_matrix, norms_along, output_dim, random_direction
from lamina.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]


def _weight_of(module: Module, name: str) -> Tensor:
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer '{name}'")
    return weight


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def _norms(self, weight: Tensor) -> Tensor:
        return norms_along(weight, None if self.dim == -1 else self.dim)

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return weight_v * (weight_g / self._norms(weight_v))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return self._norms(weight), weight


def _rename_old_keys(
    name: str, module: Module, state: dict[str, Any], prefix: str, *others: object
) -> None:
    old = [f"{prefix}{name}_g", f"{prefix}{name}_v"]
    if all(key in state for key in old):
        for number, key in enumerate(old):
            state[f"{prefix}parametrizations.{name}.original{number}"] = state.pop(key)


def weight_norm[M: Module](module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Trains a weight as `g * v / norm(v)`, with one norm for each index along `dim`.

    A `dim` of None or -1 stands for a single norm. The module also loads the state dicts of
    `nn.utils.weight_norm`.
    """
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module.register_load_state_dict_pre_hook(functools.partial(_rename_old_keys, name))
    return module


class _SpectralNorm(Module):
    _FIRST_ITERATIONS = 15

    def __init__(
        self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        super().__init__()
        if not -weight.ndim <= dim < weight.ndim:
            raise IndexError(f"a {weight.ndim}-d weight has no dimension {dim}")
        if n_power_iterations <= 0:
            raise ValueError(f"n_power_iterations must be positive, but got {n_power_iterations}")
        self.dim = dim % weight.ndim
        self.eps = eps
        self.n_power_iterations = n_power_iterations
        if weight.ndim > 1:
            matrix = as_matrix(weight, self.dim)
            self.register_buffer("_u", random_direction(weight, matrix.shape[0], eps))
            self.register_buffer("_v", random_direction(weight, matrix.shape[1], eps))
            self._iterate(matrix, self._FIRST_ITERATIONS)

    def _iterate(self, matrix: Tensor, count: int) -> None:
        """Brings `_u` and `_v` closer to the first singular vectors."""
        with no_grad():
            for _ in range(count):
                self._u.copy_(F.normalize(matrix @ self._v, dim=0, eps=self.eps))
                self._v.copy_(F.normalize(matrix.mH @ self._u, dim=0, eps=self.eps))

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return F.normalize(weight, dim=0, eps=self.eps)
        matrix = as_matrix(weight, self.dim)
        if self.training:
            self._iterate(matrix, self.n_power_iterations)
        # Copies, since the next call may change both before this one's backward pass.
        largest: Tensor = self._u.conj().clone() @ (matrix @ self._v.clone())
        return weight / largest

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm[M: Module](
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divides a weight by its largest singular value, which each read in training refines.

    `dim` is the weight's dimension of outputs.
    """
    dim = output_dim(module) if dim is None else dim
    norm = _SpectralNorm(_weight_of(module, name), n_power_iterations, dim, eps)
    return register_parametrization(module, name, norm)


def orthogonal[M: Module](
    module: M,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> M:
    """Keeps the columns of a matrix orthonormal, or its rows if it is wide. It may be a batch.

    Args:
        orthogonal_map: "matrix_exp", "cayley" or "householder". The default is the first for a
            square or complex matrix, and else the last.
        use_trivialization: Whether the map moves away from an orthogonal `base`, at first the
            present weight made orthogonal. Only "householder" can be assigned to without one.
    """
    weight = _weight_of(module, name)
    if weight.ndim < 2:
        raise ValueError(f"expected a matrix or a batch of them, but got {list(weight.shape)}")
    if orthogonal_map is None:
        is_square = weight.shape[-2] == weight.shape[-1]
        orthogonal_map = "matrix_exp" if is_square or weight.dtype.is_complex else "householder"
    parametrization = _orthogonal._Orthogonal(weight, orthogonal_map, use_trivialization)
    return register_parametrization(module, name, parametrization, unsafe=True)
