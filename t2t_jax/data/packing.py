"""Decides which sentence pairs share a row, so that few slots are padding."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

# Packing a shuffled corpus in parts keeps memory flat and costs no fill.
_PAIRS_AT_ONCE = 200_000


class Rows(NamedTuple):
    """Row r holds the pairs `pairs[bounds[r] : bounds[r + 1]]`."""

    pairs: Int[np.ndarray, " pairs"]
    bounds: Int[np.ndarray, " rows+1"]


def pack(lengths: Int[np.ndarray, "pairs 2"], row_length: int, seed: int) -> Rows:
    """Places every pair once, with at most `row_length` tokens on either side of a row."""
    if lengths.max() > row_length:
        raise ValueError(f"A sentence of {lengths.max()} tokens fits no row of {row_length}")
    order = np.random.default_rng(seed).permutation(len(lengths))
    pairs, sizes = [], []
    for part in np.array_split(order, -(-len(order) // _PAIRS_AT_ONCE)):
        row_of = _best_fit(lengths[part], row_length)
        pairs.append(part[np.argsort(row_of, kind="stable")])
        sizes.append(np.bincount(row_of))
    return Rows(np.concatenate(pairs), np.concatenate([[0], *sizes]).cumsum())


def _best_fit(lengths: Int[np.ndarray, "pairs 2"], row_length: int) -> Int[np.ndarray, " pairs"]:
    """In each round, every row takes the longest waiting pair that fits it."""
    size = lengths.max(axis=1)
    waiting = np.argsort(-size, kind="stable")
    row_of = np.empty(len(lengths), np.int64)
    rows_made = 0
    while len(waiting):
        # The fewest rows that could hold the rest; what they leave over gets rows of its own.
        free = np.full((-(-lengths[waiting].sum(axis=0).max() // row_length), 2), row_length)
        while True:
            room = free.min(axis=1)
            rows = np.argsort(-room, kind="stable")
            first_fit = np.searchsorted(-size[waiting], -room[rows])
            # A running maximum moves each row past the pairs that roomier rows have taken.
            rank = np.arange(len(rows))
            choice = np.maximum.accumulate(first_fit - rank) + rank
            rows, choice = rows[choice < len(waiting)], choice[choice < len(waiting)]
            if not len(rows):
                break
            row_of[waiting[choice]] = rows_made + rows
            free[rows] -= lengths[waiting[choice]]
            waiting = np.delete(waiting, choice)
        rows_made += len(free)
    return row_of
