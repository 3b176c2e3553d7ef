"""Public models at their real sizes, with random weights, as workloads for any framework.

A workload is named for a model and a task, as in "resnet50/inference".
"""

import functools
import importlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tools.bench import common, models, peers
from tools.bench.workloads import Function, Workload, seeded

# The last is training under autocast.
TASKS = ("inference", "training", "bfloat16")
LEAST_SAMPLES = 3  # A step can take seconds.


class Built(NamedTuple):
    """`forward(*inputs)` gives one tensor: the loss in training, and otherwise the output."""

    model: Any
    forward: Function
    inputs: tuple[Any, ...]


def _supervised(torch: Any, model: Any, x: Any, y: Any, training: bool) -> Built:
    def loss(x: Any, y: Any) -> Any:
        return torch.nn.functional.cross_entropy(model(x), y)

    if training:
        return Built(model, loss, (torch.tensor(x), torch.tensor(y)))
    return Built(model, model, (torch.tensor(x),))


def _calibrate(torch: Any, model: Any, images: Any) -> None:
    """Fits batch norms to `images`. Otherwise the signal fades, and hides any early mistake."""
    norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    if norms:
        with torch.no_grad():
            model(images)


def _import(torch: Any, name: str) -> Any:
    """A package that is written for PyTorch, running on `torch`."""
    if torch.__name__ == "lamina":
        torch.install_as_torch()
    return peers.library(name) if name == "timm" else importlib.import_module(name)


@dataclass(frozen=True)
class Classifier:
    """An image model of timm. `batch` is that of training."""

    architecture: str
    batch: int
    size: int = 224
    convolutional: bool = True

    def build(self, torch: Any, training: bool) -> Built:
        """Inference gets one image."""
        timm = _import(torch, "timm")
        model = seeded(torch, timm.create_model(self.architecture), repeat=True)
        for module in model.modules():
            if isinstance(module, timm.layers.DropPath):
                module.drop_prob = 0.0  # Each framework would drop other blocks.
        batch = self.batch if training else 1
        x = common.normal("x", batch, 3, self.size, self.size)
        if not training:
            _calibrate(torch, model, torch.tensor(x))
        return _supervised(torch, model, x, common.labels("y", model.num_classes, batch), training)


@dataclass(frozen=True)
class Transformer:
    """An encoder that tags each token with one of `classes`, or without them a decoder."""

    batch: int
    length: int
    vocab: int
    classes: int | None = None
    depth: int = 12
    width: int = 768
    heads: int = 12
    convolutional = False

    def build(self, torch: Any, training: bool) -> Built:
        """Inference gets one sequence."""
        sizes = self.depth, self.width, self.heads, self.length, self.vocab
        if self.classes:
            model = models.bert(torch, *sizes, self.classes)
        else:
            model = models.gpt(torch, *sizes, tied=True)
        x = common.labels("x", self.vocab, self.batch if training else 1, self.length)
        y = common.labels("y", self.classes or self.vocab, x.size)
        return _supervised(torch, seeded(torch, model, repeat=True), x, y, training)


@dataclass(frozen=True)
class Detector:
    """Mask R-CNN on ResNet-50, from torchvision or lamina.vision, on one image.

    lamina runs the mask head on all slots for positive samples, and torchvision on the used ones.
    The image has enough `objects` to use them all, so that both do the same work.
    """

    inference_size: tuple[int, int]
    training_size: tuple[int, int]
    objects: int
    convolutional = True

    def build(self, torch: Any, training: bool) -> Built:
        """Inference ends before the masks are pasted into the image."""
        size = self.training_size if training else self.inference_size
        model = _import(torch, "torchvision.models.detection").maskrcnn_resnet50_fpn(
            weights_backbone=None,
            min_size=min(size),
            max_size=max(size),
            box_batch_size_per_image=4 * self.objects,  # A quarter may be positive.
        )
        seeded(torch, model, repeat=True)
        image = torch.tensor(common.normal("x", 1, 3, *size, scale=0.2) + 0.5)

        def loss(image: Any, boxes: Any, labels: Any, masks: Any) -> Any:
            target = {"boxes": boxes, "labels": labels, "masks": masks}
            return sum(model([image[0]], [target]).values())

        def detect(image: Any) -> Any:
            if torch.__name__ == "lamina":
                found = model(model.transform.batch([image[0]]))
                scores, masks = found.scores[0], found.masks[0]
            else:
                images, _ = model.transform([image[0]])
                features = model.backbone(images.tensors)
                proposals, _ = model.rpn(images, features)
                (found,), _ = model.roi_heads(features, proposals, images.image_sizes)
                scores, masks = found["scores"], found["masks"]
            # The mean, since rounding may swap two detections of nearly the same score.
            return torch.cat([scores, masks.mean(0).flatten()])

        if training:
            return Built(model, loss, (image, *map(torch.tensor, self._target(*size))))
        _calibrate(torch, model.backbone, model.transform([image[0]])[0].tensors)
        return Built(model, detect, (image,))

    def _target(self, height: int, width: int) -> tuple[Any, ...]:
        boxes = common.boxes("objects", self.objects)
        boxes *= np.array([width, height] * 2) / boxes.max()
        masks = np.zeros((self.objects, height, width), np.uint8)
        for mask, (left, top, right, bottom) in zip(masks, boxes.astype(int), strict=True):
            mask[top : (top + bottom) // 2, left:right] = 1
        return boxes, 1 + common.labels("y", 90, self.objects), masks


# The batches make a step of training take from a third of a second to a few on two cores.
MODELS: dict[str, Classifier | Transformer | Detector] = {
    "resnet50": Classifier("resnet50", batch=8),
    "vgg16": Classifier("vgg16", batch=2),
    "mobilenetv3": Classifier("mobilenetv3_large_100", batch=32),
    "efficientnet_b0": Classifier("efficientnet_b0", batch=16),
    "convnext_tiny": Classifier("convnext_tiny", batch=4),
    "densenet121": Classifier("densenet121", batch=8),
    "inception_v3": Classifier("inception_v3", batch=4, size=299),
    "hrnet_w32": Classifier("hrnet_w32", batch=4),
    "mask_rcnn": Detector(inference_size=(800, 1056), training_size=(384, 512), objects=32),
    "vit_base": Classifier("vit_base_patch16_224", batch=2, convolutional=False),
    "swin_tiny": Classifier("swin_tiny_patch4_window7_224", batch=4, convolutional=False),
    "bert_base": Transformer(batch=4, length=128, vocab=30522, classes=9),
    "gpt2": Transformer(batch=1, length=1024, vocab=50257),
}


def output_fingerprint(output: Any) -> common.Fingerprint:
    """Of inference, by any framework or engine."""
    return {"output": common.excerpt(output)}


def _training_fingerprint(model: Any, loss: Any) -> common.Fingerprint:
    gradients = [weight.grad.numpy() for _, weight in sorted(model.named_parameters())]
    return {
        "loss": [float(loss)],
        "gradient norms": [float(np.linalg.norm(each)) for each in gradients],
        "gradients": [x for each in gradients for x in common.excerpt(each, 4)],
    }


def workload(torch: Any, name: str, task: str) -> Workload:
    """Convolutional nets learn by SGD with momentum, and transformers by AdamW."""
    model, forward, inputs = MODELS[name].build(torch, training=task != "inference")
    work = Workload(forward, inputs, model, least_samples=LEAST_SAMPLES)
    if task == "inference":
        model.eval()
        work.grad_enabled, work.fingerprint = False, lambda out: output_fingerprint(out.numpy())
        return work

    def under_autocast(*inputs: Any) -> Any:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return forward(*inputs)

    if MODELS[name].convolutional:
        optimizer = functools.partial(torch.optim.SGD, momentum=0.9)
    else:
        optimizer = functools.partial(torch.optim.AdamW)
    work.make_optimizer = lambda **extra: optimizer(model.parameters(), lr=1e-5, **extra)
    work.forward = under_autocast if task == "bfloat16" else forward
    work.fingerprint = functools.partial(_training_fingerprint, model)
    return work
