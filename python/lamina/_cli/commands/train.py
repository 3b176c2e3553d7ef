"""Train a model, and report how well it does on held-out images."""

import argparse

from lamina._cli.ranks import Ranks
from lamina._cli.training import options
from lamina._cli.training.loop import train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    options.add_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    """Trains and evaluates. The main result is the last line on standard output."""
    task_type, settings, checkpoint = options.resolve(arguments)
    ranks = Ranks(settings.device)
    train(task_type(settings, ranks, checkpoint), checkpoint)
    # Not after an error: the other ranks may be waiting for this one somewhere else.
    ranks.leave()
