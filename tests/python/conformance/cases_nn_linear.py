"""Linear maps, convolutions, embeddings and recurrent cells."""

import numpy as np

from .nn_references import convolve, convolve_transposed, functional, on_ones
from .table import FLOATS, Case, Error, exactly, index, real


def convolution(label, samples, *args, dtypes=FLOATS, reference=None):
    name = label.partition(":")[0]
    plain = convolve_transposed if "transpose" in name else convolve
    return Case(
        label.replace(":", "_"),
        functional(name, *args),
        reference or (lambda *arrays: plain(*arrays, *args)),
        [tuple(real(*shape, low=-1, high=1) for shape in sample) for sample in samples],
        dtypes,
        tolerance=3,
    )


def bags(reduce, rows_of_bags):
    return np.stack([reduce(rows, 0) if len(rows) else np.zeros(3) for rows in rows_of_bags])


OFFSETS = exactly([0, 2, 2, 5], "int64")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm_step(from_input, from_hidden, hidden):
    admit, forget, candidate, emit = np.split(from_input + from_hidden, 4, -1)
    memory = sigmoid(forget) * -hidden + sigmoid(admit) * np.tanh(candidate)
    return sigmoid(emit) * np.tanh(memory), memory


def gru_step(from_input, from_hidden, hidden):
    reset, update, _ = np.split(sigmoid(from_input + from_hidden), 3, -1)
    candidate = np.tanh(from_input[:, -3:] + reset * from_hidden[:, -3:])
    return (1 - update) * candidate + update * hidden


def cell(name, gates, step):
    def run(torch, x, hidden, *weights):
        return getattr(torch, name)(x, (hidden, -hidden) if gates == 4 else hidden, *weights)

    shapes = (2, 2), (2, 3), (3 * gates, 2), (3 * gates, 3)
    return Case(
        name,
        run,
        lambda x, hidden, a, b: step(x @ a.T, hidden @ b.T, hidden),
        [tuple(real(*shape, low=-1, high=1) for shape in shapes)],
        tolerance=4,
    )


CASES = [
    cell("lstm_cell", 4, lstm_step),
    cell("gru_cell", 3, gru_step),
    cell("rnn_tanh_cell", 1, lambda a, b, _: np.tanh(a + b)),
    cell("rnn_relu_cell", 1, lambda a, b, _: np.maximum(a + b, 0)),
    Case(
        "linear",
        functional("linear"),
        lambda x, w, b=0: x @ w.T + b,
        [
            (real(2, 3, 4), real(5, 4), real(5)),
            (real(4), real(5, 4)),
            (real(0, 4), real(5, 4), real(5)),
            (real(3, 4), real(4)),
            (real(3, 4), real(5, 4), real(1, 5)),
        ],
        tolerance=3,
    ),
    convolution(
        "conv2d",
        [
            [(2, 3, 5, 4), (4, 3, 3, 2), (4,)],
            [(1, 2, 3, 3), (5, 2, 1, 1)],
            [(0, 2, 3, 3), (1, 2, 2, 2)],
        ],
        dtypes=(*FLOATS, "int64"),
    ),
    convolution("conv2d:strided", [[(2, 4, 7, 6), (6, 2, 3, 2), (6,)]], (2, 1), (1, 2), (1, 2), 2),
    convolution("conv2d:depthwise", [[(2, 3, 5, 5), (3, 1, 3, 3)]], None, 2, 1, 1, 3),
    convolution(
        "conv2d:same",
        [[(1, 2, 5, 4), (3, 2, 2, 3)]],
        None,
        1,
        "same",
        (1, 2),
        reference=lambda x, w: convolve(x, w, None, 1, ((0, 1), 2), (1, 2)),
    ),
    convolution(
        "conv2d:unbatched",
        [[(2, 4, 4), (3, 2, 2, 2)]],
        None,
        1,
        "valid",
        reference=lambda x, w: convolve(x[None], w)[0],
    ),
    convolution("conv1d", [[(2, 3, 9), (4, 3, 3), (4,)]], 2, 1),
    convolution("conv3d", [[(1, 2, 4, 3, 5), (3, 2, 2, 3, 2), (3,)]], (1, 1, 2), (0, 1, 1)),
    convolution("conv_transpose2d", [[(2, 3, 3, 4), (3, 2, 4, 3), (2,)]], 2, 1, (0, 1)),
    convolution("conv_transpose2d:grouped", [[(1, 4, 3, 2), (4, 3, 2, 2)]], None, 1, 0, 1, 2, 2),
    convolution("conv_transpose1d", [[(2, 3, 4), (3, 2, 2), (2,)]], 3, 1, 2),
    convolution("conv_transpose3d", [[(1, 2, 2, 3, 2), (2, 3, 2, 2, 3)]], None, 2),
    Case(
        "embedding",
        functional("embedding"),
        lambda indices, table: table[indices],
        [
            (index(4, 2, 5), real(4, 3)),
            (index(4), real(4, 3)),
            (index(4, 0), real(4, 3)),
            (exactly([3, 0], "int32"), real(4, 1)),
        ],
    ),
    *(
        Case(
            f"embedding_bag_{reduce.__name__}",
            functional("embedding_bag", mode=reduce.__name__),
            lambda indices, table, offsets=None, reduce=reduce: bags(
                reduce, table[indices] if offsets is None else np.split(table[indices], offsets[1:])
            ),
            [(index(6, 7), real(6, 3), OFFSETS), (index(6, 2, 4), real(6, 3))],
            tolerance=2,
        )
        for reduce in (np.sum, np.mean, np.max)
    ),
    Case(
        "embedding_bag_weighted",
        lambda torch, indices, table, offsets, weights: torch.nn.functional.embedding_bag(
            indices,
            table,
            offsets,
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        ),
        lambda indices, table, offsets, weights: bags(
            np.sum, np.split(table[indices] * weights[:, None], offsets[1:-1])
        ),
        [(index(6, 5), real(6, 3), OFFSETS, real(5))],
        tolerance=4,
    ),
    Case(
        "embedding_bag_padded",
        functional("embedding_bag", padding_idx=-5),
        lambda indices, table: bags(np.mean, [table[row[row != 1]] for row in indices]),
        [(exactly([[1, 2, 3], [1, 1, 1]], "int64"), real(6, 3))],
    ),
    Case(
        "one_hot",
        functional("one_hot", 5),
        lambda x: np.eye(5)[x],
        [index(5, 2, 3), index(5)],
        ("int64",),
    ),
    Case(
        "one_hot_inferred",
        functional("one_hot"),
        lambda x: np.eye(x.max() + 1)[x],
        [index(5, 4)],
        ("int64",),
        one_graph=False,
    ),
]


def look_up(name, indices, *args):
    def run(torch):
        tensors = (torch.tensor(indices), torch.ones(4, 2), *map(torch.tensor, args))
        return functional(name)(torch, *tensors)

    return run


ERRORS = [
    Error("linear_widths", on_ones("linear", (2, 3), (4, 5)), RuntimeError, "inner sizes"),
    Error("conv_channels", on_ones("conv2d", (1, 3, 4, 4), (2, 2, 1, 1)), RuntimeError, "channels"),
    Error("conv_kernel", on_ones("conv2d", (1, 1, 2, 2), (1, 1, 3, 3)), RuntimeError, "must fit"),
    Error("conv_rank", on_ones("conv2d", (4, 4), (1, 1, 1, 1)), RuntimeError, "unbatched"),
    Error(
        "conv_same_strided",
        on_ones("conv1d", (1, 1, 4), (1, 1, 3), stride=2, padding="same"),
        RuntimeError,
        "strided",
    ),
    Error(
        "conv_output_padding",
        on_ones("conv_transpose1d", (1, 1, 4), (1, 1, 3), output_padding=1),
        RuntimeError,
        "output padding",
    ),
    Error(
        "conv_negative_size",
        on_ones("conv_transpose1d", (1, 1, 1), (1, 1, 1), padding=1),
        RuntimeError,
        "must fit",
    ),
    Error("embedding_index", look_up("embedding", [1, 4]), IndexError, "index 4"),
    Error("embedding_negative", look_up("embedding", [-1]), IndexError, "index -1"),
    Error("embedding_floats", look_up("embedding", [1.0]), RuntimeError, "indices"),
    Error("embedding_bag_offsets", look_up("embedding_bag", [1, 2], [1]), RuntimeError, "offsets"),
    Error(
        "one_hot_class",
        lambda torch: torch.nn.functional.one_hot(torch.tensor([3]), 3),
        RuntimeError,
        "index 3",
    ),
]
