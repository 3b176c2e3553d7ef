"""`./dev bench` with a script in place of every runner."""

import json
import sys

import pytest

from tools.bench.__main__ import main

# Logs each run, fills the cache as a compiler would, and answers from answers.json.
PRETENDER = """
import json, os, pathlib, sys
here, runner = pathlib.Path(__file__).parent, sys.argv[3]
with open(here / "runs.log", "a") as log:
    print(json.dumps([sys.argv[3:], dict(os.environ)]), file=log)
if runner == "torch-compile":
    pathlib.Path(os.environ["TORCHINDUCTOR_CACHE_DIR"], "kernel").touch()
answer = json.loads((here / "answers.json").read_text())[runner]
if isinstance(answer, str):
    sys.exit(answer)
print("a remark", json.dumps(answer), sep="\\n")
"""


def figures(median_ms, **others):
    usual = {"checksum": 1.0, "first_three_calls_s": 2.0, "peak_mib": 300, "setup_mib": 200}
    return usual | {"median_ms": median_ms, "foreign_cores": 0, "cold": True} | others


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{sys.executable} -S\n{text}")
    path.chmod(0o755)
    return path


class Bench:
    """The command line, with one script for every framework."""

    def __init__(self, folder):
        self.python = write_script(folder / "bin/python", PRETENDER)
        self.output = folder / "results"
        times = {
            "graph": 2,
            "eager": 20,
            "torch": 10,
            "torch-tuned": 8,
            "torch-compile": 6,
            "jax": 5,
            "onnxruntime": 4,
            "openvino": 3,
        }
        self.answers = {runner: figures(ms) for runner, ms in times.items()}

    def __call__(self, *arguments):
        self.python.with_name("answers.json").write_text(json.dumps(self.answers))
        named = [f"--torch-python={self.python}", f"--jax-python={self.python}"]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "executable", str(self.python))
            return main([*named, f"--output={self.output}", *arguments])

    def runs(self):
        return list(map(json.loads, self.python.with_name("runs.log").read_text().splitlines()))

    def results(self, study="speed"):
        return json.loads((self.output / f"{study}.json").read_text())["results"]
