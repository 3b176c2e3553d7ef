"""Checks the package's imports against the contracts in pyproject.toml, with import-linter."""

import graphlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, output


class Acyclic(Contract):
    """No cycle among modules. Imports in functions and for type checkers count too."""

    def check(self, graph: ImportGraph, verbose: bool, **options: object) -> ContractCheck:
        imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}
        try:
            graphlib.TopologicalSorter(imports).prepare()
        except graphlib.CycleError as error:
            return ContractCheck(kept=False, metadata={"cycle": error.args[1][::-1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check: ContractCheck) -> None:
        output.print_error(" -> ".join(check.metadata["cycle"]))


def check_imports(root: Path, toolchain: Path) -> bool:
    """Prints the contracts that are broken, and returns whether all are kept."""
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "lamina")
        junk = shutil.ignore_patterns("*.so", "__pycache__")
        shutil.copytree(root / "python" / "lamina", package, ignore=junk)
        # The linter knows only .py files, and would take the extension for a name in `lamina`.
        for stub in package.glob("_C/*.pyi"):
            stub.with_suffix(".py").touch()
        result = subprocess.run(
            [toolchain / "bin" / "lint-imports", "--no-cache", "--no-logo"],
            cwd=root,
            env=os.environ | {"PYTHONPATH": folder},
            stdout=subprocess.PIPE,
            text=True,
        )
    if result.returncode != 0:
        print(result.stdout)
    return result.returncode == 0
