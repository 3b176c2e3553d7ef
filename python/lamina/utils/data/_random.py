"""Random indices and seeds. They are Python's business, so they involve no tensor and no device."""

import numpy as np

from lamina._core import _random


def host_stream(generator: _random.Generator | None) -> np.random.Generator:
    """A NumPy stream that is seeded by one draw of `generator`, or of the default one."""
    seed, offset = _random._next_seed_and_offset(generator)
    return np.random.default_rng([seed % (1 << 64), offset])
