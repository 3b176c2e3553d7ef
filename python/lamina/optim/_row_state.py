"""Optimizer state for the rows of a `MapTensor`."""

from collections.abc import Mapping
from typing import Any

from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.nn._map_parameter import MapParameter


class RowState:
    """A row for each key of a map: zeros for a new key, and forgotten when the key is erased."""

    def __init__(
        self,
        parameter: MapParameter,
        shape: tuple[int, ...],
        dtype: _types.dtype,
        saved: Mapping[str, Tensor] | None = None,
    ) -> None:
        self._parameter = parameter
        self._shape = shape
        self.dtype = dtype
        self.column = parameter.core.add_state(shape, dtype)
        if saved is not None:
            parameter.core.set_state(self.column, saved["keys"], saved["rows"])

    def saved(self) -> dict[str, Tensor]:
        """What a state dict holds: the map's "keys", and their "rows" of this state."""
        keys = self._parameter.core.keys()
        return {"keys": keys, "rows": self._parameter.core.get_state(self.column, keys)}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._parameter, self._shape, self.dtype, self.saved())


def with_rows_saved(state: Any) -> Any:
    """One parameter's state, in the form that a state dict holds."""
    if not isinstance(state, dict) or not any(isinstance(v, RowState) for v in state.values()):
        return state
    return {name: v.saved() if isinstance(v, RowState) else v for name, v in state.items()}
