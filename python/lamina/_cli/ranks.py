"""The processes that train together: those of `mpirun` or `lamina run`, or just this one."""

import os
from typing import Any

import lamina
import lamina.distributed as dist
from lamina import nn


class Ranks:
    """This process's place among the ranks, and its device."""

    def __init__(self, device: lamina.device) -> None:
        if not dist.is_initialized():
            dist.init_process_group()
        self.index = dist.get_rank()
        self.count = dist.get_world_size()
        self.is_first = self.index == 0
        self.device = device
        if device.type == "cuda":
            if device.index is None:
                local = os.environ.get("LOCAL_RANK") or self.index
                self.device = lamina.device("cuda", int(local) % lamina.cuda.device_count())
            lamina.cuda.set_device(self.device)

    def gather[T](self, value: T) -> list[T]:
        """Each rank's `value`, in the order of the ranks. All ranks must call it."""
        values: list[Any] = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value)
        return values

    def share_buffers(self, model: nn.Module) -> None:
        """Gives every rank the first one's buffers, such as the statistics of batch norm."""
        if self.count > 1:
            for buffer in model.buffers():
                dist.broadcast(buffer, src=0)

    def leave(self) -> None:
        """Waits for all ranks, and ends their group."""
        dist.barrier()
        dist.destroy_process_group()
