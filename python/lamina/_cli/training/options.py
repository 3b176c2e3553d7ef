"""From a command line to settings. Flags override the file, which overrides a resumed run's own."""

import argparse
import difflib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from lamina._cli import flags
from lamina._cli.training import checkpoints, config_file
from lamina._cli.training.checkpoints import Checkpoint
from lamina._cli.training.config_file import Given
from lamina._cli.training.settings import ConflictError, Settings, spelling
from lamina._cli.training.task import Task
from lamina._cli.training.tasks import TASKS

type _Layer = dict[str, Given]
type _Complain = Callable[[str], NoReturn]

# Two ways to say one thing, so setting either overrides both.
_WARM_UP = {"warmup_epochs", "warmup_steps"}


class Request(NamedTuple):
    """What a command line asks for."""

    task_type: type[Task[Any]]
    settings: Settings
    checkpoint: Checkpoint | None


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _models() -> dict[str, type[Task[Any]]]:
    return {model: task for task in TASKS for model in task.models}


def _names() -> list[str]:
    return list({name: None for task in TASKS for name in task.settings_type.rules()})


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Declares a flag for each setting of each task. They stay text until the task is known."""
    parser.set_defaults(complain=parser.error)
    parser.usage = "%(prog)s [--config FILE] [--resume [PATH]] [--SETTING VALUE ...]"
    parser.epilog = f"The models are {', '.join(_models())}."
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="a YAML file of the settings below, which flags override; or one of the recipes "
        + ", ".join(config_file.recipe_names()),
    )
    parser.add_argument(
        "--resume",
        nargs="?",
        const="",
        metavar="PATH",
        help="continue from a checkpoint or a run's folder; by default the output, if it has a run",
    )
    declared: set[str] = set()
    for kind in [Settings] + [task.settings_type for task in TASKS]:
        title = kind.__name__.replace("Settings", " settings").strip().lower()
        group = parser.add_argument_group(title)
        for name, rules in kind.rules().items():
            if name in declared:
                continue
            declared.add(name)
            default = getattr(kind, name)
            suffix = "" if default in (None, ()) else f" (default: {spelling(default)})"
            bare: dict[str, Any] = {"nargs": "?", "const": "true"}
            group.add_argument(
                _flag(name),
                metavar="VALUE",
                help=rules.meaning + suffix,
                **(bare if rules.parser is flags.boolean else {}),
            )


def resolve(arguments: argparse.Namespace) -> Request:
    """Reads the configuration and the checkpoint that the flags name, and merges all three."""
    complain: _Complain = arguments.complain
    texts = {name: getattr(arguments, name) for name in _names()}
    chosen = {name: Given(text) for name, text in texts.items() if text is not None}
    defaults: _Layer = {}
    if arguments.config is not None:
        file = config_file.locate(arguments.config)
        chosen = _merged(config_file.read(file), chosen)
        defaults["output"] = Given(f"runs/{file.stem}")
    if arguments.resume:
        path = Path(arguments.resume).expanduser()
    else:
        fresh = _parsed(defaults | chosen, complain)
        if arguments.resume is None:
            return fresh
        if fresh.settings.output is None:
            complain("argument --resume: needs a path, or --output")
        path = Path(fresh.settings.output, checkpoints.LAST)
        if not path.exists():
            return fresh
    checkpoint = checkpoints.read(path)
    saved = {name: Given(text, f"'{path}'") for name, text in checkpoint.settings.items()}
    saved |= {"output": Given(str(checkpoint.path.parent)), "max_steps": Given("none")}
    return _parsed(_merged(saved, chosen), complain)._replace(checkpoint=checkpoint)


def _merged(lower: _Layer, upper: _Layer) -> _Layer:
    overridden = _WARM_UP if _WARM_UP & upper.keys() else ()
    return {name: given for name, given in lower.items() if name not in overridden} | upper


def _parsed(layer: _Layer, complain: _Complain) -> Request:
    def refuse(name: str, reason: str) -> NoReturn:
        if (place := layer[name].place) is None:
            complain(f"argument {_flag(name)}: {reason}")
        raise ValueError(f"{place}: {name}: {reason}")

    def value(name: str, parse: Callable[[str], Any]) -> Any:
        try:
            return parse(layer[name].text)
        except argparse.ArgumentTypeError as error:
            refuse(name, str(error))

    model = value("model", flags.one_of(_models())) if "model" in layer else Settings.model
    task_type = _models()[model]
    rules = task_type.settings_type.rules()
    for name in layer:
        if name not in _names():
            (nearest,) = difflib.get_close_matches(name, rules, n=1, cutoff=0)
            refuse(name, f"there is no such setting; did you mean {nearest}?")
        if name not in rules:
            refuse(name, f"does not apply to {model}")
    values = {name: value(name, rules[name].parse) for name in layer}
    values["model"] = model
    try:
        return Request(task_type, task_type.settings_type(**values), None)
    except ConflictError as error:
        sources = {layer[name].place or _flag(name): None for name in error.names if name in layer}
        raise ValueError(f"{' and '.join(sources)}: {error}") from None
