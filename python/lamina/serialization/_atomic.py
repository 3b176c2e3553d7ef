"""Replacing a file in one step."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

from lamina.serialization._scratch import scratch_in


@contextlib.contextmanager
def replacing(path: str | bytes | os.PathLike[str]) -> Iterator[str]:
    """Gives a temporary path, whose file takes the place of `path` if the block succeeds.

    By then the file is on the disk. A symbolic link is followed, and permissions are kept.
    """
    name = os.fsdecode(path)
    if os.path.exists(name) and not os.path.isfile(name):
        yield name  # A pipe or a device cannot be replaced, and a folder fails to open.
        return
    target = os.path.realpath(name)
    folder = os.path.dirname(target)
    try:
        with scratch_in(folder) as scratch:
            temporary = os.path.join(scratch, "content")
            os.close(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
            mode = stat.S_IMODE(os.stat(target if os.path.exists(target) else temporary).st_mode)
            os.chmod(temporary, mode | stat.S_IRUSR | stat.S_IWUSR)
            yield temporary
            _sync(temporary)
            os.chmod(temporary, mode)
            os.replace(temporary, target)
        _sync(folder)  # The new name lasts only once its folder does.
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, name) from None


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # A file system that has nothing to flush.
            raise
    finally:
        os.close(descriptor)
