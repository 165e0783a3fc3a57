"""Batches as a function of the data, a seed and the step, and of nothing else."""

import numpy as np
from jaxtyping import Int

from t2t_jax.data.mixing import Mix, Mixed
from t2t_jax.data.packing import pack
from t2t_jax.data.store import Sentences
from t2t_jax.data.tokens import Batch, Tokens


class Batches:
    """Each epoch deals the same packed rows, in a new order, to the same number of steps.

    With a `mix`, an epoch has as many rows, but more of them from the small directions.
    """

    def __init__(
        self,
        source: Sentences,
        target: Sentences,
        rows: int,
        row_length: int,
        seed: int,
        mix: Mix | None = None,
    ) -> None:
        self._sides, self._row_length, self._seed = (source, target), row_length, seed
        lengths = np.stack([source.lengths, target.lengths], axis=1)
        self._mixed = mix and Mixed(lengths, row_length, seed, mix)
        self._rows = self._mixed.rows if self._mixed else pack(lengths, row_length, seed)
        self._row_count = len(self._rows.bounds) - 1
        self._shuffled: tuple[int, Int[np.ndarray, " rows"]] | None = None
        self.steps_per_epoch = -(-self._row_count // rows)

    def at(self, step: int, wanted: Int[np.ndarray, " rows"]) -> Batch:
        """The `wanted` rows of the batch for `step`, counted from 1. Spare rows are empty."""
        epoch, index = divmod(step - 1, self.steps_per_epoch)
        # Spreading the remainder over the epoch avoids one small, noisy batch at its end.
        first, last = (i * self._row_count // self.steps_per_epoch for i in (index, index + 1))
        filled = np.flatnonzero(wanted < last - first)
        rows = self._order(epoch)[first + wanted[filled]]

        counts = self._rows.bounds[rows + 1] - self._rows.bounds[rows]
        place = _count_up(counts)
        pairs = self._rows.pairs[np.repeat(self._rows.bounds[rows], counts) + place]
        shape = (len(wanted), self._row_length)
        source, target = (
            _lay_out(side, pairs, np.repeat(filled, counts), place, shape) for side in self._sides
        )
        return Batch(source, target, wanted.astype(np.int32))

    def _order(self, epoch: int) -> Int[np.ndarray, " rows"]:
        if self._shuffled is None or self._shuffled[0] != epoch:
            order = np.random.default_rng([self._seed, epoch, 1]).permutation(self._row_count)
            self._shuffled = epoch, self._mixed.drawn(epoch)[order] if self._mixed else order
        return self._shuffled[1]


def half_backwards(batch: Batch) -> Batch:
    """Swaps the sides of every other row. No tag is needed, since a source shows its language."""
    odd = batch.row[:, None] % 2 == 1
    source, target = np.array(batch.source), np.array(batch.target)
    sides = np.where(odd, target, source), np.where(odd, source, target)
    return Batch(Tokens(*sides[0]), Tokens(*sides[1]), batch.row)


def one_per_row(sentences: Sentences, rows: int, length: int) -> Tokens:
    """Each sentence in a row of its own, followed by empty rows."""
    each = np.arange(len(sentences.lengths))
    return _lay_out(sentences, each, each, np.zeros_like(each), (rows, length))


def _count_up(counts: Int[np.ndarray, " groups"]) -> Int[np.ndarray, " items"]:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)


def _lay_out(
    side: Sentences,
    chosen: Int[np.ndarray, " sentences"],
    row: Int[np.ndarray, " sentences"],
    place_in_row: Int[np.ndarray, " sentences"],
    shape: tuple[int, int],
) -> Tokens:
    lengths = side.lengths[chosen]
    positions = _count_up(lengths)
    before = lengths.cumsum() - lengths
    column = before - before[np.arange(len(chosen)) - place_in_row]
    slots = np.repeat(row * shape[1] + column, lengths) + positions
    arrays = np.zeros((3, shape[0] * shape[1]), np.int32)
    arrays[0, slots] = side.tokens[np.repeat(side.starts[chosen], lengths) + positions]
    arrays[1, slots] = np.repeat(place_in_row + 1, lengths)
    arrays[2, slots] = positions
    return Tokens(*arrays.reshape(3, *shape))
