"""Distributions over a few outcomes, given by `probs` or by `logits`."""

from __future__ import annotations

from collections.abc import Sequence

from lamina import _core
from lamina._core._functions.support import Operand
from lamina._core._tensor import Tensor
from lamina.distributions._distribution import Distribution, broadcast_all


def _one_of(probs: Operand | None, logits: Operand | None) -> Tensor:
    given = [each for each in (probs, logits) if each is not None]
    if len(given) != 1:
        raise ValueError("give either probs or logits, but not both")
    return broadcast_all(given[0])[0]


class Categorical(Distribution):
    """A position along the last dimension of `probs` or `logits`, which need not be normalized."""

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = _one_of(probs, logits)
        if given.ndim == 0:
            raise ValueError("Categorical: probs or logits must have at least one dimension")
        super().__init__(given.shape[:-1], (), validate_args)
        if probs is None:
            self.logits = given.log_softmax(-1)
            self.probs = self.logits.exp()
        else:
            eps = _core.finfo(given.dtype if given.is_floating_point() else None).eps
            self.probs = given / given.sum(-1, keepdim=True)
            self.logits = self.probs.clamp(eps, 1 - eps).log()
        self._require(lambda: self.probs >= 0, "probabilities must not be negative or NaN")

    @property
    def mode(self) -> Tensor:
        """The likeliest position."""
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rows = self.probs.reshape(-1, self.probs.size(-1))
        draws = _core.multinomial(rows, _core.Size(sample_shape).numel(), replacement=True)
        return draws.T.reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        count = self.logits.size(-1)
        self._require(
            lambda: (value >= 0) & (value < count) & (value == value.long()),
            "a value must be the position of a category",
        )
        positions, logits = _core.broadcast_tensors(value.long()[..., None], self.logits)
        return logits.gather(-1, positions[..., :1])[..., 0]

    def entropy(self) -> Tensor:
        return -(self.logits.clamp_min(_core.finfo(self.logits.dtype).min) * self.probs).sum(-1)


class Bernoulli(Distribution):
    """1 with probability `probs`, or `sigmoid(logits)`, and else 0."""

    def __init__(
        self,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = _one_of(probs, logits)
        super().__init__(given.shape, (), validate_args)
        self.probs = given.sigmoid() if probs is None else given
        self.logits = given if probs is None else given.logit(_core.finfo(given.dtype).eps)
        self._require(lambda: (self.probs >= 0) & (self.probs <= 1), "probs must be from 0 to 1")

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return _core.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def _cross_entropy(self, target: Tensor) -> Tensor:
        zero = self.logits.new_zeros(())
        return target * zero.logaddexp(-self.logits) + (1 - target) * zero.logaddexp(self.logits)

    def log_prob(self, value: Tensor) -> Tensor:
        self._require(lambda: (value == 0) | (value == 1), "a value must be 0 or 1")
        return -self._cross_entropy(value)

    def entropy(self) -> Tensor:
        return self._cross_entropy(self.probs)
