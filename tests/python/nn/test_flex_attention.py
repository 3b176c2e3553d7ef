import math

import pytest

import lamina
from lamina.nn import functional as F
from lamina.nn.attention import SDPBackend, sdpa_kernel
from lamina.nn.attention._strips import Limits, plan_strips
from lamina.nn.attention.bias import causal_lower_right, causal_upper_left
from lamina.nn.attention.flex_attention import (
    AuxRequest,
    BlockMask,
    and_masks,
    create_block_mask,
    create_mask,
    flex_attention,
    noop_mask,
    or_masks,
)
from lamina.testing import assert_close
from tests.python.func.modes import in_both_modes, values
from tests.python.graph.support import run_python

LENGTH = 333
DOCUMENTS = lamina.arange(LENGTH) // lamina.tensor([[100], [170]])
PREFIXES = lamina.tensor([40, 290])
SLOPES = lamina.tensor([0.5, 0.1, 0.02, 0.0])


def causal(b, h, q, k):
    return q >= k


def window(b, h, q, k):
    return (q >= k) & (q - k < 20)


# The reference calls these with broadcast indices.
MASKS = {
    "causal": causal,
    "window": window,
    "document": lambda b, h, q, k: DOCUMENTS[b, q] == DOCUMENTS[b, k],
    "prefix": or_masks(causal, lambda b, h, q, k: k < PREFIXES[b]),
    "sink": or_masks(window, lambda b, h, q, k: k < 2),
    "by_head": and_masks(causal, lambda b, h, q, k: (q - k) % (h + 1) == 0),
    "blind_rows": lambda b, h, q, k: q - 270 > k,
}
SCORES = {
    "alibi": lambda score, b, h, q, k: score - SLOPES[h] * (q - k).abs(),
    "soft_cap": lambda score, b, h, q, k: 2 * (score / 2).tanh(),
    "hiding": lambda score, b, h, q, k: lamina.where(q > k + 3, score, -math.inf),
}


def operands(queries=LENGTH, keys=LENGTH, shared=2):
    shapes = (2, 4, queries, 16), (2, shared, keys, 16), (2, shared, keys, 8)
    return [values(*shape, seed=i).float().requires_grad_() for i, shape in enumerate(shapes)]


def dense_scores(query, key, score_mod=None, mask_mod=None):
    key = key.double().repeat_interleave(query.shape[1] // key.shape[1], 1)
    scores = query.double() @ key.mT / math.sqrt(query.shape[3])
    grid = lamina.meshgrid(*map(lamina.arange, scores.shape), indexing="ij")
    scores = score_mod(scores, *grid) if score_mod else scores
    return scores.masked_fill(~mask_mod(*grid), -math.inf) if mask_mod else scores


def dense(query, key, value, score_mod=None, mask_mod=None):
    scores = dense_scores(query, key, score_mod, mask_mod)
    is_blind = scores.isneginf().all(-1, keepdim=True)
    weights = scores.masked_fill(is_blind, 0).softmax(-1) * ~is_blind
    return weights @ value.double().repeat_interleave(query.shape[1] // key.shape[1], 1)


def with_gradients(output, inputs):
    return output, *lamina.autograd.grad(output.sin().sum(), inputs)


def assert_near(actual, expected, tolerance=2e-4):
    assert_close(actual, expected, rtol=tolerance, atol=tolerance, check_dtype=False)


def check(run, inputs, score_mod=None, mask=None, mask_mod=None, captured=()):
    leaves = [*inputs, *captured]

    def attend():
        return with_gradients(flex_attention(*inputs, score_mod, mask, enable_gqa=True), leaves)

    expected = dense(*inputs, score_mod, mask_mod or (mask and mask.mask_mod))
    assert_near(run(attend), with_gradients(expected, leaves))


@in_both_modes
@pytest.mark.parametrize("name", MASKS)
def test_masks(run, name):
    mask = create_block_mask(MASKS[name], 2, 4, LENGTH, LENGTH, BLOCK_SIZE=(48, 32))
    check(run, operands(), mask=mask)


@in_both_modes
@pytest.mark.parametrize(
    ("name", "mask_name"), [("alibi", "sink"), ("soft_cap", "blind_rows"), ("hiding", None)]
)
def test_score_mods(run, name, mask_name):
    mask = mask_name and create_block_mask(MASKS[mask_name], None, None, LENGTH, LENGTH, None, 32)
    check(run, operands(), SCORES[name], mask)


@in_both_modes
def test_a_learned_bias_gets_its_gradient(run):
    bias = values(4, 2 * LENGTH).float().requires_grad_()
    mask = create_block_mask(causal, None, None, LENGTH, LENGTH)
    check(run, operands(), lambda s, b, h, q, k: s + bias[h, q - k + LENGTH], mask, None, [bias])


def test_the_backward_pass_may_be_outside_the_compiled_call():
    inputs, mask = operands(shared=4), create_block_mask(window, None, None, LENGTH, LENGTH)
    output = lamina.compile(flex_attention, fullgraph=True)(*inputs, block_mask=mask)
    expected = dense(*inputs, None, window)
    assert_near(with_gradients(output, inputs), with_gradients(expected, inputs))


@in_both_modes
def test_statistics(run):
    inputs, mask_mod = operands(), MASKS["blind_rows"]
    mask = create_block_mask(mask_mod, None, None, LENGTH, LENGTH)
    options = {"block_mask": mask, "enable_gqa": True}
    _, aux = run(lambda: flex_attention(*inputs, **options, return_aux=AuxRequest(True, True)))
    scores = dense_scores(*inputs[:2], None, mask_mod)
    assert_near(aux, (scores.logsumexp(-1), scores.amax(-1)))
    _, lse = flex_attention(*inputs, **options, return_lse=True)
    expected = with_gradients(scores[:, :, 271:].logsumexp(-1), inputs[:2])
    assert_near(with_gradients(lse[:, :, 271:], inputs[:2]), expected)


def test_a_mod_sees_scalars():
    table, inputs = values(4, 9).float(), operands(5, 9)

    def scalar(score, b, h, q, k):
        return score + table[h][k] + lamina.stack([q, k]).max()

    expected = dense(*inputs, lambda s, b, h, q, k: s + table[h, k] + lamina.maximum(q, k))
    assert_near(flex_attention(*inputs, scalar, enable_gqa=True), expected)


@in_both_modes
def test_decoding_with_a_row_of_a_larger_mask(run):
    whole = create_block_mask(window, None, None, LENGTH, LENGTH, BLOCK_SIZE=32)
    inputs = operands(queries=1)

    def step(position):
        mask = whole[:, :, position // 32]
        mask.mask_mod = lambda b, h, q, k: window(b, h, q + position[0], k)
        mask.seq_lengths = (1, LENGTH)
        return flex_attention(*inputs, block_mask=mask, enable_gqa=True)

    expected = dense(*inputs, None, lambda b, h, q, k: window(b, h, q + 200, k))
    assert_near(run(step, lamina.tensor([200])), expected)


@in_both_modes
def test_listed_blocks_decide_together_with_the_mask_mod(run):
    partial = lamina.tensor([1, 0]), lamina.tensor([[0, 99, 99], [99, 99, 99]])
    full = lamina.tensor([1, 1]), lamina.tensor([[2, 0, 0], [1, 0, 0]])
    mask = BlockMask.from_kv_blocks(*partial, *full, 4, causal)

    def meant(b, h, q, k):
        return lamina.where(q < 4, (k <= q) | (k >= 8), k // 4 == 1)

    check(run, operands(8, 12), mask=mask, mask_mod=meant)


@lamina.no_grad()
def test_a_compiled_call_sees_a_write_to_the_lists():
    inputs = operands(4, 8, shared=4)
    mask = BlockMask.from_kv_blocks(lamina.tensor([1]), lamina.tensor([[0, 0]]), BLOCK_SIZE=4)
    compiled = lamina.compile(lambda *x: flex_attention(*x, block_mask=mask), fullgraph=True)
    for column in (0, 1):
        mask.kv_indices[0, 0] = column
        expected = dense(*inputs, None, lambda b, h, q, k, column=column: k // 4 == column)
        for _ in range(12):
            assert_near(compiled(*inputs), expected)


def test_a_mask_may_be_made_in_a_compiled_call():
    inputs = operands(70, 70, shared=4)

    def make():
        return create_block_mask(window, None, None, 70, 70, BLOCK_SIZE=16)

    made = lamina.compile(make, fullgraph=True)()
    for get in (make, lambda: made):
        attend = lamina.compile(
            lambda get=get: flex_attention(*inputs, block_mask=get()), fullgraph=True
        )
        assert_near(attend(), dense(*inputs, None, window))


@pytest.mark.parametrize("score_mod", [None, SCORES["soft_cap"]])
def test_autocast_float64_and_one_batch_of_keys(score_mod):
    query, key, value = operands(40, 40)
    inputs, mask = (query, key[:1], value[:1]), create_block_mask(causal, None, None, 40, 40)
    expected = dense(*inputs, score_mod, causal)
    with lamina.autocast("cpu"):
        half = flex_attention(*inputs, score_mod, mask, enable_gqa=True)
        wide = flex_attention(*(x.double() for x in inputs), score_mod, mask, enable_gqa=True)
    assert half.dtype == lamina.bfloat16
    assert_near(with_gradients(half, query), with_gradients(wide, query), 0.05)
    assert_near(wide, expected, 1e-12)


@pytest.mark.parametrize(("queries", "keys"), [(0, 5), (5, 0)])
def test_no_queries_or_no_keys(queries, keys):
    output = flex_attention(*operands(queries, keys, shared=4), SCORES["alibi"])
    assert_close(output, lamina.zeros(2, 4, queries, 8))


def test_strips_are_few_and_leave_out_hidden_keys():
    mask = create_block_mask(MASKS["sink"], None, None, 2000, 2000)
    strips = plan_strips(mask._rows(), 2000, 2000, Limits(4, 128, 1024))
    assert [strip.start for strip in strips] == [0, 512, 1024, 1536]
    assert strips[-1].keys == ((0, 128), (1408, 2000))


@pytest.mark.parametrize("score_mod", [None, SCORES["alibi"]])
def test_only_the_operands_are_saved(score_mod):
    inputs, sizes = operands(), []
    mask = create_block_mask(causal, None, None, LENGTH, LENGTH)
    with lamina.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), id):
        flex_attention(*inputs, score_mod, mask, enable_gqa=True)
    assert sum(sizes) <= sum(x.numel() for x in inputs)


def test_a_block_mask_has_the_lists_that_pytorch_gives():
    mask = create_block_mask(causal, 2, 3, 10, 10, BLOCK_SIZE=4)
    assert mask.shape == (2, 3, 10, 10) and mask.sparsity() == pytest.approx(4)
    assert mask.kv_indices.dtype == mask.kv_num_blocks.dtype == lamina.int32
    assert mask.kv_num_blocks[1, 2].tolist() == [1, 1, 3]
    assert mask.kv_indices[1, 2].tolist() == [[0, 1, 2], [1, 0, 2], [0, 1, 2]]
    assert mask.full_kv_num_blocks[1, 2].tolist() == [0, 1, 0]
    assert mask.q_num_blocks[1, 2].tolist() == [2, 2, 1]
    assert mask.to_dense()[1, 2].tolist() == [[1, 0, 0], [1, 1, 0], [1, 1, 1]]
    assert mask[0, -1, 1:].kv_indices.shape == (1, 1, 2, 3)
    assert "(0, 0)\n██    \n████  \n██████\n" in str(mask)
    assert BlockMask(*mask.as_tuple(flatten=False)).shape == mask.shape
    assert mask.to("cpu:1").kv_indices.device == lamina.device("cpu:1")
    assert mask._adjust(5, 4).to_dense()[0, 0].tolist() == [[1], [1]]


def test_create_mask():
    below = lamina.ones(2, 1, 6, 5, dtype=lamina.bool)
    assert_close(create_mask(noop_mask, 2, None, 6, 5), below)
    assert_close(create_mask(causal, 2, None, 6, 5), below.tril())
    assert_close(create_mask(SCORES["hiding"], 2, None, 6, 5), below.tril(-4))


def test_bad_arguments():
    inputs, mask = operands(8, 8, shared=4), create_block_mask(causal, None, None, 8, 9)
    with pytest.raises(ValueError, match=r"created for scores of shape \[1, 1, 8, 9\]"):
        flex_attention(*inputs, block_mask=mask)
    with pytest.raises(ValueError, match="enable_gqa=True divide them, but got 2 for 4"):
        flex_attention(*operands(8, 8))
    with pytest.raises(RuntimeError, match="a slice of a BlockMask"):
        flex_attention(*operands(8, 9, shared=4), block_mask=mask[0])
    with pytest.raises(ValueError, match="must return a bool tensor"):
        create_block_mask(lambda b, h, q, k: q - k, None, None, 8, 8)
    with pytest.raises(AssertionError, match="takes a mask_mod of 4 arguments"):
        create_block_mask(SCORES["alibi"], None, None, 8, 8)
    with pytest.raises(IndexError, match="lists column 2"):
        BlockMask.from_kv_blocks(lamina.tensor([1]), lamina.tensor([[2, 0]]))


@in_both_modes
@pytest.mark.parametrize(("queries", "keys"), [(3, 7), (5, 5), (7, 3)])
def test_causal_biases(run, queries, keys):
    inputs = operands(queries, keys)

    @sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH])
    def attend(bias):
        return F.scaled_dot_product_attention(*inputs, attn_mask=bias, enable_gqa=True)

    assert_near(run(attend, causal_upper_left(queries, keys)), dense(*inputs, None, causal))
    expected = dense(*inputs, None, lambda b, h, q, k: q + keys - queries >= k)
    assert_near(run(attend, causal_lower_right(queries, keys)), expected)


def test_under_the_alias():
    program = """
import lamina
lamina.install_as_torch()
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
x = torch.randn(1, 2, 9, 4)
mask = create_block_mask(lambda b, h, q, k: q == k, None, None, 9, 9, device="cpu")
with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
    torch.testing.assert_close(torch.compile(flex_attention)(x, x, x, block_mask=mask), x)
"""
    child = run_python("-c", program)
    assert child.returncode == 0, child.stderr


def test_what_score_mod_reads_gets_zeros_where_no_key_is_seen():
    query = lamina.randn(1, 2, 130, 16)
    bias = lamina.randn(130, requires_grad=True)
    mask = create_block_mask(lambda b, h, i, j: i < 0, None, None, 130, 130, device="cpu")
    output = flex_attention(query, query, query, lambda s, b, h, i, j: s + bias[j], mask)
    (gradient,) = lamina.autograd.grad(output.sum(), bias)
    assert lamina.equal(output, lamina.zeros_like(query))
    assert lamina.equal(gradient, lamina.zeros(130))
