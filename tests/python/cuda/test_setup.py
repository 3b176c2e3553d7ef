"""What a user meets with a missing or unusual driver, and `lamina doctor`."""

import shutil

import pytest

import lamina
from lamina import backends
from tests.python.cuda import stand_ins
from tests.python.cuda.stand_ins import run_python


@pytest.mark.skipif(
    "lamina._C.cuda.describe_libraries()['driver'][0]", reason="this machine has a driver"
)
@pytest.mark.parametrize(
    "request_gpu",
    [
        lambda: lamina.ones(1, device="cuda"),
        lambda: lamina.ones(1).cuda(),
        lambda: lamina.nn.Linear(1, 1).to("cuda:1"),
        lamina.compile(lambda: lamina.ones(1).cuda()),
        lambda: lamina.cuda.set_device(0),
        lamina.cuda.synchronize,
        lamina.cuda.get_device_name,
        lamina.cuda.Stream,
    ],
)
def test_a_request_for_a_gpu_says_that_the_driver_is_missing(request_gpu):
    with pytest.raises(RuntimeError, match=r"no NVIDIA driver was found.*libcuda\.so\.1"):
        request_gpu()


def test_questions_need_no_gpu():
    program = """
from lamina import accelerator, backends, cuda
cuda.manual_seed_all(1)
cuda.empty_cache()
print(cuda.is_available(), cuda.device_count(), cuda.is_bf16_supported(), cuda.is_initialized())
print(cuda.max_memory_allocated(), accelerator.current_accelerator(), backends.mps.is_available())
"""
    answers = run_python("-c", program, LAMINA_SIM_DEVICES=0).stdout.split()
    assert answers == ["False", "0", "False", "False", "0", "None", "False"]


def test_emptying_the_cache_starts_no_other_gpu():
    program = """
import lamina
lamina.ones(1, device="cuda:1")
lamina.cuda.empty_cache()
print(lamina.cuda.memory_reserved(0), lamina._C.cuda.devices_in_use())
"""
    assert run_python("-c", program).stdout == "0 [1]\n"


def test_settings_have_pytorchs_defaults_and_are_restored():
    def settings():
        cudnn = backends.cudnn
        return cudnn.enabled, cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32

    assert (settings(), backends.cuda.matmul.allow_tf32) == ((True, False, False, True), False)
    with backends.cudnn.flags(benchmark=True, deterministic=True, allow_tf32=False):
        assert settings() == (False, True, True, False)
    assert settings() == (True, False, False, True)
    with pytest.raises(TypeError, match="allow_tf32 must be a bool"):
        backends.cuda.matmul.allow_tf32 = "no"
    with pytest.raises(AttributeError):
        backends.cuda.matmul.allow_tf23 = True


def test_libraries_are_found_in_nvidias_pip_packages(tmp_path):
    variables = stand_ins.environment()
    places = {
        "libcuda.so.1": tmp_path / "system",
        "libcublasLt.so.13": tmp_path / "nvidia/cu13/lib",
        "libcudnn.so.9": tmp_path / "nvidia/cudnn/lib",
        "libnccl.so.2": tmp_path / "nvidia/nccl/lib",
    }
    for name, folder in places.items():
        folder.mkdir(parents=True)
        shutil.copy(f"{variables['LD_LIBRARY_PATH']}/{name}", folder)
    program = f"""
import sys
sys.path.insert(0, "{tmp_path}")
import lamina
print(*(path for path, _, _ in lamina._C.cuda.describe_libraries().values()))
"""
    found = run_python("-c", program, LD_LIBRARY_PATH=tmp_path / "system").stdout.split()
    assert found == [str(folder / name) for name, folder in places.items()]


def test_the_kernels_around_a_library_call_run_on_the_oldest_gpu():
    program = """
import lamina
x = lamina.arange(512.0).view(1, 1, 512)
weight, bias = lamina.ones(3, 1, 1), lamina.tensor([0.5, 1.0, lamina.nan])
for dtype in (lamina.float32, lamina.float16, lamina.bfloat16):
    operands = [each.to("cuda", dtype) for each in (x, weight, bias)]
    expected = (x.to(dtype).float() + bias[:, None]).to(dtype)  # In bfloat16, many are ties.
    result = lamina.nn.functional.conv1d(*operands).cpu()
    lamina.testing.assert_close(result, expected, rtol=0, atol=0, equal_nan=True)
"""
    run_python("-c", program, LAMINA_SIM_COMPUTE_CAPABILITY=70)


def test_doctor_checks_the_libraries():
    report = run_python("-m", "lamina", "doctor", "--gpu=0").stdout
    assert "sm_90" in report
    assert "libcudnn.so.9" in report
    assert report.split().count("ok") == 40
    assert report.endswith("All checks passed.\n")


def test_doctor_notices_a_library_that_is_wrong():
    """The fault is TF32 where float32 was asked for."""
    program = """
from lamina._cli import main
from lamina._cli.commands import doctor
honest = doctor.settings
doctor.settings = lambda **values: honest(**values | {"matmul_tf32": True})
doctor._PROBES = doctor._PROBES[:1]
raise SystemExit(main(["doctor", "--gpu=0"]))
"""
    finished = run_python("-c", program, check=False)
    assert "matmul in float32: the library differs from the generated kernel" in finished.stdout
    assert (finished.returncode, finished.stderr) == (
        1,
        "lamina doctor: error: 1 of the checks failed\n",
    )


def test_doctor_says_why_there_is_no_gpu():
    report = run_python("-m", "lamina", "doctor", LAMINA_SIM_DEVICES=0).stdout
    assert "the NVIDIA driver sees no GPU" in report
    assert report.endswith("There is no GPU to check.\n")
