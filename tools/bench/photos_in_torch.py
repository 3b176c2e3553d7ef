"""What `lamina train`, `eval` and `predict` do in photos.py, as a PyTorch script.

It uses what is fastest on a CPU without compiling: channels last, the fused optimizer, inference
mode, and batch norm folded into the convolutions.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.fx.experimental.optimization import fuse
from torchvision import datasets, models, transforms

_MEAN, _STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_BATCH_SIZE = 32


def _images(folder: Path, is_training: bool) -> Any:
    steps = [transforms.Resize(256), transforms.CenterCrop(224)]
    if is_training:
        steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    return datasets.ImageFolder(folder, transforms.Compose([*steps, transforms.PILToTensor()]))


def _batches(images: Any, workers: int, is_training: bool = False) -> Iterator[tuple[Any, Any]]:
    mean, std = (255 * torch.tensor(each).view(3, 1, 1) for each in (_MEAN, _STD))
    for pixels, labels in torch.utils.data.DataLoader(
        images, _BATCH_SIZE, shuffle=is_training, drop_last=is_training, num_workers=workers
    ):
        floats = pixels.contiguous(memory_format=torch.channels_last).float()
        yield floats.sub_(mean).div_(std), labels


def _probabilities(model: Any, images: Any, workers: int) -> Any:
    model = fuse(model.eval()).to(memory_format=torch.channels_last)
    with torch.inference_mode():
        return torch.cat([model(batch).softmax(1) for batch, _ in _batches(images, workers)])


def _report(model: Any, images: Any, workers: int) -> None:
    guesses = _probabilities(model, images, workers).argmax(1)
    print(f"top-1 accuracy: {(guesses == torch.tensor(images.targets)).float().mean():.2%}")


def _train(data: Path, run: Path, workers: int) -> None:
    images = _images(data / "train", is_training=True)
    model = models.resnet18(num_classes=len(images.classes)).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(images) // _BATCH_SIZE)
    for batch, labels in _batches(images, workers, is_training=True):
        torch.nn.functional.cross_entropy(model(batch), labels, label_smoothing=0.1).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    _report(model, _images(data / "val", is_training=False), workers)
    content = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    run.mkdir()
    for name in ("best.pt", "last.pt"):
        torch.save(content | {"classes": images.classes}, run / name)


def main(argv: Sequence[str]) -> int:
    """Runs a command line, and returns the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=("train", "eval", "predict"))
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_args(argv)
    if options.command == "train":
        _train(options.data, options.run, options.workers)
        return 0
    saved = torch.load(options.run / "best.pt", mmap=True)
    with torch.device("meta"):
        model = models.resnet18(num_classes=len(saved["classes"]))
    model.load_state_dict(saved["model"], assign=True)
    images = _images(options.data, is_training=False)
    if options.command == "eval":
        _report(model, images, options.workers)
        return 0
    scores, labels = _probabilities(model, images, options.workers).max(1)
    for (file, _), score, label in zip(
        images.samples, scores.tolist(), labels.tolist(), strict=True
    ):
        print(json.dumps({"file": file, "class": saved["classes"][label], "score": score}))
    return 0
