"""The hidden folder in which a save writes its file, and the removal of those that kills left.

A save holds a lock in its folder, and the system releases it however the process ends. Locks may
not reach other hosts, so the lock's file is named after the host that can trust it.
"""

import contextlib
import fcntl
import os
import shutil
import time
from collections.abc import Iterator

_PREFIX, _SUFFIX = ".lamina-", ".tmp"
# With no lock to ask, a save counts as dead once it has written nothing for this long.
_SECONDS_UNTIL_DEAD = 24 * 60 * 60
# Listing a folder of a million files for each of them would take longer than the saves.
_REST_PER_SECOND_OF_LISTING = 20
_resting = ("", 0.0)  # The folder that was listed last, and until when it is left alone.


@contextlib.contextmanager
def scratch_in(parent: str) -> Iterator[str]:
    """A new folder in `parent`, which is removed with its contents after the block."""
    _remove_remains(parent)
    folder = os.path.join(parent, f"{_PREFIX}{os.getpid()}-{os.urandom(8).hex()}{_SUFFIX}")
    os.mkdir(folder)
    try:
        with open(os.path.join(folder, "unlocked"), "wb") as lock:
            with contextlib.suppress(OSError):  # A file system without locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
                os.rename(lock.name, _lock_in(folder))  # So nobody finds it before it is held.
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _lock_in(folder: str) -> str:
    return os.path.join(folder, f"lock-{os.uname().nodename}")


def _remove_remains(parent: str) -> None:
    global _resting
    start = time.monotonic()
    if parent == _resting[0] and start < _resting[1]:
        return
    try:
        names = os.listdir(parent)
    except OSError:  # A folder may allow writing but not listing.
        return
    _resting = parent, start + (time.monotonic() - start) * _REST_PER_SECOND_OF_LISTING
    for name in names:
        if name.startswith(_PREFIX) and name.endswith(_SUFFIX):
            with contextlib.suppress(OSError):  # It is another user's, or has just gone.
                if _is_abandoned(path := os.path.join(parent, name)):
                    (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)


def _is_abandoned(path: str) -> bool:
    try:
        with open(_lock_in(path), "r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    except BlockingIOError:
        return False
    except (FileNotFoundError, NotADirectoryError):
        inside = os.listdir(path) if os.path.isdir(path) else []
        paths = [path, *(os.path.join(path, name) for name in inside)]
        return time.time() - max(map(os.path.getmtime, paths)) > _SECONDS_UNTIL_DEAD
