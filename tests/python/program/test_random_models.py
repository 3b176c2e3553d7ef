"""A quick run of the generator of models whose Python depends on their sizes."""

import pytest

from tests.python.program import random_models


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_each_program_agrees_with_its_model(first):
    counts, differences = random_models.run(range(first, first + 20))
    assert differences == []
    assert counts["exported"] >= 12
