"""The unmodified timm package, on lamina."""

import json
from pathlib import Path

import pytest

from tests.python.graph.support import run_python

pytestmark = pytest.mark.xdist_group("timm")  # One worker runs them all, and installs it once.

SCRIPT = Path(__file__).with_name("timm_step.py")


@pytest.fixture(scope="module")
def run_with_timm(tmp_path_factory):
    """Runs a script under `--as-torch`. timm is not in the toolchain, since it brings PyTorch."""
    folder = tmp_path_factory.mktemp("timm")
    options = ["--no-deps", "--no-compile", "--retries=1", "--target", folder]
    if (pip := run_python("-m", "pip", "install", *options, "timm==1.0.32")).returncode != 0:
        pytest.skip(f"pip cannot fetch timm: {pip.stderr[-300:]}")

    def run(script, *flags):
        path = f"{folder}:{SCRIPT.parents[3] / 'python'}"
        done = run_python("-m", "lamina", "run", "--as-torch", *flags, script, PYTHONPATH=path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_its_models_train_a_step_with_the_gradients_of_pytorch(run_with_timm, mode):
    results = json.loads(run_with_timm(SCRIPT, "--mode", mode))
    recorded = json.loads(SCRIPT.with_suffix(".json").read_text())
    assert results.keys() == recorded.keys()
    for model, expected in recorded.items():
        assert results[model].keys() == expected.keys()
        for name, values in expected.items():
            tolerance = 1e-4 * values[0] + 1e-7  # Some gradients are zero but for rounding.
            assert results[model][name] == pytest.approx(values, abs=tolerance), (model, name)


def test_the_command_line_trains_its_models(run_with_timm, tmp_path):
    """This one is built for one size of image."""
    commands = [
        f"train --model timm/test_vit --image-size 32 --max-steps 1 --output {tmp_path}",
        f"eval {tmp_path}",
    ]
    script = tmp_path / "script.py"
    script.write_text(f"from lamina._cli import main\nfor c in {commands}: main(c.split())")
    lines = run_with_timm(script).splitlines()
    trained, evaluated = (line for line in lines if line.startswith("top-1 accuracy: "))
    assert trained == evaluated
