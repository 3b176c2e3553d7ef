import numpy as np

from .table import (
    ALL,
    FLOATS,
    NUMBERS,
    SPECIAL,
    WIDE_FLOATS,
    Case,
    Error,
    accumulated,
    distinct,
    exactly,
    floating,
    positive,
    real,
    same,
)

INDEXED = (same, "int64")
WITH_NAN = exactly([[1.0, np.nan, 3.0, np.nan], [2.0, 5.0, 5.0, -np.inf]])
WITH_ZEROS = exactly(
    [[2.0, 0.0, 3.0, 1.5], [0.0, 2.0, 0.0, 1.0], [1.0, 2.0, 3.0, 4.0]], smooth=True
)


def reduction(name, reference, dtypes=ALL, result=same, make=real, empty=True, **options):
    """Over everything, over one dimension and over two, which are kept."""

    def run(torch, x):
        function = getattr(torch, name)
        return function(x), function(x, -1), function(x, dim=(0, -1), keepdim=True)

    def expected(x):
        return reference(x), reference(x, axis=-1), reference(x, axis=(0, -1), keepdims=True)

    samples = [make(2, 3, 4), make(3, 37), WITH_NAN, *[make(2, 0)] * empty]
    return Case(name, run, expected, samples, dtypes, result, **options)


def logical(dtype):
    return "uint8" if dtype == "uint8" else "bool"


def running_maximum(x):
    values = np.maximum.accumulate(x, -1)
    is_record = (x == values) | np.isnan(x)
    return values, np.maximum.accumulate(np.where(is_record, np.arange(x.shape[-1]), 0), -1)


def p_norm(x, p, axis=None):
    return np.linalg.norm(x.ravel() if axis is None else x, p, axis)


ORDERS = (2, 1, 0, 3, 0.5, -1, np.inf, -np.inf)

CASES = [
    reduction("sum", np.sum, result=accumulated),
    reduction("nansum", np.nansum, NUMBERS, accumulated),
    reduction("mean", np.mean, FLOATS, empty=False),
    reduction("nanmean", np.nanmean, FLOATS, empty=False),
    reduction("amax", np.amax, make=distinct, empty=False),
    reduction("amin", np.amin, make=distinct, empty=False),
    reduction("any", np.any, result=logical),
    reduction("all", np.all, result=logical),
    reduction("var", lambda x, **k: np.var(x, ddof=1, **k), FLOATS, empty=False),
    reduction("std", lambda x, **k: np.std(x, ddof=1, **k), FLOATS, empty=False),
    Case(
        "of_0d",
        lambda torch, x: (x.sum(), x.sum(0), x.mean(-1), x.amax(0), x.cumsum(0), x.max(0)[0]),
        lambda x: [x] * 6,
        [real()],
    ),
    Case(
        "numpy_keywords",
        lambda torch, x: (x.sum(axis=1, keepdims=True), x.max(axis=0).values),
        lambda x: (x.sum(1, keepdims=True), x.max(0)),
        [distinct(2, 3)],
    ),
    Case(
        "sum_dtype",
        lambda torch, x: (x.detach().sum(dtype=torch.int32), x.mean(0, dtype=torch.float64)),
        lambda x: (x.astype(int).sum(), x.real.mean(0)),
        [real(4, 3)],
        ALL,
        ("int32", "float64"),
    ),
    Case("long_sum", lambda torch, x: x.mean(), np.mean, [positive(3), positive(70_001)]),
    Case(
        "prod",
        lambda torch, x: (x.prod(), x.prod(1, True)),
        lambda x: (x.prod(), x.prod(1, keepdims=True)),
        [WITH_ZEROS, real(2, 3), real(2, 0)],
        ALL,
        accumulated,
        tolerance=3,
    ),
    Case(
        "count_nonzero",
        lambda torch, x: (x.count_nonzero(), x.count_nonzero(0)),
        lambda x: (np.count_nonzero(x), np.count_nonzero(x, 0)),
        [real(4, 5), SPECIAL],
        ALL,
        "int64",
    ),
    Case(
        "logsumexp",
        lambda torch, x: x.logsumexp(-1),
        lambda x: np.log(np.exp(x * 1.0).sum(-1)),
        [
            real(3, 5),
            real(2, 0),
            exactly([[-np.inf, -np.inf], [np.inf, 1], [np.nan, 1], [200, 200]]),
        ],
        NUMBERS,
        floating,
    ),
    Case(
        "max",
        lambda torch, x: (x.max(), torch.min(x), *x.aminmax()),
        lambda x: (x.max(), x.min(), x.min(), x.max()),
        [distinct(3, 4), WITH_NAN],
        ALL,
    ),
    Case(
        "max_of_two",
        lambda torch, a, b: (a.max(b), torch.min(a, other=b)),
        lambda a, b: (np.maximum(a, b), np.minimum(a, b)),
        [(real(2, 3), real(3))],
        NUMBERS,
    ),
    Case(
        "max_with_index",
        lambda torch, x: x.max(1),
        lambda x: (x.max(1), x.argmax(1)),
        [distinct(2, 5, 3), real(4, 40), WITH_NAN],
        ALL,
        INDEXED,
    ),
    Case(
        "min_with_index",
        lambda torch, x: x.min(dim=0, keepdim=True),
        lambda x: (x.min(0)[None], x.argmin(0)[None]),
        [distinct(5, 3), real(40, 4), WITH_NAN],
        ALL,
        INDEXED,
    ),
    Case(
        "argmax",
        lambda torch, x: (x.argmax(), x.argmin(-1), x.argmax(0, True)),
        lambda x: (x.argmax(), x.argmin(-1), x.argmax(0)[None]),
        [real(3, 7), WITH_NAN],
        NUMBERS,
        "int64",
    ),
    Case(
        "corrections",
        lambda torch, x: (x.var(False), x.std(1, unbiased=False), x.var(1, correction=2)),
        lambda x: (x.var(), x.std(1), x.var(1, ddof=2)),
        [real(3, 5)],
    ),
    Case(
        "var_mean",
        lambda torch, x: (*torch.var_mean(x, 0), *torch.std_mean(x, 1, keepdim=True)),
        lambda x: (x.var(0, ddof=1), x.mean(0), x.std(1, ddof=1)[:, None], x.mean(1)[:, None]),
        [real(3, 5)],
    ),
    Case(
        "norm",
        lambda torch, x: (x.norm(), *(x.norm(p, 1) for p in ORDERS)),
        lambda x: (p_norm(x, 2), *(p_norm(x, p, 1) for p in ORDERS)),
        [real(3, 5)],
    ),
    Case(
        "flat_at_zero",
        lambda torch, x: (
            (x * 0).norm(),
            (x * 0).norm(3),
            (x * 0).std(),
            (x * 0).abs().atan2((x * 0).abs()).sum(),
        ),
        lambda x: [0.0] * 4,
        [real(4)],
    ),
    Case(
        "dist",
        lambda torch, a, b: a.dist(b, 1),
        lambda a, b: abs(a - b).sum(),
        [(real(2, 3), real(3))],
    ),
    Case(
        "cdist",
        lambda torch, a, b: [torch.cdist(a, b, p) for p in (2, 1, 3, np.inf)],
        lambda a, b: [
            p_norm(a[..., None, :] - b[..., None, :, :], p, -1) for p in (2, 1, 3, np.inf)
        ],
        [(real(2, 27, 3), real(4, 3)), (real(2, 3), real(4, 3))],
        WIDE_FLOATS,
    ),
    Case(
        "cdist_of_few",
        lambda torch, a, b: (torch.cdist(a, b), torch.cdist(a, b, 0)),
        lambda a, b: [np.linalg.norm(a[:, None] - b[..., None, :, :], p, -1) for p in (2, 0)],
        [(real(2, 3), real(2, 4, 3))],
        WIDE_FLOATS,
    ),
    Case(
        "cumsum",
        lambda torch, x: (x.cumsum(0), torch.cumsum(x, -1)),
        lambda x: (x.cumsum(0), x.cumsum(-1)),
        [real(2, 3, 4), real(0, 3), WITH_NAN],
        ALL,
        accumulated,
    ),
    Case(
        "cumprod",
        lambda torch, x: x.cumprod(1),
        lambda x: x.cumprod(1),
        [WITH_ZEROS, real(2, 4, 3), WITH_NAN],
        ALL,
        accumulated,
    ),
    Case(
        "cummax",
        lambda torch, x: x.cummax(-1),
        running_maximum,
        [distinct(3, 6), real(2, 9), WITH_NAN],
        NUMBERS,
        INDEXED,
    ),
    Case(
        "cummin", lambda torch, x: x.cummin(0).values, np.minimum.accumulate, [distinct(5, 2)], ALL
    ),
]

ERRORS = [
    Error("dim_out_of_range", lambda torch: torch.ones(2).sum(1), IndexError, "out of range"),
    Error("repeated_dim", lambda torch: torch.ones(2, 2).sum((0, -2)), RuntimeError, "once"),
    Error("unknown_keyword", lambda torch: torch.ones(2).sum(axes=0), TypeError, "axes"),
    Error("mean_of_integers", lambda torch: torch.arange(3).mean(), RuntimeError, "floating"),
    Error("var_of_integers", lambda torch: torch.arange(3).var(), RuntimeError, "floating"),
    Error("norm_of_integers", lambda torch: torch.arange(3).norm(), RuntimeError, "floating"),
    Error("max_of_nothing", lambda torch: torch.ones(0).max(), RuntimeError),
    Error("max_along_nothing", lambda torch: torch.ones(2, 0).max(1), IndexError),
    Error("argmax_of_nothing", lambda torch: torch.ones(0).argmax(), IndexError),
]
