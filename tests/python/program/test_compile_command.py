"""`lamina compile`, `exec` and `explain`. tests/compile checks the text of each stage."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lamina
from lamina._cli import _parser, main
from lamina.testing import assert_close
from lamina.vision.models import hrnet_w32, resnet18
from tests.python.cuda import stand_ins
from tests.python.program.building import tool

MODELS = """\
import lamina
from lamina import nn

print("importing")

class Net(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.hidden, self.norm = nn.Linear(3, width), nn.BatchNorm1d(width)

    def forward(self, x):
        return self.norm(self.hidden(x)).relu() * lamina.tensor([1.0, 2, 3, 4])

net = Net()

def make():
    return Net()

def uses_net(x, *, scale):
    return net.hidden(x) * scale

def branches(xs):
    xs[1] = xs[0].sum(0) + xs[1].exp()
    return {"first": xs[0] * 2, "count": 2}

def wrong(x):
    return 1 + x @ x

def reads(x):
    return x * x.sum().item()

class Needy(nn.Module):
    def __init__(self, width):
        super().__init__()
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder with `net.py`. Gives its output, or its error if it fails."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("LAMINA_CPU", "")
    Path("net.py").write_text(MODELS)

    def run(line, fails=False):
        status = main(line.split())
        output, errors = capsys.readouterr()
        assert status == int(fails), errors
        assert not (fails and output)
        return errors.removeprefix("importing\n") if fails else output

    return run


def reference():
    lamina.manual_seed(0)
    exec(MODELS, names := {})
    return names


def test_every_command_and_flag_has_help():
    (commands,) = _parser()._subparsers._group_actions
    assert {"compile", "exec", "explain"} <= commands.choices.keys()
    for name, command in commands.choices.items():
        assert command.description in " ".join(command.format_help().split()), name
        assert all(action.help for action in command._actions), name


@pytest.mark.parametrize("name", ["net", "Net", "make"])
def test_a_module_a_class_or_a_factory_takes_a_checkpoint(run, name):
    model = reference()["Net"]()
    model(lamina.randn(9, 3))
    lamina.save({"model": {f"module.{k}": v for k, v in model.state_dict().items()}}, "run.ckpt")
    run(f"compile net.py:{name} --input f32[N,3] --weights run.ckpt -o net.lamina")
    x = lamina.randn(5, 3)
    assert_close(lamina.load_program("net.lamina")(x), model.eval()(x))


def test_a_function_uses_the_modules_of_its_file_and_takes_keywords(run):
    run("compile net.py:uses_net --input f32[2,3] scale=f32[] --train -o f.lamina")
    program, net = lamina.load_program("f.lamina"), reference()["net"]
    x, scale = lamina.randn(2, 3), lamina.tensor(3.0)
    output, gradients = program(x, scale=scale, grad_output=lamina.ones(2, 4))
    assert_close(output, net.hidden(x) * 3)
    assert gradients["net.hidden.bias"].tolist() == [6] * 4
    assert_close(gradients["scale"], net.hidden(x).sum())


@pytest.mark.parametrize("flags", ["--amp bfloat16", "--amp O2 --amp-dtype bfloat16"])
def test_amp_gives_the_results_of_that_precision(run, flags):
    run(f"compile net.py:net --input f32[5,3] {flags} -o net.lamina")
    model, x = reference()["net"].eval(), lamina.randn(5, 3)
    exact = model(x)
    lamina.amp.initialize(model, (), "O2" if "O2" in flags else "O1", dtype=lamina.bfloat16)
    output = lamina.load_program("net.lamina")(x)
    assert_close(output, model(x))
    assert not lamina.equal(output, exact)


@pytest.mark.parametrize("stage", ["traced", "typed", "fused"])
@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_printed_ir_compiles_to_the_same_results(run, stage, target):
    flags = "net.py:net --input f32[N,3] --train"
    run(f"compile {flags} -o direct.lamina")
    printed = run(f"compile {flags} --target {target} --emit {stage}")
    again = subprocess.run(
        [tool("tools/lamina-opt:lamina-opt")], input=printed, capture_output=True, text=True
    )
    assert again.returncode == 0, again.stderr
    Path("net.mlir").write_text(again.stdout)
    run("compile net.mlir -o printed.lamina")
    inputs = lamina.randn(7, 3), lamina.randn(7, 4)
    results = [lamina.load_program(f"{name}.lamina")(*inputs) for name in ("direct", "printed")]
    assert_close(*results, rtol=0, atol=0)


def test_large_weights_stay_out_of_printed_ir(run):
    model = resnet18(num_classes=3, in_channels=1).eval()
    lamina.save(model.state_dict(), "resnet.ckpt")
    run("compile resnet18 --input f32[1,1,32,32] --weights resnet.ckpt --emit traced -o r.mlir")
    assert Path("r.mlir").stat().st_size < 200_000
    assert "give --weights" in run("compile r.mlir -o r.lamina", fails=True)
    run("compile r.mlir --weights resnet.ckpt -o r.lamina")
    x = lamina.randn(1, 1, 32, 32)
    assert_close(lamina.load_program("r.lamina")(x), model(x), rtol=1e-4, atol=1e-4)


def test_ir_written_by_hand_is_a_program(run):
    Path("hand.mlir").write_text("""
        !x = tensor<?xf32, #lamina.tensor<sizes = ["s0"]>>
        func.func @negated(%x: !x) -> !lamina.unknown {
          %0 = lamina.apply neg(%x) : (!x) -> !lamina.unknown
          return %0 : !lamina.unknown
        }""")
    run("compile hand.mlir -o hand.lamina")
    assert lamina.load_program("hand.lamina")(lamina.ones(3)).tolist() == [-1] * 3


@pytest.mark.parametrize(
    ("op", "results", "expected"),
    [
        ("qr", 1, [[0, -1], [-1, 0], [-3, 0], [0, -2]]),
        ("complete_basis", 1, [[0, -1], [-1, 0]]),
        ("svd", 1, [[0, 1], [1, 0], [1, 0], [0, 1], [3, 2]]),
        ("determinant", 2, [-6, np.log(6)]),
    ],
)
def test_the_stacked_factors_of_stored_programs(run, op, results, expected):
    unknown = ", ".join(["!lamina.unknown"] * results)
    Path("old.mlir").write_text(f"""
        func.func @old(%x: tensor<2x2xf32>) -> !lamina.unknown {{
          %0:{results} = lamina.apply {op}(%x) : (tensor<2x2xf32>) -> ({unknown})
          return %0#0 : !lamina.unknown
        }}""")
    run("compile old.mlir -o old.lamina")
    result = lamina.load_program("old.lamina")(lamina.tensor([[0.0, 2], [3, 0]]))
    np.testing.assert_allclose(result, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("line", "excerpt", "message"),
    [
        ("net.py:wrong --input f32[2,3]", ["return 1 + x @ x", " " * 11 + "^^^^^"], "matmul"),
        ("net.py:reads --input f32[2]", [" " * 11 + "^" * 14], "must be one graph"),
        (
            "net.py:net --input f32[2,D]",
            ["return self.norm(self.hidden(x))"],
            "D cannot be dynamic",
        ),
        ("net.py:net --input f32[2;3]", ["f32[2;3]", "     ^"], "expected ',' or ']'"),
        ("broken.py:f", ["def f(x y):", "        ^"], "SyntaxError"),
        ("broken.mlir", ["func.func @f(%x: tensor<2xq32>)", " " * 26 + "^"], "expected"),
        ("deep.mlir", [], "brackets may nest 256 deep"),
        ("net.py:missing", [], "has no 'missing'; it defines Net, net, make"),
        ("net.py:Needy --input f32[2]", [], "Needy must need no arguments"),
        ("net.py:net", [], "the model takes (x), with one --input each"),
        ("net.py", [], "as in net.py:NAME"),
        ("absent.py:f", [], "'absent.py': No such file"),
        ("resnet19", [], "or one of resnet18"),
        ("net.py:net --input f32[2,3] --range N=1:4", [], "which no --input has"),
        ("net.py:net --input f32[2,3] --target sm_9", [], "but not for 'sm_9'"),
        ("net.py:net --input f32[2,3] --target cpu --emit ptx", [], "needs a GPU as its --target"),
        ("net.py:net --input f32[2,3] --weights net.py", [], "no checkpoint"),
        ("net.py:net --input f32[2,3] -o no/such.mlir", [], "'no/such.mlir': No such file"),
        ("broken.mlir --train", [], "--train is for a Python model"),
    ],
)
def test_a_failure_shows_the_line_and_no_traceback(run, line, excerpt, message):
    Path("broken.py").write_text("def f(x y):\n    pass\n")
    Path("broken.mlir").write_text("func.func @f(%x: tensor<2xq32>)\n")
    Path("deep.mlir").write_text("#a = " + "[" * 100_000)
    errors = run(f"compile {line}", fails=True)
    assert message in errors.partition("lamina compile: error: ")[2]
    assert all(f"\n    {part}" in f"\n{errors}" for part in excerpt), errors
    assert "Traceback" not in errors


def test_a_traceback_can_be_asked_for(run):
    with pytest.raises(RuntimeError, match="matmul"):
        run("compile net.py:wrong --input f32[2,3] --traceback")


def test_exec_reads_and_writes_numpy_files(run):
    run("compile net.py:branches --input [f32[N,2],f32[2]] -o b.lamina")
    Path("net.py").unlink()
    np.save("a.npy", np.ones((3, 2), ">f4", order="F"))
    np.save("b.npy", np.zeros(2, np.float32))
    assert "xs[1] = tensor([4., 4.])" in run("exec b.lamina --input a.npy --input b.npy")
    assert "(xs: [f32[N,2], f32[2]]) -> {'first': f32[N,2]" in run("exec b.lamina --info")
    run("exec b.lamina --input a.npy b.npy -o out.npz")
    written = {name: array.tolist() for name, array in np.load("out.npz").items()}
    assert written == {"result['first']": [[2, 2]] * 3, "xs[1]": [4, 4]}

    Path("short.npy").write_bytes(Path("a.npy").read_bytes()[:-3])
    for flags, message in [
        ("--input a.npy", "takes 2 tensor(s) (xs[0]: f32[N,2], xs[1]: f32[2])"),
        ("--input a.npy a.npy", "input xs[1] must be f32[2], but got f32[3,2]"),
        ("--input short.npy b.npy", "'short.npy' is not a .npy file"),
        ("--input a.npy b.npy -o out.npy", "needs a .npz file"),
    ]:
        assert message in run(f"exec b.lamina {flags}", fails=True)


def test_explain_reports_breaks_by_line(run):
    line = MODELS.splitlines().index("    return x * x.sum().item()") + 1
    assert f"net.py:{line} because Python reads" in run("explain net.py:reads --input f32[N]")
    assert "net.py:12" in run("explain net.py:Net --input f32[4,3] --train")


def test_a_gpu_program_runs_on_a_gpu_and_is_rebuilt_for_other_devices(run):
    run("compile net.py:net --input f32[N,3] --target sm_90 -o gpu.lamina")
    np.save("x.npy", x := np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32))
    expected = reference()["net"].eval()(lamina.tensor(x))
    assert_close(lamina.load_program("gpu.lamina", "cpu")(x), expected)
    script = f"""
import lamina, numpy
for device, compiles in (None, False), ("cuda:1", True):
    program = lamina.load_program("{Path("gpu.lamina").absolute()}", device)
    x = lamina.tensor(numpy.load("{Path("x.npy").absolute()}"), device=program.device)
    print(program(x).tolist())
    assert (lamina.compiler.stats()["kernels_compiled"] > 0) == compiles
"""
    printed = stand_ins.run_python("-c", script, LAMINA_CACHE_DIR=Path("cache").absolute()).stdout
    assert_close([lamina.tensor(eval(line)) for line in printed.splitlines()], [expected] * 2)


def assemble(path):
    command = [Path(sys.prefix, "bin/ptxas"), "-arch=sm_90", "-O0", path, "-o", os.devnull]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


def test_hrnet_w32_becomes_ptx_and_a_program_for_python_and_cpp(run):
    lamina.manual_seed(1)
    model = hrnet_w32()
    with lamina.no_grad():
        for layer in model.modules():
            if isinstance(layer, lamina.nn.BatchNorm2d):
                layer.running_mean.normal_(0, 0.1)
                layer.running_var.uniform_(2, 4)
    lamina.save(model.eval().state_dict(), "w32.ckpt")
    run("compile hrnet_w32 --input f32[N,3,64,64] --weights w32.ckpt -o w32.lamina")
    run("compile w32.lamina --target sm_90 -o w32.ptx")
    assemble("w32.ptx")

    program, example = lamina.load_program("w32.lamina"), tool("examples/cpp:run_program")
    for batch in (1, 3):
        images = lamina.randn(batch, 3, 64, 64)
        np.save("images.npy", images.numpy())
        subprocess.run([example, "w32.lamina", "images.npy", "logits.npy"], check=True)
        with lamina.no_grad():
            expected = model(images)
        tolerance = {"rtol": 0, "atol": 1e-5 * expected.abs().max().item()}
        assert_close(program(images), expected, **tolerance)
        assert_close(lamina.tensor(np.load("logits.npy")), expected, **tolerance)
