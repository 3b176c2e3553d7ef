import numpy as np

from .table import NUMBERS, WIDE_FLOATS, Case, Error, Input, accumulated, exactly, real, same

TALL_AND_WIDE = [real(2, 5, 3), real(3, 4), real(3, 3)]
RANK_ONE = exactly([[1.0, 2.0], [2.0, 4.0], [3.0, 6.0]])
MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)


def regular(*shape):
    return Input(lambda rng, dtype: rng.uniform(-1, 1, shape) + 4 * np.eye(shape[-1])[::-1])


def product(name, run, reference, *samples, dtypes=NUMBERS, result=same):
    samples = [tuple(real(*shape) for shape in sample) for sample in samples]
    return Case(name, run, reference, samples, dtypes, result, tolerance=8)


def einsum(equation, *shapes):
    def reference(*arrays):
        return np.einsum(equation, *arrays)

    def run(torch, *tensors):
        return torch.einsum(equation, *tensors)

    return product(f"einsum[{equation}]", run, reference, shapes, dtypes=(*WIDE_FLOATS, "int64"))


def alike(name, function, *samples, dtypes=WIDE_FLOATS, **options):
    """For what NumPy spells the same way."""
    return Case(
        name, function, lambda *x: function(np, *x), samples, dtypes, tolerance=8, **options
    )


def singular_parts(m, a):
    """What does not depend on the signs of the singular vectors."""
    u, s, vh = m.linalg.svd(a, full_matrices=False)
    return s, abs(u), abs(vh), (u * s[..., None, :]) @ vh


def full_svd(m, a):
    u, s, vh = m.linalg.svd(a)
    rank = s.shape[-1]
    return u @ u.conj().mT, vh @ vh.conj().mT, (u[..., :rank] * s[..., None, :]) @ vh[..., :rank, :]


def eigen_parts(m, a):
    values, vectors = m.linalg.eigh(a + a.conj().mT)
    return values, abs(vectors)


def lu_in_numpy(a):
    rows, rank = len(a), min(a.shape)
    order, both = np.arange(rows), a.copy()
    for k in range(rank):
        pivot = k + np.argmax(abs(both[k:, k].real) + abs(both[k:, k].imag))
        order[[k, pivot]], both[[k, pivot]] = order[[pivot, k]], both[[pivot, k]]
        both[k + 1 :, k] /= both[k, k]
        both[k + 1 :, k + 1 :] -= np.outer(both[k + 1 :, k], both[k, k + 1 :])
    lower = np.tril(both[:, :rank], -1) + np.eye(rows, rank)
    return np.eye(rows)[:, order], lower, np.triu(both[:rank])


def lu(name, *shape):
    return Case(
        name,
        lambda torch, a: torch.linalg.lu(a),
        lu_in_numpy,
        [real(*shape)],
        WIDE_FLOATS,
        tolerance=8,
    )


def lu_solutions(torch, a, b):
    factors = torch.linalg.lu_factor(a)
    return [
        torch.linalg.lu_solve(*factors, b, left=left, adjoint=adjoint)
        for left, adjoint in ((True, False), (True, True), (False, False))
    ]


def parts(z):
    return z.real, z.imag


def spectral(name, *arguments, shape=(3, 6), **options):
    def run(m, re, im):
        is_real = name.startswith(("r", "ih"))
        signal = re if is_real else re + 1j * im if m is np else m.complex(re, im)
        spectrum = getattr(m.fft, name)(signal, *arguments, **options)
        return spectrum if name.startswith(("ir", "h")) else parts(spectrum)

    return alike(
        "-".join(map(str, [name, *arguments, *options.values()])), run, (real(*shape),) * 2
    )


def rotary(torch, x, angles):
    turned = torch.view_as_complex(x.reshape(2, -1, 2).contiguous()) * torch.polar(
        torch.ones_like(angles), angles
    )
    return torch.view_as_real(turned).flatten(1)


def rotary_in_numpy(x, angles):
    return (np.ascontiguousarray(x).view(complex) * np.exp(1j * angles)).view(float)


def complex_arithmetic(m, re, im):
    z = re + 1j * im if m is np else m.complex(re, im)
    return m.abs(z), m.angle(z), *parts((z[0] * z.conj() - 2j + re) / z[:, :1]), *parts(z.sum(0))


def complex_functions(m, re, im):
    turns = m.exp(1j * im)
    return parts(
        m.concatenate([m.multiply(re, turns), re / turns, m.stack([turns[0], re[1]])], axis=0)
    )


def attention_map(torch, x, projections):
    heads = torch.nn.functional.multi_head_attention_forward(
        x, x, x, 4, 1, projections, None, None, None, False, 0.0, projections[:4], None
    )
    return heads[1]


def attention_map_in_numpy(x, projections):
    powers = np.exp((x @ projections[:4].T) @ (projections[4:8] @ x.T) / 2)
    return powers / powers.sum(1, keepdims=True)


CASES = [
    product(
        "matmul",
        lambda torch, a, b: a @ b,
        np.matmul,
        [(2, 1, 3, 4), (5, 4, 2)],
        [(2, 3, 4), (4, 5)],
        [(4,), (2, 4, 3)],
        [(3, 4), (4,)],
        [(4,), (4,)],
        [(3, 0), (0, 2)],
    ),
    product(
        "mm",
        lambda torch, a, b: (a.mm(b), a.mv(b[:, 0]), a[0].dot(b[:, 0])),
        lambda a, b: (a @ b, a @ b[:, 0], a[0] @ b[:, 0]),
        [(3, 4), (4, 2)],
    ),
    product("bmm", lambda torch, a, b: a.bmm(b), np.matmul, [(2, 3, 4), (2, 4, 2)]),
    product(
        "addmm",
        lambda torch, c, a, b: (c.addmm(a, b), c.addmm(a, b, beta=2, alpha=3)),
        lambda c, a, b: (c + a @ b, 2 * c + 3 * a @ b),
        [(2,), (3, 4), (4, 2)],
        [(3, 1), (3, 4), (4, 2)],
    ),
    product(
        "baddbmm",
        lambda torch, c, a, b: (c.baddbmm(a, b, alpha=2), c.baddbmm(a, b, beta=0)),
        lambda c, a, b: (c + 2 * a @ b, a @ b),
        [(3, 2), (2, 3, 4), (2, 4, 2)],
    ),
    product(
        "addmv",
        lambda torch, c, a, v: c.addmv(a, v, beta=2),
        lambda c, a, v: 2 * c + a @ v,
        [(3,), (3, 4), (4,)],
    ),
    product("outer", lambda torch, a, b: a.outer(b), np.outer, [(3,), (4,)]),
    product("inner", lambda torch, a, b: a.inner(b), np.inner, [(2, 3), (4, 3)], [(), (3,)]),
    product(
        "kron",
        lambda torch, a, b: torch.kron(a.contiguous(), b.contiguous()),
        np.kron,
        [(2, 3), (2,)],
    ),
    product("cross", lambda torch, a, b: torch.linalg.cross(a, b), np.cross, [(4, 3), (1, 3)]),
    product("trace", lambda torch, a: a.trace(), np.trace, [(3, 4)], result=accumulated),
    product(
        "tensordot",
        lambda torch, a, b: (torch.tensordot(a, b), torch.tensordot(a, b, ([2, 0], [1, 2]))),
        lambda a, b: (np.tensordot(a, b), np.tensordot(a, b, ([2, 0], [1, 2]))),
        [(2, 3, 4), (3, 4, 2)],
    ),
    einsum("bhid,bhjd->bhij", (2, 3, 4, 5), (2, 3, 6, 5)),
    einsum("ij,jk,kl", (2, 3), (3, 4), (4, 2)),
    einsum("...ij,...j->...i", (2, 1, 3, 4), (5, 4)),
    einsum("iij->ji", (3, 3, 2)),
    einsum("ii", (3, 3)),
    einsum("i,j->ji", (3,), (4,)),
    einsum("ab,cb->c", (2, 1), (3, 4)),
    einsum("bA,->Ab", (2, 1), ()),
    alike(
        "einsum_sublists",
        lambda m, a, b: m.einsum(a, [..., 0], b, [0, 1], [1, ...]),
        (real(2, 3), real(3, 4)),
    ),
    alike(
        "solve",
        lambda m, a, b: m.linalg.solve(a, b),
        (regular(2, 3, 3), real(3, 2)),
        (regular(4, 4), real(4)),
    ),
    alike("inv", lambda m, a: m.linalg.inv(a), regular(2, 3, 3), regular(0, 0)),
    alike(
        "det",
        lambda m, a: (m.linalg.det(a), *m.linalg.slogdet(a)),
        regular(2, 3, 3),
        exactly([[1.0, 2.0], [2.0, 4.0]]),
    ),
    alike(
        "cholesky",
        lambda m, a: (
            m.linalg.cholesky(a @ a.conj().mT),
            m.linalg.cholesky(a @ a.conj().mT, upper=True),
        ),
        regular(2, 3, 3),
    ),
    alike("qr", lambda m, a: m.linalg.qr(a), *TALL_AND_WIDE),
    alike("qr_wide", lambda m, a: m.linalg.qr(a), real(2, 4)),
    alike("qr_complete", lambda m, a: m.linalg.qr(a, "complete"), *TALL_AND_WIDE, gradient=False),
    alike("svd", singular_parts, *TALL_AND_WIDE),
    alike("svd_wide", singular_parts, real(2, 4)),
    lu("lu", 4, 4),
    lu("lu_tall", 4, 2),
    lu("lu_wide", 3, 4),
    Case(
        "lu_solve",
        lu_solutions,
        lambda a, b: (np.linalg.solve(a, b), np.linalg.solve(a.conj().mT, b), b @ np.linalg.inv(a)),
        [(regular(2, 3, 3), real(3, 3)), (regular(3, 3), real(2, 3, 3))],
        WIDE_FLOATS,
        tolerance=8,
    ),
    alike(
        "svd_full", full_svd, *TALL_AND_WIDE, RANK_ONE, exactly(np.zeros((2, 3))), gradient=False
    ),
    alike(
        "svdvals_repeated", lambda m, a: m.linalg.svdvals(a).sum(), exactly(np.eye(3), smooth=True)
    ),
    alike("eigh", eigen_parts, real(2, 4, 4)),
    alike("pinv", lambda m, a: m.linalg.pinv(a), *TALL_AND_WIDE),
    alike("pinv_singular", lambda m, a: m.linalg.pinv(a, rtol=1e-4), RANK_ONE),
    alike("pinv_repeated", lambda m, a: m.linalg.pinv(a), exactly(np.eye(2, 3), smooth=True)),
    alike(
        "matrix_rank", lambda m, a: m.linalg.matrix_rank(a), real(2, 3, 4), RANK_ONE, result="int64"
    ),
    alike(
        "matrix_power",
        lambda m, a: [m.linalg.matrix_power(a, n) for n in (0, 3, -2)],
        regular(3, 3),
    ),
    alike(
        "multi_dot",
        lambda m, a, b: (m.linalg.multi_dot([a, b, a]), m.linalg.vecdot(a, b.mT)),
        (real(2, 3), real(3, 2)),
    ),
    alike(
        "norm",
        lambda m, a: (m.linalg.norm(a), m.linalg.norm(a, 1, -1), m.linalg.norm(a, "fro", (0, 2))),
        real(2, 3, 4),
    ),
    alike(
        "matrix_norm",
        lambda m, a: [m.linalg.norm(a, p, (2, 0), True) for p in MATRIX_ORDERS],
        real(3, 2, 4),
    ),
    Case(
        "solve_triangular",
        lambda torch, a, b: torch.linalg.solve_triangular(
            a, b, upper=True, left=False, unitriangular=True
        ),
        lambda a, b: b @ np.linalg.inv(np.triu(a, 1) + np.eye(3)),
        [(real(3, 3), real(2, 3))],
        WIDE_FLOATS,
        tolerance=8,
    ),
    spectral("fft", shape=(2, 8)),
    spectral("fft", 5, 0, norm="ortho"),
    spectral("ifft", 4),
    spectral("rfft", 7, norm="forward"),
    spectral("irfft"),
    spectral("irfft", 7, 0),
    spectral("hfft", 9),
    spectral("ihfft", 5, norm="ortho"),
    spectral("fft2"),
    spectral("ifftn", (2, 4), (1, 0)),
    spectral("rfft2"),
    spectral("irfft2", (3, 9)),
    alike(
        "fft_of_any_dtype",
        lambda m, x: (*parts(m.fft.fft(x + 0j)), m.fft.irfft(x, 5), m.fft.fftn(x).real),
        real(2, 4),
    ),
    alike("conj", lambda m, x: (m.conj(x), m.real(x), m.isreal(x) * x), real(2, 3)),
    alike("angle", lambda m, x: m.angle(x), real(2, 3)),
    alike("vdot", lambda m, a, b: m.vdot(a, b), (real(4), real(4))),
    Case("sgn", lambda torch, x: x.sgn() + x, lambda x: x / abs(x) + x, [real(2, 3)]),
    alike("fftshift", lambda m, x: (m.fft.fftshift(x), m.fft.ifftshift(x, 1)), real(4, 5)),
    alike("complex_arithmetic", complex_arithmetic, (real(2, 3), real(2, 3))),
    alike("complex_functions", complex_functions, (real(2, 3), real(2, 3))),
    Case(
        "attention_map",
        attention_map,
        attention_map_in_numpy,
        [(real(3, 4, low=-1, high=1), real(12, 4, low=-1, high=1))],
    ),
    Case(
        "older_names",
        lambda torch, a: (a.inverse(), a.det(), (a @ a).logdet()),
        lambda a: (np.linalg.inv(a), np.linalg.det(a), np.log(np.linalg.det(a @ a))),
        [regular(3, 3)],
        WIDE_FLOATS,
        tolerance=8,
    ),
    Case("rotary_embedding", rotary, rotary_in_numpy, [(real(2, 6), real(3))], WIDE_FLOATS),
]

ERRORS = [
    Error("inner_sizes", lambda torch: torch.ones(2, 3) @ torch.ones(2, 3), RuntimeError, "inner"),
    Error("matmul_dtypes", lambda torch: torch.ones(2) @ torch.ones(2).double(), RuntimeError),
    Error("mm_of_vectors", lambda torch: torch.ones(2).mm(torch.ones(2)), RuntimeError),
    Error("bmm_batches", lambda torch: torch.ones(1, 2, 2).bmm(torch.ones(2, 2, 2)), RuntimeError),
    Error("einsum_rank", lambda torch: torch.einsum("ij", torch.ones(2)), RuntimeError),
    Error("einsum_output", lambda torch: torch.einsum("i->j", torch.ones(2)), RuntimeError),
    Error(
        "einsum_sizes",
        lambda torch: torch.einsum("i,i", torch.ones(2), torch.ones(3)),
        RuntimeError,
    ),
    Error("singular", lambda torch: torch.linalg.inv(torch.ones(2, 2)), RuntimeError, "singular"),
    Error("not_square", lambda torch: torch.linalg.inv(torch.ones(2, 3)), RuntimeError, "square"),
    Error(
        "not_positive", lambda torch: torch.linalg.cholesky(-torch.eye(2)), RuntimeError, "positive"
    ),
    Error("fft_norm", lambda torch: torch.fft.fft(torch.ones(2), norm="x"), RuntimeError),
    Error("complex_needs_pairs", lambda torch: torch.view_as_complex(torch.ones(3)), RuntimeError),
]
