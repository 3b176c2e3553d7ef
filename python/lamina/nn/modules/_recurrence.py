"""The op for one step of each recurrent cell, and the loop over time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lamina import _C, _core
from lamina._core import _overrides
from lamina._core._functions.support import ops
from lamina._core._tensor import Tensor

# The hidden state, and for an LSTM the cell state after it. Each is [batch, width].
type State = tuple[Tensor, ...]
# Takes the projections of the input and of the hidden state, and the old state.
type Cell = Callable[[Tensor, Tensor, State], State]


def tanh_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    """A `Cell`."""
    return (ops.tanh_cell(from_input, from_hidden),)


def relu_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    """A `Cell`."""
    return (ops.relu_cell(from_input, from_hidden),)


def lstm_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    """A `Cell`."""
    return tuple(_C.ops.lstm_cell(from_input, from_hidden, state[1])[:2])


def gru_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    """A `Cell`."""
    return tuple(_C.ops.gru_cell(from_input, from_hidden, state[0])[:1])


_overrides.allow_in(globals(), ["tanh_step", "relu_step", "lstm_step", "gru_step"])

# For each mode: its cell, and how many gates of the hidden size that has.
CELLS: dict[str, tuple[Cell, int]] = {
    "RNN_TANH": (tanh_step, 1),
    "RNN_RELU": (relu_step, 1),
    "LSTM": (lstm_step, 4),
    "GRU": (gru_step, 3),
}


def scan(
    step: Callable[[Tensor, State], State], inputs: Sequence[Tensor], state: State, reverse: bool
) -> tuple[Tensor, State]:
    """Runs `step` over time. Returns the hidden states, concatenated, and the final state.

    An input may have fewer rows than the state: the sequences of the other rows have ended by then.
    """
    outputs = []
    for input in reversed(inputs) if reverse else inputs:
        rows = input.shape[0]
        if rows == state[0].shape[0]:
            state = active = step(input, state)
        else:
            active = step(input, tuple(part[:rows] for part in state))
            state = tuple(
                _core.cat([new, old[rows:]]) for new, old in zip(active, state, strict=True)
            )
        outputs.append(active[0])
    return _core.cat(outputs[::-1] if reverse else outputs), state
