"""Slow and plain NumPy definitions of what the layers compute."""

import itertools
import math

import numpy as np


def functional(name, *args, **kwargs):
    """The `run` of a case that passes its inputs, and then these arguments, to `F.<name>`."""
    return lambda torch, *inputs: getattr(torch.nn.functional, name)(*inputs, *args, **kwargs)


def on_ones(name, *shapes, args=(), **options):
    """The `run` of an error that calls `F.<name>` on tensors of these shapes."""
    run = functional(name, *args, **options)
    return lambda torch: run(torch, *(torch.ones(shape) for shape in shapes))


def sigmoid(x):
    return 1 / (1 + np.exp(-x)) if np.iscomplexobj(x) else np.exp(-np.logaddexp(0, -x))


def log_softmax(x, axis):
    return x - np.logaddexp.reduce(x, axis, keepdims=True) if x.size else x


def softmax(x, axis):
    return np.exp(log_softmax(x, axis))


def per_channel(vector, x):
    return vector.reshape(-1, *[1] * (x.ndim - 2))


def standardize(x, axes, eps=1e-5):
    if not x.size:
        return x
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def each(value, count):
    return (value,) * count if isinstance(value, int) else value


def convolve(x, w, b=None, stride=1, padding=0, dilation=1, groups=1):
    stride, padding, dilation = (each(v, x.ndim - 2) for v in (stride, padding, dilation))
    x = np.pad(x, [(0, 0), (0, 0), *(each(p, 2) for p in padding)])
    spans = [(k - 1) * d + 1 for k, d in zip(w.shape[2:], dilation, strict=True)]
    patches = np.lib.stride_tricks.sliding_window_view(x, spans, range(2, x.ndim))
    patches = patches[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]
    summed = ([1, *range(x.ndim, patches.ndim)], range(1, w.ndim))
    parts = zip(np.split(patches, groups, 1), np.split(w, groups), strict=True)
    y = np.moveaxis(np.concatenate([np.tensordot(p, k, summed) for p, k in parts], -1), -1, 1)
    return y if b is None else y + per_channel(b, y)


def convolve_transposed(x, w, b=None, stride=1, padding=0, extra=0, groups=1, dilation=1):
    """Each input element stamps the kernel onto the output."""
    count = x.ndim - 2
    stride, padding, extra, dilation = (
        np.array(each(v, count)) for v in (stride, padding, extra, dilation)
    )
    full = (np.array(x.shape[2:]) - 1) * stride + (np.array(w.shape[2:]) - 1) * dilation + 1 + extra
    y = np.zeros((len(x), w.shape[1] * groups, *full), np.result_type(x, 1.0))
    for position, tap in itertools.product(np.ndindex(x.shape[2:]), np.ndindex(w.shape[2:])):
        rows, matrices = np.split(x[..., *position], groups, 1), np.split(w[..., *tap], groups)
        y[..., *(position * stride + tap * dilation)] += np.hstack(
            [row @ matrix for row, matrix in zip(rows, matrices, strict=True)]
        )
    y = y[..., *(slice(p, size - p) for p, size in zip(padding, full, strict=True))]
    return y if b is None else y + per_channel(b, y)


def sliding(kernel, stride=None, padding=0, dilation=1, ceil=False):
    """For a size, the positions in each window, those in the padding too."""
    stride = stride or kernel
    span = (kernel - 1) * dilation + 1

    def windows(size):
        steps = (size + 2 * padding - span) / stride
        starts = [i * stride - padding for i in range((math.ceil if ceil else int)(steps) + 1)]
        return [range(s, min(s + span, size + padding), dilation) for s in starts if s < size]

    return windows


def adaptive(count):
    return lambda size: [
        range(i * size // count, math.ceil((i + 1) * size / count)) for i in range(count)
    ]


def _pool(x, axes, reduce, dtype):
    sizes = x.shape[-len(axes) :]
    windows = [axis(size) for axis, size in zip(axes, sizes, strict=True)]
    flat = x.reshape(*x.shape[: -len(axes)], math.prod(sizes))
    y = np.empty((*flat.shape[:-1], *map(len, windows)), dtype)
    for place in np.ndindex(*map(len, windows)):
        points = np.array(list(itertools.product(*map(list.__getitem__, windows, place))))
        inside = np.ravel_multi_index(points[((points >= 0) & (points < sizes)).all(1)].T, sizes)
        y[..., *place] = reduce(flat[..., inside], inside, len(points))
    return y


def max_pool(x, *axes):
    return _pool(x, axes, lambda values, *_: values.max(-1), x.dtype)


def max_pool_indices(x, *axes):
    return _pool(x, axes, lambda values, positions, _: positions[values.argmax(-1)], np.int64)


def avg_pool(x, *axes, counts_padding=True, divisor=None):
    def mean(values, positions, area):
        return values.sum(-1) / (divisor or (area if counts_padding else len(positions)))

    return _pool(x, axes, mean, x.dtype)


def cubic(distance, a=-0.75):
    d = np.abs(distance)
    far = np.where(d < 2, a * (d**3 - 5 * d**2 + 8 * d - 4), 0)
    return np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, far)


def triangle(distance):
    return np.maximum(1 - np.abs(distance), 0)


def resize(x, sizes, kernel, scales=None, align_corners=False, antialias=False):
    """Multiplies each dimension by a matrix. `kernel` is a function, or a nearest mode's offset."""
    for axis, new in enumerate(sizes, 2):
        old = x.shape[axis]
        step = 1 / scales[axis - 2] if scales else old / new
        results = np.arange(new)[:, None]
        if not callable(kernel):
            x = x.take(np.minimum((results[:, 0] + kernel) * step, old - 1).astype(int), axis)
            continue
        centers = (
            results * (old - 1) / max(new - 1, 1) if align_corners else (results + 0.5) * step - 0.5
        )
        if antialias:
            matrix = kernel((np.arange(old) - centers) / max(step, 1))
            matrix /= matrix.sum(1, keepdims=True)
        else:
            positions = np.arange(-3, old + 3)
            matrix = kernel(positions - centers) @ np.eye(old)[positions.clip(0, old - 1)]
        x = np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)
    return x


def grid_sample(x, grid, kernel, padding="zeros", align_corners=False):
    """Weighs every pixel of a widely padded image by its distance."""
    margin = 3 * max(x.shape[2:])
    mirror = "reflect" if align_corners else "symmetric"
    mode = {"zeros": "constant", "border": "edge", "reflection": mirror}[padding]
    padded = np.pad(x, [(0, 0)] * 2 + [(margin, margin)] * (x.ndim - 2), mode)
    y = np.empty((*x.shape[:2], *grid.shape[1:-1]))
    for sample, *place in np.ndindex(grid.shape[:-1]):
        value = padded[sample]
        for unit, size in zip(grid[sample, *place], x.shape[:1:-1], strict=True):
            center = (unit + 1) / 2 * (size - 1) if align_corners else ((unit + 1) * size - 1) / 2
            value = value @ kernel(np.arange(-margin, size + margin) - center)
        y[sample, :, *place] = value
    return y


def attention(q, k, v, mask=None, causal=False, scale=None):
    scores = q @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:]), scores, -np.inf)
    return np.nan_to_num(softmax(scores, -1)) @ v
