"""Writes a folder of prepared data: one direction after the other, into the same token store."""

import dataclasses
import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from t2t_jax.config import DataConfig, Langs
from t2t_jax.corpus.diagnosis import Watch
from t2t_jax.data import cleaning, selection
from t2t_jax.data.cleaning import Ledger
from t2t_jax.data.prepared import SUMMARY, VOCABULARY, Summary, set_name, split_files
from t2t_jax.data.selection import Kept, Part
from t2t_jax.data.store import Sentences
from t2t_jax.data.vocab import Vocabulary
from t2t_jax.errors import UserError
from t2t_jax.progress import tracked
from t2t_jax.text.lines import Pair, write_lines

Sets = dict[str, list[Pair]]  # By the name of their files in the folder.


class _Store:
    """The training pairs on their way to disk. A pair of a heavier corpus is stored more often."""

    def __init__(self, folder: Path, vocabulary: Vocabulary, lightest: float) -> None:
        self._stems, self._vocabulary = split_files(folder, "train"), vocabulary
        self._lightest, self._owed = lightest, 0.0
        self.sentences = 0  # With the copies.
        self.digest, self.pairs, self.tokens = hashlib.sha256(), 0, [0, 0]

    def add(self, block: list[Kept]) -> None:
        self.pairs += len(block)
        block = [pair for pair in block for _ in range(self._copies(pair))]
        self.sentences += len(block)
        self.digest.update("".join(f"{pair.source}\n{pair.target}\n" for pair in block).encode())
        for side, stem in enumerate(self._stems):
            sentences = Sentences.of([pair.pieces[side] for pair in block], self._vocabulary.eos)
            sentences.append_to(Path(stem), self._vocabulary.size)
            self.tokens[side] += len(sentences.tokens)

    def _copies(self, pair: Kept) -> int:
        copies, self._owed = divmod(self._owed + pair.corpus.weight / self._lightest, 1)
        return int(copies)


def write(
    folder: Path, parts: list[Part], given: Sets, vocabulary: Vocabulary, data: DataConfig
) -> None:
    """`given` has the dev and test sets that need not be held out."""
    lightest = min(corpus.weight for part in parts for corpus in part.splits.train)
    ledger, store, sets = Ledger(), _Store(folder, vocabulary, lightest), dict(given)
    sizes, warnings = {}, []
    for part in parts:
        before = store.sentences
        warnings += _add(part, store, sets, vocabulary.directed(part.langs), data, ledger)
        sizes["-".join(part.langs)] = store.sentences - before
    count = sum(part.count for part in parts)
    warnings[:0] = _losses(ledger, count, store.pairs)
    if empty := [name for name, size in sizes.items() if not size]:
        raise UserError(f"No pair of {empty[0]} is left to train on. {' '.join(warnings)}".strip())
    for name, pairs in sets.items():
        if not pairs:
            option = f"--{name}" if len(parts) == 1 else "that set in data.corpora"
            raise UserError(f"No pair set aside for {name} was short enough. Give {option}.")
        for side, path in enumerate(split_files(folder, name)):
            write_lines(path, (pair[side] for pair in pairs))
    if len(parts) > 1:  # The same text with other tags is another corpus.
        store.digest.update(json.dumps(sizes).encode())
    kept = count - ledger.counts.total()
    summary = Summary(
        pairs_read=count,
        pairs_kept=kept,
        pairs_held_out=kept - store.pairs,
        dropped=dict(ledger.counts),
        vocab_size=vocabulary.size,
        source_tokens=store.tokens[0],
        target_tokens=store.tokens[1],
        fingerprint=store.digest.hexdigest(),
        examples=ledger.examples,
        warnings=warnings,
        directions=sizes if len(parts) > 1 else {},
    )
    (folder / SUMMARY).write_text(json.dumps(dataclasses.asdict(summary), indent=2))
    (folder / VOCABULARY).write_bytes(vocabulary.serialized)


def _add(
    part: Part, store: _Store, sets: Sets, vocabulary: Vocabulary, data: DataConfig, ledger: Ledger
) -> list[str]:
    """Stores a direction's pairs, puts those held out into `sets`, and returns any warnings."""

    def name(split: str, langs: Langs = part.langs) -> str:
        return set_name(split, langs, data)

    watches = [Watch(corpus) for corpus in part.splits.train]
    aside: dict[str, dict[str, str]] = {"dev": {}, "test": {}}
    checked = [*map(name, aside), *(f"dev.{entry.name}" for entry in data.dev_sets)]
    unseen = {x: {cleaning.normalize(s, data) for s, _ in sets[x]} for x in checked if x in sets}
    leaked: dict[str, list[str]] = {key: [] for key in unseen}

    def watched() -> Iterator[selection.Read]:
        for corpus, watch in zip(part.splits.train, watches, strict=True):
            is_known = data.dataset or corpus.backwards
            own = corpus.records() if is_known else watch.over(corpus.records())
            yield from ((corpus, record) for record in own)

    records = tracked(watched(), "Encoding", part.count, "pairs")
    for block in selection.kept(records, vocabulary, data, ledger):
        trained_on = []
        for pair in block:
            if not part.holds_out(pair.source, pair.target):
                trained_on.append(pair)
            elif not part.is_mirror:
                aside[part.held_out[pair.source]].setdefault(pair.source, pair.target)
        for key, waiting in unseen.items():
            found = dict.fromkeys(pair.source for pair in trained_on if pair.source in waiting)
            waiting.difference_update(found)
            leaked[key] += found
        store.add(trained_on)
    for split, chosen in aside.items():
        opposite = sets[name(split, part.langs[::-1])] if part.is_mirror else []
        sets.setdefault(name(split), [(t, s) for s, t in opposite] or list(chosen.items()))
    return [warning for watch in watches for warning in watch.warnings()] + [
        f"{len(found):,} of the {len(sets[key]):,} {key} sentences also occur in training, "
        f"which raises their score. One is {found[0][:60]!r}."
        for key, found in leaked.items()
        if found
    ]


def _losses(ledger: Ledger, count: int, trained_on: int) -> list[str]:
    """Warnings, if much was dropped or anything could not be read."""
    dropped: Counter[str] = ledger.counts
    why = {r: f"{n:,} are {r}, so {cleaning.REMEDIES[r]}" for r, n in dropped.most_common()}
    if not trained_on:
        cause = next(iter(why.values()), "they were all set aside for dev and test")
        raise UserError(f"None of the {count:,} pairs is left to train on: {cause}.")
    main = list(why)[:1] if dropped.total() > count / 10 else []
    return [
        f"{dropped.total():,} of {count:,} pairs were dropped: {why[reason]}. The first is at "
        f"{ledger.examples[reason]}"
        for reason in why
        if reason in (*main, "damaged", "malformed")
    ]
