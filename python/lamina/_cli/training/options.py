"""From a command line to settings. Flags override the file, which overrides a resumed run's own."""

import argparse
import difflib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from lamina._cli import architectures, flags, pretrained, saved_run
from lamina._cli.architectures import Architecture
from lamina._cli.saved_run import SavedRun
from lamina._cli.text import printable
from lamina._cli.training import config_file
from lamina._cli.training.config_file import Given
from lamina._cli.training.settings import ConflictError, Settings, spelling
from lamina._cli.training.task import Task
from lamina._cli.training.tasks import TASKS
from lamina._run_format import LAST
from lamina.vision.models._registry import CLASSIFIERS, DETECTORS

type _Layer = dict[str, Given]
type _Complain = Callable[[str], NoReturn]

# Two ways to say one thing, so setting either overrides both.
_WARM_UP = {"warmup_epochs", "warmup_steps"}


class Request(NamedTuple):
    """What a command line asks for."""

    task_type: type[Task[Any]]
    settings: Settings
    checkpoint: SavedRun | None


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _names() -> list[str]:
    return list({name: None for task in TASKS.values() for name in task.settings_type.rules()})


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Declares a flag for each setting of each task. They stay text until the task is known."""
    parser.set_defaults(complain=parser.error)
    parser.usage = "%(prog)s [--config FILE] [--resume [PATH]] [--SETTING VALUE ...]"
    parser.epilog = f"The built-in models are {', '.join(CLASSIFIERS | DETECTORS)}."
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
    for kind in dict.fromkeys([Settings] + [task.settings_type for task in TASKS.values()]):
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
    elif arguments.resume is None:
        return _parsed(defaults | chosen, complain, None)
    else:
        output = (defaults | chosen).get("output", Given("none")).text
        if (folder := Settings.rules()["output"].parse(output or "none")) is None:
            complain("argument --resume: needs a path, or --output")
        if not (path := Path(folder, LAST)).exists():
            return _parsed(defaults | chosen, complain, None)
    checkpoint = saved_run.read(path, (LAST,))
    saved = {name: Given(text, f"'{path}'") for name, text in checkpoint.settings.items()}
    saved |= {"output": Given(str(checkpoint.path.parent)), "max_steps": Given("none")}
    return _parsed(_merged(saved, chosen), complain, checkpoint)


def _merged(lower: _Layer, upper: _Layer) -> _Layer:
    overridden = _WARM_UP if _WARM_UP & upper.keys() else ()
    return {name: given for name, given in lower.items() if name not in overridden} | upper


def _model_of(weights: str) -> str:
    model = pretrained.read(weights).model or Settings.model
    if architectures.file_of(model) is not None:
        raise ValueError(
            f"'{weights}' is for the model {printable(model)}, and --weights runs no code; "
            "name that file with --model"
        )
    return architectures.parse(model)


def _parsed(layer: _Layer, complain: _Complain, resumed: SavedRun | None) -> Request:
    def refuse(name: str, reason: str) -> NoReturn:
        if (place := layer[name].place) is None:
            complain(f"argument {_flag(name)}: {reason}")
        raise ValueError(f"{place}: {name}: {reason}")

    def value(name: str, parse: Callable[[str], Any]) -> Any:
        try:
            return parse(layer[name].text)
        except argparse.ArgumentTypeError as error:
            refuse(name, str(error))

    shared = Settings.rules()
    given = {
        name: value(name, shared[name].parse) for name in ("model", "weights") if name in layer
    }
    model, weights = given.get("model"), given.get("weights")
    if model is None:
        model = Settings.model if weights is None else _model_of(weights)
    elif "weights" not in layer and model.startswith(architectures.TIMM) and "." in model:
        weights = model  # What follows the dot names weights, as in timm/resnet18.a1_in1k.
        layer = layer | {"weights": Given(weights)}
    is_own_file = architectures.file_of(model) is not None
    finds = resumed.description.finds if resumed and is_own_file else Architecture(model).finds
    task_type = TASKS[finds]
    if weights is not None:
        layer = {name: Given(text) for name, text in task_type.fine_tuning.items()} | layer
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
        return Request(task_type, task_type.settings_type(**values), resumed)
    except ConflictError as error:
        sources = {layer[name].place or _flag(name): None for name in error.names if name in layer}
        raise ValueError(f"{' and '.join(sources)}: {error}") from None
