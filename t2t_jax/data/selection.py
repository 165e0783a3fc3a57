"""From the records of all corpora to the pairs that are kept, and to seeded samples of them."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from t2t_jax.config import DataConfig, Langs
from t2t_jax.corpus import sources
from t2t_jax.corpus.formats.base import Record
from t2t_jax.corpus.reading import Corpus
from t2t_jax.corpus.sources import Splits
from t2t_jax.data import cleaning
from t2t_jax.data.cleaning import Ledger
from t2t_jax.data.vocab import Vocabulary
from t2t_jax.errors import UserError
from t2t_jax.progress import tracked
from t2t_jax.text.lines import Pair

Read = tuple[Corpus, Record]

_PAIRS_AT_ONCE, _CHARACTERS_AT_ONCE = 20_000, 8_000_000


class Kept(NamedTuple):
    corpus: Corpus
    source: str
    target: str
    pieces: cleaning.EncodedPair


class Part(NamedTuple):
    """The text of one direction."""

    langs: Langs
    splits: Splits
    count: int  # type: ignore[assignment]
    held_out: dict[str, str]  # The split that each of these sentences goes to.
    # Its opposite comes earlier. Both hold out the same sentences, which here are the targets.
    is_mirror: bool

    def holds_out(self, source: str, target: str) -> bool:
        return (target if self.is_mirror else source) in self.held_out


def parts(data: DataConfig) -> list[Part]:
    found: dict[Langs, Part] = {}
    for langs, splits in sources.by_direction(sources.fetch(data), data).items():
        count, opposite = sum(corpus.survey()[0] for corpus in splits.train), found.get(langs[::-1])
        held_out = opposite.held_out if opposite else _hold_out(splits, count, data)
        found[langs] = Part(langs, splits, count, held_out, opposite is not None)
    return list(found.values())


def training_sample(parts: list[Part], size: int, data: DataConfig, stream: int) -> Iterator[Pair]:
    """Of the pairs that are not held out. Directions have the shares that they have in training."""
    weights = [part.count ** (1 / data.pair_temperature) for part in parts]
    for part, weight in zip(parts, weights, strict=True):
        own = sample(
            part.splits.train, part.count, round(size * weight / sum(weights)), data, stream
        )
        yield from (pair for pair in own if not part.holds_out(*pair))


def read(corpora: list[Corpus]) -> Iterator[Read]:
    return ((corpus, record) for corpus in corpora for record in corpus.records())


def kept(
    records: Iterable[Read], vocabulary: Vocabulary, data: DataConfig, ledger: Ledger
) -> Iterator[list[Kept]]:
    """Yields the pairs that pass cleaning, in blocks and in input order. `ledger` gets the rest."""
    for block in _blocks(_clean(records, data, ledger, data.drop_duplicates)):
        texts = ((record.source, record.target) for _, record in block)
        encoded, fit = cleaning.encode_pairs(texts, vocabulary, data.mask_placeholders), []
        for (corpus, record), pieces in zip(block, encoded, strict=True):
            if fault := cleaning.length_fault(pieces, vocabulary, data):
                ledger.drop(fault, corpus.place(record), record.source, record.target)
            else:
                fit.append(Kept(corpus, record.source, record.target, pieces))
        yield fit


def _clean(
    records: Iterable[Read], data: DataConfig, ledger: Ledger, drop_duplicates: bool
) -> Iterator[Read]:
    seen = cleaning.Seen()
    for corpus, record in records:
        source, target, number, fault = record
        if not fault:
            source, target = cleaning.normalize(source, data), cleaning.normalize(target, data)
            fault = cleaning.text_fault(source, target, data)
        if not fault and drop_duplicates and seen.is_repeat(source, target):
            fault = "duplicate"
        if fault:
            ledger.drop(fault, corpus.place(record), source, target)
        else:
            yield corpus, Record(source, target, number)


def _blocks(records: Iterable[Read]) -> Iterator[list[Read]]:
    block, characters = [], 0
    for corpus, record in records:
        block.append((corpus, record))
        characters += len(record.source) + len(record.target)
        if len(block) == _PAIRS_AT_ONCE or characters > _CHARACTERS_AT_ONCE:
            yield block
            block, characters = [], 0
    if block:
        yield block


def sample(
    corpora: list[Corpus], count: int, size: int, data: DataConfig, stream: int
) -> Iterator[Pair]:
    """The clean pairs among `size` drawn by seed. SentencePiece's sampling is not repeatable."""
    drawn = np.zeros(count, bool)
    rng = np.random.default_rng([data.seed, stream])
    drawn[rng.choice(count, min(size, count), replace=False)] = True
    records = itertools.compress(tracked(read(corpora), "Sampling", count, "pairs"), drawn)
    return ((record.source, record.target) for _, record in _clean(records, data, Ledger(), False))


def _hold_out(splits: Splits, count: int, data: DataConfig) -> dict[str, str]:
    """Source sentences to keep out of training, each with the split that it goes to."""
    missing = [split for split in ("dev", "test") if getattr(splits, split) is None]
    if not missing:
        return {}
    wanted = len(missing) * min(data.held_out, max(1, count // 20))
    # Spare candidates stand in for those that turn out blank or repeated.
    candidates = [source for source, _ in sample(splits.train, count, 4 * wanted + 20, data, 0)]
    distinct = list(dict.fromkeys(candidates))
    if len(distinct) <= len(missing):
        raise UserError(
            f"{splits.train[0].paths[0]} has too few usable, distinct pairs to set any aside for "
            f"{' and '.join(missing)}. Give more text, or --dev and --test."
        )
    order = np.random.default_rng(data.seed).permutation(len(distinct))
    chosen = order[: min(wanted, len(distinct) - 1)]
    return dict(zip((distinct[i] for i in chosen), itertools.cycle(missing)))
