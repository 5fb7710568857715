"""Write files so that a failure leaves the earlier file intact."""

import contextlib
import errno
import os
import shutil
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data` in one step. Raises OSError."""
    path, temporary = _with_temporary(path)
    try:
        with open(temporary, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, temporary)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def check_replaceable(path: Path, size: int) -> None:
    """Raises the OSError that `write_atomically` would, as far as that can be known."""
    path, temporary = _with_temporary(path)
    temporary.touch(exist_ok=False)
    temporary.unlink()
    if shutil.disk_usage(path.parent).free < size:
        raise _error(errno.ENOSPC)


def _with_temporary(path: Path) -> tuple[Path, Path]:
    """The file to replace, which for a link is its target; and a new name beside it."""
    path = Path(os.path.realpath(path))
    if path.is_dir():
        raise _error(errno.EISDIR)
    if path.exists() and not os.access(path, os.W_OK):  # renaming would take no notice
        raise _error(errno.EACCES)
    return path, path.with_name(f".tnvm-{os.urandom(8).hex()}.tmp")


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
