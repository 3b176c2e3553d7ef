"""Runs a case on complex inputs. A case says nothing about that: it joins if its ops take them."""

import itertools
import warnings
import zlib

import numpy as np

from .harness import LAYOUTS, TOLERANCE, Trial, as_list, inputs_of, rounded, to_array, to_tensor

PARTS = {"complex64": "float32", "complex128": "float64"}


class ComplexTrial(Trial):
    """Each input that would have the dtype under test gets two of its draws as its parts."""

    def __post_init__(self):
        self.inputs = inputs_of(self.case, self.sample)
        self.dtypes = [each.dtype or self.dtype for each in self.inputs]
        self.rng = np.random.default_rng([zlib.crc32(self.case.name.encode()), self.sample])
        self.arrays = [self.draw(*pair) for pair in zip(self.inputs, self.dtypes, strict=True)]
        self.variables = [
            position
            for position, each in enumerate(self.inputs)
            if self.with_gradient and each.differentiable and self.dtypes[position] == "complex128"
        ]

    def draw(self, source, dtype):
        values = source.draw(self.rng, PARTS.get(dtype, dtype))
        if dtype in PARTS:
            values = values + 1j * source.draw(self.rng, PARTS[dtype])
        return rounded(values, dtype)

    def tensors(self, torch, device, arrays=None):
        self.weights = []  # `run` makes them, since only it knows the results.
        return super().tensors(torch, device, arrays)

    def reference(self, arrays):
        with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
            return super().reference(arrays)

    @staticmethod
    def weight(shape):
        count = int(np.prod(shape))
        return (np.cos(np.arange(count) + 1) + 1j * np.sin(2 * np.arange(count) + 1)).reshape(shape)

    def results(self, torch, device, inputs):
        with torch.device(device):
            return as_list(self.case.run(torch, *inputs))

    def weights_for(self, torch, device, results):
        weights = [self.weight(tuple(each.shape)) for each in results]
        return [
            to_tensor(torch, w, "complex128", "contiguous", device)
            if result.is_complex()
            else to_tensor(torch, w.real, "float64", "contiguous", device)
            for w, result in zip(weights, results, strict=True)
        ]

    def probe(self, torch, device):
        """The inputs and weights for `run`, or None if the framework refuses complex here."""
        inputs, _ = self.tensors(torch, device)
        try:
            with warnings.catch_warnings(action="ignore"), torch.no_grad():
                return inputs, self.weights_for(torch, device, self.results(torch, device, inputs))
        except (RuntimeError, TypeError, ValueError) as error:
            if "internal" in str(error) or "compilation failed" in str(error):
                raise
            return None

    def assert_close(self, actual, expected, dtype, what):
        assert actual.shape == expected.shape, f"shape of {what} of {self}"
        tolerance = self.case.tolerance * max(
            TOLERANCE.get(PARTS.get(dtype, dtype), 0), TOLERANCE[PARTS[self.dtype]]
        )
        np.testing.assert_allclose(
            actual, expected, rtol=tolerance, atol=tolerance, err_msg=f"{what} of {self}"
        )

    def check_results(self, results, device):
        self.are_inexact = [each.is_floating_point() or each.is_complex() for each in results]
        pairs = zip(results, self.reference(self.arrays), strict=True)
        for number, (result, expected) in enumerate(pairs):
            assert result.device.type == device.partition(":")[0], str(self)
            dtype = result.dtype.name
            self.assert_close(to_array(result), rounded(expected, dtype), dtype, f"result {number}")

    def check_gradients(self, gradients):
        """By PyTorch's convention, a gradient's parts are the slopes along the two axes."""

        def loss(arrays):
            inexact = itertools.compress(self.reference(arrays), self.are_inexact)
            return sum((each * self.weight(each.shape).conj()).real.sum() for each in inexact)

        for position, gradient in zip(self.variables, gradients, strict=True):
            shape = self.arrays[position].shape
            gradient = np.zeros(shape) if gradient is None else to_array(gradient)
            for axis in (1, 1j):
                direction = axis * self.rng.standard_normal(shape)
                np.testing.assert_allclose(
                    (gradient * np.conj(direction)).real.sum(),
                    self.slope(loss, position, direction),
                    rtol=1e-5,
                    atol=1e-6 * (1 + np.abs(gradient).sum()),
                    equal_nan=False,
                    err_msg=f"gradient {position} of {self}",
                )


def complex_trials_of(case, exhaustive):
    """The first sample with gradients, and another in single precision; or all in both."""
    rng = np.random.default_rng(zlib.crc32(case.name.encode()))

    def suits(sample):
        inputs = inputs_of(case, sample)
        return any(each.dtype is None for each in inputs) and all(each.smooth for each in inputs)

    samples = list(filter(suits, range(len(case.samples)))) if "float64" in case.dtypes else []
    doubles, singles = (samples, samples) if exhaustive else (samples[:1], samples[1:2])
    return [
        ComplexTrial(case, sample, dtype, str(rng.choice(LAYOUTS)), case.gradient)
        for dtype, chosen in (("complex128", doubles), ("complex64", singles))
        for sample in chosen
    ]
