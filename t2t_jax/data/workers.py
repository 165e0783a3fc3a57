"""A process for each core, for work on blocks of text.

loky starts each as a new program. So a worker has none of this process's threads, JAX's included,
and does not run the user's script again.
"""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import Any, Self, TypeVar

import loky

from t2t_jax.errors import UserError

T = TypeVar("T")

# Every core has a worker already, so the libraries in a worker must not start threads for each.
_ONE_THREAD = dict.fromkeys(("LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# Starting a worker takes about a second, which a few blocks do not repay.
_BLOCKS_WITHOUT_WORKERS = 8


class Workers:
    """It works in this process until one job has more than a few blocks."""

    def __init__(self) -> None:
        self._cores: int = loky.cpu_count()  # It obeys CPU affinity and a container's quota.
        self._pool: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def map(self, function: Callable[..., T], jobs: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """`function(*job)` for each job, in order. Only a few jobs for each core are in memory."""
        waiting: deque[Future[T]] = deque()
        try:
            for number, job in enumerate(jobs):
                if not self._pool and self._cores > 1 and number >= _BLOCKS_WITHOUT_WORKERS:
                    self._pool = loky.ProcessPoolExecutor(
                        self._cores, initializer=_follow, initargs=(os.getpid(),), env=_ONE_THREAD
                    )
                if not self._pool:
                    yield function(*job)
                    continue
                waiting.append(self._pool.submit(function, *job))
                while waiting and (len(waiting) > 2 * self._cores or waiting[0].done()):
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        except BrokenExecutor:
            raise UserError(
                "A process that prepares the data was killed, probably for lack of memory. "
                "LOKY_MAX_CPU_COUNT=2 in the environment starts only two of them."
            ) from None

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """For a long call into C++, which in this process would hold up a signal's handler."""
        [result] = self.map(function, [arguments])
        return result


def _follow(parent: int) -> None:
    """Makes a worker leave Ctrl-C to its parent, and end if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
