"""One thread that translates whatever has come in meanwhile, as one batch."""

import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

_LINES_AT_ONCE, _CHARACTERS_AT_ONCE = 64, 20_000


@dataclass(eq=False)
class _Job:
    items: list[tuple[str, bool]]
    results: list[Any] = field(default_factory=list)
    taken: int = 0
    future: Future[list[Any]] = field(default_factory=Future)


class Batcher:
    """`work` gives a result for each item, which is a line and a flag.

    Requests take turns line by line, so a large one does not hold up the others.
    """

    def __init__(self, work: Callable[[list[tuple[str, bool]]], list[Any]], room: int) -> None:
        self._work, self._room = work, room
        self._jobs: deque[_Job] = deque()
        self._changed = threading.Condition()
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="batcher", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        """Requests that have not been answered."""
        return len(self._jobs)

    def submit(self, items: list[tuple[str, bool]]) -> Future[list[Any]]:
        """Raises `queue.Full` at once if there is no room. Cancelling the future drops the job."""
        job = _Job(items)
        with self._changed:
            if len(self._jobs) >= self._room or self._closing:
                raise queue.Full
            self._jobs.append(job)
            self._changed.notify()
        return job.future

    def close(self) -> None:
        """Waits until all that was submitted is done."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._jobs or self._closing)
                if not self._jobs:
                    return
                turns = self._take()
            failure = None
            try:
                results = self._work([item for _, item in turns])
                for (job, _), result in zip(turns, results, strict=True):
                    job.results.append(result)
            except Exception as error:  # The thread must outlive it, or every request would hang.
                failure = error
            failed = {job for job, _ in turns} if failure else set()
            with self._changed:
                ended = [job for job in self._jobs if job in failed or _is_over(job)]
                for job in ended:
                    self._jobs.remove(job)
            for job in ended:
                if not job.future.set_running_or_notify_cancel():
                    continue
                if job in failed:
                    job.future.set_exception(failure)
                else:
                    job.future.set_result(job.results)

    def _take(self) -> list[tuple[_Job, tuple[str, bool]]]:
        turns: list[tuple[_Job, tuple[str, bool]]] = []
        characters = idle = 0
        while (
            idle < len(self._jobs)
            and len(turns) < _LINES_AT_ONCE
            and characters < _CHARACTERS_AT_ONCE
        ):
            job = self._jobs[0]
            self._jobs.rotate(-1)
            if job.taken == len(job.items) or job.future.cancelled():
                idle += 1
                continue
            turns.append((job, job.items[job.taken]))
            characters, idle = characters + len(job.items[job.taken][0]), 0
            job.taken += 1
        return turns


def _is_over(job: _Job) -> bool:
    return len(job.results) == len(job.items) or job.future.cancelled()
