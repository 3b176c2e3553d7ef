"""A whole run: steps, validations and checkpoints, each at its time."""

import contextlib
import dataclasses
import math
import shlex
import statistics
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lamina
from lamina._cli import saved_run
from lamina._cli.diagnostics import SourceError, Stopped, pointing_at_source
from lamina._cli.inference.predictor import result_lines
from lamina._cli.progress import Progress
from lamina._cli.saved_run import SavedRun
from lamina._cli.text import printable
from lamina._cli.training import checkpoints
from lamina._cli.training.feed import Feed, Stream
from lamina._cli.training.log import Log
from lamina._cli.training.schedule import Schedule
from lamina._cli.training.settings import Settings
from lamina._cli.training.stopping import Stopper
from lamina._cli.training.task import Task
from lamina._cli.training.trainer import Losses, Trainer
from lamina._run_format import BEST, LAST


def train(task: Task[Any], checkpoint: SavedRun | None) -> None:
    """Trains from the start or from a checkpoint, and prints the results."""
    lamina.set_mode(task.settings.mode)
    run = _Run(task, checkpoint)
    with contextlib.closing(run.log), run.stopper.listening():
        run.introduce()
        try:
            metrics = run.fit()
        except Stopped as stop:
            run.save_early(stop)
            task.ranks.leave()  # A launcher would end the first rank in the middle of its save.
            raise
        run.conclude(metrics)


class _Run:
    def __init__(self, task: Task[Any], checkpoint: SavedRun | None) -> None:
        self.task = task
        settings, ranks = task.settings, task.ranks
        start = 0 if checkpoint is None else checkpoint.content["step"]
        if len(starts := set(ranks.gather(start))) > 1:
            raise RuntimeError(
                f"the ranks would start from steps {sorted(starts)}; all must see one checkpoint"
            )
        self.feed = Feed(task, start)
        self.schedule = Schedule(settings, self.feed.steps_per_epoch)
        # What gives a step's number its meaning, and the weights theirs.
        self.facts = {
            "training_images": len(task.train_set),
            "images_per_step": self.feed.images_per_step,
            **task.facts,
        }
        self.warnings = self.schedule.doubts()
        self.warnings += [f"{name} has no effect here" for name in settings.without_effect()]
        if checkpoint is not None:
            self.warnings += checkpoints.changes(checkpoint, settings, self.facts)
        self.steps = range(
            start, min(self.schedule.steps, settings.max_steps or self.schedule.steps)
        )
        self.trainer = Trainer(task)
        self.stopper = Stopper(ranks)

        output = settings.output
        if output is None and ranks.is_first and not task.is_demonstration:
            output = str(checkpoints.new_folder(settings.model))
        self.settings: Settings = dataclasses.replace(settings, output=ranks.gather(output)[0])
        self.folder = None if self.settings.output is None else Path(self.settings.output)
        self.keeper = None
        if ranks.is_first and self.folder is not None:
            self.keeper = checkpoints.Keeper(self.folder, settings.keep_best, checkpoint)
            description, source = task.predictor.run, task.architecture.file
            checkpoints.describe(self.folder, self.settings, description, source)
        self.saved_step = start
        self.was_validated = checkpoint is None or bool(checkpoint.content["metrics"])
        if checkpoint is not None:
            self.resume(checkpoint)
        # The loader's state after the last whole step. It may since have delivered more.
        self.place: dict[str, Any] | None = None
        self.log = Log(ranks.is_first, self.folder, self.steps, self.feed.images_per_step)

    def resume(self, checkpoint: SavedRun) -> None:
        self.trainer.load_state_dict(checkpoint.content, self.steps.start)
        # A loader counts batches. Where a step has other ones than it had, its number has to do.
        is_alike = checkpoint.settings["accumulate"] == str(self.settings.accumulate)
        if is_alike and (place := checkpoint.content.get("loader")) is not None:
            self.feed.loader.load_state_dict(place)
        checkpoint.content.clear()  # It is as large as the model and its optimizer.

    def introduce(self) -> None:
        task, settings, log = self.task, self.settings, self.log
        parameters = sum(parameter.numel() for parameter in self.trainer.model.parameters())
        precision = "float32" if settings.amp == "O0" else f"{settings.amp} {settings.amp_dtype}"
        ranks = f", {task.ranks.count} ranks" if task.ranks.count > 1 else ""
        resumed = f", resumed after step {self.steps.start:,}" if self.steps.start else ""
        log.say(f"configuration:\n{textwrap.indent(settings.as_yaml(), '  ')}".rstrip())
        log.say(
            f"data: {printable(settings.data or settings.train_folder or 'digits')}, "
            f"{len(task.train_set):,} images, {len(task.held_out):,} held out",
            *task.provenance.lines(),
            *task.notes,
            f"model: {printable(settings.model)}, {parameters / 1e6:.1f} M parameters, "
            f"{precision}, {settings.mode} mode on {settings.device}{ranks}",
            f"output: {printable(self.folder or 'none; --output FOLDER keeps this run')}",
            f"steps: {self.schedule.steps:,} of {self.feed.images_per_step} images{resumed}",
        )
        for warning in self.warnings:
            log.warn(warning)

    def fit(self) -> dict[str, float]:
        """Runs all steps, and returns the last validation's results."""
        settings, log, loss = self.settings, self.log, math.nan
        if not self.was_validated and self.is_time_to_validate():  # It was stopped at that.
            metrics = self.finish_step()
        elif not self.steps:  # A run that was already finished is only validated.
            metrics = self.validate()
        self.trainer.model.train()
        feed = self.stopper.until_stopped(self.feed)
        is_built_in = self.task.architecture.is_built_in
        for step in self.steps:
            try:
                batches = next(feed, ())
            except Exception as error:  # Such as a damaged image.
                self.save_early(error)
                raise
            self.stopper.check()
            lamina.manual_seed(self.feed.seed(Stream.STEP, step))
            with contextlib.nullcontext() if is_built_in else self.pointing_at_model(step):
                losses = self.trainer.step(batches, self.schedule(step))
            log.step, self.place = step + 1, self.feed.loader.state_dict()
            # Reading the loss waits for the device, so it is not done on every step.
            if log.step % settings.log_interval == 0 or step in (self.steps[0], self.steps[-1]):
                loss = self.report(losses, step)
            log.show_progress(f"epoch {self.epoch}/{settings.epochs}", f"loss {loss:.3f}")
            metrics = self.finish_step()
        return metrics

    @contextlib.contextmanager
    def pointing_at_model(self, step: int) -> Iterator[None]:
        """Shows the line of the user's model that fails. Many are written for one size of image."""
        try:
            with pointing_at_source():
                yield
        except SourceError as error:
            if step == 0 and (size := self.task.predictor.run.preprocessing.get("size")):
                error.add_note(f"the model got images of {size}; --image-size changes that")
            raise

    @property
    def epoch(self) -> int:
        """That of the last step, counting from 1."""
        return (self.log.step - 1) // self.feed.steps_per_epoch + 1

    def is_time_to_validate(self) -> bool:
        epochs = self.settings.val_interval or (1 if self.folder else self.settings.epochs)
        steps = self.feed.steps_per_epoch * epochs
        return self.log.step >= self.steps.stop or self.log.step % steps == 0

    def finish_step(self) -> dict[str, float]:
        """Validates and saves, if it is time to."""
        done, metrics = self.log.step, {}
        if self.is_time_to_validate():
            try:
                metrics = self.validate()
            except OSError as error:  # Such as a damaged image.
                self.save_early(error)
                raise
            self.log.scalars("validation", metrics)
            if done < self.steps.stop:
                results = ", ".join(f"{name} {value:.2%}" for name, value in metrics.items())
                self.log.say(f"epoch {self.epoch}: {results}")
        intervals = (self.feed.steps_per_epoch, self.settings.checkpoint_interval)
        if metrics or any(done % interval == 0 for interval in intervals):
            self.save(metrics)
        return metrics

    def report(self, losses: list[Losses], step: int) -> float:
        """Logs a step's losses, averaged over its batches and the ranks. Returns their sum."""
        own = {name: statistics.fmean(float(each[name]) for each in losses) for name in losses[0]}
        shares = self.task.ranks.gather(own)
        values = {name: sum(share[name] for share in shares) / len(shares) for name in own}
        total = sum(values.values())
        values |= {"loss": total, "lr": self.schedule(step)}
        if self.trainer.scaler.is_enabled():
            values["loss_scale"] = self.trainer.scaler.get_scale()
        self.log.scalars("train", values)
        if not math.isfinite(total):
            raise RuntimeError(f"the loss is {total} at step {step + 1}; try a lower --lr")
        # A dynamic scale overflows by design, and then adapts.
        if isinstance(self.settings.loss_scale, float) and (count := self.trainer.count_skipped()):
            self.log.warn(
                f"the gradients overflowed in {count} of the last steps up to step {step + 1}, "
                "which were skipped; try a lower or dynamic --loss-scale"
            )
        return total

    def validate(self) -> dict[str, float]:
        task, model = self.task, self.trainer.result
        predictor, data, ranks = task.predictor, task.held_out, task.ranks
        batches = predictor.batches(data, ranks, self.settings.workers)
        if ranks.is_first:
            images = predictor.run.batch_size * ranks.count
            batches = Progress(range(len(data)), is_passing=True).over(
                batches, images, "validation"
            )
        ranks.share_buffers(model)
        model.eval()
        with lamina.no_grad():
            metrics = predictor.evaluate(model, data, self.stopper.checked(batches), ranks).metrics
            if ranks.is_first:
                task.draw(model, self.log.picture)
        model.train()
        return metrics

    def save(self, metrics: dict[str, float]) -> None:
        if self.keeper is None:
            return
        done = self.log.step
        if not self.trainer.is_finite():  # The last good checkpoint is worth more.
            raise RuntimeError(f"the weights are not finite after step {done}; try a lower --lr")
        run = {
            "step": done,
            "settings": self.settings.texts(),
            "description": dataclasses.asdict(self.task.predictor.run),
            "facts": self.facts,
            "metrics": metrics,
            "loader": self.place,
        }
        self.keeper.save(run | self.trainer.state_dict(), next(iter(metrics.values()), None))
        self.saved_step = done

    def save_early(self, cause: Exception) -> None:
        """Saves what has been done since the last checkpoint, and notes that on the error."""
        if self.log.step > self.saved_step:
            self.save({})
        if self.keeper is not None and self.saved_step:
            command = f"lamina train --resume {shlex.quote(str(self.folder))}"
            cause.add_note(
                printable(f"saved after step {self.saved_step:,}; continue with {command}")
            )
        elif self.keeper is not None and isinstance(cause, Stopped):
            cause.add_note("stopped before the first step")

    def conclude(self, metrics: dict[str, float]) -> None:
        if self.folder and (self.folder / "pictures").is_dir():
            self.log.say(f"pictures: {printable(self.folder / 'pictures')}")
        if self.folder and self.keeper is not None and self.keeper.best is not None:
            (score, step), name = self.keeper.best, next(iter(metrics))
            if step != self.log.step:
                last = printable(self.folder / LAST)
                self.log.say(f"last: {last}, step {self.log.step:,}, {name} {metrics[name]:.2%}")
                # The folder stands for the best weights, so `lamina eval` ends with their result.
                metrics = saved_run.read(self.folder).content["metrics"]
            self.log.say(
                f"best: {printable(self.folder / BEST)}, step {step:,}, {name} {score:.2%}"
            )
        self.log.say(*result_lines(metrics))
