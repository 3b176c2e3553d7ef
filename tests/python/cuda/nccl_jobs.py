"""What ranks on the simulated GPUs run, beside the checks that they share with the CPU."""

import ctypes
import os
import signal

import lamina
from lamina import distributed as dist
from tests.python.distributed import faults


def library_calls_of_a_sum(rank, size, device):
    counter = ctypes.CDLL("libcuda.so.1").LaminaSimCounter
    x = lamina.ones(2, device=device)
    dist.all_reduce(x)
    assert x.tolist() == [size, size]
    faults.say(f"{counter(b'library_calls')} library calls")


def a_sum_where_each_rank_sees_one_gpu(rank, size, device):
    """As under Slurm or in containers: every rank calls its own GPU cuda:0."""
    os.environ |= {"LAMINA_SIM_DEVICES": "1", "LAMINA_SIM_FIRST_GPU": str(rank)}
    library_calls_of_a_sum(rank, size, "cuda:0")
    assert lamina.cuda.device_count() == 1


def the_network_fails(rank, size, device):
    """The collective has been enqueued, and each rank waits for its GPU."""
    x = lamina.ones(2, device=device)
    dist.all_reduce(x)
    x.tolist()
    dist.barrier()
    os.environ["LAMINA_SIM_REFUSE"] = "network"
    faults.mark()
    dist.all_reduce(x)
    faults.say(f"the result is {x.tolist()}")


def a_rank_freezes_before_its_gpu_has_run(rank, size, device):
    x = lamina.ones(2, device=device)
    if rank == 1:
        os.environ["LAMINA_SIM_REFUSE"] = "progress"
    dist.all_reduce(x)
    if rank == 1:
        faults.mark()
        os.kill(os.getpid(), signal.SIGSTOP)
    faults.say(f"the result is {x.tolist()}")
