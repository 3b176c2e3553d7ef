import sys
from pathlib import Path

import lamina
from lamina.distributed._open_mpi import local_launch
from tests.python.cli import interruptions, tiny_training
from tests.python.cli.training_fixtures import assert_same_run
from tests.python.distributed.launching import finish, start
from tests.python.vision.image_files import write_colours


def train_on(ranks, *flags, **variables):
    launcher, environment = local_launch(ranks)
    command = [*launcher, sys.executable, "-m", tiny_training.__name__, *map(str, flags)]
    return finish(start(command, environment | variables, cwd=Path.cwd()))


def test_ranks_train_and_validate_as_one_process_does_on_the_whole_batch(train):
    """The ranks share 64 images by default, and the 360 held out are not a multiple of that."""
    flags = ["--model", "steady", "--data", "none", "--epochs", 1, "--accumulate", 2]
    flags += ["--optimizer", "sgd", "--lr", 0.05, "--clip-norm", 1, "--ema-decay", 0.5]
    _, alone, _ = train(*flags, "--batch-size", 64, "--output", "alone")
    together = train_on(4, *flags, "--output", "together")
    assert together.status == 0, together.output
    assert together.output.count("steps: 11 of 128 images") == 1
    assert together.output.splitlines()[-2:] == alone.splitlines()[-2:]
    for part in ("model", "ema"):
        ours, theirs = (lamina.load(f"{name}/last.pt")[part] for name in ("alone", "together"))
        lamina.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_the_recipe_on_ranks_is_resumed_exactly_after_a_kill(stripes):
    write_colours(Path("photos/train"), 6)
    write_colours(Path("photos/val"), 1, classes=["red"])  # So the second rank has none.
    flags = ["--config", "hrnet_w32", "--data", "photos", "--model", "tiny", "--image-size", 32]
    flags += ["--batch-size", 2, "--epochs", 2, "--workers", 1, "--warmup-steps", 2]
    flags += ["--ema-decay", 0.9, "--checkpoint-interval", 3, "--resume", "--output"]
    whole = train_on(2, *flags, "whole")
    assert whole.status == 0, whole.output
    assert train_on(2, *flags, "broken", KILL_AT_STEP="8").status != 0
    assert "resumed after step 6" in train_on(2, *flags, "broken").output
    assert_same_run("whole/last.pt", "broken/last.pt")


def test_ranks_that_are_killed_at_random_moments_end_with_the_same_bits(stripes):
    command = [sys.executable, "-m", tiny_training.__name__, *interruptions.ENDLESS]
    command += ["--model", "tiny", "--data", stripes, "--batch-size", "6"]
    assert interruptions.check(command, ranks=2, seconds=8, longest_life=1) > 0
