"""The project as packages describe it: its metadata, from pyproject.toml, and its source files.

pip runs this with the user's Python, before it checks that lamina supports that Python.
"""

import fnmatch
import os
import re
import tomllib
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "python/lamina"


def _table() -> Any:
    return tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def _version() -> str:
    source = (PACKAGE / "version.py").read_text("utf-8")
    (version,) = re.findall(r'^__version__: str = "(.+)"$', source, re.MULTILINE)
    return str(version)


def full_name() -> str:
    """Such as "lamina-0.1.0", with which the names of packages begin."""
    return f"{_table()['name']}-{_version()}"


def metadata() -> str:
    """The text of a wheel's METADATA and of a source package's PKG-INFO."""
    project = _table()
    lines = [
        "Metadata-Version: 2.4",
        f"Name: {project['name']}",
        f"Version: {_version()}",
        f"Summary: {project['description']}",
        "Description-Content-Type: text/markdown",
        f"Requires-Python: {project['requires-python']}",
        *(f"Requires-Dist: {needed}" for needed in project["dependencies"]),
    ]
    for extra, requirements in project["optional-dependencies"].items():
        lines.append(f"Provides-Extra: {extra}")
        lines += [f'Requires-Dist: {needed}; extra == "{extra}"' for needed in requirements]
    return "\n".join([*lines, "", (ROOT / project["readme"]).read_text("utf-8")])


def dist_info() -> dict[str, str]:
    """The files of a wheel's .dist-info that do not depend on the build."""
    scripts = "".join(f"{name} = {target}\n" for name, target in _table()["scripts"].items())
    return {"METADATA": metadata(), "entry_points.txt": f"[console_scripts]\n{scripts}"}


def source_files(folder: Path) -> list[Path]:
    """The files in it, without those that .gitignore names and without virtual environments.

    It does not ask git, since a source package has no repository.
    """
    patterns = [line.rstrip("/") for line in (ROOT / ".gitignore").read_text().splitlines()]

    def is_source(path: Path) -> bool:
        names = (path.name, f"/{path.relative_to(ROOT)}")
        is_ignored = any(fnmatch.filter(names, pattern) for pattern in (".git", *patterns))
        return not is_ignored and not (path / "pyvenv.cfg").exists()

    files: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if is_source(Path(parent, name))]
        files += filter(is_source, (Path(parent, name) for name in names))
    return sorted(files)
