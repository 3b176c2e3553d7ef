"""Holds the steps and the memory of each benchmark's plan, so a lost fusion shows without timing.

The arena leaves out the libraries' workspaces, which depend on the processor and the threads. If a
change is meant, paste the table that the failure prints.
"""

import os
import subprocess
import sys

import pytest

import lamina
from lamina.compiler._explain import graphs_of
from tests.python.cuda.stand_ins import ROOT, run_python
from tests.python.performance import plans

ON_THE_CPU = """\
cpu              kernels  library  other  arena KiB
hrnet_train          797      215    155      32879
resnet18_train       154       62     59      22074
resnet18_infer        38       21      0       3920
per_sample_grads     118       28      2      39012
gpt_train            185       59     11      65626
mlp_train             11        8      6         33
lstm_loop           1089      201      0       5330
gelu_layernorm         1        0      0       1536
box_iou                3        0      0         79
"""

ON_CUDA = """\
cuda:0           kernels  library  other  arena KiB
hrnet_train          796      215    155      32975
resnet18_train       153       62     59      22130
resnet18_infer        38       21      0       3920
per_sample_grads     122       28      2      43200
gpt_train            214       75     11      73873
mlp_train             10        8      6         33
lstm_loop           1086      201      0       5074
gelu_layernorm         3        0      0      16928
box_iou                3        0      0         79
"""


def check(found, expected):
    if found != expected:
        pytest.fail(f"The plans were\n\n{expected}\nand are now\n\n{found}", pytrace=False)


def test_the_plans_on_the_cpu():
    # The width of vectors can decide whether a reduction is split, and so its scratch memory.
    variables = os.environ | {"LAMINA_CPU": "x86-64-v2"}
    command = [sys.executable, "-m", plans.__name__, "cpu"]
    check(subprocess.check_output(command, cwd=ROOT, env=variables, text=True), ON_THE_CPU)


def test_the_plans_on_an_sm_90():
    check(run_python("-m", plans.__name__, "cuda:0").stdout, ON_CUDA)


def test_the_arena_holds_only_the_temporaries_that_are_alive_together():
    @lamina.compile
    def convolve(x, weight):
        for _ in range(5):
            x = lamina.nn.functional.conv2d(x, weight, padding=1)
        return x

    x, weight = lamina.ones(2, 16, 8, 8), lamina.ones(16, 16, 3, 3)
    convolve(*(t.contiguous(memory_format=lamina.channels_last) for t in (x, weight)))
    assert graphs_of(convolve)[0].planned_bytes() == 2 * x.nbytes


def test_dynamic_sizes_have_no_one_arena():
    square = lamina.compile(lambda x: (x @ x) @ x, dynamic=True)
    square(lamina.ones(32, 32))
    with pytest.raises(RuntimeError, match="symbol"):
        graphs_of(square)[0].planned_bytes()
