"""Maps from free parameters to orthogonal matrices. Here all are tall: [..., n, k] with n >= k."""

from __future__ import annotations

from lamina import _C, _core, linalg
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.nn.modules.module import Module

# Together they reach full precision up to a norm of 500 in float64, and of 10,000 in float32.
_SQUARINGS = 16
_TAYLOR_TERMS = 6


def _identity(like: Tensor) -> Tensor:
    return _core.eye(*like.shape[-2:], dtype=like.dtype, device=like.device)


def _skew(x: Tensor) -> Tensor:
    """The skew-symmetric [..., n, n] that has the lower triangle of `x`."""
    n, k = x.shape[-2:]
    lower = _core.cat([x.tril(), x.new_zeros((*x.shape[:-1], n - k))], -1)
    return lower - lower.mH


def _exponential(x: Tensor) -> Tensor:
    """By scaling and squaring. The count is fixed, so that no value has to be read.

    It squares `exp - 1`, since the identity would round away what so small a step adds to it.
    """
    step = _skew(x) / (1 << _SQUARINGS)
    change = step / _TAYLOR_TERMS
    for term in range(_TAYLOR_TERMS - 1, 0, -1):
        change = (step + step @ change) / term
    for _ in range(_SQUARINGS):
        change = 2 * change + change @ change
    return _identity(x) + change[..., : x.shape[-1]]


def _cayley(x: Tensor) -> Tensor:
    half = _skew(x) / 2
    return linalg.solve(_identity(half) - half, _identity(half) + half)[..., : x.shape[-1]]


def _householder(x: Tensor) -> Tensor:
    """The columns below the diagonal give reflections, and the diagonal the signs of the result.

    With the reflections' normals as the columns of V, their product is `I - V inv(T) V.T`, where T
    is the upper triangle of `V.T V` with half its diagonal.
    """
    normals = x.tril(-1) + _identity(x)
    gram = normals.mT @ normals
    triangle = (gram.triu() + gram.triu(1)) / 2
    weights = linalg.solve_triangular(triangle, normals[..., : x.shape[-1], :].mT, upper=True)
    signs = x.diagonal(0, -2, -1).int()
    return (_identity(x) - normals @ weights) * signs[..., None, :]


def _reflections(q: Tensor) -> Tensor:
    """The inverse of `_householder`, by a QR decomposition that always reflects."""
    rest, x = q.clone(), _core.zeros_like(q)
    for j in range(q.shape[-1]):
        column = rest[..., j:, j : j + 1]
        first, length = column[..., :1, :], column.norm(2, -2, keepdim=True)
        sign = _core.where(first < 0, 1, -1)  # Away from the column, so that nothing cancels.
        normal = column / _core.where(length > 0, first - sign * length, 1)
        normal[..., :1, :] = 1
        block = rest[..., j:, j:]
        block -= normal * (2 * (normal.mT @ block) / normal.square().sum(-2, keepdim=True))
        x[..., j:, j : j + 1] = _core.cat([sign.to(x.dtype), normal[..., 1:, :]], -2)
    return x


def _completed(q: Tensor) -> Tensor:
    """An orthogonal [..., n, n] that starts with `q`, if that is orthogonal itself."""
    n, k = q.shape[-2:]
    others = _core.randn((*q.shape[:-1], n - k), dtype=q.dtype, device=q.device)
    basis, triangle = linalg.qr(_core.cat([q, others], -1))
    diagonal = triangle.diagonal(0, -2, -1)[..., None, :]
    return basis * _core.where(diagonal == 0, 1, diagonal / diagonal.abs())


_MAPS = {"matrix_exp": _exponential, "cayley": _cayley, "householder": _householder}


def _tall(matrix: Tensor) -> Tensor:
    """In a dtype that is precise enough, and that autocast leaves alone."""
    least = _types.float32 if _C.get_autocast(matrix.device.type) is None else _types.float64
    matrix = matrix.to(_core.promote_types(matrix.dtype, least))
    return matrix.mT if matrix.shape[-2] < matrix.shape[-1] else matrix


def _like(tall: Tensor, model: Tensor) -> Tensor:
    return (tall.mT if model.shape[-2] < model.shape[-1] else tall).to(model.dtype)


class _Orthogonal(Module):
    def __init__(self, weight: Tensor, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        if orthogonal_map not in _MAPS:
            raise ValueError(
                f"orthogonal_map must be one of {list(_MAPS)}, but got {orthogonal_map!r}"
            )
        if weight.dtype.is_complex and orthogonal_map == "householder":
            raise ValueError("the householder map takes no complex matrix")
        self.shape = weight.shape
        self.orthogonal_map = orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def forward(self, x: Tensor) -> Tensor:
        q = _MAPS[self.orthogonal_map](_tall(x))
        if "base" in self._buffers:
            q = self.base.to(q.dtype) @ q
        return _like(q, x)

    def right_inverse(self, q: Tensor) -> Tensor:
        if q.shape != self.shape:
            raise ValueError(f"expected shape {list(self.shape)}, but got {list(q.shape)}")
        if "base" in self._buffers:
            self.base = _completed(_tall(q)).to(q.dtype)
            return -_identity(q).expand(q.shape).contiguous()  # Each map makes the identity of it.
        if self.orthogonal_map != "householder":
            raise NotImplementedError(
                f"the {self.orthogonal_map} map cannot be assigned to with use_trivialization=False"
            )
        return _like(_reflections(_tall(q)), q).contiguous()
