"""Whether the user's code stands between a detector and one of its modules."""

from lamina import nn
from lamina.nn.modules._global_hooks import every_module


def is_intercepted(module: nn.Module, usual: type[nn.Module]) -> bool:
    """Whether it has forward hooks, or another `forward` than that of `usual`.

    Such code is written for torchvision, so it expects lists where lamina has padded tensors.
    """
    has_hooks = any(
        each._forward_hooks or each._forward_pre_hooks for each in (module, every_module)
    )
    return has_hooks or getattr(module.forward, "__func__", None) is not usual.forward
