"""The workloads that JAX competes in, each as one jitted function of the same data and weights.

A builder has the name of its twin in workloads.py, and gives a step that waits for its results.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from tools.bench import common
from tools.bench.workloads import Function

jax: Any = importlib.import_module("jax")
jnp: Any = jax.numpy

Step = Callable[[], Any]
Weights = dict[str, Any]

# Each step is awaited, so handing it to another thread would only cost time.
jax.config.update("jax_cpu_enable_async_dispatch", False)


def checksum(result: Any) -> float:
    """As `Workload.checksum`."""
    return common.mean_abs(jax.tree.leaves(result))


def _weights(shapes: dict[str, tuple[int, ...]]) -> Weights:
    return {name: common.parameter(name, *shape) for name, shape in shapes.items()}


def _linear_weights(name: str, inputs: int, outputs: int) -> Weights:
    """The matrix is stored transposed, as is usual in JAX."""
    weights = _weights({f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)})
    return {key: array.T for key, array in weights.items()}


def _linear(weights: Weights, name: str, x: Any) -> Any:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def _layer_norm(x: Any, scale: Any, shift: Any) -> Any:
    x = x - x.mean(-1, keepdims=True)
    return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-5) * scale + shift


def _gelu(x: Any) -> Any:
    return x * (0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5))


def _sgd(weight: Any, gradient: Any, moments: Any, count: Any, lr: float) -> tuple[Any, Any]:
    velocity = 0.9 * moments[0] + gradient
    return weight - lr * velocity, (velocity,)


def _adamw(weight: Any, gradient: Any, moments: Any, count: Any, lr: float) -> tuple[Any, Any]:
    mean = 0.9 * moments[0] + 0.1 * gradient
    square = 0.999 * moments[1] + 0.001 * gradient * gradient
    change = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
    return weight * (1 - lr * 0.01) - lr * change, (mean, square)


def _training(model: Function, weights: Weights, x: Any, y: Any, rule: Function, lr: float) -> Step:
    """Minimizes the cross entropy. The state is donated, so that it is updated in place."""

    def loss(weights: Weights, x: Any, y: Any) -> Any:
        return -jnp.take_along_axis(jax.nn.log_softmax(model(weights, x)), y[:, None], 1).mean()

    def advance(state: Any, x: Any, y: Any) -> tuple[Any, Any]:
        count, entries = state
        value, gradients = jax.value_and_grad(loss)({k: w for k, (w, _) in entries.items()}, x, y)
        if rule is _adamw:
            count += 1
        entries = {k: rule(w, gradients[k], m, count, lr) for k, (w, m) in entries.items()}
        return value, (count, entries)

    # SGD is spared a count and a second moment: each buffer costs time in a call.
    count, moment_count = (jnp.zeros(()), 2) if rule is _adamw else (None, 1)
    entries = {name: (w, (0 * w,) * moment_count) for name, w in weights.items()}
    state, x, y = jax.tree.map(jnp.array, ((count, entries), x, y))
    compiled = jax.jit(advance, donate_argnums=0)

    def step() -> Any:
        nonlocal state
        value, state = compiled(state, x, y)
        return value.block_until_ready()

    return step


def _calling(function: Function, *arrays: Any) -> Step:
    compiled, inputs = jax.jit(function), jax.tree.map(jnp.array, arrays)
    return lambda: jax.block_until_ready(compiled(*inputs))


def _differentiating(forward: Function, fixed: list[Any], leaves: list[Any], seed: Any) -> Step:
    def both_passes(fixed: list[Any], leaves: list[Any], seed: Any) -> Any:
        output, backward = jax.vjp(functools.partial(forward, *fixed), *leaves)
        return output, backward(seed)

    return _calling(both_passes, fixed, leaves, seed)


def gpt_train(
    batch: int = 8,
    length: int = 128,
    depth: int = 4,
    width: int = 256,
    heads: int = 4,
    vocab: int = 2048,
) -> Step:
    """Activations have a row for each token, so that every layer is one matrix product."""
    blocks = [f"blocks.{index}" for index in range(depth)]
    weights = _weights({"token.weight": (vocab, width), "position": (length, width)})
    weights["head.weight"] = common.parameter("head.weight", vocab, width).T
    for name in ["norm", *(f"{block}.norm{n}" for block in blocks for n in (1, 2))]:
        weights |= _weights({f"{name}.weight": (width,), f"{name}.bias": (width,)})
    for block in blocks:
        weights |= _linear_weights(f"{block}.qkv", width, 3 * width)
        weights |= _linear_weights(f"{block}.out", width, width)
        weights |= _linear_weights(f"{block}.up", width, 4 * width)
        weights |= _linear_weights(f"{block}.down", 4 * width, width)

    def attend(qkv: Any) -> Any:
        q, k, v = qkv.reshape(batch, length, 3, heads, -1).transpose(2, 0, 3, 1, 4)
        scores = (q @ k.mT) / (width // heads) ** 0.5
        shares = jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -jnp.inf))
        return (shares @ v).transpose(0, 2, 1, 3).reshape(-1, width)

    def model(w: Weights, tokens: Any) -> Any:
        def norm(name: str, x: Any) -> Any:
            return _layer_norm(x, w[f"{name}.weight"], w[f"{name}.bias"])

        x = (w["token.weight"][tokens] + w["position"]).reshape(-1, width)
        for b in blocks:
            x += _linear(w, f"{b}.out", attend(_linear(w, f"{b}.qkv", norm(f"{b}.norm1", x))))
            x += _linear(w, f"{b}.down", _gelu(_linear(w, f"{b}.up", norm(f"{b}.norm2", x))))
        return norm("norm", x) @ w["head.weight"]

    x, y = common.labels("x", vocab, batch, length), common.labels("y", vocab, batch * length)
    return _training(model, weights, x, y, _adamw, lr=1e-4)


def mlp_train(batch: int = 32, width: int = 64) -> Step:
    """The layers are named by their places in the twin's `Sequential`."""

    def model(weights: Weights, x: Any) -> Any:
        for name in "02":
            x = jax.nn.relu(_linear(weights, name, x))
        return _linear(weights, "4", x)

    weights = _linear_weights("0", 32, width) | _linear_weights("2", width, width)
    weights |= _linear_weights("4", width, 10)
    x, y = common.normal("x", batch, 32), common.labels("y", 10, batch)
    return _training(model, weights, x, y, _sgd, lr=1e-3)


def lstm_loop(steps: int = 64, batch: int = 16, width: int = 128) -> Step:
    """The loop is a scan, which JAX compiles far sooner than an unrolled one."""

    def forward(xs: Any, w_input: Any, w_hidden: Any, bias: Any) -> Any:
        def cell(carried: Any, x: Any) -> Any:
            i, f, g, o = jnp.split(x @ w_input + carried[0] @ w_hidden + bias, 4, axis=1)
            c = jax.nn.sigmoid(f) * carried[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zeros = jnp.zeros((batch, width))
        return jax.lax.scan(cell, (zeros, zeros), xs)[1]

    matrix = (width, 4 * width)
    leaves = _weights({"w_input": matrix, "w_hidden": matrix, "bias": (4 * width,)})
    xs, seed = (common.normal(name, steps, batch, width) for name in ("xs", "dy"))
    return _differentiating(forward, [xs], list(leaves.values()), seed)


def gelu_layernorm(rows: int = 4096, width: int = 1024) -> Step:
    """Forward and backward are one function."""

    def forward(x: Any, residual: Any, bias: Any, weight: Any, shift: Any) -> Any:
        return _layer_norm(_gelu(x + bias) + residual, weight, shift)

    x, residual, seed = (common.normal(name, rows, width) for name in ("x", "residual", "dy"))
    vectors = [common.parameter(name, width) for name in ("bias", "weight", "shift")]
    return _differentiating(forward, [], [x, residual, *vectors], seed)


def box_iou(anchors: int = 20000, targets: int = 100) -> Step:
    """JAX has no op that gives both a maximum and its index."""

    def area(low: Any, high: Any) -> Any:
        size = high - low
        return size[..., 0] * size[..., 1]

    def forward(anchors: Any, targets: Any) -> Any:
        a, t = anchors[:, None], targets[None]
        size = (jnp.minimum(a[..., 2:], t[..., 2:]) - jnp.maximum(a[..., :2], t[..., :2])).clip(0)
        overlap = size[..., 0] * size[..., 1]
        iou = overlap / (area(a[..., :2], a[..., 2:]) + area(t[..., :2], t[..., 2:]) - overlap)
        return iou.max(1), iou.argmax(1)

    return _calling(forward, common.boxes("anchors", anchors), common.boxes("targets", targets))
