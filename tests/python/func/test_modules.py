import pytest

import lamina
import lamina.nn.functional as F
from lamina import nn
from lamina.func import functional_call, grad, stack_module_state, vmap
from tests.python.func.modes import assert_same, in_both_modes, values


def small_net():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3),
        nn.GroupNorm(2, 4),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        nn.Linear(16, 3),
    ).double()


@pytest.mark.parametrize("compiled", [False, True])
def test_gradients_for_each_sample(compiled):
    model = small_net()

    def loss(weights, image, label):
        return F.cross_entropy(functional_call(model, weights, image[None]), label[None])

    for_each = vmap(grad(loss), (None, 0, 0))
    for_each = lamina.compile(for_each, fullgraph=True, disable=not compiled)
    weights = {name: each.detach() for name, each in model.named_parameters()}
    labels = lamina.tensor([2, 0])
    for step in range(5):  # Enough for the call to be replayed.
        images = values(2, 2, 4, 4, seed=step)
        gradients = for_each(weights, images, labels)
        for i in range(2):
            own = F.cross_entropy(model(images[i, None]), labels[i, None])
            expected = lamina.autograd.grad(own, list(model.parameters()))
            assert_same(tuple(each[i] for each in gradients.values()), expected)
        weights["0.weight"].mul_(1.5)


@in_both_modes
def test_an_ensemble_trains_as_its_members_do(run):
    models = [nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)).double() for _ in range(3)]
    weights, buffers = stack_module_state(models)
    x = values(4, 3)
    y = run(vmap(lambda *state: functional_call(models[0], state, x)), weights, buffers)
    y.exp().sum().backward()
    for i, model in enumerate(models):
        model(x).exp().sum().backward()
        assert_same(weights["0.weight"].grad[i], model[0].weight.grad)
        assert_same({name: each[i] for name, each in buffers.items()}, dict(model.named_buffers()))


def test_the_module_gets_its_own_tensors_back_after_a_late_error():
    model = nn.Embedding(3, 2)
    weight = model.weight

    @lamina.compile
    def look_up(table, x):
        return functional_call(model, {"weight": table}, (x @ x).long())

    with pytest.raises(IndexError):
        look_up(lamina.ones(3, 2), lamina.ones(4, 4))
    assert model.weight is weight
    assert model._parameters["weight"] is weight


def test_tied_weights():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    model[1].weight = model[0].weight
    x, three = lamina.ones(1), lamina.full((1, 1), 3.0)
    assert functional_call(model, {"0.weight": three}, x, strict=True).item() == 9
    untied = functional_call(model, {"0.weight": three}, x, tie_weights=False)
    assert untied.item() == pytest.approx(3 * model[0].weight.item())
    with pytest.raises(ValueError, match="tied"):
        functional_call(model, {"0.weight": three, "1.weight": three + 1}, x)
    with pytest.raises(RuntimeError, match=r"Unexpected key.*'0.other'.*\n.*Missing"):
        functional_call(model, {"0.other": three}, x, strict=True)


def test_an_assignment_reaches_the_dict_and_not_the_module():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", lamina.zeros(()))

        def forward(self):
            self.count = self.count + 1

    model, state = Counter(), {"count": lamina.tensor(5.0)}
    functional_call(model, state)
    assert (state["count"].item(), model.count.item()) == (6, 0)
