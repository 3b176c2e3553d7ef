"""Distributions that shift and scale a standard draw."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lamina import _core
from lamina._core._functions.support import Operand
from lamina._core._tensor import Tensor
from lamina.distributions._distribution import Distribution, broadcast_all

_LOG_ROOT_TAU = math.log(math.tau) / 2


class Normal(Distribution):
    """The Gaussian with mean `loc` and standard deviation `scale`."""

    has_rsample = True

    def __init__(self, loc: Operand, scale: Operand, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)
        self._require(lambda: ~self.loc.isnan(), "loc must not be NaN")
        self._require(lambda: self.scale > 0, "scale must be positive")

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + noise * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        self._require(lambda: ~value.isnan(), "a value must not be NaN")
        return -0.5 * ((value - self.loc) / self.scale).square() - self.scale.log() - _LOG_ROOT_TAU

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample below `value`."""
        return 0.5 * _core.erfc((self.loc - value) / (self.scale * math.sqrt(2)))

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        return self.loc + self.scale * math.sqrt(2) * _core.erfinv(2 * value - 1)

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + _LOG_ROOT_TAU)


class Uniform(Distribution):
    """Equally likely anywhere in `[low, high)`."""

    has_rsample = True

    def __init__(self, low: Operand, high: Operand, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)
        self._require(lambda: self.low < self.high, "low must be less than high")

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self.low.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        self._require(lambda: (value >= self.low) & (value <= self.high), "a value is out of range")
        return _core.where((value >= self.low) & (value < self.high), -self.entropy(), -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample below `value`."""
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
