"""The `weights` arguments of the functions that build detectors."""

import os
from collections.abc import Mapping

from lamina import Tensor
from lamina.nn._weights_file import read_weights

type Weights = Mapping[str, Tensor] | str | os.PathLike[str]


def state_of(weights: Weights) -> Mapping[str, Tensor]:
    """A `state_dict`, or the one in a file."""
    if isinstance(weights, Mapping):
        return weights
    if not isinstance(weights, str | os.PathLike):
        raise TypeError(f"weights must be a state_dict or a file, but got {weights!r}")
    if not os.path.isfile(weights):
        raise FileNotFoundError(
            f"there is no file of weights '{weights}'. lamina downloads none: pass the path of a "
            "file, such as one of torchvision's"
        )
    return read_weights(weights)
