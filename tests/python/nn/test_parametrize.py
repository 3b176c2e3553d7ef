import copy
import pickle

import numpy as np
import pytest

import lamina
from lamina import nn
from lamina.nn.utils import parametrizations, parametrize
from lamina.nn.utils.parametrize import register_parametrization, remove_parametrizations
from lamina.testing import assert_close


@pytest.fixture(params=["eager", "graph"])
def prepare(request):
    if request.param == "eager":
        return lambda function: function
    return lambda function: lamina.compile(function, fullgraph=True)


class Symmetric(nn.Module):
    def forward(self, x):
        return x.triu() + x.triu(1).T


class Doubled(nn.Module):
    def forward(self, x):
        return 2 * x

    def right_inverse(self, value):
        return value / 2


class RankOne(nn.Module):
    def forward(self, column, row):
        return column[:, None] * row

    def right_inverse(self, value):
        return value[:, 0].clone(), value[0] / value[0, 0]


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def test_the_original_is_trained(prepare):
    layer, x = nn.Linear(3, 3), lamina.randn(4, 3)
    original, optimizer = layer.weight, lamina.optim.SGD(layer.parameters(), lr=0.1)
    register_parametrization(layer, "weight", Symmetric())
    assert type(layer).__name__ == "ParametrizedLinear" and isinstance(layer, nn.Linear)
    assert list(layer.state_dict()) == ["bias", "parametrizations.weight.original"]
    assert layer.parametrizations.weight.original is original

    @prepare
    def step():
        optimizer.zero_grad()
        layer(x).sum().backward()
        optimizer.step()

    before = layer.weight
    for _ in range(6):
        step()
    grad = x.sum(0).expand(3, 3)
    assert_close(layer.weight, before - 0.6 * (grad + grad.T - grad.diag().diag()))


def test_a_replayed_call_sees_them_come_and_go():
    layer = nn.Linear(1, 1, bias=False).requires_grad_(False)
    layer.weight.fill_(1)
    step = lamina.compile(lambda x: layer(x))

    def results():
        return {step(lamina.ones(1)).item() for _ in range(12)}

    assert results() == {1}
    register_parametrization(layer, "weight", Apply(lamina.neg))
    assert results() == {-1}
    register_parametrization(layer, "weight", Doubled())
    assert results() == {-2}
    remove_parametrizations(layer, "weight", leave_parametrized=False)
    assert results() == {1}


def test_assignment_goes_through_each_right_inverse(prepare):
    layer, value = nn.Linear(2, 2), lamina.tensor([[1.0, 2.0], [3.0, 6.0]])
    register_parametrization(layer, "weight", RankOne())
    register_parametrization(layer, "weight", Doubled())

    @prepare
    def assign(value):
        layer.weight = value * 1
        return layer.weight

    for factor in range(1, 6):
        assert_close(assign(value * factor), value * factor)
    assert layer.parametrizations.weight.original0.tolist() == [2.5, 7.5]
    with pytest.raises(ValueError, match="several originals"):
        remove_parametrizations(layer, "weight", leave_parametrized=False)
    remove_parametrizations(layer, "weight")
    assert type(layer.weight) is nn.Parameter and layer.weight.requires_grad
    assert_close(layer.weight, value * 5)


def test_removal_keeps_the_tensor_and_restores_the_class():
    layer = nn.BatchNorm1d(2)
    weight = layer.weight
    for name in ("weight", "running_var"):
        register_parametrization(layer, name, Apply(lamina.neg))
    assert "parametrizations.running_var.original" in dict(layer.named_buffers())
    remove_parametrizations(layer, "weight")
    assert layer.weight is weight and weight.tolist() == [-1, -1]
    assert parametrize.is_parametrized(layer) and not parametrize.is_parametrized(layer, "weight")
    assert parametrize.type_before_parametrizations(layer) is nn.BatchNorm1d
    remove_parametrizations(layer, "running_var", leave_parametrized=False)
    assert type(layer) is nn.BatchNorm1d and layer.running_var.tolist() == [1, 1]
    assert layer.state_dict().keys() == nn.BatchNorm1d(2).state_dict().keys()


def test_cached(prepare):
    layer = register_parametrization(nn.Linear(2, 2), "weight", Apply(lamina.rand_like))

    @prepare
    def read():
        with parametrize.cached():
            with parametrize.cached():
                first = layer.weight
            second = layer.weight
        return first, second, layer.weight

    for _ in range(5):
        first, second, later = read()
        assert first is second and not lamina.equal(first, later)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_stands_alone(duplicate):
    layer = parametrizations.weight_norm(nn.Linear(2, 2))
    other = duplicate(layer)
    remove_parametrizations(layer, "weight")
    assert_close(other.weight, layer.weight)
    assert parametrize.is_parametrized(other, "weight")


def test_transfer():
    source, target = parametrizations.orthogonal(nn.Linear(2, 3)), nn.Linear(2, 3)
    before = source.weight
    parametrize.transfer_parametrizations_and_params(source, target)
    assert target.parametrizations.weight.original is source.parametrizations.weight.original
    assert_close([source.weight, target.weight], [before, before])


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize(
    ("function", "message"),
    [(lamina.sum, "change the shape"), (lamina.Tensor.double, "dtype"), (len, "return a tensor")],
)
def test_what_a_parametrization_must_keep(function, message, earlier):
    layer = nn.Linear(2, 2)
    before = layer.weight.clone()
    if earlier:
        register_parametrization(layer, "weight", Doubled())
    with pytest.raises(ValueError, match=message):
        register_parametrization(layer, "weight", Apply(function))
    assert_close(layer.weight, before)
    register_parametrization(layer, "weight", Apply(function), unsafe=True)
    with pytest.raises(RuntimeError, match="Apply does not implement right_inverse"):
        layer.weight = before
    with pytest.raises(ValueError, match="no parameter, buffer or parametrized tensor 'other'"):
        register_parametrization(layer, "other", Doubled())


@pytest.mark.parametrize("dim", [0, 1, None])
def test_weight_norm_loads_the_older_form(dim, prepare):
    old, x = nn.utils.weight_norm(nn.Conv1d(2, 3, 2), dim=dim), lamina.randn(2, 4)
    old.weight_g.data.mul_(3)
    new = parametrizations.weight_norm(nn.Conv1d(2, 3, 2), dim=dim)
    new.load_state_dict(old.state_dict())
    assert_close(prepare(new)(x), old(x))


def test_spectral_norm_iterates_only_in_training(prepare):
    lamina.manual_seed(0)
    layer, x = parametrizations.spectral_norm(nn.ConvTranspose1d(3, 4, 2)), lamina.randn(3, 5)
    norm, run = layer.parametrizations.weight[0], prepare(layer)
    layer.parametrizations.weight.original.data.normal_()
    before = norm._u.clone()
    prepare(layer.eval())(x)
    assert lamina.equal(norm._u, before)
    layer.train()
    sum(run(x).sum() for _ in range(30)).backward()
    matrix = layer.weight.detach().transpose(0, 1).flatten(1).numpy()
    assert np.linalg.norm(matrix, 2) == pytest.approx(1, abs=1e-3)


def matrices(shape, torch=lamina):
    module = torch.nn.Module()
    module.weight = torch.nn.Parameter(torch.randn(shape, dtype=torch.float64))
    return module


MAPS = ["matrix_exp", "cayley", "householder"]
SHAPES = [(4, 4), (2, 5, 3), (2, 4)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", MAPS)
def test_orthogonal_stays_so_in_training(name, shape, prepare):
    module = parametrizations.orthogonal(matrices(shape), orthogonal_map=name)
    target, optimizer = lamina.randn(shape), lamina.optim.SGD(module.parameters(), lr=0.02)

    @prepare
    def step():
        optimizer.zero_grad()
        loss = (module.weight - target).square().sum()
        loss.backward()
        optimizer.step()
        return loss

    assert step() > step() > step()
    tall = module.weight.mT if shape[-2] < shape[-1] else module.weight
    gram = tall.mT @ tall
    assert_close(gram, lamina.eye(min(shape[-2:])).double().expand_as(gram))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("name", "has_base"), [("matrix_exp", True), ("householder", False)])
def test_an_orthogonal_matrix_can_be_assigned(name, has_base, shape):
    module = parametrizations.orthogonal(
        matrices(shape), "weight", name, use_trivialization=has_base
    )
    rotated = parametrizations.orthogonal(matrices(shape)).weight.detach()
    for value in (rotated, lamina.eye(*shape[-2:]).double().expand(shape)):
        module.weight = value
        assert_close(module.weight, value)


@pytest.mark.parametrize("angle", [1e-4, 1.0, 100.0])
def test_the_exponential_is_a_rotation_even_under_autocast(angle):
    layer = parametrizations.orthogonal(nn.Linear(2, 2), use_trivialization=False)
    layer.parametrizations.weight.original.data.fill_(angle)
    cos, sin = np.cos(angle), np.sin(angle)
    for enabled in (False, True):
        with lamina.autocast("cpu", enabled=enabled):
            assert_close(layer.weight, lamina.tensor([[cos, -sin], [sin, cos]]).float())
    with pytest.raises(NotImplementedError, match="use_trivialization=False"):
        layer.weight = lamina.eye(2)


@pytest.mark.only_with("against_pytorch")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *(("weight_norm", {"dim": dim}) for dim in (0, 1, None)),
        ("spectral_norm", {"dim": 1, "n_power_iterations": 2}),
        *(
            ("orthogonal", {"orthogonal_map": name, "use_trivialization": has_base})
            for name in MAPS
            for has_base in (False, True)
        ),
    ],
)
def test_pytorchs_state_gives_its_weight_and_gradients(kind, options, shape, pytorch):
    ours, theirs = (
        getattr(torch.nn.utils.parametrizations, kind)(matrices(shape, torch), **options)
        for torch in (lamina, pytorch)
    )
    for parameter in theirs.parameters():
        parameter.data += pytorch.randn_like(parameter) * (parameter.abs() != 1)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({k: lamina.tensor(v.numpy()) for k, v in theirs.state_dict().items()})
    outcomes = []
    for module in (ours, theirs):
        (weight := module.weight).exp().sum().backward()
        outcomes.append([weight, *(each.grad for each in module.parameters())])
    for own, expected in zip(*outcomes, strict=True):
        np.testing.assert_allclose(own.detach().numpy(), expected.detach().numpy(), atol=1e-10)
