"""Runs batches side by side, shows their progress, and puts their results in order."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from t2t_jax.decoding.batching import Group
from t2t_jax.progress import Progress, on_pause, pause


def in_order(
    run: Callable[[Group], Iterable[tuple[int, Any]]], groups: list[Group], label: str, at_once: int
) -> list[Any]:
    """Runs each group, which gives each result with its sentence's place in the input."""
    results: list[Any] = [None] * sum(len(group.chosen) for group in groups)
    abandoned = threading.Event()

    def collect(group: Group) -> None:
        for index, result in run(group):
            if abandoned.is_set():
                return
            results[index] = result
            progress.advance()

    if on_pause.get():
        # In the order of the input, so that the longest sentences do not all come in a row.
        for group in sorted(groups, key=lambda group: group.chosen[0]):
            pause()
            for index, result in run(group):
                results[index] = result
        return results
    threads = ThreadPoolExecutor(at_once)
    try:
        with Progress(label, len(results), "sentences") as progress:
            for _ in threads.map(collect, groups) if len(groups) > 1 else map(collect, groups):
                pause()
    finally:
        abandoned.set()
        threads.shutdown(cancel_futures=True)
    return results
