"""Parsers for the values of flags."""

import argparse
import contextlib
import math
import os
from collections.abc import Callable, Collection

import lamina

_TRUTH = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


def integer(least: int, most: float = math.inf) -> Callable[[str], int]:
    """A parser of whole numbers in a range."""

    def parse(text: str) -> int:
        with contextlib.suppress(ValueError):
            if least <= (value := int(text)) <= most:
                return value
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise argparse.ArgumentTypeError(f"must be a whole number {bounds}, but got {text!r}")

    return parse


def positive_number(text: str) -> float:
    """Parses a finite number above zero."""
    with contextlib.suppress(ValueError):
        if 0 < (value := float(text)) < math.inf:
            return value
    raise argparse.ArgumentTypeError(f"must be a positive number, but got {text!r}")


def number(least: float, most: float = math.inf) -> Callable[[str], float]:
    """A parser of finite numbers in a range."""

    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if least <= (value := float(text)) <= most and math.isfinite(value):
                return value
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise argparse.ArgumentTypeError(f"must be a number {bounds}, but got {text!r}")

    return parse


def boolean(text: str) -> bool:
    """Parses true or false, in any of their usual spellings."""
    if text.lower() not in _TRUTH:
        raise argparse.ArgumentTypeError(f"must be true or false, but got {text!r}")
    return _TRUTH[text.lower()]


def one_of(choices: Collection[str]) -> Callable[[str], str]:
    """A parser of names, in upper or lower case."""

    def parse(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.lower():
                return choice
        raise argparse.ArgumentTypeError(f"must be one of {', '.join(choices)}, but got {text!r}")

    return parse


def several[T](parse_one: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    """A parser of lists, such as `8,10` or `[8, 10]`."""
    return lambda text: tuple(map(parse_one, text.strip("[]()").replace(",", " ").split()))


def path(text: str) -> str:
    """Parses the name of a file or folder, which may start with `~`."""
    if not text or "\0" in text:
        raise argparse.ArgumentTypeError(f"must be a path, but got {text!r}")
    return os.path.expanduser(text)


def path_in_data(text: str) -> str:
    """Parses a path that may also be relative to the data's folder."""
    return path(text)


def weights(text: str) -> str:
    """Parses a path, or the name of a model on Hugging Face."""
    return path(text)


def device(text: str) -> lamina.device:
    """Parses the name of a device that this machine has."""
    try:
        chosen = lamina.device(text)
    except RuntimeError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if chosen.type == "meta":
        raise argparse.ArgumentTypeError("'meta' holds no values, so nothing can run on it")
    if chosen.type == "cuda" and (chosen.index or 0) >= (count := lamina.cuda.device_count()):
        raise argparse.ArgumentTypeError(f"there is no '{text}': lamina finds {count} GPUs")
    return chosen
