"""Imports of the packages that only an extra of lamina installs."""

import contextlib
from collections.abc import Iterator

# The extra that brings each top-level module; see pyproject.toml.
EXTRAS = dict.fromkeys(
    ("PIL", "bs4", "huggingface_hub", "pycocotools", "tensorboard", "yaml"), "vision"
)


@contextlib.contextmanager
def needed_for(purpose: str) -> Iterator[None]:
    """Makes an import that fails in the block name the extra that it needs.

    with needed_for("reading an image"):
        from PIL import Image
    """
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in EXTRAS:
            raise
        extra = EXTRAS[package]
        raise ModuleNotFoundError(
            f"{purpose} needs the module {package}, which comes with lamina's extra '{extra}': "
            f"pip install 'lamina[{extra}]'",
            name=error.name,
        ) from None
