"""The `lamina` command."""

import argparse
import importlib
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence

import lamina
from lamina._cli import commands, diagnostics, progress


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lamina",
        description="A deep-learning framework that is spelled like PyTorch and compiles graphs.",
        epilog="`lamina COMMAND --help` describes a command. The exit status is 1 for an error, "
        "and 2 for bad usage.",
    )
    parser.add_argument("--version", action="version", version=f"lamina {lamina.__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = subparsers.add_parser(name, help=summary, description=summary)
        module.add_arguments(command)
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns the exit status: 1 for an error, 2 for bad usage."""
    arguments = _parser().parse_args(argv)
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print(f"lamina {arguments.command}: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except diagnostics.Stopped as stop:
        for note in getattr(stop, "__notes__", ()):
            print(f"lamina {arguments.command}: {note}", file=sys.stderr)
        return 128 + stop.signal
    except BrokenPipeError:
        # The reader has had enough. Python would complain when it flushes the output at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as error:
        if arguments.traceback:
            raise
        progress.erase()
        if isinstance(error, diagnostics.SourceError):
            sys.stderr.write(error.excerpt)
        print(f"lamina {arguments.command}: error: {diagnostics.describe(error)}", file=sys.stderr)
        return 1
    return 0
