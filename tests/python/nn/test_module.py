import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import pytest

import lamina
from lamina import nn
from lamina.testing import assert_close


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(lamina.ones(3))
        self.body = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
        self.register_buffer("shift", lamina.zeros(3))
        self.register_buffer("scratch", lamina.zeros(1), persistent=False)

    def forward(self, x):
        return self.body(x) * self.scale + self.shift


def names(pairs):
    return [name for name, _ in pairs]


def test_a_parameter_is_a_leaf_that_shares_memory():
    data = lamina.zeros(2)
    parameter = nn.Parameter(data)
    data += 1
    assert parameter.tolist() == [1, 1] and parameter.requires_grad and parameter.is_leaf
    assert type(parameter * 2) is lamina.Tensor
    assert repr(parameter) == "Parameter containing:\ntensor([1., 1.], requires_grad=True)"


def test_assignment_registers_in_order():
    net = Net()
    body = ["body.0.weight", "body.0.bias", "body.1.weight", "body.1.bias"]
    assert names(net.named_parameters()) == ["scale", *body]
    assert names(net.named_parameters("net", recurse=False)) == ["net.scale"]
    assert names(net.named_buffers(recurse=False)) == ["shift", "scratch"]
    assert names(net.named_modules()) == ["", "body", "body.0", "body.1"]
    assert net.get_parameter("body.0.bias") is net.body[0].bias
    assert net.get_buffer("body.1.running_var") is net.get_submodule("body.1").running_var


def test_shared_members_are_listed_once_but_saved_under_each_name():
    layer = nn.Linear(2, 2, bias=False)
    net = nn.Sequential(layer, layer)
    assert len(list(net.parameters())) == len(list(net.children())) == 1
    assert names(net.named_parameters(remove_duplicate=False)) == ["0.weight", "1.weight"]
    assert list(net.state_dict()) == ["0.weight", "1.weight"]


def test_replacing_a_member_keeps_its_place():
    net = Net()
    net.body[0].weight = nn.Parameter(lamina.zeros(3, 2))
    net.shift = lamina.ones(3)
    assert names(net.body[0].named_parameters()) == ["weight", "bias"]
    assert net.state_dict()["shift"].tolist() == [1, 1, 1]


def test_a_name_belongs_to_one_registry():
    net = Net()
    net.shift = nn.Parameter(lamina.ones(3))
    assert "shift" not in net._buffers and net._parameters["shift"] is net.shift
    del net.shift
    net.shift = nn.Buffer(lamina.ones(3), persistent=False)
    assert "shift" in net._buffers and "shift" not in net.state_dict()
    net.scale = None
    assert net.scale is None and "scale" not in names(net.named_parameters())


@pytest.mark.parametrize(
    ("action", "exception"),
    [
        (lambda net: setattr(net, "scale", lamina.ones(3)), TypeError),
        (lambda net: setattr(net, "body", 1), TypeError),
        (lambda net: setattr(net, "shift", 1), TypeError),
        (lambda net: net.register_buffer("scale", None), KeyError),
        (lambda net: net.register_parameter("a.b", None), KeyError),
        (lambda net: net.add_module("forward", nn.ReLU()), KeyError),
        (lambda net: net.missing, AttributeError),
        (lambda net: net.get_submodule("body.7"), AttributeError),
        (lambda net: net.get_parameter("shift"), AttributeError),
        (lambda net: net.to(lamina.int64), TypeError),
        (lambda net: net.train("yes"), ValueError),
        (lambda net: nn.Module()(1), NotImplementedError),
        (lambda net: setattr(object.__new__(Net), "body", net), AttributeError),
    ],
)
def test_misuse_raises_and_changes_nothing(action, exception):
    net = Net()
    before = dict(vars(net))
    with pytest.raises(exception):
        action(net)
    assert vars(net).keys() == before.keys()
    assert all(vars(net)[name] is value for name, value in before.items())


def test_editing_the_registries_changes_the_attributes():
    net = Net()
    net._parameters["scale"] = replacement = lamina.ones(3)
    assert net.scale is replacement
    net._buffers.pop("shift")
    assert not hasattr(net, "shift")
    net._modules = OrderedDict(head=nn.ReLU())
    assert isinstance(net.head, nn.ReLU) and not hasattr(net, "body")
    net._modules.clear()
    assert not hasattr(net, "head")


def test_a_wrapper_can_delegate_attributes():
    class Wrapper(nn.Module):
        def __init__(self, module):
            super().__init__()
            self.module = module

        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(super().__getattr__("module"), name)

    net = Net()
    assert Wrapper(net).scale is net.scale


def test_dropping_a_model_frees_it_without_the_collector():
    net = Net()
    references = [weakref.ref(net), weakref.ref(net.body[0]), weakref.ref(net.scale)]
    gc.disable()
    try:
        del net
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


def test_apply_visits_children_first_and_train_reaches_all():
    net, visited = Net(), []
    net.eval().apply(lambda module: visited.append((type(module).__name__, module.training)))
    assert visited == [(name, False) for name in ("Linear", "BatchNorm1d", "Sequential", "Net")]


def test_conversion_keeps_parameters_and_moves_their_gradients():
    net = Net()
    net(lamina.randn(4, 2)).sum().backward()
    scale, grad = net.scale, net.scale.grad.tolist()
    assert net.to("cpu:1", lamina.float64) is net and net.scale is scale
    assert scale.is_leaf and scale.requires_grad and scale.grad.tolist() == grad
    for tensor in (scale, scale.grad, net.shift):
        assert (tensor.dtype, tensor.device) == (lamina.float64, lamina.device("cpu:1"))
    assert net.half().body[1].num_batches_tracked.dtype == lamina.int64


def test_a_complex_buffer_moves_and_loads():
    def rotary(angle):
        module = nn.Module()
        module.register_buffer("turns", lamina.polar(lamina.ones(2), lamina.full((2,), angle)))
        return module

    module = rotary(1.0).half().to("cpu:1")
    module.load_state_dict(rotary(0.0).state_dict())
    assert (module.turns.dtype, module.turns.device) == (lamina.complex64, lamina.device("cpu:1"))
    assert lamina.view_as_real(module.turns).tolist() == [[1, 0], [1, 0]]


def test_memory_format_applies_to_images_only():
    conv = nn.Conv2d(2, 3, 2).to(memory_format=lamina.channels_last)
    assert conv.weight.stride() == (8, 1, 4, 2) and conv.bias.stride() == (1,)


def test_zero_grad_and_freezing():
    net = Net()
    net(lamina.randn(4, 2)).sum().backward()
    net.zero_grad(set_to_none=False)
    assert net.scale.grad.tolist() == [0, 0, 0]
    net.zero_grad()
    assert net.scale.grad is None
    assert not net.requires_grad_(False)(lamina.randn(4, 2)).requires_grad


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_copies_are_independent_and_keep_ties(duplicate):
    net = Net().eval()
    net.body[1].weight = net.scale
    other = duplicate(net)
    x = lamina.randn(4, 2)
    assert_close(other(x), net(x))
    assert type(other.scale) is nn.Parameter and other.body[1].weight is other.scale
    assert list(other.state_dict()) == list(net.state_dict())
    nn.init.zeros_(other.scale)
    other._buffers["shift"] = None
    assert net.scale.tolist() == [1, 1, 1] and other.shift is None and net.shift is not None


def test_repr_nests_and_folds_repeats():
    net = nn.Sequential(nn.ModuleList([nn.ReLU(), nn.ReLU(), nn.Linear(1, 2)]))
    assert repr(net).splitlines() == [
        "Sequential(",
        "  (0): ModuleList(",
        "    (0-1): 2 x ReLU()",
        "    (2): Linear(in_features=1, out_features=2, bias=True)",
        "  )",
        ")",
    ]


def test_compile_in_place():
    net, x = Net().eval(), lamina.randn(4, 2)
    expected = net(x)
    net.compile(fullgraph=True)
    before = lamina.compiler.stats()["graphs_run"]
    actual = net(x)
    assert lamina.compiler.stats()["graphs_run"] == before + 1
    assert_close(actual, expected)
    assert_close(copy.deepcopy(net)(x), expected)


class TestStateDict:
    def test_keys_and_sharing(self):
        net = Net()
        state = net.state_dict()
        assert list(state)[:3] == ["scale", "shift", "body.0.weight"] and "scratch" not in state
        assert not state["scale"].requires_grad
        assert state["scale"].data_ptr() == net.scale.data_ptr()
        assert net.state_dict(prefix="net.", keep_vars=True)["net.scale"] is net.scale

    def test_loading_copies_and_casts(self):
        source, net = Net().double(), Net()
        weight = net.body[0].weight
        assert repr(net.load_state_dict(source.state_dict())) == "<All keys matched successfully>"
        assert net.body[0].weight is weight
        assert_close(weight, source.body[0].weight.float())

    def test_assign_takes_the_tensors(self):
        state = Net().double().state_dict()
        net = Net().requires_grad_(False)
        net.load_state_dict(state, assign=True)
        assert type(net.scale) is nn.Parameter and not net.scale.requires_grad
        assert net.scale.data_ptr() == state["scale"].data_ptr() and net.shift is state["shift"]

    def test_every_problem_is_reported(self):
        state = Net().state_dict()
        state["body.0.extra"] = state["tail.bias"] = state.pop("scale")
        result = Net().load_state_dict(state, strict=False)
        assert result == (["scale"], ["tail.bias", "body.0.extra"])
        state["shift"] = lamina.zeros(4)
        with pytest.raises(RuntimeError) as error:
            Net().load_state_dict(state)
        lines = str(error.value).split("\n\t")
        assert lines[:3] == [
            "Error(s) in loading state_dict for Net:",
            'Missing key(s) in state_dict: "scale". ',
            'Unexpected key(s) in state_dict: "tail.bias", "body.0.extra". ',
        ]
        assert lines[3].startswith("size mismatch for shift")
        with pytest.raises(RuntimeError, match="size mismatch"):
            Net().load_state_dict(state, strict=False)

    def test_old_checkpoints_need_no_batch_count(self):
        state = nn.BatchNorm1d(2).state_dict()
        del state["num_batches_tracked"]
        assert nn.BatchNorm1d(2).load_state_dict(dict(state)).missing_keys == []
        with pytest.raises(RuntimeError, match="num_batches_tracked"):
            nn.BatchNorm1d(2).load_state_dict(state)

    def test_extra_state(self):
        class Counter(nn.Module):
            count = 0

            def get_extra_state(self):
                return self.count

            def set_extra_state(self, state):
                self.count = state

        net = nn.Sequential(Counter())
        net.load_state_dict({"0._extra_state": 7})
        assert net.state_dict() == {"0._extra_state": 7}

    def test_hooks_can_rename_and_forgive(self):
        def rename(source, target):
            return lambda module, state, *_: state.update({target: state.pop(source)})

        layer = nn.Linear(1, 1)
        layer.register_state_dict_post_hook(rename("weight", "kernel"))
        layer.register_load_state_dict_pre_hook(rename("kernel", "weight"))
        layer.register_load_state_dict_post_hook(lambda module, keys: keys.missing_keys.clear())
        layer.load_state_dict({"kernel": lamina.full((1, 1), 5.0)})
        assert layer.state_dict()["kernel"].item() == 5


class TestDevices:
    class Coder(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", lamina.ones(2))
            self.scale = lamina.full((2,), 2.0)
            self.tables = {"offsets": [lamina.full((2,), 3.0)]}

        def forward(self, x):
            return (x - self.mean) * self.scale + self.tables["offsets"][0]

    @pytest.mark.parametrize(
        "prepare", [lambda m: m, copy.deepcopy, nn.Module.float, lamina.compile]
    )
    def test_constants_follow_the_data(self, prepare):
        y = prepare(self.Coder())(lamina.zeros(2, device="cpu:1"))
        assert y.device == lamina.device("cpu:1") and y.tolist() == [1, 1]

    @pytest.mark.parametrize("prepare", [lambda m: m, lamina.compile])
    def test_a_misplaced_parameter_is_named_from_the_outermost_module(self, prepare):
        net = Net().to("cpu:1")
        net.body[0].cpu()
        with pytest.raises(RuntimeError, match=r"parameter 'body\.0\.weight'"):
            prepare(net)(lamina.zeros(4, 2, device="cpu:1"))

    def test_a_buffer_that_is_written_does_not_follow(self):
        net = nn.Sequential(OrderedDict(bn=nn.BatchNorm1d(2, affine=False)))
        with pytest.raises(RuntimeError, match=r"buffer 'bn\.running_mean'"):
            net(lamina.zeros(4, 2, device="cpu:1"))

    def test_a_view_is_named_after_its_base(self):
        class Head(nn.Linear):
            def forward(self, x):
                return x @ self.weight.t()

        with pytest.raises(RuntimeError, match=r"parameter '0\.weight'"):
            nn.Sequential(Head(2, 2))(lamina.zeros(4, 2, device="cpu:1"))


@pytest.mark.parametrize("move", [lambda m: m.to("meta"), lambda m: m.to_empty(device="meta")])
def test_moving_to_meta_spares_the_parameters_that_others_hold(move):
    layer = nn.Linear(2, 2)
    layer.bias.requires_grad_(False)
    held, expected = layer.weight, layer.weight.tolist()
    move(layer)
    assert held.tolist() == expected
    assert [(type(p), p.is_meta, p.requires_grad) for p in layer.parameters()] == [
        (nn.Parameter, True, True),
        (nn.Parameter, True, False),
    ]


def test_the_legacy_constructor_keeps_its_values_among_meta_tensors():
    with lamina.device("meta"):
        assert lamina.Tensor([1, 2]).tolist() == [1, 2]
