"""What every distribution has."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lamina import _core
from lamina._core._functions.support import Operand, check
from lamina._core._tensor import Tensor
from lamina._core._types import Size
from lamina.autograd import no_grad


def broadcast_all(*values: Operand) -> tuple[Tensor, ...]:
    """Numbers and tensors as tensors of one shape. Numbers follow the first tensor."""
    model = next((value for value in values if isinstance(value, Tensor)), None)
    model = _core.empty(0) if model is None else model
    tensors = (x if isinstance(x, Tensor) else model.new_full((), x) for x in values)
    return _core.broadcast_tensors(*tensors)


class Distribution:
    """A batch of distributions. A sample has shape `sample_shape + batch_shape + event_shape`.

    Unless `validate_args` is false, invalid parameters and values raise ValueError.
    """

    has_rsample = False
    _validate_args = True

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self.batch_shape = Size(batch_shape)
        self.event_shape = Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Sets whether distributions that are not told check their arguments."""
        Distribution._validate_args = value

    def _require(self, holds: Callable[[], Tensor], rule: str) -> None:
        if self._validate_args:
            check(holds(), f"{type(self).__name__}: {rule}", ValueError)

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise NotImplementedError(f"{type(self).__name__} has no mean")

    @property
    def variance(self) -> Tensor:
        """The expected squared distance from the mean."""
        raise NotImplementedError(f"{type(self).__name__} has no variance")

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws values that carry no gradient."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws values that are differentiable in the parameters."""
        raise NotImplementedError(f"{type(self).__name__} has no differentiable samples")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or mass at `value`."""
        raise NotImplementedError(f"{type(self).__name__} has no log_prob")

    def entropy(self) -> Tensor:
        """The expected value of `-log_prob`."""
        raise NotImplementedError(f"{type(self).__name__} has no entropy")

    def __repr__(self) -> str:
        shapes = f"batch_shape={list(self.batch_shape)}, event_shape={list(self.event_shape)}"
        return f"{type(self).__name__}({shapes})"


class Independent(Distribution):
    """Counts the last batch dimensions of a distribution as dimensions of one event."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch = base_distribution.batch_shape
        kept = len(batch) - reinterpreted_batch_ndims
        if not 0 <= kept <= len(batch):
            raise ValueError(f"a batch of {list(batch)} lacks {reinterpreted_batch_ndims} dims")
        super().__init__(batch[:kept], batch[kept:] + base_distribution.event_shape, validate_args)
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.has_rsample = base_distribution.has_rsample

    def _summed(self, terms: Tensor) -> Tensor:
        dims = tuple(range(-self.reinterpreted_batch_ndims, 0))
        return terms.sum(dims) if dims else terms

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._summed(self.base_dist.log_prob(value))

    def entropy(self) -> Tensor:
        return self._summed(self.base_dist.entropy())
