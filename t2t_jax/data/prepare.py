"""Read, clean, learn the vocabulary, encode: once for each corpus and set of settings."""

import dataclasses
import hashlib
import itertools
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from etils import epath

from t2t_jax import storage
from t2t_jax.config import Config, DataConfig
from t2t_jax.data import cleaning, sources
from t2t_jax.data.imported_vocab import load_vocabulary, read_vocabulary
from t2t_jax.data.prepared import SUMMARY, VOCABULARY, Summary, split_files
from t2t_jax.data.readers import Corpus, Pair, ParallelFiles, write_lines
from t2t_jax.data.store import Sentences
from t2t_jax.data.vocab import Vocabulary
from t2t_jax.errors import UserError
from t2t_jax.progress import log, tracked
from t2t_jax.storage import PathLike

_CACHE_VERSION = 1  # Raise it when the same settings would give other data.
_PAIRS_AT_ONCE = 20_000
_REMEDIES = {
    "blank": "check that the files are parallel",
    "too_long": "raise data.max_length, or split the text into sentences",
    "length_ratio": "check that the files are parallel, or raise data.max_ratio",
    "untranslated": "check the files, or set data.drop_copies=false",
}


class _Encoded(NamedTuple):
    source: str
    target: str
    source_pieces: list[int]
    target_pieces: list[int]


def prepared_folder(config: Config) -> epath.Path:
    """Where this data is cached. It checks the user's files and writes nothing.

    Files count by their content and named data sets by their name, so the folder can be copied to
    a machine that has neither the same paths nor the data set.
    """
    digests = {
        split: files.survey()[1] for split, files in sources.given_files(config.data).items()
    }
    settings = dataclasses.asdict(config.data) | dict.fromkeys(Corpus._fields) | digests
    vocab = dataclasses.asdict(config.vocab)
    if not config.vocab.is_learned:
        vocab = {"model": hashlib.sha256(read_vocabulary(config.vocab.type).serialized).hexdigest()}
    key = json.dumps([_CACHE_VERSION, settings, vocab], sort_keys=True)
    name = f"{sources.slug(config.data)}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    return storage.cache_dir() / "prepared" / name


def prepare(config: Config) -> epath.Path:
    folder = prepared_folder(config)
    if storage.kind_of(folder):
        return folder
    corpus = sources.fetch(config.data)
    count, _ = corpus.train.survey()
    held_out = _hold_out(corpus, count, config.data)
    # Kept apart until the end, so that an interruption while encoding does not cost it.
    learned = storage.local_cache_dir() / "prepared" / f".{folder.name}.vocab"
    if not config.vocab.is_learned:
        vocabulary = read_vocabulary(config.vocab.type)
    elif learned.exists():
        vocabulary = load_vocabulary(learned.read_bytes())
    else:
        vocabulary = _learn_vocabulary(corpus.train, count, held_out, config)
    with storage.lock(learned.with_suffix(".lock")):
        if not storage.kind_of(folder):
            storage.write_file(learned, vocabulary.serialized)
            with storage.new_folder(folder, "prepared") as staging:
                _write(staging, corpus, count, held_out, vocabulary, config.data)
            learned.unlink()
    return folder


def dump(config: Config, vocabulary: Vocabulary, path: PathLike) -> None:
    """Writes the kept pairs, held-out ones included, in input order as JSON Lines."""
    pairs = sources.fetch(config.data).train.pairs()
    with storage.new_file(path) as file:
        for block in _encode(_clean(pairs, config.data, Counter()), vocabulary):
            for pair in _of_fit_length(block, vocabulary, config.data, Counter()):
                # ASCII escapes keep U+2028 and its kin from ending a line for any reader.
                record = json.dumps({"source": pair.source, "target": pair.target})
                file.write(f"{record}\n".encode())


def _clean(pairs: Iterator[Pair], data: DataConfig, dropped: Counter[str]) -> Iterator[Pair]:
    for raw_source, raw_target in pairs:
        source, target = cleaning.normalize(raw_source, data), cleaning.normalize(raw_target, data)
        if fault := cleaning.text_fault(source, target, data):
            dropped[fault] += 1
        else:
            yield source, target


def _encode(pairs: Iterator[Pair], vocabulary: Vocabulary) -> Iterator[list[_Encoded]]:
    while block := list(itertools.islice(pairs, _PAIRS_AT_ONCE)):
        source, target = zip(*block, strict=True)
        columns = source, target, vocabulary.encode(source), vocabulary.encode(target, target=True)
        yield list(map(_Encoded, *columns))


def _of_fit_length(
    block: list[_Encoded], vocabulary: Vocabulary, data: DataConfig, dropped: Counter[str]
) -> Iterator[_Encoded]:
    for pair in block:
        lengths = len(pair.source_pieces), len(pair.target_pieces), len(vocabulary.prefix)
        if fault := cleaning.length_fault(*lengths, data):
            dropped[fault] += 1
        else:
            yield pair


def _hold_out(corpus: Corpus, count: int, data: DataConfig) -> dict[str, str]:
    """Source sentences to keep out of training, each with the split that it goes to."""
    missing = [split for split in ("dev", "test") if getattr(corpus, split) is None]
    if not missing:
        return {}
    wanted = len(missing) * min(data.held_out, max(1, count // 20))
    # Spare candidates stand in for those that turn out blank or repeated.
    candidates = [source for source, _ in _sample(corpus.train, count, 4 * wanted + 20, data, 0)]
    distinct = list(dict.fromkeys(candidates))
    if len(distinct) <= len(missing):
        raise UserError(
            f"{corpus.train.source} has too few usable, distinct pairs to set any aside for "
            f"{' and '.join(missing)}. Give more text, or --dev and --test."
        )
    order = np.random.default_rng(data.seed).permutation(len(distinct))
    chosen = order[: min(wanted, len(distinct) - 1)]
    return dict(zip((distinct[i] for i in chosen), itertools.cycle(missing)))


def _sample(
    files: ParallelFiles, count: int, size: int, data: DataConfig, stream: int
) -> Iterator[Pair]:
    """The clean pairs among `size` drawn by seed. SentencePiece's sampling is not repeatable."""
    drawn = np.zeros(count, bool)
    rng = np.random.default_rng([data.seed, stream])
    drawn[rng.choice(count, min(size, count), replace=False)] = True
    pairs = tracked(files.pairs(), "Sampling", count, "pairs")
    return _clean(itertools.compress(pairs, drawn), data, Counter())


def _learn_vocabulary(
    files: ParallelFiles, count: int, held_out: dict[str, str], config: Config
) -> Vocabulary:
    pairs = _sample(files, count, config.vocab.sample, config.data, 1)
    sentences = (text for pair in pairs if pair[0] not in held_out for text in pair)
    if (first := next(sentences, None)) is None:
        raise UserError(f"Every pair in {files.source} and {files.target} is blank or a copy.")
    size = min(count, config.vocab.sample)
    log.info(f"Learning up to {config.vocab.size:,} pieces from {size:,} pairs")
    return Vocabulary.learn(itertools.chain([first], sentences), config.vocab)


def _write(
    folder: Path,
    corpus: Corpus,
    count: int,
    held_out: dict[str, str],
    vocabulary: Vocabulary,
    data: DataConfig,
) -> None:
    dropped: Counter[str] = Counter()
    aside: dict[str, dict[str, str]] = {"dev": {}, "test": {}}
    digest, trained_on, tokens = hashlib.sha256(), 0, [0, 0]
    pairs = _clean(tracked(corpus.train.pairs(), "Encoding", count, "pairs"), data, dropped)
    for block in _encode(pairs, vocabulary):
        train = []
        for pair in _of_fit_length(block, vocabulary, data, dropped):
            if pair.source in held_out:
                aside[held_out[pair.source]].setdefault(pair.source, pair.target)
            else:
                train.append(pair)
        trained_on += len(train)
        digest.update("".join(f"{pair.source}\n{pair.target}\n" for pair in train).encode())
        pieces = (
            [[*vocabulary.prefix, *pair.source_pieces] for pair in train],
            [pair.target_pieces for pair in train],
        )
        for side, stem in enumerate(split_files(folder, "train")):
            sentences = Sentences.of(pieces[side], vocabulary.eos)
            sentences.append_to(Path(stem), vocabulary.size)
            tokens[side] += len(sentences.tokens)
    _report_losses(dropped, count, trained_on)

    for split, chosen in aside.items():
        files = getattr(corpus, split)
        lines = list(files.pairs() if files else chosen.items())
        if not lines:
            raise UserError(f"No pair set aside for {split} was short enough. Give --{split}.")
        for side, path in enumerate(split_files(folder, split)):
            write_lines(path, (pair[side] for pair in lines))
    kept = count - dropped.total()
    summary = Summary(
        pairs_read=count,
        pairs_kept=kept,
        pairs_held_out=kept - trained_on,
        dropped=dict(dropped),
        vocab_size=vocabulary.size,
        source_tokens=tokens[0],
        target_tokens=tokens[1],
        fingerprint=digest.hexdigest(),
    )
    (folder / SUMMARY).write_text(json.dumps(dataclasses.asdict(summary), indent=2))
    (folder / VOCABULARY).write_bytes(vocabulary.serialized)


def _report_losses(dropped: Counter[str], count: int, trained_on: int) -> None:
    why = "they were all set aside for dev and test"
    if dropped:
        reason = dropped.most_common(1)[0][0]
        why = f"{dropped[reason]:,} are {reason}, so {_REMEDIES[reason]}"
    if not trained_on:
        raise UserError(f"None of the {count:,} pairs is left to train on: {why}.")
    if dropped.total() > count / 10:
        log.warning(f"{dropped.total():,} of {count:,} pairs were dropped: {why}.")
