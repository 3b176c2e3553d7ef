"""`lamina.MapTensor`."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamina import _core
from lamina._core import _types
from lamina._core._functions.support import check
from lamina._core._tensor import Tensor
from lamina.nn._map_parameter import MapParameter
from lamina.nn.modules.module import Module

type Keys = Tensor | int | Sequence[Any] | NDArray[Any]
type Rows = Tensor | float | Sequence[Any] | NDArray[Any]

_FORMAT_VERSION = 1
_NAMED_MEANS = {"normal": 0, "zeros": 0, "ones": 1}
_NORMAL_STD = 0.01
_STATE_NAMES = ("keys", "rows", "seed")


class RowGradient(NamedTuple):
    """The gradient of a map: each key that has one, in ascending order, and its row."""

    keys: Tensor
    rows: Tensor


class MapTensor(Module):
    """A trainable hash table from integer keys to rows. It is a module, so a model can hold one.

        table = lamina.MapTensor(16)
        rows = table[ids]               # [*ids.shape, 16]; in training, new keys are inserted
        table[ids] = rows * 2
        table.erase(ids)

    An optimizer updates only the rows that were looked up, each like a parameter of its own.

    Args:
        value_shape: The shape of one row.
        default_value: What a new key's row starts as: "normal", "zeros", "ones", a number or a row.
        std: The standard deviation of normal noise on top of that; 0.01 for "normal", and else 0.
            The noise depends only on the key and on a seed that is drawn when the map is made.
        key_dtype: int64 or int32.
        dtype: That of the rows.
        requires_grad: By default, whether the rows are floating point.
    """

    _version = _FORMAT_VERSION

    def __init__(
        self,
        value_shape: int | Sequence[int] = 1,
        default_value: str | Rows = "normal",
        *,
        std: float | None = None,
        key_dtype: _types.dtype = _types.int64,
        dtype: _types.dtype | None = None,
        device: _types.DeviceLike | None = None,
        requires_grad: bool | None = None,
    ) -> None:
        super().__init__()
        sizes = value_shape if isinstance(value_shape, Sequence) else [value_shape]
        shape = tuple(map(operator.index, sizes))
        if any(size <= 0 for size in shape):
            raise ValueError(f"value_shape must have positive sizes, but got {list(shape)}")
        if key_dtype not in (_types.int32, _types.int64):
            raise TypeError(f"key_dtype must be int32 or int64, but got {key_dtype}")
        if isinstance(default_value, str):
            if default_value not in _NAMED_MEANS:
                raise ValueError(
                    f"default_value must be one of {tuple(_NAMED_MEANS)}, a number or a row, but "
                    f"got {default_value!r}"
                )
            if std is None and default_value == "normal":
                std = _NORMAL_STD
            default_value = _NAMED_MEANS[default_value]
        if not 0 <= (std := std or 0.0) < math.inf:
            raise ValueError(f"std must be finite and at least 0, but got {std}")
        mean = _core.empty(shape, dtype=dtype, device=device)
        if std and not mean.is_floating_point():
            raise TypeError(f'rows of {mean.dtype} cannot be random; try default_value="zeros"')
        mean.copy_(_core.tensor(default_value, dtype=mean.dtype, device=mean.device))
        seed = int(_core.randint(1 << 62, (), device="cpu")) if std else 0
        trains = mean.is_floating_point() if requires_grad is None else requires_grad
        self.key_dtype = key_dtype
        self.weight = MapParameter(mean, std, seed, trains)

    @property
    def value_shape(self) -> _types.Size:
        """The shape of one row."""
        return _types.Size(self.weight.shape[1:])

    @property
    def dtype(self) -> _types.dtype:
        """The dtype of the rows."""
        return self.weight.dtype

    @property
    def device(self) -> _types.device:
        """Where the rows are kept."""
        return self.weight.device

    @property
    def grad(self) -> RowGradient | None:
        """A copy of the gradient, if there is one. Reading it ends a graph."""
        if (gradient := self.weight.keyed_gradient()) is None:
            return None
        return RowGradient(gradient[0].to(self.key_dtype), gradient[1])

    # Reading and writing. None of these ends a graph.

    def _as_keys(self, keys: Keys) -> Tensor:
        if isinstance(keys, slice | tuple | str | EllipsisType | None):
            raise IndexError(
                "a MapTensor takes an integer, or one list, array or tensor of them, but got "
                f"{keys!r}"
            )
        if not isinstance(keys, Tensor):
            keys = _core.tensor(keys, device="cpu")
            keys = keys if keys.numel() else keys.long()  # An empty list spells floats.
        if keys.dtype is _types.int64 and self.key_dtype is _types.int32:
            check(keys == keys.int(), "a key does not fit the map's key_dtype, int32", IndexError)
        return keys

    def get(self, keys: Keys, insert: bool | None = None) -> Tensor:
        """The row of each key, in a tensor of shape `[*keys.shape, *value_shape]`.

        A missing key gives its initial row. It is inserted if `insert`, by default in training
        mode; if not, it gets no gradient. The result is on the keys' device, or on the map's if the
        keys are on "cpu".
        """
        insert = self.training if insert is None else insert
        keys = self._as_keys(keys)
        with self.weight.lock:
            rows = self.weight.core.get(keys, bool(insert), self.weight)
        return rows if keys.device == _types.CPU else rows.to(keys.device)

    forward = get

    def __getitem__(self, keys: Keys) -> Tensor:
        return self.get(keys)

    def __setitem__(self, keys: Keys, rows: Rows) -> None:
        """Inserts or overwrites. `rows` are broadcast, and no gradient flows back to them."""
        if isinstance(rows, Sequence | np.ndarray):
            rows = _core.tensor(rows, dtype=self.dtype, device=self.device)
        with self.weight.lock:
            self.weight.core.set(self._as_keys(keys), rows)

    def erase(self, keys: Keys) -> None:
        """Removes those of the keys that are there, with all optimizer state for them."""
        with self.weight.lock:
            self.weight.core.erase(self._as_keys(keys))

    __delitem__ = erase

    def contains(self, keys: Keys) -> Tensor:
        """Whether each key is there, on the map's device."""
        with self.weight.lock:
            return self.weight.core.contains(self._as_keys(keys))

    # The map as a whole. Each of these ends a graph that has changed it.

    def __contains__(self, key: Keys) -> bool:
        return bool(self.contains(key))

    def __len__(self) -> int:
        return len(self.weight.core.keys())

    def __iter__(self) -> Iterator[int]:
        return iter(self.weight.core.keys().tolist())

    def keys(self) -> Tensor:
        """All keys, in ascending order."""
        return self.weight.core.keys().to(self.device, self.key_dtype)

    def values(self) -> Tensor:
        """A copy of all rows, in the order of `keys()`."""
        return self.weight.rows_of(self.weight.core.keys())

    def export_data(self, incremental: bool = False) -> dict[str, Any]:
        """A copy of the contents on "cpu", which `lamina.save` can store and `import_data` takes.

        If `incremental`, it has only what was inserted, written or erased since the last export.
        """
        core = self.weight.core
        keys = core.changed_keys() if incremental else core.keys()
        erased = core.erased_keys() if incremental else keys.new_empty(0)
        data = {
            "version": _FORMAT_VERSION,
            "incremental": bool(incremental),
            "keys": keys.to(self.key_dtype),
            "rows": self.weight.rows_of(keys).cpu(),
            "erased": erased.to(self.key_dtype),
            "seed": core.initializer()[2],
        }
        core.mark_exported()
        return data

    def import_data(self, data: Mapping[str, Any]) -> None:
        """Replaces the contents by a full export, or applies an incremental one to them."""
        if not isinstance(data, Mapping) or "version" not in data:
            raise ValueError("import_data takes a dict that export_data has made")
        _check_version(data["version"])
        if missing := [
            name for name in ("incremental", "erased", *_STATE_NAMES) if name not in data
        ]:
            raise ValueError(f"the export lacks the entries {missing}")
        if data["incremental"]:
            keys, erased = self._paired(data["keys"], data["rows"]), self._as_keys(data["erased"])
            self.erase(erased)
            self[keys] = data["rows"]
        else:
            self._replace(data["keys"], data["rows"], data["seed"])

    def _paired(self, keys: Any, rows: Any) -> Tensor:
        """The keys of an export, once it is certain that they and the rows can be stored."""
        if not (isinstance(keys, Tensor) and isinstance(rows, Tensor)):
            raise ValueError("the keys and rows of a MapTensor must be tensors")
        if keys.ndim != 1 or keys.dtype not in (_types.int32, _types.int64):
            raise ValueError(f"keys must be a vector of integers, not {keys.dtype}{[*keys.shape]}")
        if rows.shape != (expected := (len(keys), *self.value_shape)):
            raise ValueError(f"the rows must have shape {[*expected]}, but have {[*rows.shape]}")
        return self._as_keys(keys)

    def _replace(self, keys: Any, rows: Any, seed: Any) -> None:
        self.weight.replace(self._paired(keys, rows), rows, operator.index(seed))

    # State dicts.

    def _own_state(self) -> Iterator[tuple[str, Tensor]]:
        core = self.weight.core
        seed = _core.tensor(core.initializer()[2], device=self.device)
        return zip(_STATE_NAMES, (self.keys(), self.values(), seed), strict=True)

    def _load_own_state(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        names = [prefix + name for name in _STATE_NAMES]
        missing_keys += (missing := [name for name in names if name not in state_dict])
        unexpected_keys += [k for k in state_dict if k.startswith(prefix) and k not in names]
        try:
            _check_version(local_metadata.get("version", _FORMAT_VERSION))
            if not missing:
                self._replace(*(state_dict[name] for name in names))
        except (ValueError, TypeError, IndexError) as error:
            error_msgs.append(f'While loading the MapTensor "{prefix[:-1]}": {error}')

    def extra_repr(self) -> str:
        return f"value_shape={tuple(self.value_shape)}, dtype={self.dtype}"


def _check_version(version: object) -> None:
    if version != _FORMAT_VERSION:
        raise ValueError(
            f"the data has format version {version!r}, but this release of lamina reads version "
            f"{_FORMAT_VERSION}"
        )


MapTensor.__module__ = "lamina"
