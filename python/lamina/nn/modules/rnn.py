"""Recurrent layers and their cells."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from lamina import _core
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.nn import functional as F
from lamina.nn import init
from lamina.nn.modules._recurrence import CELLS, State, can_loop, loop, scan
from lamina.nn.modules.module import Module
from lamina.nn.parameter import Parameter
from lamina.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]


def _plain_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', but got {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    """What layers and cells share. The names of one cell's parameters end in a suffix."""

    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if mode not in CELLS or hidden_size <= 0:
            raise ValueError(
                f"mode must be one of {list(CELLS)} and hidden_size positive, "
                f"but got {mode!r} and {hidden_size}"
            )
        self.mode = mode
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias

    def _add_cell(
        self,
        suffix: str,
        input_size: int,
        proj_size: int,
        device: _types.DeviceLike | None,
        dtype: _types.dtype | None,
    ) -> list[str]:
        gates = CELLS[self.mode][1] * self.hidden_size
        shapes: dict[str, tuple[int, ...]] = {
            "weight_ih": (gates, input_size),
            "weight_hh": (gates, proj_size or self.hidden_size),
        }
        if self.bias:
            shapes |= {"bias_ih": (gates,), "bias_hh": (gates,)}
        if proj_size:
            shapes["weight_hr"] = (proj_size, self.hidden_size)
        for name, shape in shapes.items():
            setattr(self, name + suffix, Parameter(_core.empty(shape, device=device, dtype=dtype)))
        return [name + suffix for name in shapes]

    def reset_parameters(self) -> None:
        """Draws new parameters, uniformly within `1 / sqrt(hidden_size)`."""
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _project(self, x: Tensor, kind: str, suffix: str) -> Tensor:
        bias = getattr(self, f"bias_{kind}{suffix}") if self.bias else None
        return F.linear(x, getattr(self, f"weight_{kind}{suffix}"), bias)

    def _step(self, from_input: Tensor, state: State, suffix: str) -> State:
        return CELLS[self.mode][0](from_input, self._project(state[0], "hh", suffix), state)

    def _initial_state(
        self, hx: Any, like: Tensor, leading: Sequence[int], proj_size: int
    ) -> State:
        """`hx` as a tuple that is checked against its shapes, or zeros."""
        if like.shape[-1] != self.input_size:
            raise RuntimeError(
                f"input.size(-1) must be input_size ({self.input_size}), but got {like.shape[-1]}"
            )
        shapes = [(*leading, proj_size or self.hidden_size)]
        if self.mode == "LSTM":
            shapes.append((*leading, self.hidden_size))
        if hx is None:
            return tuple(like.new_zeros(shape) for shape in shapes)
        state = (hx,) if isinstance(hx, Tensor) else tuple(hx)
        if (given := [tuple(part.shape) for part in state]) != shapes:
            raise RuntimeError(f"Expected hidden sizes {shapes}, got {given}")
        return state

    def _describe(self, **defaults: object) -> str:
        settings = {name: getattr(self, name) for name in defaults}
        changed = (
            f", {name}={value}" for name, value in settings.items() if value != defaults[name]
        )
        return f"{self.input_size}, {self.hidden_size}{''.join(changed)}"


class RNNBase(_Recurrent):
    """A stack of recurrent layers, called as `output, state = layer(input, state)`.

    The input is [length, batch, features], or with `batch_first` [batch, length, features], or
    [length, features], or a `PackedSequence`. A state is [layers * directions, batch, width], and
    zeros if it is left out. `dropout` applies between layers.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        if num_layers <= 0:
            raise ValueError(f"num_layers must be positive, but got {num_layers}")
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"dropout must be a probability, but got {dropout}")
        if proj_size and (mode != "LSTM" or not 0 < proj_size < hidden_size):
            raise ValueError(
                f"only an LSTM has a proj_size, below its hidden_size, but got {proj_size}"
            )
        self.num_layers = num_layers
        self.batch_first = batch_first
        self.dropout = float(dropout)
        self.bidirectional = bidirectional
        self.proj_size = proj_size
        self._all_weights: list[list[str]] = []
        for layer in range(num_layers):
            suffixes = self._suffixes(layer)
            width = input_size if layer == 0 else (proj_size or hidden_size) * len(suffixes)
            for suffix in suffixes:
                self._all_weights.append(self._add_cell(suffix, width, proj_size, device, dtype))
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"] if self.bidirectional else [f"_l{layer}"]

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """The parameters of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def flatten_parameters(self) -> None:
        """Has nothing to do: no kernel needs the parameters to be one block of memory."""

    def _sweep(
        self, rows: Tensor, counts: list[int], state: State, suffix: str
    ) -> tuple[Tensor, State]:
        def step(from_input: Tensor, state: State) -> State:
            hidden, *rest = self._step(from_input, state, suffix)
            if self.proj_size:
                hidden = F.linear(hidden, getattr(self, f"weight_hr{suffix}"))
            return hidden, *rest

        # One product serves all steps.
        inputs = self._project(rows, "ih", suffix)
        weight = getattr(self, f"weight_hh{suffix}")
        reverse = suffix.endswith("reverse")
        if self.proj_size or not can_loop(inputs, counts, (weight, *state)):
            return scan(step, inputs.split(counts), state, reverse)
        bias = getattr(self, f"bias_hh{suffix}") if self.bias else None
        return loop(self.mode, inputs, weight, bias, state, reverse)

    def _run(self, rows: Tensor, counts: list[int], state: State) -> tuple[Tensor, State]:
        """Runs every layer on the rows of all steps; step `t` has `counts[t]` of them."""
        if not counts:
            raise RuntimeError("a recurrent layer needs a sequence of at least one step")
        finals: list[State] = []
        for layer in range(self.num_layers):
            if layer > 0:
                rows = F.dropout(rows, self.dropout, self.training)
            outputs = []
            for suffix in self._suffixes(layer):
                initial = tuple(part[len(finals)] for part in state)
                output, final = self._sweep(rows, counts, initial, suffix)
                outputs.append(output)
                finals.append(final)
            rows = _core.cat(outputs, dim=1) if self.bidirectional else outputs[0]
        return rows, tuple(_core.stack(parts) for parts in zip(*finals, strict=True))

    def _forward_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, State]:
        def permuted(state: State, order: Tensor | None) -> State:
            return state if order is None else tuple(part[:, order] for part in state)

        counts = input.batch_sizes.tolist()
        leading = (len(self._all_weights), counts[0])
        state = self._initial_state(hx, input.data, leading, self.proj_size)
        rows, state = self._run(input.data, counts, permuted(state, input.sorted_indices))
        return input._replace(data=rows), permuted(state, input.unsorted_indices)

    def _forward_padded(self, input: Tensor, hx: Any) -> tuple[Tensor, State]:
        if input.ndim not in (2, 3):
            raise ValueError(f"{self.mode}: Expected input to be 2D or 3D, got {input.ndim}D")
        transposes = self.batch_first and input.ndim == 3
        x = input.transpose(0, 1) if transposes else input
        state = self._initial_state(hx, x, (len(self._all_weights), *x.shape[1:-1]), self.proj_size)
        if x.ndim == 2:
            rows, state = self._run(x, [1] * x.shape[0], tuple(part[:, None] for part in state))
            return rows, tuple(part[:, 0] for part in state)
        rows, state = self._run(x.flatten(0, 1), [x.shape[1]] * x.shape[0], state)
        output = rows.unflatten(0, x.shape[:2])
        return output.transpose(0, 1) if transposes else output, state

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        output, state = (
            self._forward_packed(input, hx)
            if isinstance(input, PackedSequence)
            else self._forward_padded(input, hx)
        )
        return output, state if self.mode == "LSTM" else state[0]

    def extra_repr(self) -> str:
        return self._describe(
            proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )


class RNN(RNNBase):
    """`h = tanh(W_ih x + b_ih + W_hh h + b_hh)` at each step, or with ReLU. See `RNNBase`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            _plain_mode(nonlinearity), input_size, hidden_size, num_layers, *args, **kwargs
        )
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Long short-term memory, whose state is the pair (h, c). See `RNNBase`.

    The rows of the weights are the input gate, forget gate, candidate and output gate.
    """

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", input_size, hidden_size, *args, **kwargs)


class GRU(RNNBase):
    """Gated recurrent units. See `RNNBase`.

    The rows of the weights are the reset gate, update gate and candidate.
    """

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", input_size, hidden_size, *args, **kwargs)


class RNNCellBase(_Recurrent):
    """One step, called as `state = cell(input, state)` on [batch, features] or [features]."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        bias: bool,
        device: _types.DeviceLike | None,
        dtype: _types.dtype | None,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        self._add_cell("", input_size, 0, device, dtype)
        if not bias:
            self.register_parameter("bias_ih", None)
            self.register_parameter("bias_hh", None)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        if input.ndim not in (1, 2):
            raise ValueError(
                f"{self._get_name()}: Expected input to be 1D or 2D, got {input.ndim}D"
            )
        state = self._initial_state(hx, input, input.shape[:-1], 0)
        state = self._step(self._project(input, "ih", ""), state, "")
        return state if self.mode == "LSTM" else state[0]

    def extra_repr(self) -> str:
        return self._describe(bias=True)


class RNNCell(RNNCellBase):
    """One step of `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__(_plain_mode(nonlinearity), input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = nonlinearity

    def extra_repr(self) -> str:
        return self._describe(bias=True, nonlinearity="tanh")


class LSTMCell(RNNCellBase):
    """One step of `LSTM`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__("LSTM", input_size, hidden_size, bias, device, dtype)


class GRUCell(RNNCellBase):
    """One step of `GRU`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__("GRU", input_size, hidden_size, bias, device, dtype)
