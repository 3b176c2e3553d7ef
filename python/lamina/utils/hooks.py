"""The handle that registering a hook returns."""

from lamina._core._hooks import RemovableHandle

__all__ = ["RemovableHandle"]
