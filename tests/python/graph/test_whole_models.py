"""Whole models and training steps in graph mode."""

import copy
import itertools
import os

import pytest

import lamina
from lamina import nn
from lamina.testing import assert_close
from lamina.vision.models.hrnet import HighResolutionModule
from tests.python.graph.support import counting, run_python, training_step


@pytest.fixture(autouse=True)
def seed():
    lamina.manual_seed(0)


def perceptron():
    return nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))


def assert_same_gradients(model, reference):
    for (name, actual), expected in zip(
        model.named_parameters(), reference.parameters(), strict=True
    ):
        assert (actual.grad is None) == (expected.grad is None), name
        if expected.grad is not None:
            assert_close(actual.grad, expected.grad, rtol=1e-4, atol=1e-5)


def assert_differentiates_as_in_eager_mode(model, *inputs):
    reference = copy.deepcopy(model)
    output, expected = lamina.compile(model, fullgraph=True)(*inputs), reference(*inputs)
    assert_close(output, expected)
    output.sum().backward()
    expected.sum().backward()
    assert_same_gradients(model, reference)


def test_perceptron():
    assert_differentiates_as_in_eager_mode(perceptron(), lamina.randn(4, 6))


class AnchorHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = nn.Linear(6, 3)

    def forward(self, features, anchors, labels):
        scores = self.scores(features)
        scores[scores < 0] = 0
        return scores[anchors, labels]


def test_detection_head_with_subscripts():
    positions = lamina.tensor([3, 0, 3]), lamina.tensor([1, 2, -1])
    assert_differentiates_as_in_eager_mode(AnchorHead(), lamina.randn(4, 6), *positions)


class RidgeHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Linear(6, 3)

    def forward(self, x, targets):
        features = self.features(x)
        return lamina.linalg.solve(features.T @ features + lamina.eye(3), features.T @ targets)


def test_ridge_regression_head():
    assert_differentiates_as_in_eager_mode(RidgeHead(), lamina.randn(4, 6), lamina.randn(4, 2))


@pytest.mark.parametrize(
    ("skipped", "test", "symptom"),
    [
        ("resolve-indexing", test_detection_head_with_subscripts, "resolve-indexing removes it"),
        ("insert-fallback", test_ridge_regression_head, "insert-fallback moves it to the host"),
    ],
)
def test_a_model_fails_without_the_pass(skipped, test, symptom):
    name = f"{__file__}::{test.__name__}"
    child = run_python("-m", "pytest", "-p", "no:cacheprovider", name, LAMINA_SKIP_PASS=skipped)
    assert child.returncode == pytest.ExitCode.TESTS_FAILED
    assert symptom in child.stdout


def test_hrnet_list_assignment():
    """`x[i] = self.branches[i](x[i])` on a list argument, which must stay the caller's list."""
    module = HighResolutionModule([4, 8], depth=1).eval()
    branches = [lamina.randn(2, 4, 8, 8), lamina.randn(2, 8, 4, 4)]
    given, expected = list(branches), list(branches)
    outputs = lamina.compile(module, fullgraph=True)(given)
    assert type(outputs) is type(given) is list
    assert_close(outputs, module(expected))
    assert_close(given, expected)
    assert given[0] is not branches[0]


class SmallHRNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stems = nn.ModuleList(nn.Conv2d(3, 4 * s, 3, stride=s, padding=1) for s in (1, 2, 4))
        self.stage = HighResolutionModule([4, 8, 16], depth=1)
        self.classifier = nn.Linear(28, 5)

    def forward(self, images):
        branches = self.stage([stem(images) for stem in self.stems])
        return self.classifier(lamina.cat([branch.mean((2, 3)) for branch in branches], 1))


def test_hrnet_trains_to_the_same_losses_in_both_modes():
    models = [SmallHRNet()]
    models.append(copy.deepcopy(models[0]))
    batch = lamina.randn(4, 3, 16, 16), lamina.tensor([0, 1, 4, 2])
    losses = []
    for model, compiled in zip(models, (True, False), strict=True):
        step = training_step(model, lamina.optim.SGD(model.parameters(), lr=0.05, momentum=0.9))
        step = lamina.compile(step, fullgraph=True, disable=not compiled)
        losses.append([step(*batch).item() for _ in range(4)])
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)
    assert losses[0][-1] < losses[0][0]
    assert_close(models[0].state_dict(), models[1].state_dict(), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("optimizer_type", [lamina.optim.SGD, lamina.optim.AdamW])
def test_a_step_is_one_graph_whatever_the_learning_rate(optimizer_type):
    model = perceptron()
    optimizer = optimizer_type(model.parameters(), lr=0.1)
    step = lamina.compile(training_step(model, optimizer), fullgraph=True)
    batch = lamina.randn(4, 6), lamina.tensor([0, 1, 2, 0])
    step(*batch)
    with counting() as count:
        for optimizer.param_groups[0]["lr"] in (0.03, 1.0, 0.0):
            before = model[0].weight.tolist()
            step(*batch)
    assert (count["graphs_run"], count["graphs_compiled"], count["eager_ops"]) == (3, 0, 0)
    assert model[0].weight.tolist() == before


def test_new_image_sizes_stop_compiling():
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, stride=2, padding=1),
        nn.Conv2d(8, 8, 3, padding=1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 3),
    )
    reference = copy.deepcopy(model)
    step = lamina.compile(training_step(model, lamina.optim.SGD(model.parameters(), lr=0.01)))
    sizes = list(itertools.product(range(17, 45), repeat=2))
    images = [lamina.randn(2, 3, *sizes[i]) for i in lamina.randperm(len(sizes))[:40].tolist()]
    labels = lamina.tensor([0, 2])
    losses = [step(batch, labels).item() for batch in images[:10]]
    with counting() as count:
        losses += [step(batch, labels).item() for batch in images[10:]]
    assert (count["kernels_compiled"], count["graphs_compiled"]) == (0, 0)

    step = training_step(reference, lamina.optim.SGD(reference.parameters(), lr=0.01))
    assert losses == pytest.approx([step(batch, labels).item() for batch in images], rel=1e-4)


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.first, self.second = nn.Linear(6, 4), nn.Linear(4, 1), nn.Linear(4, 1)

    def forward(self, x):
        features = self.trunk(x).tanh()
        return self.first(features), self.second(features)


@pytest.mark.parametrize("head", [0, 1])
def test_backward_outside_is_a_graph_and_skips_what_the_loss_does_not_reach(head):
    model, x = TwoHeads(), lamina.randn(4, 6)
    reference = copy.deepcopy(model)
    loss = lamina.compile(model)(x)[head].sum()
    with counting() as count:
        loss.backward()
    assert (count["graphs_run"], count["eager_ops"]) == (1, 0)
    reference(x)[head].sum().backward()
    assert_same_gradients(model, reference)
    assert [model.second, model.first][head].weight.grad is None


def test_gradient_penalty_through_a_compiled_model():
    model, x = TwoHeads(), lamina.randn(4, 6, requires_grad=True)
    reference = copy.deepcopy(model)
    for critic in (lamina.compile(model), reference):
        (slope,) = lamina.autograd.grad(critic(x)[0].sum(), x, create_graph=True)
        slope.square().sum().backward()
    assert_same_gradients(model, reference)


def test_dropout_draws_the_same_values_in_both_modes():
    dropout, x, outputs = nn.Dropout(), lamina.ones(64), []
    for module in (dropout, lamina.compile(dropout)):
        lamina.manual_seed(1)
        outputs.append([module(x).tolist(), module(x).tolist()])
    assert outputs[0] == outputs[1]
    assert outputs[0][0] != outputs[0][1]


def test_set_mode_compiles_the_outermost_module_call():
    model, x = perceptron(), lamina.randn(4, 6)
    try:
        for mode, graphs in (("graph", 1), ("eager", 0)):
            lamina.set_mode(mode)
            with counting() as count:
                model(x)
            assert (count["graphs_run"], count["eager_ops"] == 0) == (graphs, mode == "graph")
        with pytest.raises(ValueError, match="'graph' or 'eager', but got 'fast'"):
            lamina.set_mode("fast")
    finally:
        lamina.set_mode(os.environ.get("LAMINA_MODE") or "eager")
