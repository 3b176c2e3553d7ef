import pytest

import lamina
from lamina import nn
from lamina.nn.modules import module as every


@pytest.fixture(params=["eager", "graph"])
def prepare(request):
    if request.param == "eager":
        return lambda function: function
    return lambda function: lamina.compile(function, fullgraph=True)


def test_they_run_before_a_modules_own(prepare):
    layer = nn.Identity()
    layer.register_forward_pre_hook(lambda _, args: args[0] * 2)
    layer.register_forward_hook(lambda _, args, y: y * 3)
    with (
        every.register_module_forward_pre_hook(lambda _, args: args[0] + 1),
        every.register_module_forward_hook(
            lambda _, args, kwargs, y: y + 10 + len(kwargs), with_kwargs=True
        ),
    ):
        assert prepare(layer)(lamina.ones(())).item() == ((1 + 1) * 2 + 10) * 3
    assert prepare(layer)(lamina.ones(())).item() == 6


def test_a_replayed_call_sees_them_come_and_go():
    model = nn.Sequential(nn.ReLU(), nn.ReLU())
    step = lamina.compile(lambda x: model(x))

    def results():
        before = step._replayer.replays
        values = {step(lamina.ones(())).item() for _ in range(12)}
        assert step._replayer.replays > before
        return values

    assert results() == {1}
    with every.register_module_forward_hook(lambda _, args, y: y + 1):
        assert results() == {4}
    assert results() == {1}


def test_always_call(prepare):
    seen = []
    with (
        every.register_module_forward_hook(lambda *_: seen.append("usual")),
        every.register_module_forward_hook(lambda *_: seen.append("always"), always_call=True),
        pytest.raises(RuntimeError),
    ):
        prepare(nn.Linear(2, 2))(lamina.ones(3))
    assert seen == ["always"]


def test_backward_hooks(prepare):
    layer, x = nn.ReLU(), lamina.ones((), requires_grad=True)
    layer.register_full_backward_pre_hook(lambda _, grads: (grads[0] * 2,))
    layer.register_full_backward_hook(lambda _, grads, __: (grads[0] * 3,))
    with (
        every.register_module_full_backward_pre_hook(lambda _, grads: (grads[0] + 1,)),
        every.register_module_full_backward_hook(lambda _, grads, __: (grads[0] + 10,)),
    ):
        prepare(layer)(x).backward()
    assert x.grad.item() == ((1 + 1) * 2 + 10) * 3


def test_registration_hooks_see_and_replace():
    names = []

    def frozen(module, name, parameter):
        return nn.Parameter(parameter, requires_grad=False)

    with (
        every.register_module_parameter_registration_hook(frozen),
        every.register_module_buffer_registration_hook(lambda _, name, __: names.append(name)),
        every.register_module_module_registration_hook(lambda *_: nn.Tanh()),
    ):
        layer = nn.Linear(2, 2)
        layer.register_buffer("count", lamina.ones(1))
        layer.assigned = nn.ReLU()
        layer.add_module("added", nn.ReLU())
    assert not any(each.requires_grad for each in layer.parameters())
    assert names == ["count"]
    assert [type(each) for each in layer.children()] == [nn.Tanh, nn.Tanh]
    assert nn.Linear(2, 2).weight.requires_grad
