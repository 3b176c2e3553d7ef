"""Seeds. One generator serves all devices, so each of these concerns the CPU's draws too."""

from lamina import random
from lamina._core._tensor import Tensor
from lamina.cuda._devices import Gpu, index_of


def manual_seed(seed: int) -> None:
    """Seeds the default generator."""
    random.manual_seed(seed)


def seed() -> None:
    """Seeds the default generator from the operating system."""
    random.seed()


def initial_seed() -> int:
    """The seed of the default generator."""
    return random.initial_seed()


def get_rng_state(device: Gpu = None) -> Tensor:
    """The state of a GPU's generator, which is the default one."""
    index_of(device)
    return random.get_rng_state()


def set_rng_state(new_state: Tensor, device: Gpu = None) -> None:
    """Restores what `get_rng_state` gave."""
    index_of(device)
    random.set_rng_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """The state of each generator that GPUs use, which is one."""
    return [get_rng_state()]


def set_rng_state_all(new_states: list[Tensor]) -> None:
    """Restores what `get_rng_state_all` gave."""
    for state in new_states:
        set_rng_state(state)


manual_seed_all = manual_seed
seed_all = seed
