"""Samples several directions by temperature (Arivazhagan et al., 2019).

A direction with n packed rows gets a share of each epoch that is as n^(1/T). It goes through all
its rows, in a new order each time, before it repeats one.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from t2t_jax.data.packing import Packing, pack


class Mix(NamedTuple):
    sizes: list[int]  # The pairs of each direction, which follow one another in the store.
    temperature: float


class Mixed:
    def __init__(
        self, lengths: Int[np.ndarray, "pairs 2"], row_length: int, seed: int, mix: Mix
    ) -> None:
        starts = np.cumsum([0, *mix.sizes[:-1]])
        each = [pack(own, row_length, seed) for own in np.split(lengths, starts[1:])]
        both = list(zip(each, starts, strict=True))
        self.rows = Packing(
            np.concatenate([own.pairs + start for own, start in both]),
            np.concatenate([[0], *(own.bounds[1:] + start for own, start in both)]),
        )
        self._seed, self._counts = seed, np.array([len(own.bounds) - 1 for own in each])
        # Each direction gets one row, and the rest are shared out, rounded so that they add up.
        weights = (self._counts ** (1 / mix.temperature)).cumsum()
        rest = np.rint(weights / weights[-1] * (self._counts - 1).sum()).astype(int)
        self._quotas = 1 + np.diff(rest, prepend=0)

    def drawn(self, epoch: int) -> Int[np.ndarray, " rows"]:
        """The rows of this epoch, one direction after the other."""
        found, starts = [], self._counts.cumsum() - self._counts
        for index, (count, quota) in enumerate(zip(self._counts, self._quotas, strict=True)):
            lap, skipped = divmod(epoch * quota, count)
            laps = range(lap, lap + -(-(skipped + quota) // count))
            orders = [
                np.random.default_rng([self._seed, n, 4, index]).permutation(count) for n in laps
            ]
            found.append(starts[index] + np.concatenate(orders)[skipped : skipped + quota])
        return np.concatenate(found)
