"""Ops that are defined in Python. One that has a fake kernel for its types runs inside a graph."""

from lamina.library._custom_op import CustomOpDef, custom_op
from lamina.library._fake import get_ctx
from lamina.library._infer_schema import infer_schema
from lamina.library._opcheck import OpCheckError, opcheck
from lamina.library._registration import (
    Library,
    define,
    impl,
    register_autocast,
    register_autograd,
    register_fake,
    register_kernel,
    register_vmap,
)

__all__ = [
    "CustomOpDef", "Library", "OpCheckError", "custom_op", "define", "get_ctx", "impl",
    "infer_schema", "opcheck", "register_autocast", "register_autograd", "register_fake",
    "register_kernel", "register_vmap",
]  # fmt: skip
