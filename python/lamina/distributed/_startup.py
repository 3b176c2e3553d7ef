"""`init_process_group`."""

import datetime
import os

from lamina._core import _types
from lamina.distributed import _cores, _groups, _job
from lamina.distributed._objects import gathered


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: datetime.timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    *,
    device_id: _types.DeviceLike | None = None,
) -> None:
    """Meets the other ranks. Under `lamina run` or `mpirun` it needs no arguments.

    Args:
        init_method: With `world_size` and `rank`, for processes that were started otherwise, as by
            `multiprocessing.spawn`. Those on this machine that give the same text are one job. The
            default stands for MASTER_ADDR and MASTER_PORT. No port is opened there.
        timeout: How long a rank waits in a collective for the others: by default 30 minutes.
        device_id: This rank's GPU. A group takes that of its first tensor in any case.
    """
    if _groups.is_initialized():
        raise ValueError("trying to initialize the default process group twice!")
    backend = _groups.checked_backend(backend)
    limit = _groups.seconds(_groups.DEFAULT_TIMEOUT if timeout is None else timeout)
    if device_id is not None:
        _types.device(device_id)
    if init_method in (None, "env://"):
        init_method = (
            f"{os.environ.get('MASTER_ADDR')}:{os.environ.get('MASTER_PORT', os.getppid())}"
        )
    place = _job.join(rank, world_size, str(init_method), limit)
    purpose = f"init_process_group({backend!r})"
    world = _groups.make_world(place, backend, limit, purpose)
    if place.size > 1:
        _cores.share_cores(gathered(_cores.own_seat(), world, purpose))
