"""A run's checkpoints. docs/lamina-train.md describes what they hold."""

import dataclasses
from pathlib import Path
from typing import Any

import lamina
from lamina._cli.training.settings import Settings

LAST = "last.pt"
BEST = "best.pt"
_VERSION = 1
_VERSION_KEY = "lamina_train_version"


@dataclasses.dataclass
class Checkpoint:
    """The content of a checkpoint, and where it came from."""

    path: Path
    content: dict[str, Any]

    @property
    def settings(self) -> dict[str, str]:
        """The saved run's settings, spelled as flags."""
        return dict(self.content["settings"])

    def changes(self, settings: Settings, facts: dict[str, Any]) -> list[str]:
        """How a run differs from the saved one. Raises if it cannot continue that one."""
        changes, rules = [], settings.rules()
        for name, text in settings.texts().items():
            saved = self.settings.get(name, text)
            if saved != text and rules[name].is_fixed:
                raise self._mismatch(name, saved, text)
            if saved != text and name not in ("output", "max_steps"):
                changes.append(f"{name} was {saved}, and is now {text}")
        for name, fact in facts.items():
            if (saved := self.content["facts"].get(name, fact)) != fact:
                raise self._mismatch(name, saved, fact)
        return changes

    def _mismatch(self, name: str, saved: object, present: object) -> ValueError:
        return ValueError(
            f"cannot resume '{self.path}': its run has {name} {saved!s:.200}, but this one has "
            f"{present!s:.200}"
        )


def read(path: Path) -> Checkpoint:
    """Loads a checkpoint, or the last one of a run's folder."""
    file = path / LAST if path.is_dir() else path
    content = lamina.load(file, map_location="cpu")
    if not isinstance(content, dict) or not isinstance(content.get(_VERSION_KEY), int):
        raise ValueError(f"'{file}' was not written by lamina train, so it holds no run to resume")
    if content[_VERSION_KEY] > _VERSION:
        raise ValueError(
            f"'{file}' is from a newer lamina: its run has version {content[_VERSION_KEY]}, and "
            f"this release resumes up to version {_VERSION}"
        )
    return Checkpoint(file, content)


class Keeper:
    """Keeps `last.pt` and `best.pt` in a folder, and `step-N.pt` if more of the best are wanted."""

    def __init__(self, folder: Path, keep_best: int, resumed: Checkpoint | None) -> None:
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
        content = {_VERSION_KEY: _VERSION, **content, "ranking": self._ranking}
        for name in (*names, LAST):
            lamina.save(content, self._folder / name)
        for _, old_step in dropped:
            (self._folder / _numbered(old_step)).unlink(missing_ok=True)


def _numbered(step: int) -> str:
    return f"step-{step}.pt"
