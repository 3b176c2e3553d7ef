"""Which source files are lamina's, so that errors and profiles can name the user's line."""

import os

from lamina import _C

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_MODELS = os.path.join(PACKAGE, "vision", "models") + os.sep


def is_internal_file(file: str) -> bool:
    """The models that lamina ships count as the user's code: their lines are worth naming."""
    return file.startswith(PACKAGE) and not file.startswith(_MODELS)


_C.set_internal_file_test(is_internal_file)
