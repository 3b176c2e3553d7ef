import codecs
from pathlib import Path

import pytest

from lamina._cli import main
from lamina._cli.training.config_file import recipe_names
from tests.python.cli.training_fixtures import request_for

pytestmark = pytest.mark.usefixtures("stripes")

CLEAN = """\
# Pour les données d'été
lr: 0.001
sync_bn: false
amp: O2
epochs: 10
schedule: step
decay_epochs: [8, 9]
data: données
"""


def settings_of(content, *flags):
    Path("run.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return request_for("--config", "run.yaml", *flags).settings


def test_settings_that_conflict_are_named_with_their_places():
    with pytest.raises(ValueError, match=r"^'run\.yaml', line 2 and --lr: min_lr is 0\.5, which"):
        settings_of("schedule: cosine\nmin_lr: 0.5", "--lr", "0.1")


def test_flags_override_the_file():
    settings = settings_of(
        CLEAN + "warmup_epochs: 2", "--lr", "0.5", "--sync-bn", "--warmup-steps", "7"
    )
    assert (settings.lr, settings.sync_bn, settings.amp, settings.data) == (
        0.5,
        True,
        "O2",
        "données",
    )
    assert (settings.warmup_epochs, settings.warmup_steps) == (None, 7)
    assert (settings.decay_epochs, settings.output) == ((8, 9), "runs/run")
    assert settings_of(CLEAN, "--data", "none").data is None


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n\n"),
        CLEAN.replace(": ", ":\t"),
        CLEAN.replace(": ", ":\N{NO-BREAK SPACE}"),
        f"---\n{CLEAN}...\n",
        "\n".join(f"  {line}" for line in reversed(CLEAN.splitlines())),
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("0.001", '"1E-3"  # The peak.'),
        CLEAN.replace("10", "010"),
        CLEAN.replace("false", "False"),
        CLEAN.replace("false", "off"),
        CLEAN.replace("sync_bn", "Sync-BN").replace("O2", "o2"),
        CLEAN.replace(" [8, 9]", "\n  - 8\n  - 9"),
        CLEAN.replace("[8, 9]", "8,9"),
        CLEAN + "clip_norm:\nema_decay: null\nloss_scale: None\nmax_steps: ~",
    ],
    ids=lambda _: "",
)
def test_a_file_as_people_save_it(saved):
    assert settings_of(saved) == settings_of(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("lr: 1\nweigth_decay: 0", "line 2: weigth_decay: there is no such .* mean weight_decay"),
        ("data_dir: x", "did you mean data"),
        ("lr: 0,001", "line 1: lr: must be a positive number, but got '0,001'"),
        ("lr:", "lr: must be a positive number, but got ''"),
        ("epochs: 2.5", "epochs: must be a whole number"),
        ("sync_bn: maybe", "must be true or false"),
        ("image_size: 100", "must be a multiple of 32"),
        ("auto_augment: randaug-q7", "as in 'randaug-m7-mstd0.5', but got 'randaug-q7'"),
        ("lr: 1\nlr: 2", "line 2: lr is set a second time"),
        ("optimizer:\n  lr: 1", "line 1: settings are not nested"),
        ("lr: 1\nepochs:3\nseed: 1", "line 2: not valid YAML"),
        ('data: "C:\\images"', "line 1: not valid YAML: .*unknown escape"),
        ("lr = 1", "has no settings"),
        ("", "has no settings"),
        (b"\x89PNG\0\0", "is not text"),
        ("lr: " + "[" * 5000, "nested too deeply"),
        ("#" * (2 << 20), "more than 1,048,576 bytes"),
        ("schedule: step", "needs decay_epochs"),
        ("warmup_steps: 1\nwarmup_epochs: 1", "but not both"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named(content, message):
    with pytest.raises(ValueError, match=message):
        settings_of(content)


def test_a_file_runs_no_code():
    with pytest.raises(ValueError, match="must be a whole number"):
        settings_of("seed: !!python/object/apply:os.mkdir [made]")
    assert not Path("made").exists()


@pytest.mark.parametrize("recipe", recipe_names())
def test_a_printed_configuration_can_be_used_again(recipe):
    settings = request_for("--config", recipe, "--data", "a: #b", "--device", "cpu:1").settings
    assert settings_of(settings.as_yaml()) == settings
    assert not settings.without_effect()


def test_a_list_of_devices_is_printed_as_it_is_read():
    settings = request_for("--model", "mask_rcnn_small", "--devices", "cpu,cpu:1").settings
    assert settings_of(settings.as_yaml()).devices == settings.devices


def test_a_setting_of_another_task_is_refused():
    with pytest.raises(ValueError, match="line 2: mixup: does not apply to mask_rcnn_small"):
        settings_of("model: mask_rcnn_small\nmixup: 0.2")


def test_a_missing_file_lists_the_recipes(capsys):
    assert main(["train", "--config", "hrnet"]) == 1
    assert "neither a file nor one of lamina's recipes: hrnet_w32" in capsys.readouterr().err
