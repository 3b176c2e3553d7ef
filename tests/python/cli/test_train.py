import inspect
import itertools
import re
import subprocess
import sys

import pytest

import lamina
from lamina._cli import main
from lamina._cli.ranks import Ranks
from lamina._cli.training.feed import Feed
from lamina._cli.training.schedule import Schedule
from lamina._cli.training.trainer import Trainer
from lamina.vision import models
from lamina.vision.models._registry import CLASSIFIERS, DETECTORS
from tests.python.cli.training_fixtures import request_for
from tests.python.vision.cifar_files import write_cifar
from tests.python.vision.image_files import write_colours


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "lamina", *arguments], capture_output=True, text=True
    )


def trainer(folder, *flags, steps=3):
    """A trainer, and the batches of its first steps."""
    task_type, settings, _ = request_for("--data", folder, "--batch-size", "12", *flags)
    task = task_type(settings, Ranks(settings.device))
    return Trainer(task), list(itertools.islice(Feed(task), steps))


def weights(trainer):
    return lamina.cat([each.detach().float().flatten() for each in trainer.model.parameters()])


def first_update(folder, *flags):
    """What one step of plain SGD at a rate of 1 subtracts: the gradient."""
    plain = ("--model", "linear", "--optimizer", "sgd", "--weight-decay", "0")
    subject, (batches,) = trainer(folder, *plain, *flags, steps=1)
    before = weights(subject)
    subject.step(batches, lr=1)
    return before - weights(subject)


def test_version():
    assert command("--version").stdout == f"lamina {lamina.__version__}\n"


@pytest.mark.parametrize("flags", [[], ["--amp", "O2", "--device", "cpu:1"]])
def test_it_learns_and_reports(stripes, flags):
    result = command("train", "--data", stripes, "--batch-size", "12", "--epochs", "10", *flags)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[-1] == "top-1 accuracy: 100.00%"
    assert re.search(r"epoch 10/10: 100%.* images/s, loss \d\.\d{3}", result.stderr)


def test_it_needs_nothing_but_numpy(stripes):
    program = """
import sys
sys.modules.update(dict.fromkeys(["PIL", "yaml", "tensorboard", "tqdm", "sklearn", "ml_dtypes"]))
from lamina._cli import main
flags = ["train", "--model", "resnet18", "--max-steps", "1", "--output", "run"]
print(main(flags), main(["train", "--config", "hrnet_w32"]))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.splitlines()[-1] == "0 1", result.stderr
    assert "writes no logs, since writing TensorBoard's logs needs the module" in result.stderr
    assert "reading a configuration needs the module yaml" in result.stderr


def test_each_step_is_one_graph_run_that_compiles_nothing_and_matches_eager_mode(stripes):
    options = ("--clip-norm", "5", "--clip-value", "1", "--ema-decay", "0.9", "--mixup", "1")
    graph, steps = trainer(stripes, *options)
    eager, _ = trainer(stripes, *options, "--mode", "eager")
    for step, batches in enumerate(steps):
        before, lr = lamina.compiler.stats(), 0.0007 * (step + 1)
        (losses,) = graph.step(batches, lr)
        change = {name: count - before[name] for name, count in lamina.compiler.stats().items()}
        assert (change["graphs_run"], change["fallbacks"]) == (1, 0)
        if step > 0:
            assert change["graphs_compiled"] == change["kernels_compiled"] == 0
            assert change["eager_ops"] == 0
        # Adam's first steps magnify the rounding of gradients that are nearly zero.
        expected = eager.step(batches, lr)[0]["loss"].item()
        assert losses["loss"].item() == pytest.approx(expected, rel=1e-2 if step else 1e-5)


@pytest.mark.parametrize(
    ("flags", "rates"),
    [
        ("--warmup-steps 2", [0.5, 1, 1, 0.853553, 0.5, 0.146447]),
        (
            "--warmup-epochs 1 --warmup-factor 0.5 --min-lr 0.5",
            [0.75, 1, 1, 0.926777, 0.75, 0.573223],
        ),
        ("--schedule step --decay-epochs 1,2", [1, 1, 0.1, 0.1, 0.01, 0.01]),
        ("--schedule constant --warmup-steps 4", [0.25, 0.5, 0.75, 1, 1, 1]),
    ],
)
def test_schedules(flags, rates):
    schedule = Schedule(request_for("--lr", 1, "--epochs", 3, *flags.split()).settings, 2)
    assert list(map(schedule, range(6))) == pytest.approx(rates, abs=1e-6)


def test_accumulated_batches_make_the_update_of_one_large_batch(stripes):
    accumulated = first_update(stripes, "--batch-size", "4", "--accumulate", "3")
    lamina.testing.assert_close(accumulated, first_update(stripes))


@pytest.mark.parametrize("scale", [[], ["--loss-scale", "1024"]])
def test_clipping_acts_on_the_true_gradients(stripes, scale):
    gradient = first_update(stripes)
    assert gradient.norm() > 0.5 and gradient.max() > 0.01
    by_norm = first_update(stripes, "--clip-norm", "0.5", *scale)
    lamina.testing.assert_close(by_norm, gradient * 0.5 / gradient.norm())
    by_value = first_update(stripes, "--clip-value", "0.01", *scale)
    lamina.testing.assert_close(by_value, gradient.clamp(-0.01, 0.01))


def test_the_average_is_in_float32_and_its_decay_is_ramped_in(stripes):
    flags = ("--model", "tiny", "--ema-decay", "0.2", "--amp", "O2", "--loss-scale", "8")
    subject, steps = trainer(stripes, *flags)
    expected = 0
    for batches, decay in zip(steps, [0, 2 / 11, 0.2], strict=True):
        subject.step(batches, lr=0.01)
        expected = decay * expected + (1 - decay) * subject.model[0].weight.detach().float()
    assert subject.model[0].weight.dtype is lamina.float16
    lamina.testing.assert_close(subject.result[0].weight.detach(), expected)


def test_groups_of_parameters(stripes):
    flags = ("--model", "tiny", "--decay-biases", "no", "--layer-decay", "0.5", "--momentum", "0.8")
    subject, steps = trainer(stripes, *flags)
    subject.step(steps[0], lr=1)
    groups = subject.optimizer.param_groups
    found = [(len(group["params"]), group["lr"], group["weight_decay"]) for group in groups]
    assert found == [(1, 0.25, 0.05), (2, 0.5, 0), (1, 1, 0.05), (1, 1, 0)]
    assert groups[0]["betas"][0] == 0.8


@pytest.mark.parametrize(
    "flags",
    [
        "--optimizer adam --amp O1 --amp-dtype bfloat16",
        "--optimizer nesterov --lr 0.02 --amp O3 --loss-scale 64",
        "--optimizer rmsprop --mode eager --image-size 32 --interpolation bicubic",
        "--crop-scale 0.9 --center-crop 0.95 --color-jitter 0.1 --cutmix 0.1",
    ],
)
def test_other_settings_learn_too(train, flags):
    status, out, err = train("--epochs", "8", *flags.split())
    assert (status, out.splitlines()[-1]) == (0, "top-1 accuracy: 100.00%"), err


def test_the_recipe_trains_from_a_folder_of_jpegs(train, tmp_path):
    write_colours(tmp_path / "photos/train", 8)
    write_colours(tmp_path / "photos/Val", 2, classes=["green", "red"])
    small = ("--image-size", 32, "--workers", 2, "--warmup-epochs", 1, "--lr", 0.01, "--epochs", 8)
    status, out, err = train("--config", "hrnet_w32", "--data", "photos", *small)
    assert (status, out.splitlines()[-1]) == (0, "top-1 accuracy: 100.00%"), err
    assert "data: photos, 24 images, 4 held out" in out and "  loss_scale: 1024.0\n" in out
    saved = lamina.load("runs/hrnet_w32/best.pt")
    assert saved["facts"]["classes"] == ["blue", "green", "red"]


def test_the_kind_of_data_is_recognized(train, tmp_path):
    write_colours(tmp_path / "classes", 7)
    assert "data: classes, 18 images, 3 held out" in train("--data", "classes")[1]
    write_cifar(tmp_path / "cifar")
    assert "data: cifar, 20 images, 4 held out" in train("--data", "cifar")[1]
    write_colours(tmp_path / "odd/train", 1, classes=["red"])
    write_colours(tmp_path / "odd/val", 1)
    assert "'odd/val' has classes that 'odd/train' lacks: blue, green" in train("--data", "odd")[2]
    assert "holds no data set" in train("--data", "classes/red")[2]


def test_a_corrupt_image_is_named_by_a_worker(train, tmp_path):
    path = write_colours(tmp_path / "classes", 7) / "red/1.jpg"
    path.write_bytes(path.read_bytes()[:-200])
    status, _, err = train("--data", "classes", "--workers", "1", "--batch-size", "6")
    assert status == 1
    assert err.splitlines()[-2].startswith("lamina train: error: the image 'classes/red/1.jpg' is")


def test_what_has_no_effect_gets_a_warning(train):
    status, _, err = train("--optimizer", "sgd", "--eps", "1", "--warmup-epochs", "9")
    assert status == 0 and "eps has no effect" in err
    assert "the warm-up has 36 steps, but the run only 12" in err


def test_steps_that_a_fixed_scale_skips_get_a_warning(train):
    assert "overflowed" not in train("--amp", "O2", "--loss-scale", "8")[2]
    _, _, err = train("--amp", "O2", "--loss-scale", "1e9")
    assert "overflowed in 9 of the last steps up to step 10" in err


def test_every_model_has_a_name():
    builders = {name for name in models.__all__ if inspect.isfunction(getattr(models, name))}
    assert {*CLASSIFIERS, *DETECTORS} == builders


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--epochs", "0"], "--epochs: must be a whole number of at least 1, but got '0'"),
        (["--batch-size", "1"], "--batch-size: must be a whole number of at least 2"),
        (["--seed", "x"], "--seed: must be a whole number"),
        (["--lr", "nan"], "--lr: must be a positive number, but got 'nan'"),
        (["--model", "vgg"], "hrnet_w32"),
        (["--device", "meta"], "--device: 'meta' holds no values"),
        (["--device", "tpu"], "--device: a device is 'cpu', 'cuda' or"),
        (["--device", "cuda:99"], "--device: there is no 'cuda:99'"),
    ],
)
def test_bad_flags(flags, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["train", *flags])
    assert message in capsys.readouterr().err


def test_bad_data_gets_one_line(stripes, tmp_path, capsys):
    assert main(["train", "--data", stripes]) == 1
    assert "--batch-size is 64, but there are only 48" in capsys.readouterr().err
    labels = tmp_path / "stripes/t10k-labels-idx1-ubyte"
    labels.write_bytes(b"")
    result = command("train", "--data", stripes)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == f"lamina train: error: '{labels}' is empty\n"


def test_a_diverged_run_is_an_error(stripes, capsys):
    assert (
        main(["train", "--data", stripes, "--batch-size", "12", "--epochs", "1", "--lr", "1e30"])
        == 1
    )
    assert "try a lower --lr" in capsys.readouterr().err
