"""The op for one step of each recurrent cell, and the loop over time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lamina import _C, _core
from lamina._core import _overrides, _types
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


# The `cell` of the op that runs a whole loop.
_LOOPS = {"RNN_TANH": 0, "RNN_RELU": 1, "GRU": 2, "LSTM": 3}


def can_loop(projections: Tensor, counts: list[int], others: Sequence[Tensor]) -> bool:
    """Whether one op can run all steps. Otherwise they are unrolled, which serves every case."""
    return (
        not _C.is_transformed()
        and counts[0] == counts[-1]
        and projections.numel() > 0
        and all(each.is_cpu and each.dtype == _types.float32 for each in (projections, *others))
    )


def loop(
    mode: str, projections: Tensor, weight: Tensor, bias: Tensor | None, state: State, reverse: bool
) -> tuple[Tensor, State]:
    """As `scan`, for the input's projections of all steps, one after another."""
    hiddens, memory, _ = _C.ops.recurrence(
        projections.unflatten(0, (-1, state[0].shape[0])),
        weight,
        weight.new_zeros(weight.shape[0]) if bias is None else bias,
        state[0][None],
        state[-1][None],
        _LOOPS[mode],
        reverse,
    )
    # Autograd has saved the hidden states, and the caller may write to its copy.
    output = hiddens.clone() if hiddens.requires_grad else hiddens
    return output.flatten(0, 1), (hiddens[0 if reverse else -1], memory[0])[: len(state)]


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
