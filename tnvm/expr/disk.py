"""The disk cache: checksummed entries, written atomically. A bad or missing entry is a miss."""

import contextlib
import functools
import hashlib
import os
from pathlib import Path

import platformdirs

from tnvm.support.files import write_atomically

_SUFFIX = ".tnvmcache"
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def folder() -> Path:
    return Path(os.environ.get("TNVM_CACHE_DIR") or platformdirs.user_cache_dir("tnvm"))


def entries() -> list[Path]:
    """The cache's own files. The folder may hold others, which are not ours to touch."""
    return sorted(folder().glob(f"*{_SUFFIX}"))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def source_digest(*modules: str) -> str:
    """A hash of some of tnvm's modules, named as "expr/codegen". Any edit to them changes it."""
    checksum = hashlib.sha256()
    for module in modules:
        checksum.update((Path(__file__).parents[1] / f"{module}.py").read_bytes())
    return checksum.hexdigest()


def read(key: str) -> bytes | None:
    try:
        entry = (folder() / (key + _SUFFIX)).read_bytes()
    except OSError:
        return None
    checksum, data = entry[:_CHECKSUM_SIZE], entry[_CHECKSUM_SIZE:]
    return data if checksum == _checksum(key, data) else None


def write(key: str, data: bytes) -> None:
    with contextlib.suppress(OSError):  # a read-only or full disk only costs time
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(folder() / (key + _SUFFIX), _checksum(key, data) + data)


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()
