"""The functions that are also methods of `Tensor`, and their in-place forms."""

from lamina._core._functions import (
    arithmetic,
    comparison,
    complex_numbers,
    conversion,
    creation,
    indexing,
    linalg_aliases,
    mathematics,
    memory,
    products,
    rearranging,
    reductions,
    sampling,
    scans,
    settings,
    sorting,
    statistics,
    views,
)
from lamina._core._functions.support import in_place, overwriting, view_in_place
from lamina._core._operators import Operators


class Methods(Operators):
    """The table of methods, by family."""

    __slots__ = ()

    abs = arithmetic.abs
    abs_ = in_place(arithmetic.abs)
    absolute = arithmetic.absolute
    absolute_ = in_place(arithmetic.absolute)
    add = arithmetic.add
    add_ = in_place(arithmetic.add)
    addcdiv = arithmetic.addcdiv
    addcdiv_ = in_place(arithmetic.addcdiv)
    addcmul = arithmetic.addcmul
    addcmul_ = in_place(arithmetic.addcmul)
    copysign = arithmetic.copysign
    copysign_ = in_place(arithmetic.copysign)
    deg2rad = arithmetic.deg2rad
    deg2rad_ = in_place(arithmetic.deg2rad)
    div = arithmetic.div
    div_ = in_place(arithmetic.div)
    divide = arithmetic.divide
    divide_ = in_place(arithmetic.divide)
    exp2 = arithmetic.exp2
    exp2_ = in_place(arithmetic.exp2)
    floor_divide = arithmetic.floor_divide
    floor_divide_ = in_place(arithmetic.floor_divide)
    fmod = arithmetic.fmod
    fmod_ = in_place(arithmetic.fmod)
    frac = arithmetic.frac
    frac_ = in_place(arithmetic.frac)
    lerp = arithmetic.lerp
    lerp_ = in_place(arithmetic.lerp)
    logit = arithmetic.logit
    logit_ = overwriting(arithmetic.logit)
    mul = arithmetic.mul
    mul_ = in_place(arithmetic.mul)
    multiply = arithmetic.multiply
    multiply_ = in_place(arithmetic.multiply)
    nan_to_num = arithmetic.nan_to_num
    nan_to_num_ = in_place(arithmetic.nan_to_num)
    neg = arithmetic.neg
    neg_ = in_place(arithmetic.neg)
    negative = arithmetic.negative
    negative_ = in_place(arithmetic.negative)
    pow = arithmetic.pow
    pow_ = in_place(arithmetic.pow)
    rad2deg = arithmetic.rad2deg
    rad2deg_ = in_place(arithmetic.rad2deg)
    reciprocal = arithmetic.reciprocal
    reciprocal_ = in_place(arithmetic.reciprocal)
    relu = arithmetic.relu
    relu_ = in_place(arithmetic.relu)
    remainder = arithmetic.remainder
    remainder_ = in_place(arithmetic.remainder)
    round = arithmetic.round
    round_ = overwriting(arithmetic.round)
    sgn = arithmetic.sgn
    sgn_ = in_place(arithmetic.sgn)
    sign = arithmetic.sign
    sign_ = in_place(arithmetic.sign)
    sinc = arithmetic.sinc
    sinc_ = in_place(arithmetic.sinc)
    square = arithmetic.square
    square_ = in_place(arithmetic.square)
    sub = arithmetic.sub
    sub_ = in_place(arithmetic.sub)
    subtract = arithmetic.subtract
    subtract_ = in_place(arithmetic.subtract)
    true_divide = arithmetic.true_divide
    true_divide_ = in_place(arithmetic.true_divide)
    xlogy = arithmetic.xlogy
    xlogy_ = in_place(arithmetic.xlogy)

    allclose = comparison.allclose
    bitwise_and = comparison.bitwise_and
    bitwise_and_ = in_place(comparison.bitwise_and)
    bitwise_left_shift = comparison.bitwise_left_shift
    bitwise_left_shift_ = in_place(comparison.bitwise_left_shift)
    bitwise_not = comparison.bitwise_not
    bitwise_not_ = in_place(comparison.bitwise_not)
    bitwise_or = comparison.bitwise_or
    bitwise_or_ = in_place(comparison.bitwise_or)
    bitwise_right_shift = comparison.bitwise_right_shift
    bitwise_right_shift_ = in_place(comparison.bitwise_right_shift)
    bitwise_xor = comparison.bitwise_xor
    bitwise_xor_ = in_place(comparison.bitwise_xor)
    clamp = comparison.clamp
    clamp_ = in_place(comparison.clamp)
    clamp_max = comparison.clamp_max
    clamp_max_ = in_place(comparison.clamp_max)
    clamp_min = comparison.clamp_min
    clamp_min_ = in_place(comparison.clamp_min)
    clip = comparison.clip
    clip_ = in_place(comparison.clip)
    eq = comparison.eq
    eq_ = in_place(comparison.eq)
    equal = comparison.equal
    fmax = comparison.fmax
    fmin = comparison.fmin
    ge = comparison.ge
    ge_ = in_place(comparison.ge)
    greater = comparison.greater
    greater_ = in_place(comparison.greater)
    greater_equal = comparison.greater_equal
    greater_equal_ = in_place(comparison.greater_equal)
    gt = comparison.gt
    gt_ = in_place(comparison.gt)
    isclose = comparison.isclose
    isfinite = comparison.isfinite
    isinf = comparison.isinf
    isnan = comparison.isnan
    isneginf = comparison.isneginf
    isposinf = comparison.isposinf
    le = comparison.le
    le_ = in_place(comparison.le)
    less = comparison.less
    less_ = in_place(comparison.less)
    less_equal = comparison.less_equal
    less_equal_ = in_place(comparison.less_equal)
    logical_and = comparison.logical_and
    logical_and_ = in_place(comparison.logical_and)
    logical_not = comparison.logical_not
    logical_not_ = in_place(comparison.logical_not)
    logical_or = comparison.logical_or
    logical_or_ = in_place(comparison.logical_or)
    logical_xor = comparison.logical_xor
    logical_xor_ = in_place(comparison.logical_xor)
    lt = comparison.lt
    lt_ = in_place(comparison.lt)
    maximum = comparison.maximum
    minimum = comparison.minimum
    ne = comparison.ne
    ne_ = in_place(comparison.ne)
    not_equal = comparison.not_equal
    not_equal_ = in_place(comparison.not_equal)
    signbit = comparison.signbit

    clone = conversion.clone
    contiguous = conversion.contiguous
    is_contiguous = conversion.is_contiguous
    numpy = conversion.numpy
    to = conversion.to

    new_empty = creation.new_empty
    new_full = creation.new_full
    new_ones = creation.new_ones
    new_zeros = creation.new_zeros

    argwhere = indexing.argwhere
    gather = indexing.gather
    index_add = indexing.index_add
    index_add_ = overwriting(indexing.index_add)
    index_copy = indexing.index_copy
    index_copy_ = indexing.index_copy_
    index_fill = indexing.index_fill
    index_fill_ = indexing.index_fill_
    index_put = indexing.index_put
    index_put_ = indexing.index_put_
    index_reduce = indexing.index_reduce
    index_reduce_ = overwriting(indexing.index_reduce)
    index_select = indexing.index_select
    masked_fill = indexing.masked_fill
    masked_fill_ = in_place(indexing.masked_fill)
    masked_scatter = indexing.masked_scatter
    masked_scatter_ = overwriting(indexing.masked_scatter)
    masked_select = indexing.masked_select
    nonzero = indexing.nonzero
    put = indexing.put
    put_ = overwriting(indexing.put)
    scatter = indexing.scatter
    scatter_ = overwriting(indexing.scatter)
    scatter_add = indexing.scatter_add
    scatter_add_ = overwriting(indexing.scatter_add)
    scatter_reduce = indexing.scatter_reduce
    scatter_reduce_ = overwriting(indexing.scatter_reduce)
    take = indexing.take
    take_along_dim = indexing.take_along_dim

    det = linalg_aliases.det
    inverse = linalg_aliases.inverse
    logdet = linalg_aliases.logdet
    norm = linalg_aliases.norm

    acos = mathematics.acos
    acos_ = in_place(mathematics.acos)
    acosh = mathematics.acosh
    acosh_ = in_place(mathematics.acosh)
    arccos = mathematics.arccos
    arccos_ = in_place(mathematics.arccos)
    arccosh = mathematics.arccosh
    arccosh_ = in_place(mathematics.arccosh)
    arcsin = mathematics.arcsin
    arcsin_ = in_place(mathematics.arcsin)
    arcsinh = mathematics.arcsinh
    arcsinh_ = in_place(mathematics.arcsinh)
    arctan = mathematics.arctan
    arctan2 = mathematics.arctan2
    arctan2_ = in_place(mathematics.arctan2)
    arctan_ = in_place(mathematics.arctan)
    arctanh = mathematics.arctanh
    arctanh_ = in_place(mathematics.arctanh)
    asin = mathematics.asin
    asin_ = in_place(mathematics.asin)
    asinh = mathematics.asinh
    asinh_ = in_place(mathematics.asinh)
    atan = mathematics.atan
    atan2 = mathematics.atan2
    atan2_ = in_place(mathematics.atan2)
    atan_ = in_place(mathematics.atan)
    atanh = mathematics.atanh
    atanh_ = in_place(mathematics.atanh)
    ceil = mathematics.ceil
    ceil_ = in_place(mathematics.ceil)
    cos = mathematics.cos
    cos_ = in_place(mathematics.cos)
    cosh = mathematics.cosh
    cosh_ = in_place(mathematics.cosh)
    digamma = mathematics.digamma
    digamma_ = in_place(mathematics.digamma)
    erf = mathematics.erf
    erf_ = in_place(mathematics.erf)
    erfc = mathematics.erfc
    erfc_ = in_place(mathematics.erfc)
    erfinv = mathematics.erfinv
    erfinv_ = in_place(mathematics.erfinv)
    exp = mathematics.exp
    exp_ = in_place(mathematics.exp)
    expm1 = mathematics.expm1
    expm1_ = in_place(mathematics.expm1)
    fix = mathematics.fix
    fix_ = in_place(mathematics.fix)
    floor = mathematics.floor
    floor_ = in_place(mathematics.floor)
    hypot = mathematics.hypot
    hypot_ = in_place(mathematics.hypot)
    lgamma = mathematics.lgamma
    lgamma_ = in_place(mathematics.lgamma)
    log = mathematics.log
    log10 = mathematics.log10
    log10_ = in_place(mathematics.log10)
    log1p = mathematics.log1p
    log1p_ = in_place(mathematics.log1p)
    log2 = mathematics.log2
    log2_ = in_place(mathematics.log2)
    log_ = in_place(mathematics.log)
    logaddexp = mathematics.logaddexp
    logaddexp2 = mathematics.logaddexp2
    rsqrt = mathematics.rsqrt
    rsqrt_ = in_place(mathematics.rsqrt)
    sigmoid = mathematics.sigmoid
    sigmoid_ = in_place(mathematics.sigmoid)
    sin = mathematics.sin
    sin_ = in_place(mathematics.sin)
    sinh = mathematics.sinh
    sinh_ = in_place(mathematics.sinh)
    sqrt = mathematics.sqrt
    sqrt_ = in_place(mathematics.sqrt)
    tan = mathematics.tan
    tan_ = in_place(mathematics.tan)
    tanh = mathematics.tanh
    tanh_ = in_place(mathematics.tanh)
    trunc = mathematics.trunc
    trunc_ = in_place(mathematics.trunc)

    all = reductions.all
    amax = reductions.amax
    amin = reductions.amin
    aminmax = reductions.aminmax
    any = reductions.any
    argmax = reductions.argmax
    argmin = reductions.argmin
    count_nonzero = reductions.count_nonzero
    log_softmax = reductions.log_softmax
    logsumexp = reductions.logsumexp
    max = reductions.max
    mean = reductions.mean
    min = reductions.min
    nanmean = reductions.nanmean
    nansum = reductions.nansum
    prod = reductions.prod
    softmax = reductions.softmax
    sum = reductions.sum

    addmm = products.addmm
    addmm_ = overwriting(products.addmm)
    addmv = products.addmv
    addmv_ = overwriting(products.addmv)
    baddbmm = products.baddbmm
    baddbmm_ = overwriting(products.baddbmm)
    bmm = products.bmm
    cross = products.cross
    dot = products.dot
    inner = products.inner
    kron = products.kron
    matmul = products.matmul
    mm = products.mm
    mv = products.mv
    outer = products.outer
    trace = products.trace
    vdot = products.vdot

    block_diag = rearranging.block_diag
    diag = rearranging.diag
    diag_embed = rearranging.diag_embed
    diff = rearranging.diff
    flip = rearranging.flip
    fliplr = rearranging.fliplr
    flipud = rearranging.flipud
    repeat = rearranging.repeat
    repeat_interleave = rearranging.repeat_interleave
    roll = rearranging.roll
    rot90 = rearranging.rot90
    tile = rearranging.tile
    tril = rearranging.tril
    tril_ = in_place(rearranging.tril)
    triu = rearranging.triu
    triu_ = in_place(rearranging.triu)

    bernoulli = sampling.bernoulli
    bernoulli_ = sampling.bernoulli_
    exponential_ = sampling.exponential_
    multinomial = sampling.multinomial
    normal_ = sampling.normal_
    random_ = sampling.random_
    uniform_ = sampling.uniform_

    adjoint = complex_numbers.adjoint
    angle = complex_numbers.angle
    conj = complex_numbers.conj
    conj_physical = complex_numbers.conj_physical
    conj_physical_ = in_place(complex_numbers.conj_physical)
    is_conj = complex_numbers.is_conj
    is_neg = complex_numbers.is_neg
    isreal = complex_numbers.isreal
    resolve_conj = complex_numbers.resolve_conj
    resolve_neg = complex_numbers.resolve_neg

    cummax = scans.cummax
    cummin = scans.cummin
    cumprod = scans.cumprod
    cumprod_ = overwriting(scans.cumprod)
    cumsum = scans.cumsum
    cumsum_ = overwriting(scans.cumsum)

    is_complex = settings.is_complex
    is_floating_point = settings.is_floating_point

    argsort = sorting.argsort
    bincount = sorting.bincount
    histc = sorting.histc
    kthvalue = sorting.kthvalue
    median = sorting.median
    quantile = sorting.quantile
    sort = sorting.sort
    topk = sorting.topk
    unique = sorting.unique
    unique_consecutive = sorting.unique_consecutive

    dist = statistics.dist
    std = statistics.std
    var = statistics.var

    is_set_to = memory.is_set_to
    is_shared = memory.is_shared
    set_ = memory.set_
    share_memory_ = memory.share_memory_
    storage = memory.storage
    untyped_storage = memory.untyped_storage

    as_strided = views.as_strided
    broadcast_to = views.broadcast_to
    chunk = views.chunk
    diagonal = views.diagonal
    expand = views.expand
    flatten = views.flatten
    moveaxis = views.moveaxis
    movedim = views.movedim
    narrow = views.narrow
    permute = views.permute
    ravel = views.ravel
    reshape = views.reshape
    select = views.select
    split = views.split_method
    split_with_sizes = views.split_with_sizes
    squeeze = views.squeeze
    squeeze_ = view_in_place(views.squeeze)
    swapaxes = views.swapaxes
    swapdims = views.swapdims
    t = views.t
    t_ = view_in_place(views.t)
    tensor_split = views.tensor_split
    transpose = views.transpose
    transpose_ = view_in_place(views.transpose)
    unbind = views.unbind
    unflatten = views.unflatten
    unfold = views.unfold
    unsqueeze = views.unsqueeze
    unsqueeze_ = view_in_place(views.unsqueeze)
    view = views.view
