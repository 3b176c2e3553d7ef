"""Threads, forks, and the settings that a process reads from its environment."""

import json
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest

import lamina
from tests.python.graph.support import run_python

PROGRAM = """
import json, lamina
model = lamina.nn.Sequential(lamina.nn.Tanh(), lamina.nn.Softmax(0))
assert model(lamina.zeros(4)).tolist() == [0.25] * 4
print(json.dumps(lamina.compiler.stats()))
"""


def stats_of_a_run(**environment):
    child = run_python("-c", PROGRAM, LAMINA_MODE="graph", **environment)
    assert child.returncode == 0, child.stderr
    return json.loads(child.stdout)


def test_a_second_process_finds_every_kernel_on_disk(tmp_path):
    cold, warm = (stats_of_a_run(LAMINA_CACHE_DIR=tmp_path) for _ in range(2))
    assert cold["graphs_run"] == warm["graphs_run"] == 1
    assert cold["kernels_compiled"] > warm["kernels_compiled"] == 0


def test_an_unknown_mode_is_refused():
    child = run_python("-c", PROGRAM, LAMINA_MODE="fast")
    assert "LAMINA_MODE must be 'graph' or 'eager', but got 'fast'" in child.stderr


def test_the_ir_is_dumped_after_each_pass(tmp_path):
    stats_of_a_run(LAMINA_DUMP_IR=tmp_path / "ir")
    dumps = [file for file in (tmp_path / "ir").glob("*.mlir") if "tanh" in file.read_text()]
    stages = {file.stem.split("-", 3)[3]: file.read_text() for file in dumps}
    assert {"traced", "infer-types", "resolve-indexing", "insert-fallback"} < stages.keys()
    assert "!lamina.unknown" not in stages["traced"]
    assert "lamina.fusion" in stages["fuse"]
    assert '"<string>":4' in stages["fuse"]


@lamina.compile
def total(x):
    (x * x).cumsum(0)[-1].backward()
    return x.grad.sum()


def work(size):
    return total(lamina.ones(size, requires_grad=True)).item()


def test_threads_share_a_compiled_function():
    sizes = [1 + (i * 7919) % 50_000 for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, sizes)) == [2 * size for size in sizes]


def test_another_thread_is_not_traced():
    def eager_work():
        return lamina.compiler.is_compiling(), (lamina.ones(2) * 3).tolist()

    with ThreadPoolExecutor(1) as pool:
        assert lamina.compile(lambda: pool.submit(eager_work).result())() == (False, [3, 3])


def compile_something_new(size):
    return work(size), lamina.compile(lambda x: x.atan().expm1().sum())(lamina.zeros(size)).item()


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_runs_and_compiles_graphs():
    assert work(100_000) == 200_000
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(compile_something_new, [100_000]).get(timeout=120) == (200_000, 0)
