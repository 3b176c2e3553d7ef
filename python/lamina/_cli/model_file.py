"""Takes a model from the user's Python: `FILE.py:NAME` or `PACKAGE:NAME`."""

import ast
import importlib
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from lamina import nn
from lamina.compiler._module import CompiledModule
from lamina.program._call import FunctionModule, Invoke, invoke_plainly


def _package_of(folder: Path, source: bytes) -> str:
    """The package that a file in this folder belongs to, if any. It is made importable."""
    is_relative = any(getattr(node, "level", 0) for node in ast.walk(ast.parse(source)))
    if not (is_relative or (folder / "__init__.py").is_file()):
        return ""
    root = next((each for each in folder.parents if not (each / "__init__.py").is_file()), folder)
    sys.path.insert(0, str(root))
    return ".".join(folder.relative_to(root).parts)


def _import(where: str, home: Path | None) -> ModuleType:
    if not where.endswith(".py"):
        sys.path.append("")
        return importlib.import_module(where)
    path = Path(where)
    # Under the name that was typed, which is then the one in the IR and in a program's errors.
    code = compile(source := path.read_bytes(), where, "exec")
    folder = (home or path).resolve().parent
    package = _package_of(folder, source)
    # As for a script, the files beside it can be imported.
    sys.path.insert(0, str(folder))
    name = path.stem if path.stem not in sys.modules else f"_{path.stem}_model"
    sys.modules[name] = module = ModuleType(name)
    module.__file__, module.__package__ = str(path.absolute()), package
    exec(code, vars(module))
    return module


def _invoker_at(file: str, name: str) -> Invoke:
    """Calls a model as if from the line that defines it, since a `Sequential` has no other line."""
    places = [
        node
        for statement in ast.parse(Path(file).read_bytes()).body
        for node in (statement, *ast.iter_child_nodes(statement))
        if name in (getattr(node, "name", None), getattr(node, "id", None))
    ]
    if not places:
        return invoke_plainly
    tree = ast.parse("lambda model, args, kwargs: model(*args, **kwargs)", mode="eval")
    for node in ast.walk(tree):
        ast.copy_location(node, places[0])
    invoke: Invoke = eval(compile(tree, file, "eval"), {})
    return invoke


def _is_factory(value: Any, has_inputs: bool) -> bool:
    """Whether it is a class, or a function that can only be there to make the model."""
    if inspect.isfunction(value):
        return has_inputs and not inspect.signature(value).parameters
    return inspect.isclass(value)


def find(where: str, name: str, home: Path | None = None) -> tuple[ModuleType, Any]:
    """Runs a file or imports a package. Gives it, and what it has under the name.

    A file that is a copy of `home` imports the neighbours of that.
    """
    module = _import(where, home)
    value: Any = module
    for part in name.split("."):
        if not hasattr(value, part):
            own = [
                key
                for key, each in vars(module).items()
                if isinstance(each, nn.Module) or getattr(each, "__module__", "") == module.__name__
            ]
            raise ValueError(f"{where} has no '{name}'; it defines {', '.join(own) or 'nothing'}")
        value = getattr(value, part)
    return module, value


def load(model: str, has_inputs: bool) -> tuple[nn.Module, Invoke]:
    """The model, and how to call it."""
    where, _, name = model.rpartition(":")
    module, value = find(where, name)
    if _is_factory(value, has_inputs):
        try:
            inspect.signature(value).bind()
        except TypeError as error:
            raise ValueError(
                f"{name} must need no arguments ({error}); or name an instance, as in "
                f"`model = {name}(...)`"
            ) from None
        value = value()
    invoke = _invoker_at(where, name.partition(".")[0]) if where.endswith(".py") else invoke_plainly
    if isinstance(value, nn.Module):
        return value._orig_mod if isinstance(value, CompiledModule) else value, invoke
    if not callable(value):
        raise ValueError(
            f"{name} must be a function, a module or a module's class, but is of type "
            f"{type(value).__name__}"
        )
    return FunctionModule(value, vars(module)), invoke
