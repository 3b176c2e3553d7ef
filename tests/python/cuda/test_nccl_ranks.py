"""The tests of several ranks, with a simulated GPU for each rank and the stand-in for NCCL."""

import re

import pytest

from tests.python.cuda import nccl_jobs, stand_ins
from tests.python.distributed import collective_checks, faults, store_checks, training_checks
from tests.python.distributed.launching import finish, start_ranks
from tests.python.distributed.test_faults import SIGNS

EXHAUSTIVE = pytest.mark.only_with("exhaustive")


@pytest.fixture
def run(tmp_path_factory):
    """A rank that is killed leaves the stand-in's files behind, so they get their own folder."""

    def run(ranks, target, gpus=None, device="cuda", **variables):
        variables |= stand_ins.environment() | {"LAMINA_SIM_DEVICES": str(gpus or ranks)}
        outcome = finish(
            start_ranks(
                ranks, target, device, TMPDIR=str(tmp_path_factory.mktemp("n")), **variables
            )
        )
        assert "cuda_sim:" not in outcome.output, outcome.output
        assert ("go through the host" in outcome.output) == (gpus is not None), outcome.output
        return outcome

    return run


def assert_passed(outcome, ranks):
    assert (outcome.status, outcome.output.count("has passed")) == (0, ranks), outcome.output


@pytest.mark.parametrize(
    ("checks", "ranks"),
    [
        (collective_checks, 3),
        (training_checks, 2),
        (store_checks, 2),
        pytest.param(collective_checks, 2, marks=EXHAUSTIVE),
        pytest.param(training_checks, 4, marks=EXHAUSTIVE),
    ],
    ids=lambda value: str(getattr(value, "__name__", value)).rpartition(".")[2],
)
def test_the_checks_pass(checks, ranks, run):
    assert_passed(run(ranks, checks), ranks)


@pytest.mark.parametrize(("gpus", "calls"), [(None, 1), (1, 0)])
def test_nccl_moves_the_data_unless_ranks_share_a_gpu(gpus, calls, run):
    outcome = run(2, nccl_jobs.library_calls_of_a_sum, gpus)
    assert_passed(outcome, 2)
    assert outcome.output.count(f"{calls} library calls") == 2


def test_gpus_of_one_number_may_be_distinct(run):
    # On "cpu", the rank has not started the driver before the job says what it sees.
    outcome = run(2, nccl_jobs.a_sum_where_each_rank_sees_one_gpu, device="cpu")
    assert_passed(outcome, 2)
    assert outcome.output.count("1 library calls") == 2


def assert_ended_soon(outcome, signs):
    assert outcome.status != 0, outcome.output
    for sign in signs:
        assert re.search(sign, outcome.output), outcome.output
    assert outcome.ended_at - float(re.search(r"fault at (\S+)", outcome.output)[1]) < 10


QUICK_FAULTS = (faults.raises, faults.runs_out_of_data, faults.goes_on_to_a_barrier)


@pytest.mark.parametrize(
    "fault",
    [pytest.param(f, marks=() if f in QUICK_FAULTS else EXHAUSTIVE, id=f.__name__) for f in SIGNS],
)
def test_a_fault_ends_the_job(fault, run):
    assert_ended_soon(run(3, fault), SIGNS[fault])


@pytest.mark.parametrize(
    ("fault", "sign"),
    [
        (
            nccl_jobs.the_network_fails,
            "RuntimeError: .*can no longer communicate: .*the network has failed",
        ),
        (
            nccl_jobs.a_rank_freezes_before_its_gpu_has_run,
            "RuntimeError: .*rank 1 has not been heard from",
        ),
    ],
    ids=["network", "frozen rank"],
)
def test_a_wait_for_the_gpu_raises_if_nccl_cannot_finish(fault, sign, run):
    outcome = run(2, fault)
    assert_ended_soon(outcome, [sign])
    assert "the result is [" not in outcome.output
