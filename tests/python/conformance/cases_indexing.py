import numpy as np

from .table import ALL, NUMBERS, SPECIAL, Case, Error, distinct, exactly, index, mask, real

UNIQUE = exactly([[2, 0, 3], [1, 3, 0]], "int64")
ROWS = exactly([2, 0], "int64")
REPEATING = exactly([[0, 0, 2, 0], [3, 1, 3, 1]], "int64")
FOLDS = {"sum": np.sum, "prod": np.prod, "mean": np.mean, "amax": np.max, "amin": np.min}


def assigned(x, subscript, value, accumulate=False):
    if accumulate:
        np.add.at(x, subscript, value)
    else:
        x = x.copy() if isinstance(x, np.ndarray | np.generic) else x.clone()
        x[subscript] = value
    return x


def along_rows(positions):
    return np.arange(len(positions))[:, None], positions


def scatter_reduce(reduce, include_self):
    def reference(x, positions, source):
        for row, column in np.ndindex(x.shape):
            sent = list(source[row][positions[row] == column])
            if sent:
                result = FOLDS[reduce](sent + [x[row, column]] * include_self)
                x[row, column] = result if x.dtype.kind in "fc" else np.floor(result)
        return x

    return Case(
        f"scatter_{reduce}_{'with' if include_self else 'without'}_self",
        lambda torch, x, i, s: x.scatter_reduce(1, i, s, reduce, include_self=include_self),
        reference,
        [(real(2, 5), REPEATING, real(2, 4))],
        NUMBERS,
        tolerance=4,
    )


def alike(name, function, samples, **options):
    return Case(name, lambda torch, *tensors: function(*tensors), function, samples, ALL, **options)


CASES = [
    alike(
        "index_tensors",
        lambda x, i, j: (x[i], x[:, i, j], x[i, :, j], x[..., -1 - j]),
        [(real(3, 4, 5), index(3, 2, 1), index(5, 3))],
    ),
    alike("index_lists", lambda x: (x[[2, 0]], x[:, [1, 1], None]), [real(3, 4)]),
    alike("masks", lambda x, m: (x[m], x[:, m[0]]), [(real(3, 4), mask(3, 4))], one_graph=False),
    alike(
        "assign_indexed",
        lambda x, i, v: (assigned(x, i, v), assigned(x, (slice(1), i), 1)),
        [(real(3, 4), ROWS, real(4))],
    ),
    alike("assign_masked", lambda x, m, v: assigned(x, m, v), [(real(3, 4), mask(3, 4), real())]),
    Case(
        "gather",
        lambda torch, x, i: x.gather(1, i),
        lambda x, i: np.take_along_axis(x[: len(i)], i, 1),
        [(real(3, 4), index(4, 2, 6)), (real(3, 4), index(4, 3, 0))],
        ALL,
    ),
    Case(
        "gather_0d",
        lambda torch, x, i: (x.gather(0, i), x.index_select(0, i), x.scatter(0, i, x)),
        lambda x, i: [x] * 3,
        [(real(), index(1))],
        ALL,
    ),
    Case(
        "take",
        lambda torch, x, i: (
            x.take(i),
            x.take_along_dim(i, 1),
            x.contiguous().take_along_dim(i.contiguous()),
        ),
        lambda x, i: (x.take(i), np.take_along_axis(x, i, 1), x.take(i.ravel())),
        [(real(3, 4), index(4, 1, 5))],
        ALL,
    ),
    Case(
        "index_select",
        lambda torch, x, i: x.index_select(-2, i),
        lambda x, i: x.take(i, -2),
        [(real(2, 3, 4), index(3, 5)), (real(3, 2), index(3, 0))],
        ALL,
    ),
    Case(
        "scatter",
        lambda torch, x, i, s: (x.scatter(1, i, s), x.clone().scatter_(1, i, 1)),
        lambda x, i, s: (assigned(x, along_rows(i), s), assigned(x, along_rows(i), 1)),
        [(real(3, 4), UNIQUE, real(2, 3))],
        ALL,
    ),
    Case(
        "scatter_add",
        lambda torch, x, i, s: x.scatter_add(1, i, s),
        lambda x, i, s: assigned(x, along_rows(i), s, True),
        [(real(3, 4), REPEATING, real(2, 4))],
        ALL,
        tolerance=4,
    ),
    *(scatter_reduce(reduce, include_self) for reduce in FOLDS for include_self in (True, False)),
    Case(
        "index_add",
        lambda torch, x, i, s: x.index_add(1, i, s, alpha=2),
        lambda x, i, s: assigned(x, (slice(None), i), 2 * s, True),
        [(real(2, 3), index(3, 5), real(2, 5))],
        NUMBERS,
        tolerance=4,
    ),
    Case(
        "index_copy",
        lambda torch, x, i, s: (x.index_copy(0, i, s), x.index_fill(1, i, 1)),
        lambda x, i, s: (assigned(x, i, s), assigned(x, (slice(None), i), 1)),
        [(real(3, 4), ROWS, real(2, 4))],
        ALL,
    ),
    Case(
        "index_reduce",
        lambda torch, x, i, s: x.index_reduce(0, i, s, "prod"),
        lambda x, i, s: assigned(x, i, x[i] * s),
        [(real(3, 4), ROWS, real(2, 4))],
        NUMBERS,
    ),
    Case(
        "put",
        lambda torch, x, i, s: (x.put(i, s), x.clone().put_(i - 3, s)),
        lambda x, i, s: [assigned(x.ravel(), at, s).reshape(x.shape) for at in (i, i - 3)],
        [(real(3, 4), ROWS, real(2))],
        ALL,
    ),
    Case(
        "index_put",
        lambda torch, x, i, j, v: x.index_put((i, j), v, accumulate=True),
        lambda x, i, j, v: assigned(x, (i, j), v, True),
        [(real(2, 3), index(2, 7), index(3, 7), real(7))],
        NUMBERS,
        tolerance=4,
    ),
    Case(
        "masked_fill",
        lambda torch, x, m, v: (x.masked_fill(m, 1.0), x.clone().masked_fill_(m, v)),
        lambda x, m, v: (np.where(m, 1, x), np.where(m, v, x)),
        [(real(3, 4), mask(4), real())],
        ALL,
    ),
    Case(
        "masked_select",
        lambda torch, x, m: x.masked_select(m),
        lambda x, m: x[np.broadcast_to(m, x.shape)],
        [(real(3, 4), mask(4)), (real(0, 4), mask(4))],
        ALL,
        one_graph=False,
    ),
    Case(
        "masked_scatter",
        lambda torch, x, m, s: x.masked_scatter(m, s),
        lambda x, m, s: assigned(x, m, s.ravel()[: m.sum()]),
        [(distinct(3, 4), mask(3, 4), real(2, 6))],
        ALL,
    ),
    Case(
        "nonzero",
        lambda torch, x: (x.nonzero(), x.argwhere(), *torch.where(x != 0)),
        lambda x: (np.argwhere(x), np.argwhere(x), *x.nonzero()),
        [real(3, 4), real(0, 2), SPECIAL],
        ALL,
        "int64",
        one_graph=False,
    ),
]

ERRORS = [
    Error("index_too_large", lambda torch: torch.ones(2)[torch.tensor([2])], IndexError, "bounds"),
    Error("mask_shape", lambda torch: torch.ones(2)[torch.ones(3).bool()], IndexError),
    Error(
        "gather_too_large", lambda torch: torch.ones(2).gather(0, torch.tensor([2])), RuntimeError
    ),
    Error("gather_by_floats", lambda torch: torch.ones(2).gather(0, torch.ones(1)), RuntimeError),
    Error("gather_rank", lambda torch: torch.ones(2, 2).gather(0, torch.tensor([0])), RuntimeError),
    Error(
        "index_select_too_large",
        lambda torch: torch.ones(2).index_select(0, torch.tensor([2])),
        IndexError,
    ),
    Error(
        "scatter_dtype",
        lambda torch: torch.ones(2).scatter(0, torch.arange(2), torch.arange(2)),
        RuntimeError,
    ),
    Error(
        "scatter_reduce_too_large",
        lambda torch: torch.ones(2).scatter_reduce(0, torch.tensor([2]), torch.ones(1), "amax"),
        RuntimeError,
        "bounds",
    ),
    Error(
        "index_add_shape",
        lambda torch: torch.ones(2, 2).index_add(0, torch.arange(2), torch.ones(2, 1)),
        RuntimeError,
    ),
    Error("float_mask", lambda torch: torch.ones(2).masked_fill(torch.ones(2), 0), RuntimeError),
    Error(
        "masked_scatter_too_few",
        lambda torch: torch.ones(2).masked_scatter(torch.ones(2).bool(), torch.ones(1)),
        RuntimeError,
        "too few",
    ),
]
