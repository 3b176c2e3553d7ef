import math
import operator
import statistics

import numpy as np

from .table import (
    ALL,
    FLOATS,
    INTEGERS,
    NUMBERS,
    SIGNED_INTEGERS,
    SPECIAL,
    SPECIAL_VALUES,
    Case,
    Error,
    distinct,
    exactly,
    floating,
    mask,
    positive,
    real,
    same,
)

SIGNED = FLOATS + SIGNED_INTEGERS
BITS = (*INTEGERS, "bool")
SPECIAL_PAIRS = (exactly(np.reshape(SPECIAL_VALUES, (-1, 1))), SPECIAL)


def call(name, **options):
    return lambda torch, *tensors: getattr(torch, name)(*tensors, **options)


def unary(name, reference, dtypes=ALL, result=floating, low=-3, high=3, edges=SPECIAL, **options):
    samples = [real(*shape, low=low, high=high) for shape in [(2, 3, 4), (19,)]]
    return Case(name, call(name), reference, [*samples, edges], dtypes, result, **options)


def binary(name, reference, dtypes=ALL, left=real, right=real, edges=SPECIAL_PAIRS, **options):
    samples = [(left(2, 3, 4), right(3, 1)), (left(19), right(19)), edges]
    return Case(name, call(name), reference, samples, dtypes, **options)


def scalar_function(function, at_poles=math.nan):
    def guarded(x):
        try:
            return function(x)
        except ValueError:
            return at_poles

    return np.vectorize(guarded, otypes=[float])


def erfinv(y):
    if abs(y) == 1:
        return y * math.inf
    return math.copysign(statistics.NormalDist().inv_cdf((1 - abs(y)) / 2) / math.sqrt(2), y)


def digamma(x):
    if x <= 0:
        return digamma(1 - x) - math.pi / math.tan(math.pi * x)
    far = x + 2000
    return math.log(far) - 1 / (2 * far) - 1 / (12 * far**2) - (1 / (x + np.arange(2000))).sum()


def in_place(name, reference, *arguments, inputs=1, low=-3):
    def run(torch, x, *others):
        target = x.clone()
        assert getattr(target, name)(*others, *arguments) is target
        return target

    return Case(name, run, reference, [(real(3, 4, low=low), *[positive(4)] * (inputs - 1))])


def augmented(torch, x, y):
    z = x.clone()
    z += y
    z *= y
    z -= 1
    z /= y
    z **= 2
    return z


def with_out(torch, x, y):
    exact, resized = torch.empty_like(x), x.new_empty(0)
    assert torch.add(x, y, out=exact) is exact
    assert torch.cumsum(x, 0, out=resized) is resized
    return exact, resized


INTEGER_EDGES = (exactly([[-7], [0], [7], [100]]), exactly([-3, -1, 1, 2]))
ROUNDINGS = {"floor": np.floor, "ceil": np.ceil, "round": np.rint, "trunc": np.trunc}
HALVES = exactly([-2.5, -1.5, -0.5, -0.0, 0.5, 1.5, 2.5, np.inf])


def log_of_sum(a, b):
    if not np.iscomplexobj(a):
        return np.logaddexp(a, b)
    leader = np.where(a.real >= b.real, a, b)  # It decides the branch of the logarithm.
    return leader + np.log1p(np.exp(a + b - 2 * leader))


CASES = [
    unary("abs", np.abs, NUMBERS, result=same),
    unary("neg", np.negative, NUMBERS, result=same),
    unary("sign", lambda x: (x > 0) * 1 - (x < 0), ALL, result=same),
    unary("square", np.square, NUMBERS, result=same),
    unary("relu", lambda x: np.maximum(x, 0), NUMBERS, result=same),
    *(
        unary(name, reference, NUMBERS, result=same, edges=HALVES)
        for name, reference in ROUNDINGS.items()
    ),
    unary("frac", lambda x: x - np.trunc(x), FLOATS),
    unary("reciprocal", lambda x: 1 / x, low=0.3),
    unary("sqrt", lambda x: np.sqrt(x * 1.0), low=0.3),
    unary("rsqrt", lambda x: 1 / np.sqrt(x * 1.0), low=0.3),
    *(
        unary(name, lambda x, name=name: getattr(np, name)(x * 1.0), low=low, high=high)
        for low, high, names in [
            (-3, 3, "exp exp2 expm1 sin cos arctan sinh cosh tanh arcsinh deg2rad rad2deg"),
            (0.3, 3, "log log2 log10 log1p"),
            (-0.9, 0.9, "tan arcsin arccos arctanh"),
            (1.2, 9, "arccosh"),
        ]
        for name in names.split()
    ),
    unary("sinc", lambda x: np.sinc(x * 1.0), NUMBERS),
    unary("sigmoid", lambda x: 1 / (1 + np.exp(-1.0 * x))),
    unary("logit", lambda x: np.log(x / (1 - x)), FLOATS, low=0.1, high=0.9),
    unary("erf", scalar_function(math.erf)),
    unary("erfc", scalar_function(math.erfc)),
    unary("erfinv", scalar_function(erfinv), low=-0.999, high=0.999),
    unary("lgamma", scalar_function(math.lgamma, math.inf), low=0.1, high=20),
    unary(
        "digamma",
        scalar_function(digamma),
        NUMBERS,
        low=0.2,
        edges=exactly([-2.5, -0.25, 900.0]),
        pytorch_differs="its gradient is good to only 5e-10",
    ),
    *(
        unary(name, getattr(np, name), result="bool")
        for name in ["isnan", "isinf", "isfinite", "isposinf", "isneginf", "logical_not"]
    ),
    unary("signbit", lambda x: np.signbit(x * 1.0), result="bool", edges=HALVES),
    Case("bitwise_not", lambda torch, x: ~x, np.invert, [real(2, 5)], BITS),
    binary("add", np.add),
    binary("sub", np.subtract, NUMBERS),
    binary("mul", np.multiply),
    binary("div", np.divide, right=positive, result=floating),
    binary("pow", np.power, NUMBERS, left=positive, right=positive),
    binary(
        "floor_divide", np.floor_divide, SIGNED, right=positive, edges=INTEGER_EDGES, gradient=False
    ),
    binary("remainder", np.remainder, SIGNED, right=positive, edges=INTEGER_EDGES),
    binary("fmod", np.fmod, SIGNED, right=positive, edges=INTEGER_EDGES),
    binary("atan2", lambda y, x: np.arctan2(y * 1.0, x * 1.0), result=floating),
    binary("hypot", np.hypot, FLOATS),
    binary("logaddexp", log_of_sum, FLOATS),
    binary("logaddexp2", np.logaddexp2, FLOATS),
    binary("copysign", np.copysign, NUMBERS, result=floating),
    binary(
        "xlogy",
        lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log(y)),
        FLOATS,
        right=positive,
    ),
    *(binary(name, getattr(np, name)) for name in ["maximum", "minimum", "fmax", "fmin"]),
    *(
        binary(name, getattr(operator, name), result="bool")
        for name in ["eq", "ne", "lt", "le", "gt", "ge"]
    ),
    *(
        binary(name, getattr(np, name), result="bool")
        for name in ["logical_and", "logical_or", "logical_xor"]
    ),
    Case(
        "isclose",
        lambda torch, a, b: torch.isclose(a, b, 0.3, 0.01, equal_nan=True),
        lambda a, b: np.isclose(a, b, 0.3, 0.01, True),
        [(real(9), real(4, 1)), SPECIAL_PAIRS],
        NUMBERS,
        "bool",
    ),
    Case(
        "bit_operators",
        lambda torch, a, b: (a & b, a | b, a ^ b),
        lambda a, b: (a & b, a | b, a ^ b),
        [(real(2, 5), real(5))],
        BITS,
    ),
    Case(
        "shifts",
        lambda torch, a, b: (a << b, a >> b, 1 << b),
        lambda a, b: (a << b, a >> b, 1 << b),
        [(real(2, 5), real(5, low=0))],
        INTEGERS,
    ),
    Case(
        "empty_and_0d",
        lambda torch, a, b: (a * b).exp(),
        lambda a, b: np.exp(a * b),
        [(real(), real()), (real(0, 3), real(3)), (real(2, 0), real()), (real(1), real())],
        tolerance=4,
    ),
    Case(
        "numbers_on_the_left",
        lambda torch, x: (2 + x, 2 - x, 2 * x, 7 // x.detach(), x % 2, 2**x),
        lambda x: (2 + x, 2 - x, 2 * x, 7 // x, x % 2, 2**x),
        [positive(7)],
        NUMBERS,
    ),
    Case(
        "float_numbers_promote",
        lambda torch, x: (x * 0.5, 3 / x, x**1.5),
        lambda x: (x * 0.5, 3 / x, x**1.5),
        [positive(7)],
        ALL,
        floating,
    ),
    Case(
        "cheap_powers",
        lambda torch, x: [x**p for p in (0, 1, 2, 3, 0.5, -0.5, -1, -2)],
        lambda x: [x**p for p in (0, 1, 2, 3, 0.5, -0.5, -1, -2)],
        [positive(7)],
    ),
    Case(
        "mixed_dtypes",
        lambda torch, x, wide, scalar: (x + wide, x * scalar),
        lambda x, wide, scalar: (x + wide, x * scalar),
        [(real(5), real(5, dtype="float64"), real(dtype="float64"))],
        ALL,
        ("float64", lambda dtype: dtype if dtype in FLOATS else "float64"),
    ),
    Case(
        "div_rounding",
        lambda torch, a, b: [a.div(b, rounding_mode=mode) for mode in ("trunc", "floor")],
        lambda a, b: [np.trunc(a / b), a // b],
        [INTEGER_EDGES],
        SIGNED,
    ),
    Case(
        "alpha",
        lambda torch, a, b: (a.add(b, alpha=2), a.sub(b, alpha=3), torch.rsub(a, b, alpha=2)),
        lambda a, b: (a + 2 * b, a - 3 * b, b - 2 * a),
        [(real(2, 3), real(3))],
        SIGNED,
        tolerance=4,
    ),
    Case(
        "addcmul",
        call("addcmul", value=2),
        lambda a, b, c: a + 2 * b * c,
        [(real(2, 3), real(3), real(2, 1))],
        NUMBERS,
    ),
    Case(
        "addcdiv",
        call("addcdiv", value=-0.5),
        lambda a, b, c: a - 0.5 * b / c,
        [(real(2, 3), real(3), positive(2, 1))],
    ),
    Case(
        "lerp",
        lambda torch, a, b, w: (a.lerp(b, w), a.lerp(b, 0.25)),
        lambda a, b, w: (a + w * (b - a), a + 0.25 * (b - a)),
        [(real(2, 3), real(3), real(2, 3, low=0, high=1))],
    ),
    Case(
        "clamp",
        lambda torch, x: (x.clamp(1, 2), x.clamp(min=1), x.clip(max=2), x.clamp(2, 1)),
        lambda x: (x.clip(1, 2), x.clip(1), x.clip(None, 2), x.clip(2, 1)),
        [real(3, 5), SPECIAL],
        NUMBERS,
    ),
    Case(
        "clamp_by_tensors",
        call("clamp"),
        np.clip,
        [(distinct(3, 5), real(5, high=0), positive(3, 1))],
        SIGNED,
    ),
    Case(
        "nan_to_num",
        lambda torch, x: (x.nan_to_num(1, 2, -3), x.nan_to_num().isfinite()),
        lambda x: (np.nan_to_num(x, nan=1, posinf=2, neginf=-3), np.ones(x.shape)),
        [real(4), SPECIAL],
        NUMBERS,
        (same, "bool"),
    ),
    Case(
        "round_decimals",
        call("round", decimals=1),
        lambda x: np.round(x, 1),
        [exactly([0.12, -3.47, 25.0])],
    ),
    Case(
        "where",
        lambda torch, m, a, b: (torch.where(m, a, b), a.where(m, False)),
        lambda m, a, b: (np.where(m, a, b), np.where(m, a, 0)),
        [(mask(2, 3), real(3), real(2, 1))],
        ALL,
    ),
    Case(
        "softmax",
        lambda torch, x: (x.softmax(1), torch.log_softmax(x, 1).exp()),
        lambda x: [np.exp(x) / np.exp(x).sum(1, keepdims=True)] * 2,
        [real(2, 5, 3)],
    ),
    Case(
        "casts",
        lambda torch, x: (x.double(), x.float(), x.long(), x.bool(), x.to(torch.int8)),
        lambda x: [x.real, x.real, x.real, x, x.real],
        [real(2, 5)],
        ALL,
        ("float64", "float32", "int64", "bool", "int8"),
    ),
    Case(
        "augmented_assignment",
        augmented,
        lambda x, y: (((x + y) * y - 1) / y) ** 2,
        [(real(2, 3), positive(3))],
        tolerance=8,
    ),
    Case(
        "out", with_out, lambda x, y: (x + y, x.cumsum(0)), [(real(2, 3), real(3))], gradient=False
    ),
    in_place("mul_", np.multiply, inputs=2),
    in_place("div_", np.divide, inputs=2),
    in_place("addcmul_", lambda a, b, c: a + b * c, inputs=3),
    in_place("lerp_", lambda a, b: (a + b) / 2, 0.5, inputs=2),
    in_place("pow_", lambda x: x**3, 3),
    in_place("clamp_", lambda x: x.clip(-1, 1), -1, 1),
    in_place("relu_", lambda x: x.clip(0)),
    in_place("sqrt_", np.sqrt, low=0.3),
    in_place("sin_", np.sin),
    in_place("triu_", np.triu),
    in_place("cumprod_", lambda x: x.cumprod(0), 0),
    in_place("fill_", lambda x: np.full(x.shape, 2.5), 2.5),
    in_place("copy_", lambda x, y: y + np.zeros_like(x), inputs=2),
]

ERRORS = [
    Error("shapes_clash", lambda torch: torch.ones(2) + torch.ones(3), RuntimeError),
    Error("foreign_operand", lambda torch: torch.ones(2) + "1", TypeError),
    Error(
        "bool_subtraction", lambda torch: torch.ones(2).bool() - torch.ones(2).bool(), RuntimeError
    ),
    Error("float_bits", lambda torch: torch.ones(2) & torch.ones(2), RuntimeError),
    Error("float_into_integer", lambda torch: torch.arange(2).mul_(0.5), RuntimeError),
    Error("in_place_broadcast", lambda torch: torch.ones(2).add_(torch.ones(2, 2)), RuntimeError),
    Error("float_alpha", lambda torch: torch.arange(2).add(1, alpha=0.5), RuntimeError),
    Error("integer_division_by_zero", lambda torch: torch.arange(2) // 0, RuntimeError, "zero"),
    Error("negative_integer_power", lambda torch: torch.arange(2) ** -1, RuntimeError, "negative"),
    Error("rounding_mode", lambda torch: torch.ones(2).div(2, rounding_mode="up"), RuntimeError),
    Error("clamp_without_bounds", lambda torch: torch.ones(2).clamp(), RuntimeError),
    Error(
        "fill_overflows", lambda torch: torch.ones(2).half().fill_(1e9), RuntimeError, "overflow"
    ),
    Error("leaf_in_place", lambda torch: torch.ones(2, requires_grad=True).add_(1), RuntimeError),
]
