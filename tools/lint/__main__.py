"""Runs clang-format, ruff, mypy, import-linter and clang-tidy. Any finding fails."""

import argparse
import subprocess
import sys
from pathlib import Path

from tools.lint.clang_tidy import ClangTidy
from tools.lint.imports import check_imports
from tools.lint.sources import find_files

ROOT = Path(__file__).resolve().parents[2]
TOOLCHAIN = Path(sys.prefix)
TYPED_FOLDERS = ("python", "tools")


def run_tool(command: list[str], files: list[Path]) -> bool:
    """Runs a program of the toolchain on `files`, if any, and returns whether it succeeded."""
    if not files:
        return True
    program, *options = command
    return subprocess.run([TOOLCHAIN / "bin" / program, *options, *files], cwd=ROOT).returncode == 0


def lint(files: list[Path], cache: Path, fix: bool) -> dict[str, bool]:
    """Runs each tool on the files of its language, and returns which tools passed."""
    cxx = [file for file in files if file.suffix in (".cc", ".h")]
    python = [file for file in files if file.suffix in (".py", ".pyi")]
    typed = [file for file in python if file.parts[0] in TYPED_FOLDERS]
    is_in_package = any(file.is_relative_to("python/lamina") for file in python)

    clang_format = ["clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"])]
    ruff_check = ["ruff", "check", "--quiet", *(["--fix"] if fix else [])]
    ruff_format = ["ruff", "format", "--quiet", *([] if fix else ["--diff"])]
    mypy = ["mypy", "--follow-imports=silent", "--no-error-summary"]
    return {
        "clang-format": run_tool(clang_format, cxx),
        "ruff check": run_tool(ruff_check, python),
        "ruff format": run_tool(ruff_format, python),
        "mypy": run_tool(mypy, typed),
        "import-linter": not is_in_package or check_imports(ROOT, TOOLCHAIN),
        "clang-tidy": ClangTidy(ROOT, TOOLCHAIN, cache).check(cxx),
    }


def main() -> int:
    """Lints what the command line names, and returns the exit status."""
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="default: everything")
    parser.add_argument("--fix", action="store_true", help="reformat, and apply ruff's safe fixes")
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()

    paths = [path.resolve() for path in args.paths] or [ROOT]
    for path in paths:
        if not path.exists():
            parser.error(f"{path} does not exist")
        if not path.is_relative_to(ROOT):
            parser.error(f"{path} is outside {ROOT}")

    results = lint(find_files(ROOT, paths), args.cache, args.fix)
    failed = [tool for tool, passed in results.items() if not passed]
    print(f"lint: FAILED ({', '.join(failed)})" if failed else "lint: passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
