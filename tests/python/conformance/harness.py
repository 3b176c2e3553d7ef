"""Turns a case into trials (a sample, a dtype and a layout), runs them and judges the results."""

import itertools
import zlib
from dataclasses import dataclass

import numpy as np

from .table import FLOATS, Case, Input

TOLERANCE = {"float64": 1e-10, "float32": 2e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
LAYOUTS = ("contiguous", "permuted", "strided")


def rounded(array, dtype):
    """What a tensor of `dtype` would hold, in float64, complex128, int64 or bool."""
    array = np.asarray(array)
    with np.errstate(all="ignore"):
        if dtype == "bfloat16":
            fraction, exponent = np.frexp(array.astype(np.float32).astype(np.float64))
            return np.asarray(np.ldexp(np.rint(fraction * 256) / 256, exponent))
        if dtype.startswith("complex"):
            return array.astype(dtype).astype(np.complex128)
        wide = np.float64 if dtype in FLOATS else bool if dtype == "bool" else np.int64
        return array.astype(dtype).astype(wide)


def as_list(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def dtype_name(tensor):
    return str(tensor.dtype).rpartition(".")[2]


def to_array(tensor):
    return rounded(np.reshape(tensor.tolist(), tuple(tensor.shape)), dtype_name(tensor))


def to_tensor(torch, array, dtype, layout, device):
    def dense(values):
        return torch.tensor(values.copy(), dtype=getattr(torch, dtype), device=device)

    if layout == "permuted" and array.ndim > 1:
        # Channels last, or for a matrix its transpose.
        order = (0, *range(2, array.ndim), 1) if array.ndim > 2 else (1, 0)
        return dense(array.transpose(order)).permute(np.argsort(order).tolist())
    if layout == "strided" and array.ndim > 0:
        padded = np.zeros((*array.shape[:-1], 2 * array.shape[-1] + 1), array.dtype)
        padded[..., 1::2] = array
        return dense(padded)[..., 1::2]
    return dense(array)


@dataclass
class Trial:
    case: Case
    sample: int
    dtype: str
    layout: str
    with_gradient: bool = False

    def __post_init__(self):
        self.inputs = inputs_of(self.case, self.sample)
        self.dtypes = [each.dtype or self.dtype for each in self.inputs]
        self.rng = np.random.default_rng([zlib.crc32(self.case.name.encode()), self.sample])
        self.arrays = [
            rounded(each.draw(self.rng, dtype), dtype)
            for each, dtype in zip(self.inputs, self.dtypes, strict=True)
        ]
        self.expected = self.reference(self.arrays)
        self.weights = [self.rng.uniform(0.5, 1.5, each.shape) for each in self.expected]
        self.variables = [
            position
            for position, each in enumerate(self.inputs)
            if self.with_gradient and each.differentiable and self.dtypes[position] == "float64"
        ]

    def __str__(self):
        shapes = [array.shape for array in self.arrays]
        return f"{self.case.name}, sample {self.sample} {shapes}, {self.dtype}, {self.layout}"

    def reference(self, arrays):
        with np.errstate(all="ignore"):
            results = self.case.reference(*(array.copy() for array in arrays))
        return [np.asarray(each) for each in as_list(results)]

    def tensors(self, torch, device, arrays=None):
        """The inputs, and the weights that make a loss of the results."""
        inputs = [
            to_tensor(torch, array, dtype, self.layout, device)
            for array, dtype in zip(arrays or self.arrays, self.dtypes, strict=True)
        ]
        for position in self.variables:
            inputs[position] = inputs[position].detach().requires_grad_()
        weights = [to_tensor(torch, w, "float64", "contiguous", device) for w in self.weights]
        return inputs, weights

    def run(self, torch, device, inputs, weights, create_graph=False):
        """The results, and the gradient or None for each variable."""
        with torch.device(device):
            results = as_list(self.case.run(torch, *inputs))
        pairs = [pair for pair in zip(results, weights, strict=True) if pair[0].requires_grad]
        if not pairs or not self.variables:
            return results, [None] * len(self.variables)
        gradients = torch.autograd.grad(
            [result for result, _ in pairs],
            [inputs[position] for position in self.variables],
            [weight.to(result.dtype) for result, weight in pairs],
            allow_unused=True,
            create_graph=create_graph,
        )
        return results, list(gradients)

    def result_dtypes(self):
        rules = self.case.result
        rules = rules if isinstance(rules, tuple) else [rules] * len(self.expected)
        return [rule if isinstance(rule, str) else rule(self.dtype) for rule in rules]

    def assert_close(self, actual, expected, dtype, what):
        assert actual.shape == expected.shape, f"shape of {what} of {self}"
        tolerance = self.case.tolerance * max(TOLERANCE.get(dtype, 0), TOLERANCE.get(self.dtype, 0))
        if dtype not in FLOATS:
            tolerance = 0
        np.testing.assert_allclose(
            actual, expected, rtol=tolerance, atol=tolerance, err_msg=f"{what} of {self}"
        )

    def check_results(self, results, device):
        assert [dtype_name(each) for each in results] == self.result_dtypes(), str(self)
        for number, (result, expected) in enumerate(zip(results, self.expected, strict=True)):
            dtype = dtype_name(result)
            assert result.device.type == device.partition(":")[0], str(self)
            self.assert_close(to_array(result), rounded(expected, dtype), dtype, f"result {number}")

    def slope(self, function, position, direction, step=1e-6):
        """The central difference of a function of the arrays, as one of them moves."""
        ends = []
        for sign in (1, -1):
            arrays = list(self.arrays)
            arrays[position] = np.asarray(arrays[position] + sign * step * direction)
            ends.append(function(arrays))
        return (ends[0] - ends[1]) / (2 * step)

    def check_slopes(self, function, gradients, what):
        """Compares gradients with finite differences, along a few random directions."""
        for position, gradient in zip(self.variables, gradients, strict=True):
            shape = self.arrays[position].shape
            gradient = np.zeros(shape) if gradient is None else to_array(gradient)
            assert gradient.shape == shape, f"shape of {what} {position} of {self}"
            for _ in range(min(gradient.size, 3)):
                direction = self.rng.standard_normal(shape)
                np.testing.assert_allclose(
                    (gradient * direction).sum(),
                    self.slope(function, position, direction),
                    rtol=1e-5,
                    atol=1e-6 * (1 + np.abs(gradient).sum()),
                    equal_nan=False,
                    err_msg=f"{what} {position} of {self}",
                )

    def check_gradients(self, gradients):
        def loss(arrays):
            terms = zip(self.reference(arrays), self.weights, self.result_dtypes(), strict=True)
            return sum((each * weight).sum() for each, weight, dtype in terms if dtype in FLOATS)

        self.check_slopes(loss, gradients, "gradient")

    def check_second_derivatives(self, torch, device):
        def gradient_norm(inputs, weights):
            _, gradients = self.run(torch, device, inputs, weights, create_graph=True)
            squares = [each.square().sum() for each in gradients if each is not None]
            return sum(squares, torch.zeros((), dtype=torch.float64, device=device))

        inputs, weights = self.tensors(torch, device)
        norm = gradient_norm(inputs, weights)
        variables = [inputs[position] for position in self.variables]
        second = [None] * len(variables)
        if norm.requires_grad:
            second = torch.autograd.grad(norm, variables, allow_unused=True)
        self.check_slopes(
            lambda arrays: gradient_norm(*self.tensors(torch, device, arrays)).item(),
            second,
            "second derivative",
        )


def inputs_of(case, sample):
    inputs = case.samples[sample]
    return (inputs,) if isinstance(inputs, Input) else inputs


def trials_of(case, exhaustive):
    """Every sample and every kind of dtype once, or with `exhaustive` all their combinations."""
    rng = np.random.default_rng(zlib.crc32(case.name.encode()))
    samples = range(len(case.samples))

    def suits(sample, dtype):
        return dtype in FLOATS or not any(each.only_floats for each in inputs_of(case, sample))

    def is_differentiable(sample, dtype):
        smooth = all(each.smooth for each in inputs_of(case, sample))
        return case.gradient and smooth and dtype == "float64"

    if exhaustive:
        pairs = [pair for pair in itertools.product(samples, case.dtypes) if suits(*pair)]
    else:
        kinds = (["float32"], ["float16", "bfloat16"], [d for d in case.dtypes if d not in FLOATS])
        offers = [[dtype for dtype in kind if dtype in case.dtypes] for kind in kinds]
        dtypes = [str(rng.choice(offer)) for offer in offers if offer] or case.dtypes
        pairs = [(0, "float64")] if "float64" in case.dtypes else []
        for turn in range(max(len(samples) - 1, len(dtypes))):
            sample, dtype = (turn + 1) % len(samples), dtypes[turn % len(dtypes)]
            pairs.append((sample, dtype if suits(sample, dtype) else dtypes[0]))
    return [
        Trial(case, sample, dtype, str(rng.choice(LAYOUTS)), is_differentiable(sample, dtype))
        for sample, dtype in dict.fromkeys(pairs)
    ]
