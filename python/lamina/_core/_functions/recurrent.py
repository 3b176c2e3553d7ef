"""One step of each recurrent cell, from its input, its state and its weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lamina import _C
from lamina._core._functions.support import ops

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = ["gru_cell", "lstm_cell", "rnn_relu_cell", "rnn_tanh_cell"]


def _project(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return ops.linear(x, weight) if bias is None else ops.linear(x, weight, bias)


def rnn_tanh_cell(
    input: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    """The next hidden state of `nn.RNNCell`."""
    return ops.tanh_cell(_project(input, w_ih, b_ih), _project(hx, w_hh, b_hh))


def rnn_relu_cell(
    input: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    """The same, with `nonlinearity="relu"`."""
    return ops.relu_cell(_project(input, w_ih, b_ih), _project(hx, w_hh, b_hh))


def gru_cell(
    input: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    """The next hidden state of `nn.GRUCell`."""
    hidden: Tensor = _C.ops.gru_cell(_project(input, w_ih, b_ih), _project(hx, w_hh, b_hh), hx)[0]
    return hidden


def lstm_cell(
    input: Tensor,
    hx: Sequence[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The next hidden state and cell state of `nn.LSTMCell`."""
    hidden, memory = hx
    results = _C.ops.lstm_cell(_project(input, w_ih, b_ih), _project(hidden, w_hh, b_hh), memory)
    return results[0], results[1]
