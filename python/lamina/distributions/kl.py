"""Kullback-Leibler divergences in closed form."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

from lamina._core._tensor import Tensor
from lamina.distributions._continuous import Normal
from lamina.distributions._discrete import Bernoulli, Categorical
from lamina.distributions._distribution import Distribution, Independent

__all__ = ["kl_divergence", "register_kl"]

type Formula = Callable[[Any, Any], Tensor]

_formulas: dict[tuple[type, type], Formula] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Formula], Formula]:
    """A decorator that gives `kl_divergence` the formula for two kinds of distribution."""

    def register(formula: Formula) -> Formula:
        _formulas[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The expected value of `p.log_prob(x) - q.log_prob(x)` for `x` drawn from `p`."""
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair in _formulas:
            return _formulas[pair](p, q)
    raise NotImplementedError(f"no formula is known for {type(p).__name__} and {type(q).__name__}")


@register_kl(Normal, Normal)
def _of_normals(p: Normal, q: Normal) -> Tensor:
    ratio = (p.scale / q.scale).square()
    return (ratio + ((p.loc - q.loc) / q.scale).square() - 1 - ratio.log()) / 2


@register_kl(Categorical, Categorical)
def _of_categoricals(p: Categorical, q: Categorical) -> Tensor:
    gaps = (p.logits - q.logits).masked_fill(q.probs == 0, math.inf).masked_fill(p.probs == 0, 0)
    return (p.probs * gaps).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _of_bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    is_impossible = ((q.probs == 0) | (q.probs == 1)) & (p.probs != q.probs)
    return (q._cross_entropy(p.probs) - p.entropy()).masked_fill(is_impossible, math.inf)


@register_kl(Independent, Independent)
def _of_independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("the events must have equally many dimensions")
    return p._summed(kl_divergence(p.base_dist, q.base_dist))
