"""The `weights` arguments of the functions that build detectors."""

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any, cast

from lamina import Tensor, nn
from lamina.nn._weights_file import WeightsFile, read_weights_file
from lamina.vision.ops import FrozenBatchNorm2d

type Weights = Mapping[str, Tensor] | str | os.PathLike[str]


def state_of(weights: Weights) -> Mapping[str, Tensor]:
    """A `state_dict`, or the one in a file."""
    return weights if isinstance(weights, Mapping) else _read(weights).state


def _read(weights: str | os.PathLike[str]) -> WeightsFile:
    if not isinstance(weights, str | os.PathLike):
        raise TypeError(f"weights must be a state_dict or a file, but got {weights!r}")
    if not os.path.exists(weights):
        raise FileNotFoundError(
            f"there is no file of weights '{weights}'. lamina downloads none: pass the path of a "
            "file, such as one of torchvision's"
        )
    return read_weights_file(weights)


def builder_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    """From the options that a run of `lamina train` keeps, which are plain data."""
    arguments = dict(options)
    if (is_frozen := arguments.pop("frozen_norm", None)) is not None:
        arguments["norm_layer"] = FrozenBatchNorm2d if is_frozen else nn.BatchNorm2d
    return arguments


def following_runs[Builder: Callable[..., nn.Module]](builder: Builder) -> Builder:
    """Makes a run's classes, levels and sizes the defaults, if `weights` is from `lamina train`."""

    @functools.wraps(builder)
    def build(**options: Any) -> nn.Module:
        if isinstance(options.get("weights"), str | os.PathLike):
            options["weights"], run = _read(options["weights"])
            if run is not None and run.finds != "classes":
                options = builder_arguments(run.options) | run.preprocessing | options
        return builder(**options)

    return cast(Builder, build)
