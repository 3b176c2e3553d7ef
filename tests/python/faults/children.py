"""Runs a test's function in a new interpreter, where a crash or a hang is only a failure."""

import json
import os
import subprocess
import sys
from pathlib import Path

import lamina

ROOT = Path(__file__).resolve().parents[3]
PATIENCE = 600  # Seconds. It is there for hangs, and leaves room for a busy machine.

_MAIN = """
import json, runpy, sys
print(json.dumps(runpy.run_path(sys.argv[1])[sys.argv[2]](*json.loads(sys.argv[3]))))
"""


def start(function, *arguments, **variables):
    path = os.pathsep.join([str(Path(lamina.__file__).parents[1]), str(ROOT)])
    variables = {name: str(value) for name, value in variables.items()}
    call = [function.__code__.co_filename, function.__name__, json.dumps(arguments)]
    return subprocess.Popen(
        [sys.executable, "-X", "faulthandler", "-c", _MAIN, *call],
        env=os.environ | {"PYTHONPATH": path} | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def result_of(child):
    """What its function has returned."""
    try:
        output, errors = child.communicate(timeout=PATIENCE)
    finally:
        child.kill()
    assert child.returncode == 0, errors[-4000:]
    return json.loads(output.splitlines()[-1])


def in_child(function, *arguments, **variables):
    return result_of(start(function, *arguments, **variables))
