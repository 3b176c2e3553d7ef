"""`./dev bench`, with scripts in place of the peers and of their installer."""

import json
import math
import os
from xml.etree import ElementTree

import pytest

import lamina
from tests.python.bench.support import figures, write_script
from tools.bench import peers, run
from tools.bench.__main__ import main
from tools.bench.chart import chart
from tools.bench.runners import did_the_same_work
from tools.bench.speed import Comparison
from tools.bench.tables import speed_tables
from tools.bench.workloads import WORKLOADS, lamina_step


def test_the_contenders_take_turns(bench):
    assert bench("box_iou", "add", "hrnet_train", "--runners=jax,eager,graph", "--rounds=2") == 0
    order = [" ".join(arguments[:2]) for arguments, _ in bench.runs()]
    assert order == [
        *["graph box_iou", "eager box_iou", "jax box_iou"] * 2,
        *["eager add"] * 2,
        *["graph hrnet_train", "eager hrnet_train"] * 2,
    ]


def test_the_table_compares_with_the_best_peer(bench, capsys):
    assert bench("box_iou", "add", "--rounds=1") == 0
    text = capsys.readouterr().out
    assert "| `box_iou` | 2 | 20 | 10 | 8 | 6 | **5** | 2.5 | 0.5 |" in text
    assert "| `add` | - | 20 | 10 | **8** | - | - | 0.4 | 0.5 |" in text
    assert (bench.output / "speed.md").read_text() == text
    assert "2.50&#215;" in (bench.output / "speed.svg").read_text()


def test_each_runner_gets_its_environment(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("MALLOC_ARENA_MAX", "7")
    sleef = tmp_path / "lib/libsleef.so"
    sleef.parent.mkdir()
    sleef.touch()  # The loader skips it with a warning.
    compiler = write_script(tmp_path / "bin/g++", "")
    bench("box_iou", "--rounds=1")
    seen = {arguments[0]: variables for arguments, variables in bench.runs()}
    tuned = {name for name, variables in seen.items() if "MALLOC_ARENA_MAX" in variables}
    assert tuned == {"torch-tuned", "torch-compile", "jax"}
    assert seen["torch-compile"]["LD_PRELOAD"] == str(sleef)
    assert seen["torch-compile"]["CXX"] == str(compiler)
    assert seen["graph"]["LAMINA_CACHE_DIR"] != seen["eager"]["LAMINA_CACHE_DIR"]
    assert not os.path.exists(seen["graph"]["LAMINA_CACHE_DIR"])


def test_only_a_run_on_an_empty_cache_is_cold(bench, tmp_path):
    for expected in ([True, False], [False, False]):
        bench("box_iou", "--runners=torch-compile", f"--inductor-cache={tmp_path / 'kept'}")
        assert [run["cold"] for run in bench.results()[0]["runs"]["torch-compile"]] == expected


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (figures(5, checksum=1.01), "checksums of box_iou differ"),
        ("no such module", "JAX failed on box_iou, with status 1:\nno such module"),
    ],
)
def test_a_bad_run_fails_and_gives_no_ratio(bench, capsys, answer, message):
    bench("box_iou", "--runners=graph,torch", "--rounds=1")
    bench.answers["jax"] = answer
    assert bench("box_iou", "--runners=graph,torch,jax", "--rounds=1") == 1
    printed = capsys.readouterr()
    assert message in printed.err
    assert "Best peer" not in (bench.output / "speed.md").read_text()
    assert not (bench.output / "speed.svg").exists()


@pytest.mark.parametrize(
    "sums", [[1, math.nan], [math.nan, 1], [math.inf] * 2, [1, 1.0008, 0.9992]]
)
def test_every_two_checksums_must_agree(sums):
    assert not did_the_same_work({"checksum": value} for value in sums)


@pytest.mark.parametrize(
    "arguments",
    [
        "hrnet",
        "--runners=graph,tensorflow",
        "--rounds=0",
        "--seconds=nan",
        "--torch-python=/no/such/python",
        "add --runners=jax",
        "add --study=depth",
        "--study=start --runners=torch",
        "--study=memory --rounds=3",
        "--study=memory --profile",
        "--tables=inference",
        "--runners=openvino",
        "--study=models gpt_train",
        "--study=models --tables=speed",
        "--study=models --tables=training --runners=openvino",
        "--study=decoding --runners=torch",
        "--study=attention int8",
    ],
)
def test_bad_arguments_are_refused(bench, arguments):
    with pytest.raises(SystemExit, match=r"^2$"):
        bench(*arguments.split())


def test_the_lowest_median_counts_and_a_disturbed_one_is_named():
    runs = {"graph": [figures(3), figures(2, foreign_cores=0.5)], "jax": [figures(4), figures(9)]}
    text = speed_tables([Comparison("box_iou", runs)])
    assert "| `box_iou` | 2 | **4** | 2 |" in text
    assert "busy during `box_iou` (lamina graph)." in text


def test_a_loss_is_drawn_as_the_mirror_image_of_a_win():
    picture = chart(
        [
            Comparison("box_iou", {"graph": [figures(1)], "jax": [figures(3)]}),
            Comparison("mlp_train", {"graph": [figures(3)], "jax": [figures(1)]}),
        ]
    )
    win, loss = (bar.attrib for bar in ElementTree.fromstring(picture).findall("{*}rect"))
    assert win["width"] == loss["width"] and win["fill"] != loss["fill"]
    assert float(loss["x"]) + float(loss["width"]) == pytest.approx(float(win["x"]), abs=0.2)


def test_the_memory_study_grows_the_batch(bench):
    assert bench("gpt_train", "--study=memory", "--runners=graph") == 0
    assert [arguments[2] for arguments, _ in bench.runs()] == [
        '--sizes={"batch": 8}',
        '--sizes={"batch": 80}',
    ]
    assert bench.results("memory")[1]["lamina graph, added"] == 100


def test_the_depth_study_compiles_the_depths_in_turns_cold_and_warm(bench):
    bench.answers["graph"] = figures(500, compile_s=0.5)
    assert bench("lstm_loop", "--study=depth", "--rounds=2") == 0
    sizes = [json.loads(arguments[2].removeprefix("--sizes=")) for arguments, _ in bench.runs()]
    assert [each["steps"] for each in sizes] == [64, 640] * 4
    caches = [variables["LAMINA_CACHE_DIR"] for _, variables in bench.runs()]
    assert len(set(caches)) == 4 and caches[:2] == caches[2:4] and caches[4:6] == caches[6:]
    assert bench.results("depth")[0]["Cold, s"] == 0.5


def test_a_deeper_hrnet_repeats_its_stages():
    work = WORKLOADS["hrnet_train"](lamina, 2, 16, 10, (4, 8, 16), depth=2)
    assert [len(stage.branches) for stage in work.model.stages] == [2, 2, 3, 3]
    assert lamina.compile(work.forward)(*work.inputs).isfinite()


def test_lamina_runs_for_real(tmp_path):
    arguments = ["mlp_train", "--runners=graph,eager", "--seconds=0", f"--output={tmp_path}"]
    assert main(arguments) == 0
    (comparison,) = json.loads((tmp_path / "speed.json").read_text())["results"]
    cold, warm = comparison["runs"]["graph"]
    assert (cold["cold"], warm["cold"]) == (True, False)
    assert cold["checksum"] == pytest.approx(2.359153, rel=1e-5)  # As in JAX.
    assert 0 < cold["compile_s"] < cold["first_three_calls_s"]
    assert 10 < warm["setup_mib"] <= warm["peak_mib"]


def test_the_settings_of_a_tuned_peer_change_no_result():
    plain, tuned = (WORKLOADS["resnet18_train"](lamina, 4, 32, 10, 4) for _ in range(2))
    step = run.torch_step(lamina, tuned, False, ["channels_last", "fused_optimizer"])
    assert tuned.inputs[0].is_contiguous(memory_format=lamina.channels_last)
    expected = lamina_step(lamina, plain, False)(*plain.inputs).item()
    assert step(*tuned.inputs).item() == pytest.approx(expected, rel=1e-4)


INSTALLER = """
import os, pathlib, sys
prefix = pathlib.Path(sys.argv[3].removeprefix("--prefix="))
prefix.mkdir()
with open(os.environ["INSTALLS"], "a") as log:
    print(*sys.argv[4:], file=log)
sys.exit(int(os.environ["STATUS"]))
"""


def test_a_peer_is_installed_until_that_succeeds(tmp_path, monkeypatch):
    installs = tmp_path / "installs"
    folder = write_script(tmp_path / "bin/conda", INSTALLER).parent
    variables = {"PATH": folder, "LAMINA_DEV_HOME": tmp_path, "INSTALLS": installs, "STATUS": 1}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(peers.InstallError, match=r"failed; see .*torch\.log"):
        peers.python_with("torch")
    monkeypatch.setenv("STATUS", "0")
    for _ in range(2):
        assert peers.python_with("torch") == tmp_path / "peers/torch/bin/python"
    first, second = installs.read_text().splitlines()
    assert first == second and "conda-forge" in first and "pytorch-cpu" in first
