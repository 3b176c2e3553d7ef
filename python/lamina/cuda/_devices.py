"""Which GPUs there are, and which one is current."""

from typing import NamedTuple

from lamina import _C
from lamina._core import _types
from lamina._core._marks import unwatched

type Gpu = _types.DeviceLike | None


def device_count() -> int:
    """How many GPUs can be used. This starts the driver, after which a forked child has none."""
    return _C.cuda.device_count()


def is_available() -> bool:
    """Whether there is a driver and at least one GPU. `lamina doctor` tells what is missing."""
    return device_count() > 0


def init() -> None:
    """Starts the current GPU, which its first use does too. Raises if there is none."""
    _C.cuda.default_stream(current_device())


def is_initialized() -> bool:
    """Whether this process has used a GPU."""
    return bool(_C.cuda.devices_in_use())


def current_device() -> int:
    """The index that "cuda" stands for on this thread."""
    return _C.cuda.current_device()


def index_of(gpu: Gpu) -> int:
    """The index that an argument means. None and "cuda" are the current GPU."""
    if gpu is None:
        return current_device()
    given = _types.device(gpu)
    if given.type != "cuda":
        raise ValueError(f"expected a cuda device, but got {given}")
    return current_device() if given.index is None else given.index


def break_graph(reason: str) -> None:
    """Inside a compiled call, enqueues what has been recorded, so that what follows comes after."""
    _C.call_eagerly(reason, lambda: None, (), {})


def _is_negative(gpu: Gpu) -> bool:
    return isinstance(gpu, int) and gpu < 0


def set_device(device: _types.DeviceLike) -> None:
    """Chooses what "cuda" stands for on this thread. A negative index changes nothing."""
    if not _is_negative(device):
        _C.cuda.set_device(index_of(device))


class device:
    """A context in which a GPU is the current one. None or a negative index changes nothing."""

    def __init__(self, device: Gpu) -> None:
        self.idx = -1 if device is None or _is_negative(device) else index_of(device)
        self._previous: list[int] = []

    @unwatched
    def __enter__(self) -> None:
        previous = current_device() if self.idx >= 0 else -1
        set_device(self.idx)
        self._previous.append(previous)

    @unwatched
    def __exit__(self, *exception: object) -> None:
        set_device(self._previous.pop())


class device_of(device):
    """A context in which a tensor's GPU, if it is on one, is the current one."""

    def __init__(self, obj: _C.TensorBase) -> None:
        super().__init__(obj.device if obj.device.type == "cuda" else None)


def synchronize(device: Gpu = None) -> None:
    """Waits for all streams of a GPU. Raises what a kernel has found, such as a bad index."""
    break_graph("it waits for a GPU")
    _C.cuda.synchronize(index_of(device))


class DeviceProperties(NamedTuple):
    """A GPU's name, compute capability, memory in bytes and number of multiprocessors."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int


def get_device_properties(device: Gpu = None) -> DeviceProperties:
    """Describes a GPU, without taking any of its memory."""
    return DeviceProperties(*_C.cuda.properties(index_of(device)))


def get_device_name(device: Gpu = None) -> str:
    """The name that the driver gives a GPU."""
    return get_device_properties(device).name


def get_device_capability(device: Gpu = None) -> tuple[int, int]:
    """The compute capability, such as (9, 0)."""
    properties = get_device_properties(device)
    return properties.major, properties.minor


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current GPU takes bfloat16. All do; it is fast from compute capability 8.0."""
    return is_available() and (including_emulation or get_device_capability() >= (8, 0))
