"""Benchmark workloads, written once against the PyTorch API.

Each builder takes the framework's module as `torch`, and all numbers come from NumPy, so any
framework with this API does identical work. The default sizes suit a CPU. To put a workload on
another device, call its builder under `with torch.device(...)`.
"""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tools.bench import common, models

Function = Callable[..., Any]


@dataclass
class Workload:
    """One step: forward, then backward and a parameter update where they apply."""

    forward: Function
    inputs: tuple[Any, ...]
    model: Any = None
    make_optimizer: Function | None = None  # Takes further keywords for the optimizer.
    leaves: tuple[Any, ...] = ()  # The tensors to differentiate by when there is no optimizer.
    output_grad: Any = None
    grad_enabled: bool = True
    calls_per_sample: int = 1
    least_samples: int = 10
    fingerprint: Callable[[Any], common.Fingerprint] | None = None  # Of a step's result.

    def checksum(self, result: Any) -> float:
        """The mean magnitudes of a step's results and of the leaves' gradients, added up."""
        tensors = [*result] if isinstance(result, tuple | list) else [result]
        tensors += [leaf.grad for leaf in self.leaves]
        return common.mean_abs(tensor.detach().cpu().numpy() for tensor in tensors)


def make_step(
    work: Workload, forward: Function, optimizer: Any = None, update: Function | None = None
) -> Function:
    """The whole step as one function of `work.inputs`. `update` replaces `optimizer.step`."""

    def train(*inputs: Any) -> Any:
        optimizer.zero_grad()
        loss = forward(*inputs)
        loss.backward()
        (update or optimizer.step)()
        return loss.detach()

    def differentiate(*inputs: Any) -> Any:
        for leaf in work.leaves:
            leaf.grad = None
        output = forward(*inputs)
        output.backward(work.output_grad)
        return output.detach()

    if optimizer is not None:
        return train
    return differentiate if work.leaves else forward


def to_channels_last(torch: Any, work: Workload) -> None:
    """Changes the memory format of a convolutional net and its images."""
    work.model.to(memory_format=torch.channels_last)
    images, *rest = work.inputs
    work.inputs = (images.contiguous(memory_format=torch.channels_last), *rest)


def lamina_step(lamina: Any, work: Workload, compiled: bool) -> Function:
    """The step as lamina is measured: without any setting, and eager or as one graph."""
    step = make_step(work, work.forward, work.make_optimizer and work.make_optimizer())
    return lamina.compile(step, fullgraph=True) if compiled else step


def seeded(torch: Any, model: Any, repeat: bool = False) -> Any:
    """Gives `model` the same weights in every framework."""
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.copy_(torch.tensor(common.parameter(name, *weight.shape, repeat=repeat)))
    return model


def _supervised(
    torch: Any, model: Any, x: Any, y: Any, optimizer_class: Function, **settings: float
) -> Workload:
    model = seeded(torch, model)

    def loss(x: Any, y: Any) -> Any:
        return torch.nn.functional.cross_entropy(model(x), y)

    def make_optimizer(**extra: Any) -> Any:
        return optimizer_class(model.parameters(), **settings, **extra)

    return Workload(loss, (torch.tensor(x), torch.tensor(y)), model, make_optimizer)


def hrnet_train(
    torch: Any,
    batch: int = 16,
    size: int = 64,
    classes: int = 1000,
    widths: Sequence[int] = (18, 36, 72, 144),
    depth: int = 1,
) -> Workload:
    """Many small convolutions and norms, and AdamW."""
    x, y = common.normal("x", batch, 3, size, size), common.labels("y", classes, batch)
    model = models.hrnet(torch, classes, widths, depth)
    return _supervised(torch, model, x, y, torch.optim.AdamW, lr=1e-4)


def hrnet_w32_train(torch: Any, batch: int = 2, size: int = 224) -> Workload:
    """A model of full size, for the time that it takes to compile. Only lamina has it."""
    x, y = common.normal("x", batch, 3, size, size), common.labels("y", 1000, batch)
    model = importlib.import_module("lamina.vision.models").hrnet_w32()
    return _supervised(torch, model, x, y, torch.optim.AdamW, lr=1e-4)


def resnet18_train(
    torch: Any, batch: int = 16, size: int = 64, classes: int = 1000, width: int = 64
) -> Workload:
    """Large convolutions, and SGD with momentum."""
    x, y = common.normal("x", batch, 3, size, size), common.labels("y", classes, batch)
    model = models.resnet18(torch, classes, width)
    return _supervised(torch, model, x, y, torch.optim.SGD, lr=1e-4, momentum=0.9)


def resnet18_infer(
    torch: Any, batch: int = 1, size: int = 224, classes: int = 1000, width: int = 64
) -> Workload:
    """The forward pass alone, with fixed statistics."""
    model = seeded(torch, models.resnet18(torch, classes, width)).eval()
    image = torch.tensor(common.normal("x", batch, 3, size, size))
    return Workload(model, (image,), model, grad_enabled=False)


def per_sample_grads(
    torch: Any, batch: int = 64, size: int = 32, classes: int = 10, width: int = 16
) -> Workload:
    """Each image's own gradient of every weight, by `func.vmap` of `func.grad`."""
    model = seeded(torch, models.resnet8(torch, classes, width))

    def loss(weights: Any, image: Any, label: Any) -> Any:
        logits = torch.func.functional_call(model, weights, image[None])
        return torch.nn.functional.cross_entropy(logits, label[None])

    for_each = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0, 0))
    x, y = common.normal("x", batch, 3, size, size), common.labels("y", classes, batch)
    inputs = torch.tensor(x), torch.tensor(y)

    def step(x: Any, y: Any) -> Any:
        weights = {name: weight.detach() for name, weight in model.named_parameters()}
        return list(for_each(weights, x, y).values())

    return Workload(step, inputs, model)


def gpt_train(
    torch: Any,
    batch: int = 8,
    length: int = 128,
    depth: int = 4,
    width: int = 256,
    heads: int = 4,
    vocab: int = 2048,
) -> Workload:
    """Matrix products and attention, and AdamW."""
    model = models.gpt(torch, depth, width, heads, length, vocab)
    x, y = common.labels("x", vocab, batch, length), common.labels("y", vocab, batch * length)
    return _supervised(torch, model, x, y, torch.optim.AdamW, lr=1e-4)


def mlp_train(torch: Any, batch: int = 32, width: int = 64) -> Workload:
    """So little arithmetic that the framework's overhead decides."""
    nn = torch.nn
    model = nn.Sequential(
        nn.Linear(32, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10)
    )
    x, y = common.normal("x", batch, 32), common.labels("y", 10, batch)
    return _supervised(torch, model, x, y, torch.optim.SGD, lr=1e-3, momentum=0.9)


def lstm_loop(torch: Any, steps: int = 64, batch: int = 16, width: int = 128) -> Workload:
    """A recurrence written as a Python loop, with its gradients."""

    def forward(xs: Any, w_input: Any, w_hidden: Any, bias: Any) -> Any:
        h = c = torch.zeros(batch, width, device=xs.device)
        outputs = []
        for x in xs.unbind(0):
            i, f, g, o = (x @ w_input + h @ w_hidden + bias).chunk(4, dim=1)
            c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
            h = torch.sigmoid(o) * torch.tanh(c)
            outputs.append(h)
        return torch.stack(outputs)

    xs = torch.tensor(common.normal("xs", steps, batch, width))
    shapes = {"w_input": (width, 4 * width), "w_hidden": (width, 4 * width), "bias": (4 * width,)}
    leaves = tuple(
        torch.tensor(common.parameter(name, *shape), requires_grad=True)
        for name, shape in shapes.items()
    )
    output_grad = torch.tensor(common.normal("dy", steps, batch, width))
    return Workload(forward, (xs, *leaves), leaves=leaves, output_grad=output_grad)


def gelu_layernorm(torch: Any, rows: int = 4096, width: int = 1024) -> Workload:
    """Elementwise work around a row reduction, with its gradients. Bound by memory."""
    F = torch.nn.functional

    def forward(x: Any, residual: Any, bias: Any, weight: Any, shift: Any) -> Any:
        return F.layer_norm(F.gelu(x + bias) + residual, (width,), weight, shift)

    arrays = [common.normal(name, rows, width) for name in ("x", "residual")]
    arrays += [common.parameter(name, width) for name in ("bias", "weight", "shift")]
    leaves = tuple(torch.tensor(array, requires_grad=True) for array in arrays)
    output_grad = torch.tensor(common.normal("dy", rows, width))
    return Workload(forward, leaves, leaves=leaves, output_grad=output_grad)


def causal_attention(torch: Any, length: int = 8192, heads: int = 4, size: int = 64) -> Workload:
    """One long sequence, with its gradients. Its scores are far larger than its inputs."""

    def forward(q: Any, k: Any, v: Any) -> Any:
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    def fingerprint(output: Any) -> common.Fingerprint:
        tensors = {"output": output} | {n: x.grad for n, x in zip("qkv", leaves, strict=True)}
        return {name: common.excerpt(tensor.numpy()) for name, tensor in tensors.items()}

    shape = (1, heads, length, size)
    leaves = tuple(torch.tensor(common.normal(n, *shape), requires_grad=True) for n in "qkv")
    dy = torch.tensor(common.normal("dy", *shape))
    return Workload(
        forward, leaves, leaves=leaves, output_grad=dy, least_samples=3, fingerprint=fingerprint
    )


def box_iou(torch: Any, anchors: int = 20000, targets: int = 100) -> Workload:
    """The best target for each anchor: broadcasts that need never be stored."""

    def area(box: Any) -> Any:
        return (box[:, 2] - box[:, 0]) * (box[:, 3] - box[:, 1])

    def forward(anchors: Any, targets: Any) -> Any:
        low = torch.maximum(anchors[:, None, :2], targets[None, :, :2])
        high = torch.minimum(anchors[:, None, 2:], targets[None, :, 2:])
        size = (high - low).clamp(min=0)
        overlap = size[..., 0] * size[..., 1]
        iou = overlap / (area(anchors)[:, None] + area(targets)[None, :] - overlap)
        best, index = iou.max(dim=1)
        return best, index

    arrays = common.boxes("anchors", anchors), common.boxes("targets", targets)
    return Workload(forward, tuple(map(torch.tensor, arrays)), grad_enabled=False)


def add(torch: Any, requires_grad: bool = False) -> Workload:
    """The cost of one op."""
    inputs = tuple(torch.tensor(common.normal(n, 4), requires_grad=requires_grad) for n in "ab")
    return Workload(lambda a, b: a + b, inputs, calls_per_sample=1000)


def add_grad(torch: Any) -> Workload:
    """The cost of one op that autograd records."""
    return add(torch, requires_grad=True)


_BUILDERS: list[Callable[..., Workload]] = [
    hrnet_train,
    resnet18_train,
    resnet18_infer,
    per_sample_grads,
    gpt_train,
    mlp_train,
    lstm_loop,
    gelu_layernorm,
    box_iou,
    add,
    add_grad,
]
WORKLOADS = {build.__name__: build for build in _BUILDERS}
