"""The studies of public models, decoding and attention. No peer is installed for them."""

import json
import math

import pytest

import lamina
from tests.python.bench.support import figures
from tools.bench import common, decoding, limits, perplexity, public_models, references, run
from tools.bench.__main__ import main
from tools.bench.llama import Llama, Sizes
from tools.bench.workloads import lamina_step, seeded

PARTS = ["output", "loss", "gradient norms", "gradients", "q", "k", "v"]
RIGHT = {part: [1.0, 2.0] for part in PARTS}
TINY_LLAMA = Sizes(layers=2, width=64, hidden=128, heads=4, kv_heads=2, vocabulary=96)


@pytest.fixture
def study(bench, tmp_path, monkeypatch):
    """On a machine of 1,000 GFLOP/s, where resnet50 and vgg16 have 1 GFLOP."""
    monkeypatch.setenv("LAMINA_DEV_HOME", str(tmp_path))
    monkeypatch.setattr(limits, "measure", lambda: limits.Limits(1e12, 2e12, 1e10))
    for model in ("resnet50", "vgg16"):
        for task in ("inference", "training"):
            (folder := references.folder(model, task)).mkdir(parents=True)
            (folder / "reference.json").write_text(json.dumps({"flops": 1e9, "fingerprint": RIGHT}))
    for answer in bench.answers.values():
        answer["fingerprint"] = RIGHT
    return bench


def test_each_table_of_models_has_its_peers_and_its_limit(study, capsys):
    assert study("--study=models", "resnet50", "vgg16") == 0
    text = capsys.readouterr().out
    assert "| `vgg16/inference` | 1 | 2 | 20 | 4 | **3** | 1.5 | 50 | 33.3 |" in text
    assert "| `vgg16/training` | 1 | 2 | **8** | 4 | 50 | 12.5 |" in text
    assert "| `vgg16/bfloat16` | 1 | 2 | **8** | 4 | 25 | 6.25 |" in text
    assert "| Geometric mean | - | - | - | 4 | 25 | - |\n| Worst | - | - | - | 4 | 25 |" in text
    assert (study.output / "models.md").read_text() == text


def test_a_runner_that_is_named_competes_wherever_it_can(study):
    assert study("--study=models", "vgg16", "--runners=eager,openvino") == 0
    assert [" ".join(arguments[:2]) for arguments, _ in study.runs()] == [
        "eager vgg16/inference",
        "openvino vgg16/inference",
        "eager vgg16/training",
        "eager vgg16/bfloat16",
    ]


@pytest.mark.parametrize("runners", ["graph", "graph,openvino"])
@pytest.mark.parametrize("output", [[2.0, 1.0], [1.0, math.nan], [1.0]])
def test_a_wrong_output_gets_no_ratio_and_no_share(study, capsys, runners, output):
    study.answers["graph"]["fingerprint"] = {"output": output}
    arguments = ["resnet50", "vgg16", "--tables=inference", f"--runners={runners}"]
    assert study("--study=models", *arguments) == 1
    printed = capsys.readouterr()
    assert "lamina graph is off by" in printed.err and "output of vgg16/inference" in printed.err
    assert not any(word in printed.out for word in ("Best peer", "%", "Geometric"))


def test_a_model_that_pytorch_cannot_prepare_leaves_the_others_but_no_mean(study, capsys):
    study.answers["gpt2"] = "out of memory"
    assert study("--study=models", "resnet50", "gpt2", "vgg16", "--tables=training") == 1
    printed = capsys.readouterr()
    assert "could not prepare gpt2/training:\nout of memory" in printed.err
    assert "`vgg16/training` | 1 | 2 | **8** | 4 |" in printed.out
    assert "Geometric" not in printed.out


def test_lamina_alone_needs_no_pytorch(study, capsys):
    assert study("--study=models", "gpt2", "--tables=inference", "--runners=graph") == 0
    assert len(study.runs()) == 1
    assert "not known for `gpt2/inference`" in capsys.readouterr().out


def test_decoding_gives_rates_shares_and_the_rise_in_perplexity(study, capsys, monkeypatch):
    monkeypatch.setattr(perplexity, "measure", {"float32": 10.0, "int8": 10.05}.get)
    study.answers["graph"] = figures(10, read_ms=128, weight_bytes=8e7, memory_speed=1e10)
    study.answers["llama.cpp"] = figures(20, read_ms=512, weight_bytes=8e7, memory_speed=1e10)
    assert study("--study=decoding", "float32", "int8") == 0
    text = capsys.readouterr().out
    assert "| `llama/int8` | 100 | 50 | 2 |" in text
    assert "| `llama/int8` | 80 | 10 | 80 | 80 | 10 | 40 |" in text
    assert "| `llama/int8` | 2000 | 500 | 4 |" in text
    assert "| `llama/int8` | 10.050 | +0.50% |" in text


def test_attention_gives_time_and_memory_and_checks_each_gradient(study, capsys):
    study.answers["graph"]["peak_mib"] = 240
    assert study("--study=attention", "--runners=graph,torch") == 0
    text = capsys.readouterr().out
    assert "| `causal_attention` | 2 | **10** | 5 |" in text
    assert "| `causal_attention` | 40 | 100 |" in text
    study.answers["graph"]["fingerprint"] = RIGHT | {"k": [1.0, 2.01]}
    assert study("--study=attention", "--runners=graph,torch") == 1


@pytest.mark.parametrize("task", public_models.TASKS)
@pytest.mark.parametrize("classes", [None, 3])
def test_a_transformer_has_one_fingerprint_however_it_is_run(monkeypatch, task, classes):
    tiny = public_models.Transformer(2, 8, 32, classes, depth=1, width=16, heads=2)
    monkeypatch.setitem(public_models.MODELS, "tiny", tiny)
    compiled, tuned = (public_models.workload(lamina, "tiny", task) for _ in range(2))
    step = run.torch_step(lamina, tuned, False, ["fused_optimizer"])
    with lamina.set_grad_enabled(tuned.grad_enabled):
        expected = tuned.fingerprint(step(*tuned.inputs))
        found = compiled.fingerprint(lamina_step(lamina, compiled, True)(*compiled.inputs))
    for part, values in expected.items():
        assert common.distance(found[part], values) < (0.05 if task == "bfloat16" else 1e-4)


@pytest.mark.parametrize("compiled", [False, True])
def test_writing_through_the_cache_agrees_with_reading_at_once(compiled):
    decoder = decoding.Decoder(seeded(lamina, Llama(TINY_LLAMA, 288)), compiled)
    decoder.read()
    for _ in range(2):
        decoder.write()
    assert len(decoder.tokens) == 2 + decoding.WRITTEN
    assert decoder.error() < 1e-4
    decoder.tokens[0] = decoder.tokens[0].flip(1)
    assert decoder.error() > 1e-2


def test_a_tied_head_is_counted_once_and_the_cache_not_at_all():
    model = Llama(TINY_LLAMA, 8)
    assert decoding.weight_bytes(model) == sum(each.nbytes for each in model.parameters())


def test_the_limits_are_those_of_some_processor():
    """A loop that the compiler had removed would be far faster."""
    assert all(1e8 < limit < 1e14 for limit in limits.measure())


def test_a_profile_names_the_kernels(capsys):
    assert main(["mlp_train", "--profile"]) == 0
    assert "[run graph]" in capsys.readouterr().out
