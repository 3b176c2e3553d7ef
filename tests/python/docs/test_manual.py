"""Runs every command and program in README.md and docs/, and checks the rest against the code.

Each page has a scratch folder that links to the checkout's files. Its blocks run there in order:

- each line of a `sh` block is a command, which must succeed; commands.py lists the exceptions;
- a block whose first line is a comment such as `# model.py` is written to that file;
- any other Python block that starts with an import is a program, which must succeed.
"""

import ast
import itertools
import os
import re
import subprocess

import pytest

from lamina._cli import main
from tests.python.docs.commands import RULES, Rule, key_for
from tests.python.docs.pages import PAGES, ROOT, blocks_of, prose_of

# CI runs as root, and may have fewer cores than a command has ranks.
_ANY_MACHINE_FOR_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def steps_of(page):
    """Pairs of the files to write first, by name, and a command."""
    numbers, files = itertools.count(1), {}
    for block in blocks_of(page):
        commands = block.commands
        if block.file_name:
            files, commands = files | {block.file_name: block.text}, []
        elif block.is_program:
            name = f"{page.stem}-{next(numbers)}.py"
            files, commands = files | {name: block.text}, [f"python {name}"]
        for command in commands:
            yield files, command
            files = {}


def run(command, folder, as_written):
    rule = RULES.get(key_for(command), Rule())
    if rule.needs:
        pytest.skip(f"`{command}` needs {rule.needs}")
    if not as_written:
        if rule.covered_by:
            pytest.skip(f"`{command}` is left to {rule.covered_by}")
        command = f"{command.replace(*rule.replace)} {rule.append}"
    # The pages share a kernel cache. One command empties it, so it must not be the developer's.
    cache = folder.parent / "cache-of-the-manual"
    environment = os.environ | {"LAMINA_CACHE_DIR": str(cache), "PWD": str(folder)}
    environment |= _ANY_MACHINE_FOR_MPI
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", f"{rule.before}\n{command}"],
        cwd=folder,
        env={name: value for name, value in environment.items() if "PYTEST_" not in name},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}"


@pytest.mark.parametrize("page", [p for p in PAGES if any(steps_of(p))], ids=lambda page: page.stem)
def test_the_commands_work(page, tmp_path, subtests, request):
    for name in {"dist", ".git", *(path.name for path in ROOT.glob("[!.]*"))} - {"runs"}:
        (tmp_path / name).symlink_to(ROOT / name)
    for files, command in steps_of(page):
        for name, text in files.items():
            (tmp_path / name).unlink(missing_ok=True)  # It may be a link to a real file.
            (tmp_path / name).write_text(text)
        with subtests.test(command):
            run(command, tmp_path, as_written=request.config.getoption("exhaustive"))


@pytest.mark.parametrize("key", RULES)
def test_a_rule_is_about_real_commands_and_tests(key):
    commands = [text for page in PAGES for _, text in steps_of(page) if key_for(text) == key]
    assert commands and all(RULES[key].replace[0] in command for command in commands)
    if RULES[key].covered_by:
        file, _, name = RULES[key].covered_by.partition("::")
        assert f"def {name}(" in (ROOT / file).read_text()


@each_page
def test_no_block_escapes(page):
    assert "```" not in prose_of(page)
    for block in blocks_of(page):
        if block.language == "python":
            ast.parse(block.text, page.name)
        elif not block.commands:
            assert not re.search(r"^(\$ |\./dev |pip |mpirun )", block.text, re.MULTILINE), block


def test_an_excerpt_is_in_the_file_that_its_first_line_names():
    blocks = [block.text for page in PAGES for block in blocks_of(page)]
    excerpts = [re.fullmatch(r"(?:#|//) (\w+/[\w/]+\.\w+)\n(.*)", text, re.S) for text in blocks]
    assert any(excerpts)
    for path, text in (excerpt.groups() for excerpt in excerpts if excerpt):
        assert text in (ROOT / path).read_text(), path


@each_page
def test_the_commands_in_the_text_exist_with_their_flags(page, capsys):
    for name, rest in re.findall(r"`lamina ([a-z]+)([^`]*)`", prose_of(page)):
        with pytest.raises(SystemExit, match=r"^0$"):
            main([name, "--help"])
        flags = r"(?<![\w-])--[a-z][\w-]*"
        assert set(re.findall(flags, rest)) <= set(re.findall(flags, capsys.readouterr().out))


@each_page
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor and target.suffix == ".md":
            titles = re.findall(r"^#+ (.*)$", prose_of(target), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchor in anchors, f"{path}#{anchor}"
