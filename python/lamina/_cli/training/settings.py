"""The settings that all tasks share. Each field is a flag, and a key of a configuration file."""

import argparse
import dataclasses
import json
import os
import re
import typing
from collections.abc import Callable
from typing import Any, ClassVar, Self

import lamina
from lamina._cli import architectures, flags, pretrained
from lamina._cli.data.splits import Source, within
from lamina.amp._levels import LEVELS

OPTIMIZERS = ("adamw", "adam", "sgd", "nesterov", "rmsprop")
SCHEDULES = ("cosine", "step", "constant")
_NOTHING = ("", "~", "none", "null")


class ConflictError(ValueError):
    """Settings that are each valid, but not together."""

    def __init__(self, reason: str, *names: str) -> None:
        super().__init__(reason)
        self.names = names


@dataclasses.dataclass(frozen=True)
class Rules:
    """What a setting means and takes."""

    parser: Callable[[str], Any]
    meaning: str
    # Whether it has an effect, given the other settings.
    applies: Callable[[Any], object]
    # Whether a resumed run must keep it, since the saved state depends on it.
    is_fixed: bool
    is_optional: bool = False

    def parse(self, text: str) -> Any:
        """The value that `text` spells. Raises `argparse.ArgumentTypeError` if it spells none."""
        return None if self.is_optional and text.lower() in _NOTHING else self.parser(text)


def setting(
    default: Any,
    parser: Callable[[str], Any],
    meaning: str,
    *,
    applies: Callable[[Any], object] = lambda settings: True,
    is_fixed: bool = False,
) -> Any:
    """Declares a field of `Settings`. A subclass may give it a new default by plain assignment."""
    rules = Rules(parser, meaning, applies, is_fixed)
    return dataclasses.field(default=default, metadata={"rules": rules})


def _loss_scale(text: str) -> float | str:
    try:
        return "dynamic" if text.lower() == "dynamic" else flags.positive_number(text)
    except argparse.ArgumentTypeError:
        message = f"must be a positive number or 'dynamic', but got {text!r}"
        raise argparse.ArgumentTypeError(message) from None


_COUNT = flags.integer(1)
_FRACTION = flags.number(0, 1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """How to train. A step is one update of the weights."""

    # The ranks share this many images in a batch, unless `batch_size` is set.
    total_batch_size: ClassVar[int] = 64

    model: str = setting(
        "hrnet_w18_small",
        architectures.parse,
        "a built-in model, FILE.py:NAME or timm/NAME; with weights that name theirs, that one",
        is_fixed=True,
    )
    weights: str | None = setting(
        None, flags.weights, "a file, a run or a name on Hugging Face to start from"
    )
    data: str | None = setting(None, flags.path, "the data set's folder; if unset, the digits")
    train_folder: str | None = setting(
        None, flags.path_in_data, "the training images, where the data leaves a doubt"
    )
    val_folder: str | None = setting(None, flags.path_in_data, "the same for the held-out images")
    val_every: int | None = setting(
        None,
        flags.integer(2),
        "hold out one in so many training images, and no other split",
        is_fixed=True,
    )
    mode: str = setting(
        "graph", flags.one_of(("graph", "eager")), "graph compiles each step; eager does not"
    )
    device: lamina.device = setting(  # noqa: RUF009
        lamina.device("cpu"), flags.device, "such as cpu or cuda:1; cuda gives each rank a GPU"
    )
    workers: int = setting(0, flags.integer(0), "the loader's processes, on each rank")
    seed: int = setting(0, flags.integer(0, 2**64 - 1), "decides all that is random")

    epochs: int = setting(12, _COUNT, "passes over the training images")
    max_steps: int | None = setting(None, _COUNT, "stop at this step, keeping the whole schedule")
    batch_size: int | None = setting(
        None, _COUNT, "images in a batch on each rank; if unset, the ranks share one batch"
    )
    accumulate: int = setting(1, _COUNT, "batches whose gradients are averaged for one step")
    sync_bn: bool = setting(True, flags.boolean, "whether batch norm sees all ranks' images")

    optimizer: str = setting(
        "adamw", flags.one_of(OPTIMIZERS), f"one of {', '.join(OPTIMIZERS)}", is_fixed=True
    )
    lr: float = setting(0.003, flags.positive_number, "the peak learning rate")
    momentum: float = setting(0.9, _FRACTION, "for Adam and AdamW, the first beta")
    eps: float = setting(
        1e-8,
        flags.positive_number,
        "what Adam, AdamW and RMSprop add to their denominator",
        applies=lambda settings: settings.optimizer not in ("sgd", "nesterov"),
    )
    weight_decay: float = setting(0.05, flags.number(0), "the strength of weight decay")
    decay_biases: bool = setting(
        True, flags.boolean, "whether biases and norms' weights decay too", is_fixed=True
    )
    layer_decay: float | None = setting(
        None,
        _FRACTION,
        "each part of the model learns this times as fast as the next",
        is_fixed=True,
    )
    clip_norm: float | None = setting(
        None, flags.positive_number, "scale the gradients down to this joint norm"
    )
    clip_value: float | None = setting(
        None, flags.positive_number, "clamp each element of the gradients to this size"
    )
    ema_decay: float | None = setting(
        None, _FRACTION, "validate a moving average of the weights, with this decay", is_fixed=True
    )

    schedule: str = setting("cosine", flags.one_of(SCHEDULES), f"one of {', '.join(SCHEDULES)}")
    warmup_epochs: float | None = setting(
        None, flags.number(0), "the length of the warm-up; if unset, a tenth of the run"
    )
    warmup_steps: int | None = setting(None, flags.integer(0), "the same, counted in steps")
    warmup_factor: float = setting(0.0, _FRACTION, "the part of lr that the warm-up starts from")
    min_lr: float = setting(
        0.0,
        flags.number(0),
        "where the cosine ends",
        applies=lambda settings: settings.schedule == "cosine",
    )
    decay_epochs: tuple[int, ...] = setting(
        (),
        flags.several(_COUNT),
        "the epochs after which the step schedule drops, such as 8,10",
        applies=lambda settings: settings.schedule == "step",
    )
    decay_rate: float = setting(
        0.1,
        _FRACTION,
        "what each drop multiplies the rate by",
        applies=lambda settings: settings.schedule == "step",
    )

    amp: str = setting(
        "O0", flags.one_of(LEVELS), "mixed precision, from O0 (float32) to O3", is_fixed=True
    )
    amp_dtype: str = setting(
        "float16",
        flags.one_of(("float16", "bfloat16")),
        "the half type: float16 or bfloat16",
        applies=lambda settings: settings.amp != "O0",
        is_fixed=True,
    )
    loss_scale: float | str | None = setting(
        None, _loss_scale, "a number or dynamic; if unset, dynamic for float16", is_fixed=True
    )

    output: str | None = setting(
        None,
        flags.path,
        "the folder for checkpoints and logs; if unset, runs/NAME with --config NAME, or else a "
        "new one such as runs/MODEL; a built-in classifier on the digits needs none",
    )
    val_interval: int | None = setting(
        None, _COUNT, "epochs between validations; if unset, 1, or only the last with no folder"
    )
    log_interval: int = setting(10, _COUNT, "steps between readings of the loss")
    checkpoint_interval: int = setting(
        1000, _COUNT, "steps between checkpoints, besides the one after each epoch"
    )
    keep_best: int = setting(1, _COUNT, "how many of the best epochs to keep")

    def __post_init__(self) -> None:
        if self.warmup_epochs is not None and self.warmup_steps is not None:
            reason = "set either warmup_epochs or warmup_steps, but not both"
            raise ConflictError(reason, "warmup_epochs", "warmup_steps")
        for name in ("val_folder", "val_annotations"):
            if self.val_every is not None and getattr(self.source, name) is not None:
                raise ConflictError(
                    f"set either val_every or {name}, but not both", "val_every", name
                )
        if self.schedule == "step" and not self.decay_epochs:
            raise ConflictError("the step schedule needs decay_epochs, such as 8,10", "schedule")
        if self.schedule == "cosine" and self.min_lr > self.lr:
            reason = f"min_lr is {self.min_lr}, which is more than lr, {self.lr}"
            raise ConflictError(reason, "min_lr", "lr")

    @classmethod
    def rules(cls) -> dict[str, Rules]:
        """Each setting's rules, from the last class that declared them."""
        declared = {
            field.name: field.metadata["rules"]
            for base in reversed(cls.__mro__)
            if dataclasses.is_dataclass(base)
            for field in dataclasses.fields(base)
            if field.metadata
        }
        return {
            field.name: dataclasses.replace(
                declared[field.name], is_optional=type(None) in typing.get_args(field.type)
            )
            for field in dataclasses.fields(cls)
        }

    @property
    def source(self) -> Source:
        """The settings that say where the data is."""
        names = [field.name for field in dataclasses.fields(Source)]
        return Source(**{name: getattr(self, name, None) for name in names})

    def anchored(self) -> Self:
        """The same settings, with paths that hold in any working directory."""
        paths: dict[str, Any] = {}
        for name, rules in self.rules().items():
            if (value := getattr(self, name)) is None:
                continue
            if rules.parser is flags.path_in_data:
                paths[name] = os.path.abspath(within(self.data, value))
            elif (
                rules.parser is flags.path
                or (rules.parser is flags.weights and not pretrained.is_on_hub(value))
                or (name == "model" and architectures.file_of(value))
            ):
                paths[name] = os.path.abspath(value)
        return dataclasses.replace(self, **paths)

    def texts(self) -> dict[str, str]:
        """Every setting, spelled as a flag would be in any working directory."""
        anchored = self.anchored()
        return {name: spelling(getattr(anchored, name)) for name in self.rules()}

    def without_effect(self) -> list[str]:
        """The settings that were changed from their defaults in vain."""
        return [
            name
            for name, rules in self.rules().items()
            if not rules.applies(self) and getattr(self, name) != getattr(type(self), name)
        ]

    def as_yaml(self) -> str:
        """A configuration file with the settings that have an effect."""
        lines = []
        for name, rules in self.rules().items():
            value = getattr(self, name)
            if not rules.applies(self) or value is getattr(type(self), name) is None:
                continue
            text = spelling(value)
            is_plain = isinstance(value, tuple) or re.fullmatch(r"[\w./+-]+(:\d+)?", text)
            lines.append(f"{name}: {text if is_plain else json.dumps(text, ensure_ascii=False)}\n")
        return "".join(lines)


def spelling(value: object) -> str:
    """The text that parses as `value`."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(spelling, value))}]"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
