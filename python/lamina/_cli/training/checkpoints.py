"""A run's checkpoints. docs/lamina-train.md describes what they hold."""

import dataclasses
import itertools
import json
import re
from pathlib import Path
from typing import Any

import lamina
from lamina._cli.architectures import SOURCE_COPY, file_of
from lamina._cli.saved_run import SavedRun
from lamina._cli.training.settings import Settings
from lamina._run_format import BEST, LAST, VERSION, VERSION_KEY, Description


def changes(saved: SavedRun, settings: Settings, facts: dict[str, Any]) -> list[str]:
    """How a run differs from the saved one. Raises if it cannot continue that one."""

    def mismatch(name: str, before: object, now: object) -> ValueError:
        return ValueError(
            f"cannot resume '{saved.path}': its run has {name} {before!s:.200}, but this one has "
            f"{now!s:.200}"
        )

    found, rules = [], settings.rules()
    for name, text in settings.texts().items():
        before = saved.settings.get(name, text)
        if before != text and rules[name].is_fixed:
            raise mismatch(name, before, text)
        if before != text and name not in ("output", "max_steps"):
            found.append(f"{name} was {before}, and is now {text}")
    for name, fact in facts.items():
        if (before := saved.content["facts"].get(name, fact)) != fact:
            raise mismatch(name, before, fact)
    return found


def new_folder(model: str) -> Path:
    """Makes the first of `runs/MODEL`, `runs/MODEL-2` and so on that does not exist."""
    name = re.sub(r"[^\w.-]", "_", model.rpartition(":" if file_of(model) else "/")[2]).lstrip(".")
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        folder = Path("runs", f"{name}-{number}" if number > 1 else name)
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


def describe(folder: Path, settings: Settings, run: Description, source: Path | None) -> None:
    """Writes what a reader of the folder wants to know, and keeps the file of the user's model."""
    (folder / "config.yaml").write_text(settings.anchored().as_yaml(), "utf-8", "backslashreplace")
    (folder / "description.json").write_text(json.dumps(dataclasses.asdict(run), indent=2) + "\n")
    if source is not None and source.resolve() != (folder / SOURCE_COPY).resolve():
        (folder / SOURCE_COPY).write_bytes(source.read_bytes())


class Keeper:
    """Keeps `last.pt` and `best.pt` in a folder, and `step-N.pt` if more of the best are wanted."""

    def __init__(self, folder: Path, keep_best: int, resumed: SavedRun | None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        is_home = resumed is not None and resumed.path.parent.samefile(folder)
        if (folder / LAST).exists() and not is_home:
            advice = "add --resume to continue it, or " if resumed is None else ""
            raise FileExistsError(
                f"'{folder}' already holds a run; {advice}choose another --output"
            )
        self._folder = folder
        self._keep_best = keep_best
        # Scores and their steps, from the best down.
        self._ranking: list[tuple[float, int]] = []
        if resumed is not None and is_home:
            self._ranking = list(resumed.content["ranking"])

    @property
    def best(self) -> tuple[float, int] | None:
        """The score and the step of `best.pt`."""
        return self._ranking[0] if self._ranking else None

    def save(self, content: dict[str, Any], score: float | None) -> None:
        """Saves the state of a run, with its score if it has just been validated."""
        step, dropped, names = content["step"], [], []
        if score is not None:
            others = [entry for entry in self._ranking if entry[1] != step]
            ranking = sorted([*others, (score, step)], reverse=True)
            self._ranking, dropped = ranking[: self._keep_best], ranking[self._keep_best :]
            if self._keep_best > 1 and (score, step) in self._ranking:
                names.append(_numbered(step))
            if self._ranking[0][1] == step:
                names.append(BEST)
        # In this order, a run that is killed between two files does the rest when it is resumed.
        content = {VERSION_KEY: VERSION, **content, "ranking": self._ranking}
        for name in (*names, LAST):
            lamina.save(content, self._folder / name)
        for _, old_step in dropped:
            (self._folder / _numbered(old_step)).unlink(missing_ok=True)


def _numbered(step: int) -> str:
    return f"step-{step}.pt"
