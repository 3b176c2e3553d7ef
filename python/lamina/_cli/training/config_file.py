"""Reading a configuration file: a YAML mapping of settings.

Values stay text, for the parsers of the flags. YAML's own types would make a string of `1e-3` and
the number 8 of `010`.
"""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lamina._extras import needed_for
from lamina._text import text_of

if TYPE_CHECKING:
    import yaml

RECIPES = Path(__file__).with_name("recipes")
_MOST_BYTES = 1 << 20


class Given(NamedTuple):
    """A setting's text, and the place to name if it is wrong. A flag has none."""

    text: str
    place: str | None = None


def recipe_names() -> list[str]:
    """The recipes that come with lamina."""
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def locate(name: str) -> Path:
    """The file `name`, or else the recipe of that name."""
    path = Path(name).expanduser()
    if path.exists() and not path.is_dir():
        return path
    if (recipe := name.removesuffix(".yaml")) in recipe_names():
        return RECIPES / f"{recipe}.yaml"
    raise FileNotFoundError(
        f"'{name}' is neither a file nor one of lamina's recipes: {', '.join(recipe_names())}"
    )


def read(path: Path) -> dict[str, Given]:
    """The file's settings, by their names in lower case and with underscores."""
    with needed_for("reading a configuration"):
        import yaml

    try:
        root = yaml.compose(_text(path), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        marks = [mark for mark in (error.context_mark, error.problem_mark) if mark is not None]
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise ValueError(f"'{path}', line {marks[0].line + 1}: not valid YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        raise ValueError(f"'{path}' is not text: it has the byte {error.character:#04x}") from None
    except RecursionError:
        raise ValueError(f"'{path}' is nested too deeply: settings are not nested") from None
    if not isinstance(root, yaml.MappingNode):
        raise ValueError(f"'{path}' has no settings; write one on each line, as in 'epochs: 12'")
    settings: dict[str, Given] = {}
    for key, value in root.value:
        place = f"'{path}', line {key.start_mark.line + 1}"
        name = _flat(key, place).lower().replace("-", "_")
        if name in settings:
            raise ValueError(f"{place}: {name} is set a second time")
        settings[name] = Given(_flat(value, place), place)
    return settings


def _flat(node: "yaml.Node", place: str) -> str:
    if isinstance(node.value, str):
        return node.value.strip()
    if all(isinstance(getattr(item, "value", None), str) for item in node.value):
        return f"[{', '.join(item.value for item in node.value)}]"
    raise ValueError(f"{place}: settings are not nested; start each at the beginning of its line")


def _text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise ValueError(f"'{path}' is no configuration: it has more than {_MOST_BYTES:,} bytes")
    # Editors and web pages put these where YAML wants spaces.
    return text_of(data).replace("\t", " ").replace("\N{NO-BREAK SPACE}", " ")
