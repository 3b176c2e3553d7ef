"""Transforms that turn a function into another. They nest in any order, and compile."""

from lamina.func._forward import hessian, jacfwd, jvp
from lamina.func._modules import functional_call, stack_module_state
from lamina.func._reverse import grad, grad_and_value, jacrev, vjp
from lamina.func._vmap import vmap

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "stack_module_state",
    "vjp",
    "vmap",
]
