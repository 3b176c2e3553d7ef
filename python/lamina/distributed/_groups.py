"""The world, and groups of its ranks."""

import datetime
from collections.abc import Iterator, Sequence
from typing import Any, Self

from lamina import _C
from lamina.distributed import _job

__all__ = [
    "Backend",
    "GroupMember",
    "ProcessGroup",
    "destroy_process_group",
    "get_backend",
    "get_global_rank",
    "get_group_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "is_available",
    "is_gloo_available",
    "is_initialized",
    "is_mpi_available",
    "is_nccl_available",
    "new_group",
]

DEFAULT_TIMEOUT = datetime.timedelta(minutes=30)


class Backend:
    """The names of back ends. All move data on the CPU over MPI, and differ only for GPUs.

    With "gloo" and "mpi", data on a GPU goes through the host. With "nccl", and when no back end is
    named, it goes over NCCL.
    """

    GLOO = "gloo"
    MPI = "mpi"
    NCCL = "nccl"


class ProcessGroup:
    """Ranks that take part in collectives together. Made by `new_group`."""

    def __init__(
        self, parent: int, ranks: list[int], backend: str | None, timeout: float, purpose: str
    ) -> None:
        self._ranks = ranks
        self._backend = backend
        self._timeout = timeout
        uses_nccl = backend is None or Backend.NCCL in backend
        self._id = _C.distributed.new_group(parent, ranks, timeout, uses_nccl, purpose)
        # Counts the backward passes whose gradients DistributedDataParallel has averaged here.
        self._averaged_passes = 0

    def rank(self) -> int:
        """This process's position in the group."""
        return self._ranks.index(_place.rank)

    def size(self) -> int:
        """The number of ranks in the group."""
        return len(self._ranks)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> Any:
        raise TypeError("a process group belongs to one job, and cannot be pickled")

    def __repr__(self) -> str:
        return f"ProcessGroup(ranks={self._ranks})"


class group:
    """Holds the group of all ranks, which is None until `init_process_group`."""

    WORLD: ProcessGroup | None = None
    # What `new_group` gives the ranks that it leaves out. Their collectives in it do nothing.
    NON_GROUP_MEMBER: Any = -100


GroupMember = group
type GroupLike = ProcessGroup | None

_place = _job.Place(0, 1)
_live: dict[ProcessGroup, None] = {}  # In the order of creation, which all ranks share.


def is_outsider(given: object) -> bool:
    """Whether a `group` argument is one that this rank is not in."""
    return isinstance(given, int) and given == group.NON_GROUP_MEMBER


def is_live(given: ProcessGroup) -> bool:
    """Whether the group has not been destroyed."""
    return given in _live


def live_groups() -> Iterator[ProcessGroup]:
    """This rank's groups."""
    return iter(_live)


def resolve(given: GroupLike) -> ProcessGroup:
    """The group that a `group` argument means, if it can be used."""
    if group.WORLD is None:
        raise ValueError("Default process group has not been initialized; call init_process_group")
    if is_outsider(given):
        raise ValueError(f"rank {_place.rank} is not in this process group")
    if given is not None and not (isinstance(given, ProcessGroup) and given in _live):
        raise ValueError(f"{given!r} is no process group, or has been destroyed")
    return given or group.WORLD


def position(
    members: ProcessGroup,
    name: str,
    rank: int | None,
    group_rank: int | None,
    default: int | None = None,
) -> int:
    """The group's rank that one of the arguments `name` and `group_{name}` means.

    With neither, it is that of the world's rank `default`.
    """
    if rank is None and group_rank is None:
        rank = default
    if (rank is None) == (group_rank is None):
        raise ValueError(f"give exactly one of {name} and group_{name}")
    ranks = members._ranks if group_rank is None else list(range(members.size()))
    given = rank if group_rank is None else group_rank
    if given is None or given not in ranks:
        argument = name if group_rank is None else f"group_{name}"
        raise ValueError(f"{argument} must be one of the ranks {ranks}, but got {given!r}")
    return ranks.index(given)


def checked_backend(backend: str | None) -> str | None:
    """Also takes one for each kind of device, as in "cpu:gloo,cuda:nccl"."""
    if backend is None:
        return None
    names = (Backend.GLOO, Backend.MPI, Backend.NCCL)
    if any(part.rpartition(":")[2] not in names for part in backend.lower().split(",")):
        raise ValueError(f"backend must be one of {names}, but got {backend!r}")
    return backend.lower()


def seconds(timeout: datetime.timedelta) -> float:
    """A `timeout` argument, checked."""
    if not isinstance(timeout, datetime.timedelta):
        raise TypeError(f"timeout must be a datetime.timedelta, but got {timeout!r}")
    if timeout <= datetime.timedelta(0):
        raise ValueError(f"timeout must be positive, but got {timeout.total_seconds()} s")
    return timeout.total_seconds()


def _kept(created: ProcessGroup) -> ProcessGroup:
    _live[created] = None
    return created


def duplicate(original: ProcessGroup, purpose: str) -> ProcessGroup:
    """The same ranks, for collectives whose order is independent of the original's."""
    settings = (original._ranks, original._backend, original._timeout)
    return _kept(ProcessGroup(original._id, *settings, purpose))


def is_available() -> bool:
    """Whether this package can be used, which it always can."""
    return True


def is_mpi_available() -> bool:
    """Whether the back end's name is accepted. The library is loaded only when it is needed."""
    return True


is_gloo_available = is_nccl_available = is_mpi_available


def is_initialized() -> bool:
    """Whether `init_process_group` has been called, and the world not destroyed since."""
    return group.WORLD is not None


def make_world(place: _job.Place, backend: str | None, limit: float, purpose: str) -> ProcessGroup:
    """Makes the group of all ranks of the job that this process has joined."""
    global _place
    _place = place
    parent = _C.distributed.self_group if place.size == 1 else _C.distributed.job_group
    group.WORLD = _kept(ProcessGroup(parent, list(range(place.size)), backend, limit, purpose))
    return group.WORLD


def destroy_process_group(group: GroupLike = None) -> None:
    """Ends a group, without waiting for its other ranks. Ending the world ends all groups."""
    if is_outsider(group):
        return
    is_world = resolve(group) is resolve(None)
    ended = list(_live) if is_world else [resolve(group)]
    _C.distributed.destroy_groups([each._id for each in ended])
    for each in ended:
        del _live[each]
    if is_world:
        GroupMember.WORLD = None


def new_group(
    ranks: Sequence[int] | None = None,
    timeout: datetime.timedelta | None = None,
    backend: str | None = None,
    *,
    group_desc: str | None = None,
) -> ProcessGroup:
    """A group of the given ranks, by default all. Every rank must call this, member or not.

    The others get `GroupMember.NON_GROUP_MEMBER`. The settings default to the world's.
    """
    world = resolve(None)
    members = sorted(world._ranks if ranks is None else map(int, ranks))
    if not members or len(set(members)) < len(members) or not set(members) <= set(world._ranks):
        raise ValueError(
            f"ranks must be distinct numbers from 0 to {world.size() - 1}, but got {members}"
        )
    backend = checked_backend(backend) or world._backend
    limit = world._timeout if timeout is None else seconds(timeout)
    purpose = f"new_group({members}, backend={backend!r}{f', {group_desc}' if group_desc else ''})"
    created = ProcessGroup(world._id, members, backend, limit, purpose)
    outsider: ProcessGroup = group.NON_GROUP_MEMBER
    return _kept(created) if _place.rank in members else outsider


def get_rank(group: GroupLike = None) -> int:
    """This process's position in the group, or -1 if it is not in it."""
    return -1 if is_outsider(group) else resolve(group).rank()


def get_world_size(group: GroupLike = None) -> int:
    """The number of ranks in the group, or -1 if this process is not in it."""
    return -1 if is_outsider(group) else resolve(group).size()


def get_backend(group: GroupLike = None) -> str:
    """The back end that the group was asked to use, by default "mpi"."""
    return resolve(group)._backend or Backend.MPI


def get_process_group_ranks(group: GroupLike = None) -> list[int]:
    """The group's members, by their ranks in the world."""
    return list(resolve(group)._ranks)


def get_group_rank(group: GroupLike, global_rank: int) -> int:
    """The position in the group of a rank of the world."""
    return position(resolve(group), "global_rank", global_rank, None)


def get_global_rank(group: GroupLike, group_rank: int) -> int:
    """The rank in the world of a position in the group."""
    members = resolve(group)
    return members._ranks[position(members, "rank", None, group_rank)]
