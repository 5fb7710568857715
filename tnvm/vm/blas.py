"""SciPy's BLAS and LAPACK, by address, for what the kernels' own tiles do not serve."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

from numba.extending import get_cython_function_address


@functools.cache
def routine(name: str, library: str = "blas") -> int:
    return int(get_cython_function_address(f"scipy.linalg.cython_{library}", name))


class _OneThread:
    """Holds BLAS to one thread. The setting is global, so overlapping users are counted."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.limits: Any = None

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if self.users == 0:
                self.limits = _controller().limit(limits=1, user_api="blas")
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if self.users == 0:
                    self.limits.restore_original_limits()


@functools.cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    routine("sgemm")  # load SciPy's library, so that the controller finds it
    return ThreadpoolController()


one_blas_thread = _OneThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _OneThread.__init__(one_blas_thread))
