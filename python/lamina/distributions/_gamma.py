"""The gamma distribution, and those that normalize it. Their samples carry no gradient."""

from __future__ import annotations

from collections.abc import Sequence

from lamina import _core
from lamina._core._functions.support import Operand
from lamina._core._tensor import Tensor
from lamina.distributions._distribution import Distribution, broadcast_all

# Each proposal is accepted with probability above 0.95, so all fail less than once in 10^15.
_PROPOSALS = 12


def _log_of_standard_gamma(concentration: Tensor) -> Tensor:
    """Marsaglia and Tsang's method, with a fixed number of proposals so that it is one graph."""
    shape = concentration.detach().double()
    offset = shape + 2 / 3  # For the shape plus one, which the last line takes back.
    noise = shape.new_empty((_PROPOSALS, *shape.shape)).normal_()
    cube = (1 + noise / (9 * offset).sqrt()) ** 3
    # A negative cube gives NaN here, and so is refused.
    bound = noise.square() / 2 + offset * (1 - cube + cube.log())
    first = (_core.rand_like(noise).log() < bound).argmax(0, keepdim=True)
    return (offset * cube.gather(0, first)[0]).log() - _core.empty_like(
        shape
    ).exponential_() / shape


class Gamma(Distribution):
    """With density in proportion to `x ** (concentration - 1) * exp(-rate * x)`."""

    def __init__(
        self, concentration: Operand, rate: Operand, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)
        self._require(
            lambda: (self.concentration > 0) & (self.rate > 0), "the parameters must be positive"
        )

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate.square()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        logs = _log_of_standard_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
        values = (logs.exp() / self.rate.detach()).to(self.rate.dtype)
        return values.clamp_min(_core.finfo(values.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        self._require(lambda: value >= 0, "a value must not be negative")
        shape, rate = self.concentration, self.rate
        return shape.xlogy(rate) + (shape - 1).xlogy(value) - rate * value - shape.lgamma()

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape - self.rate.log() + shape.lgamma() + (1 - shape) * shape.digamma()


class Dirichlet(Distribution):
    """Over vectors that add up to 1, with density in proportion to `x ** (concentration - 1)`."""

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.ndim == 0:
            raise ValueError("Dirichlet: concentration must have at least one dimension")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)
        self._require(lambda: concentration > 0, "a concentration must be positive")

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        logs = _log_of_standard_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
        limits = _core.finfo(self.concentration.dtype)
        return logs.softmax(-1).clamp(limits.tiny, 1 - limits.eps / 2).to(self.concentration.dtype)

    def _log_normalizer(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def log_prob(self, value: Tensor) -> Tensor:
        self._require(lambda: value >= 0, "a value is outside the support")
        self._require(lambda: (value.sum(-1) - 1).abs() < 1e-6, "a value must add up to 1")
        return (self.concentration - 1).xlogy(value).sum(-1) - self._log_normalizer()

    def entropy(self) -> Tensor:
        shape = self.concentration
        expected_logs = shape.digamma() - shape.sum(-1, keepdim=True).digamma()
        return self._log_normalizer() - ((shape - 1) * expected_logs).sum(-1)


class Beta(Distribution):
    """On [0, 1], in proportion to `x ** (concentration1 - 1) * (1 - x) ** (concentration0 - 1)`."""

    def __init__(
        self, concentration1: Operand, concentration0: Operand, validate_args: bool | None = None
    ) -> None:
        both = broadcast_all(concentration1, concentration0)
        self.concentration1, self.concentration0 = both
        self._dirichlet = Dirichlet(_core.stack(both, -1), validate_args)
        super().__init__(both[0].shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._dirichlet.sample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        return self._dirichlet.log_prob(_core.stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()
