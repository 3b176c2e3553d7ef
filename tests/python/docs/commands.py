"""The commands of the manual that are not simply run as they are written.

A key is a whole command, or its beginning and "..."; the longest that fits applies. A Python
program is the command "python PAGE-N.py", where N counts the page's programs from 1.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    """With --exhaustive, only `before` and `needs` apply: the command runs as it is written."""

    before: str = ""  # A shell line that makes its input.
    append: str = ""  # Flags that make it short.
    replace: tuple[str, str] = ("", "")  # A part of it, and a smaller or available stand-in.
    covered_by: str = ""  # The test, as file::name, that does the same. It is skipped here.
    needs: str = ""  # What no test can give it. It is always skipped.


_WHEEL = "tests/python/installation/test_wheel.py"
_INSTALLS = Rule(covered_by=f"{_WHEEL}::test_a_plain_install_trains_to_its_accuracy")
_OUTSIDE = "to be outside this test, which it runs"
_PRETRAINED = "tests/python/examples/test_pretrained.py"
_PHOTO = (
    "python -c 'import importlib.resources as r, shutil; "
    """shutil.copy(r.files("sklearn.datasets.images") / "flower.jpg", "photo.jpg")'"""
)
_PHOTOS = (
    "python -c 'from pathlib import Path; from tests.python.vision.image_files import *; "
    """write_colours(Path("photos/train"), 22); write_colours(Path("photos/val"), 2)'"""
)
_FINE_TUNES = Rule(
    before=_PHOTOS,
    replace=("--weights timm/resnet18.a1_in1k", "--model resnet18"),
    append="--max-steps 1",
)

RULES = {
    # Installing
    "./dev wheel": _INSTALLS,
    "venv/bin/lamina train": _INSTALLS,
    "venv/bin/pip install .": _INSTALLS,
    "venv/bin/pip install dist/lamina-*.whl": _INSTALLS,
    "venv/bin/pip install '.[vision]'": Rule(
        covered_by=f"{_WHEEL}::test_an_extra_asks_for_its_packages"
    ),
    'venv/bin/pip install "git+file://$PWD"': Rule(
        covered_by=f"{_WHEEL}::test_a_git_url_gives_the_same_files_and_leaves_no_build_behind"
    ),
    "python3.12 -m venv venv": Rule(append="--without-pip"),
    # Developing
    "./dev test": Rule(needs=_OUTSIDE),
    "./dev run python script.py": Rule(before="echo 'import lamina' > script.py"),
    "./dev run pytest ...": Rule(append="--collect-only"),
    "./dev run pytest tests/python/docs --exhaustive": Rule(needs=_OUTSIDE),
    "./dev run python -m tests.python.graph.differential ...": Rule(replace=("5000", "2")),
    "./dev run python -m tests.python.graph.against_eager ...": Rule(replace=("5000", "2")),
    "./dev run python -m tests.python.program.random_models ...": Rule(replace=("2000", "2")),
    "./dev run python -m tests.python.fuzz.parsers ...": Rule(replace=("600", "0.1")),
    "./dev run python -m tests.python.cli.interruptions ...": Rule(
        covered_by="tests/python/cli/test_train_ranks.py"
        "::test_ranks_that_are_killed_at_random_moments_end_with_the_same_bits"
    ),
    "micromamba create -p ~/pytorch ...": Rule(needs="to install PyTorch in the user's home"),
    "./dev bench": Rule(append="box_iou --runners graph --rounds 1 --seconds 0 --output results"),
    "./dev bench mlp_train ...": Rule(replace=(",jax", ""), append="--rounds 1 --output results"),
    "./dev bench --study models ...": Rule(needs="to install 7 GB of peers"),
    "./dev bench --study decoding": Rule(
        append="int4 --runners graph --tables speed --rounds 1 --seconds 0 --output results"
    ),
    "./dev bench --study attention": Rule(
        append="--runners graph --rounds 1 --seconds 0 --output results"
    ),
    "./dev bench --study start": Rule(append="--rounds 1 --output results"),
    "./dev bench --study depth": Rule(append="lstm_loop --rounds 1 --output results"),
    "./dev bench --study memory": Rule(append="mlp_train --runners graph --output results"),
    "./dev run python -m tools.bench.distributed --torch-python ...": Rule(
        replace=("--torch-python ~/pytorch/bin/python", "")
    ),
    "./dev run python -m tools.bench.scaling": Rule(append="--image-size 32"),
    "PYTHON=/path/to/python3.12 tools/gpu-check lamina-*.whl": Rule(needs="a GPU"),
    # Using
    "lamina train --model mask_rcnn_small": Rule(append="--max-steps 2 --min-size 64"),
    "./dev bazel run //examples/cpp:run_program ...": Rule(
        covered_by="tests/python/program/test_program_files.py"
        "::test_its_own_kernels_are_used_where_they_suit"
    ),
    "./dev train ...": Rule(append="--epochs 1"),
    "./dev run lamina train --weights ...": _FINE_TUNES,
    "lamina train --weights ...": _FINE_TUNES,
    "lamina train --model resnet18 --data photos ...": Rule(before=_PHOTOS),
    "lamina train": Rule(append="--max-steps 2"),
    "./dev run python -m tools.bench.loader --torch-python ...": Rule(
        replace=("--torch-python ~/pytorch/bin/python --images 256", "--only lamina --images 16")
    ),
    "./dev run python -m tools.bench.photos --torch-python ...": Rule(
        replace=("--torch-python ~/pytorch/bin/python", "--batches 1 --rounds 1")
    ),
    "./dev run python examples/classify_image.py photo.jpg": Rule(
        before=_PHOTO, covered_by=f"{_PRETRAINED}::test_the_classifier_names_a_photograph"
    ),
    "./dev run python examples/generate_text.py ...": Rule(
        covered_by=f"{_PRETRAINED}::test_greedy_text_is_that_of_transformers"
    ),
}


def key_for(command):
    """The key that applies, or None."""
    fitting = [key for key in RULES if key.endswith("...") and f"{command} ".startswith(key[:-3])]
    return command if command in RULES else max(fitting, key=len, default=None)
