"""The C++ core. Everything here is private: the public names wrap it."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lamina._C import library as library
from lamina._C import monitor as monitor
from lamina._C import overrides as overrides
from lamina._C import replay as replay
from lamina._C import storage as storage
from lamina._C import transforms as transforms
from lamina._core._tensor import Tensor as Tensor  # The class that the core makes its results in.
from lamina._core._types import Size
from lamina._core._types import device as Device
from lamina._core._types import dtype as DType

class GraphBreakError(RuntimeError): ...
class OutOfMemoryError(RuntimeError): ...

# The long names of the core's dtypes, such as "float32".
# The rows of runtime/base/dtype.h, by the name of each dtype; see `_types.Traits`.
dtype_traits: dict[str, tuple[str, str, int, bool, int, int, str]]

def register_types(
    tensor: type[Tensor],
    size: type[Size],
    dtypes: Sequence[DType],
    device: Callable[[str], Device],
) -> None:
    """Tells the core what to return. `dtypes` follows `dtype_traits`; `device` gets "cuda:1".

    The core reads a device as `str(device)`, so a bare "cuda" must be resolved beforehand.
    """

class TensorBase:
    """A storage, a strided view of it and its history. A tensor keeps its Python object."""

    def __new__(cls, source: TensorBase, requires_grad: bool = False, /) -> Self:
        """A new leaf of class `cls` that shares memory with `source`, as `detach()` does."""
    @property
    def shape(self) -> Size: ...
    @property
    def ndim(self) -> int: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def device(self) -> Device: ...
    @property
    def is_leaf(self) -> bool: ...
    @property
    def grad_fn(self) -> Node | None: ...
    @property
    def _base(self) -> Tensor | None: ...
    @property
    def _version(self) -> int: ...
    requires_grad: bool
    grad: Tensor | None
    # Reading gives an alias whose writes autograd ignores. Assigning replaces memory, shape, dtype
    # and device, and keeps the tensor's identity.
    data: Tensor
    def _strides(self) -> tuple[int, ...]: ...
    def storage_offset(self) -> int: ...
    def numel(self) -> int: ...
    def data_ptr(self) -> int: ...
    def _address(self) -> int: ...
    def detach(self) -> Tensor: ...
    def detach_(self) -> Self: ...
    def retain_grad(self) -> None: ...
    def item(self) -> Any: ...
    def tolist(self) -> Any: ...
    def __getitem__(self, index: Any) -> Tensor: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...

class Op:
    """One op of `ir/ops`. It takes its operands and then its attributes, all by position.

    Operands are tensors or numbers (NumPy scalars too); anything else raises TypeError. A call
    returns a tensor, a tuple of them or None, leaving out the results that update an operand.
    """

    name: str
    takes_complex: bool
    def __call__(self, *arguments: Any) -> Any: ...
    def into(self, out: TensorBase, *arguments: Any) -> Any:
        """Writes the first result to `out`, which may be an operand, and returns as a call does.

        The result must have the shape of `out` and a dtype that can be cast to that of `out`.
        """

class _Ops:
    def __getattr__(self, name: str) -> Op: ...

# Every op, by name. `ops.view` gives a view that shares memory.
ops: _Ops

# An `order` lists dimensions from the outermost in memory to the innermost; None is row-major.
def empty(
    shape: Sequence[int], dtype: DType, device: Device, order: Sequence[int] | None = None
) -> Tensor: ...
def zeros_outside_graph(
    like: TensorBase, dtype: DType, shape: Sequence[int] | None = None
) -> Tensor:
    """Zeros that exist at once, for optimizer state. Laid out as `like`, or of `shape`."""

def memory_order(tensor: TensorBase) -> tuple[int, ...]: ...
def is_dense(tensor: TensorBase, order: Sequence[int] | None = None) -> bool: ...
def copy_from_array(array: NDArray[Any], dtype: DType, device: Device) -> Tensor: ...
def share_array(array: NDArray[Any]) -> Tensor: ...
def map_file(descriptor: int, offset: int, count: int, dtype: DType) -> Tensor:
    """A flat tensor on a file's pages, from the start of one. Writes do not reach the file."""

def to_array(tensor: TensorBase) -> NDArray[np.generic]:
    """Shares the memory of a CPU tensor. A dtype that NumPy lacks comes as unsigned bits."""

def to_dlpack(tensor: TensorBase, versioned: bool, is_copy: bool) -> object:
    """A capsule that shares the tensor's memory. `is_copy` only sets the flag of that name."""

def from_dlpack(capsule: object) -> tuple[Tensor, bool]:
    """Uses up the capsule. The flag says that the memory must not be written to."""

def copy_(target: TensorBase, source: TensorBase | float) -> None:
    """Broadcasts, casts and moves between devices."""

def view(tensor: TensorBase, shape: Sequence[int]) -> Tensor:
    """One size may be -1. Raises if the strides do not allow the shape; `reshape` then copies."""

def view_as_dtype(tensor: TensorBase, dtype: DType) -> Tensor: ...
def as_subclass[T: TensorBase](tensor: TensorBase, cls: type[T]) -> T:
    """A view of the whole tensor, as an instance of that class."""

def reshape(tensor: TensorBase, shape: Sequence[int]) -> Tensor: ...
def permute(tensor: TensorBase, order: Sequence[int]) -> Tensor: ...
def expand(tensor: TensorBase, shape: Sequence[int]) -> Tensor: ...
def as_strided(
    tensor: TensorBase, shape: Sequence[int], strides: Sequence[int], offset: int
) -> Tensor: ...
def become_view(tensor: TensorBase, view: TensorBase) -> None:
    """Gives `tensor` the shape, strides and history of a view of it, as `t_()` does."""

def have_same_shape(a: Tensor, b: Tensor, /) -> bool: ...
def known_sizes(tensor: Tensor, /) -> tuple[int, ...]:
    """The shape, with -1 for a size that the graph has yet to compute."""

def nonzero(tensor: TensorBase) -> Tensor: ...
def wrap_dim(dim: int, rank: int) -> int: ...
def promote_types(a: DType, b: DType) -> DType: ...
def result_type(*operands: TensorBase | float) -> DType: ...
def get_default_dtype() -> DType: ...
def set_default_dtype(dtype: DType) -> None: ...
def get_num_threads() -> int: ...
def set_num_threads(count: int) -> None: ...

# Devices.
def mark_constant(tensor: TensorBase) -> None:
    """Lets a module's gradient-free tensor follow the data to other devices when it is read."""

def set_tensor_namer(namer: Callable[[Tensor], str | None]) -> None:
    """`namer` describes a tensor in an error about devices, as in "parameter 'fc.weight'"."""

def prepared_bytes() -> int: ...
def is_transformed() -> bool: ...

# Autocast: the half type for this thread's ops on "cpu" or "cuda" devices, or None.
def get_autocast(device_type: str) -> DType | None: ...
def set_autocast(device_type: str, dtype: DType | None) -> None: ...

# Autograd.
class Node:
    def name(self) -> str: ...

def is_grad_enabled() -> bool: ...
def set_grad_enabled(enabled: bool) -> None: ...
def backward(
    roots: Sequence[TensorBase],
    grads: Sequence[TensorBase | None],
    inputs: Sequence[TensorBase],
    retain_graph: bool,
    create_graph: bool,
    accumulate: bool,
) -> list[Tensor | None]:
    """With `accumulate`, adds to `.grad` of `inputs`, or of all leaves; else returns gradients."""

def add_hook(tensor: TensorBase, hook: Callable[[Tensor], Tensor | None]) -> Callable[[], None]:
    """Returns the function that removes the hook."""

def add_accumulation_hook(leaf: TensorBase, hook: Callable[[Tensor], None]) -> Callable[[], None]:
    """Likewise. The hook gets the leaf, each time that a backward pass has written its `.grad`."""

class backward_pass:
    """The outermost pass that adds to `.grad`; see frontend/autograd/engine.h."""

    @staticmethod
    def id() -> int:
        """0 if there is none, in which case the others raise."""
    @staticmethod
    def is_complete() -> bool: ...
    @staticmethod
    def reaches(leaf: TensorBase) -> bool: ...
    @staticmethod
    def may_nest() -> bool: ...
    @staticmethod
    def has_nested() -> bool: ...
    @staticmethod
    def at_end(action: Callable[[], object]) -> None: ...

def record_function(
    name: str,
    inputs: Sequence[TensorBase | None],
    outputs: Sequence[TensorBase | None],
    saved: Sequence[TensorBase | None],
    backward: Callable[[list[Tensor | None], list[Tensor | None]], Sequence[Tensor | None]],
) -> None:
    """Makes a node with a Python gradient the history of `outputs`, which are changed in place.

    `backward` gets each output's gradient (or None) and the saved tensors, and gives one gradient
    or None for each input. None marks an input that is no tensor or an output with no gradient.
    """

type _Pack = Callable[[Tensor], Callable[[], Tensor]]

def swap_saved_tensor_hooks(pack: _Pack | None) -> _Pack | None:
    """Autograd then saves no tensor: it hands each to `pack`, and later calls the result."""

def has_saved_tensor_hooks() -> bool: ...
def refuse_staging(reason: str) -> None:
    """Inside a staged statement, makes Python take the real path instead."""

def set_detect_anomaly(enabled: bool) -> None: ...
def is_anomaly_enabled() -> bool: ...

# MapTensor; frontend/map/map_tensor.h says what each method does.
class MapColumn: ...

class Map:
    def initializer(self) -> tuple[Tensor, float, int]:
        """The mean, the standard deviation and the seed."""
    def set_seed(self, seed: int) -> None: ...
    def convert(self, dtype: DType, device: Device) -> None: ...
    def get(self, keys: TensorBase, insert: bool, anchor: TensorBase | None) -> Tensor: ...
    def set(self, keys: TensorBase, rows: TensorBase | float) -> None: ...
    def erase(self, keys: TensorBase) -> None: ...
    def contains(self, keys: TensorBase) -> Tensor: ...
    def keys(self) -> Tensor: ...
    def changed_keys(self) -> Tensor: ...
    def erased_keys(self) -> Tensor: ...
    def mark_exported(self) -> None: ...
    def has_gradient(self) -> bool: ...
    def gradient(self) -> tuple[Tensor, Tensor, Tensor]:
        """The rows, their slots (0 for a repeat) and their keys."""
    def add_gradient(self, keys: TensorBase, rows: TensorBase) -> None: ...
    def clear_gradient(self) -> None: ...
    def add_state(self, shape: Sequence[int], dtype: DType) -> MapColumn: ...
    def get_state(self, state: MapColumn, keys: TensorBase) -> Tensor: ...
    def set_state(self, state: MapColumn, keys: TensorBase, rows: TensorBase) -> None: ...
    def update(
        self, states: Sequence[MapColumn], step: Callable[[Tensor, Tensor, list[Tensor]], None]
    ) -> None: ...

def new_map(mean: TensorBase, std: float, seed: int) -> Map: ...

# Graph mode.
class Capture:
    """The settings of one compiled function, and the graphs that it has run."""

    def call(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any: ...
    def graphs(self) -> list[Graph]: ...
    def recompilations(self) -> list[tuple[str, str, int]]:
        """How each graph differs from an earlier one: the place, the reason and a count."""
    def breaks(self) -> list[tuple[str, str, int]]:
        """Where the graph has broken (" at file:line"), why, and how often."""

class Graph:
    def steps(self) -> list[tuple[str, str, str]]:
        """The kind, name and source line of each step."""
    def refusals(self) -> list[str]:
        """Why a GPU's libraries leave calls to generated kernels. Sizes must be static."""
    def planned_bytes(self) -> int:
        """The arena of a run, without the libraries' workspaces. Sizes must be static."""
    def ptx(self, architecture: str) -> list[str]:
        """Each distinct generated kernel, compiled for a GPU."""

def new_capture(fullgraph: bool, dynamic: bool | None) -> Capture: ...
def is_tracing() -> bool: ...
def call_eagerly(
    reason: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any: ...
def counters() -> dict[str, int]: ...
def set_internal_file_test(is_internal: Callable[[str], bool]) -> None:
    """Tells which Python files to skip when looking for the user's line."""

class program:
    class Tracer:
        """Describes a call from inside it. An int stands for a value of an earlier step."""

        def symbols(self) -> tuple[int, ...]: ...
        def input(self, dtype: DType, sizes: Sequence[int]) -> Tensor: ...
        def argument(self, name: str, value: Any) -> int: ...
        def output(self, tensor: Tensor) -> int: ...
        def constant(self, value: Any) -> int: ...
        def build(self, steps: Sequence[int] | dict[Any, int]) -> int: ...
        def get_item(self, container: int, key: Any) -> int: ...
        def set_item(self, container: int, key: Any, value: int) -> int: ...
        def finish(
            self, results: list[int], updated: list[int], seed: int, offset: int, draws: int
        ) -> None: ...

    class TracedCall:
        def difference(self, other: program.TracedCall) -> str | None:
            """In words, unless they differ only in their random streams."""
        def difference_on_arguments(self, later: program.TracedCall) -> str | None:
            """The same, for what they do with the caller's tensors."""

    class Condition:
        def negated(self) -> program.Condition: ...
        def names_size(self, position: int) -> bool: ...
        def describe(self, size_names: list[str]) -> str: ...

    class Region:
        """Values of the dynamic sizes: a range for each, and conditions."""

        def ranges(self) -> list[tuple[int, int]]: ...
        def where(self, condition: program.Condition) -> program.Region | None:
            """None if it is found to be empty."""
        def find_point(self, preferred: Sequence[int]) -> tuple[int, ...] | None: ...
        def count_values(
            self, condition: program.Condition, preferred: Sequence[int], most: int
        ) -> int:
            """Of the size that the condition compares."""
        def simplified(self, point: Sequence[int]) -> program.Region: ...
        def describe(self, size_names: list[str]) -> str: ...

    class Decision:
        condition: program.Condition
        is_extent: bool  # It is on whether a dimension is longer than 1.
        is_value: bool  # Something has needed a plain number.
        place: str  # Such as " at model.py:7".

    class DecisionLog:
        def decisions(self) -> list[program.Decision]: ...

    class Source:
        def weights(self) -> list[tuple[str, DType, tuple[int, ...], bool]]:
            """Those that have a name, each with whether it has a value."""
        def set_weight(self, name: str, value: Tensor) -> None: ...
        def ir(self, target: str, stage: str, with_weights: bool) -> str: ...
        def dot(self, target: str) -> str: ...
        def llvm(self, target: str) -> str: ...
        def ptx(self, target: str) -> list[tuple[str, str]]: ...
        def program(self, target: str) -> tuple[bytes, str]:
            """The file's content, and why it has no code, if so."""

    class Program:
        def device(self) -> Device: ...
        def signature(self) -> tuple[list[tuple[str, Any]], Any]:
            """The arguments and the result, with the text of a type for each tensor."""
        def ranges(self) -> list[str]: ...
        def written_inputs(self) -> set[int]: ...
        def weights(self) -> dict[str, Tensor]: ...
        def run(
            self, inputs: list[Tensor], reserve_draws: Callable[[int], tuple[int, int]]
        ) -> tuple[Any, dict[int, Any]]:
            """Gives the result, and the new content of container arguments by position."""

    @staticmethod
    def has_dynamic_sizes(tensor: Tensor) -> bool: ...
    @staticmethod
    def region(ranges: list[tuple[int, int]]) -> program.Region: ...
    @staticmethod
    def decision_log(region: program.Region, point: Sequence[int]) -> program.DecisionLog: ...
    @staticmethod
    def trace(
        body: Callable[[program.Tracer], None], log: program.DecisionLog, fills_caches: bool
    ) -> program.TracedCall: ...
    @staticmethod
    def export(
        variants: list[tuple[program.Region, program.TracedCall, program.TracedCall]],
        size_names: list[str],
        named: list[tuple[str, Tensor]],
    ) -> program.Source: ...
    @staticmethod
    def parse(text: bytes, path: bytes) -> program.Source: ...
    @staticmethod
    def read_source(path: bytes) -> program.Source: ...
    @staticmethod
    def check_target(target: str) -> Device: ...
    @staticmethod
    def load(path: bytes, device: Device | None) -> program.Program: ...

# NVIDIA GPUs, by index. None of these flushes a tape.
class kernel_cache:
    @staticmethod
    def folder() -> bytes:
        """Empty if the environment names none."""
    @staticmethod
    def is_usable() -> bool: ...
    @staticmethod
    def size_limit() -> int: ...
    @staticmethod
    def usage() -> tuple[int, int]:
        """Files, and their bytes."""
    @staticmethod
    def clear() -> tuple[int, int]:
        """The files that were removed, and their bytes."""

class distributed:
    """See runtime/distributed/job.h. Times are in seconds."""

    class Started:
        def result(self) -> Tensor: ...
        def is_done(self) -> bool: ...
        def wait(self, timeout: float | None) -> int: ...

    self_group: int
    job_group: int
    @staticmethod
    def start(
        op: str, arguments: tuple[Any, ...], in_place: bool, at_once: bool
    ) -> distributed.Started: ...
    @staticmethod
    def flush_effects(reason: str) -> None:
        """Runs the tape if it holds a collective, unless the call has to be one graph."""
    @staticmethod
    def join(
        libraries: list[str], timeout: float, silence_limit: float
    ) -> tuple[int, int, bool]: ...
    @staticmethod
    def fail(reason: str) -> bool: ...
    @staticmethod
    def has_failed() -> bool: ...
    @staticmethod
    def leave(exit_status: int) -> None: ...
    @staticmethod
    def new_group(
        parent: int, members: list[int], timeout: float, uses_nccl: bool, label: str
    ) -> int: ...
    @staticmethod
    def destroy_groups(ids: list[int]) -> None: ...
    @staticmethod
    def default_thread_count() -> int: ...

class images:
    """Pixels are bytes `[H, W, 4]`, and planes are bytes `[C, H, W]` with up to four channels."""

    is_available: bool
    @staticmethod
    def from_arrow(capsule: object, height: int, width: int) -> NDArray[Any]:
        """The pixels in an Arrow array of lists of four bytes. It shares their memory."""
    @staticmethod
    def resize(
        pixels: NDArray[Any], height: int, width: int, is_cubic: bool, as_pillow: bool
    ) -> NDArray[Any]:
        """With antialiasing, to the very bytes that Pillow gives, or else PyTorch."""
    @staticmethod
    def unpack(pixels: NDArray[Any], channels: int) -> NDArray[Any]: ...
    @staticmethod
    def pack(planes: NDArray[Any]) -> NDArray[Any]: ...

class profiler:
    max_spans: int
    @staticmethod
    def set_enabled(enabled: bool) -> None: ...
    @staticmethod
    def set_layer_type(layer: type) -> None:
        """Makes profiles and graphs name the instance of `layer` in which each op ran."""
    @staticmethod
    def take_spans() -> list[tuple[Any, ...]]:
        """Each has the fields of `lamina.profiler._recording.Span`."""

class cuda:
    class Event:
        def done(self) -> bool: ...
        def synchronize(self) -> None: ...
        def milliseconds_until(self, end: cuda.Event) -> float: ...

    class Stream:
        def device(self) -> Device: ...
        def handle(self) -> int: ...
        def is_idle(self) -> bool: ...
        def make_current(self) -> None: ...
        def record(self, timed: bool) -> cuda.Event: ...
        def synchronize(self) -> None: ...
        def wait(self, event: cuda.Event) -> None: ...

    class LibrarySettings:
        matmul_tf32: bool
        convolution_tf32: bool
        cublas_enabled: bool
        cudnn_enabled: bool
        cudnn_deterministic: bool

    @staticmethod
    def device_count() -> int: ...
    @staticmethod
    def current_device() -> int: ...
    @staticmethod
    def set_device(index: int) -> None: ...
    @staticmethod
    def synchronize(index: int) -> None: ...
    @staticmethod
    def properties(index: int) -> tuple[str, int, int, int, int]:
        """The name, the two parts of the compute capability, bytes and multiprocessors."""
    @staticmethod
    def default_stream(index: int) -> Stream: ...
    @staticmethod
    def new_stream(index: int) -> Stream: ...
    @staticmethod
    def current_stream(index: int) -> Stream: ...
    @staticmethod
    def free_memory(index: int) -> int: ...
    @staticmethod
    def memory_stats(index: int) -> tuple[int, int, int, int]:
        """Bytes allocated, their peak, bytes reserved, and their peak."""
    @staticmethod
    def reset_peak_stats(index: int) -> None: ...
    @staticmethod
    def empty_cache(index: int) -> None: ...
    @staticmethod
    def devices_in_use() -> list[int]:
        """Those that this process has a context on. Does not start the driver."""
    @staticmethod
    def record_stream(tensor: TensorBase, stream: Stream) -> None: ...
    @staticmethod
    def get_library_settings() -> LibrarySettings: ...
    @staticmethod
    def set_library_settings(settings: LibrarySettings) -> None: ...
    @staticmethod
    def add_library_folder(folder: bytes) -> None: ...
    @staticmethod
    def connect(indices: Sequence[int]) -> None:
        """Makes NCCL's communicators for these GPUs, or raises."""
    @staticmethod
    def nccl_version() -> str:
        """Such as "2.29.3", or empty if no usable NCCL is found."""
    @staticmethod
    def describe_libraries() -> dict[str, tuple[str, str, str]]:
        """The path, version and problem of "driver" and of each library; each may be empty."""
