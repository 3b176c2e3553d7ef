"""Sharing memory with other array libraries through DLPack, on the CPU and on GPUs."""

from lamina._core._dlpack import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
